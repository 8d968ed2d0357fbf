//! Leaves the job.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::start::{Phase, phase};
use super::{ATTACHED, client, tree, world};
use crate::progress::engine;
use crate::{Buffer, Mode, Plane, poll_until};

/// How long a peer may take to accept the last packets.
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

/// Waits until all of the job's ranks have called this, and leaves the job.
pub fn stop() {
    let mut phase = phase();
    if !matches!(*phase, Phase::Running(_)) {
        return;
    }
    wait_for_all();
    if let Phase::Running(helper) = std::mem::replace(&mut *phase, Phase::Stopped) {
        helper.stop();
    }
    let network = engine().links.network.take();
    if let Some(mut network) = network {
        network.close(CLOSING_PATIENCE);
    }
    if ATTACHED.swap(false, Ordering::Relaxed)
        && let Err(error) = client().finalize()
    {
        log::warn!("the launcher was not told that this rank has finished: {error}");
    }
}

/// A barrier that opens few links. Meanwhile, sends whose requests were freed go on.
fn wait_for_all() {
    let (channel, nothing) = (world().channel(Plane::Service), Buffer::empty());
    let children = tree::children(world().rank(), world().size());
    for child in children.clone() {
        channel.receive_blocking(&nothing, Some(child), Some(0));
    }
    if let Some(parent) = tree::parent(world().rank()) {
        channel.send_blocking(&nothing, parent, 0, Mode::Standard);
        channel.receive_blocking(&nothing, Some(parent), Some(0));
    }
    for child in children {
        channel.send_blocking(&nothing, child, 0, Mode::Standard);
    }
    // Another job does not take part in the barrier, and may still be receiving.
    poll_until(|| !engine().protocol.is_sending_to(super::roster::is_tied));
}
