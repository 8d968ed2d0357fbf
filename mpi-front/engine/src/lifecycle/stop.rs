//! Leaves the job.

use std::sync::atomic::Ordering;

use super::start::{Phase, phase};
use super::{FINALIZE, world};
use crate::process::ending::{self, Ending};
use crate::process::{ATTACHED, client, node, peer_table, tree};
use crate::progress::engine;
use crate::protocol::Protocol;
use crate::{Buffer, Comm, Mode, Plane, poll_for_ranks, poll_until, spawn, valgrind, wait_until};

/// Waits until all of the job's ranks have called this, and leaves the job.
pub fn stop() {
    let mut phase = phase();
    if !matches!(*phase, Phase::Running(_)) {
        return;
    }
    if FINALIZE.get().map_or_else(wait_for_all, wait_for_survivors).is_none() {
        finish_sends();
    }
    // Another job does not take part in the barrier, and may still be receiving.
    poll_until(|| !engine().protocol.is_sending_to(peer_table::is_connected));
    ending::announce(Ending::Finalized);
    if let Phase::Running(helper) = std::mem::replace(&mut *phase, Phase::Stopped) {
        helper.stop();
    }
    node().segment().inspect(|it| valgrind::resume_tracking(it));
    let network = engine().transports.network.take();
    if let Some(mut network) = network {
        network.close();
    }
    if ATTACHED.swap(false, Ordering::Relaxed)
        && let Err(error) = client().finalize()
    {
        log::warn!("the launcher was not told that this rank has finished: {error}");
    }
}

/// Stays in the job, but lets the process end without [`stop`], as by `_exit` or `exec`, until the
/// next [`start`](super::start).
pub fn idle() {
    finish_sends();
    poll_until(|| {
        engine().transports.network.as_ref().is_none_or(|network| network.is_delivered())
    });
    if let Err(error) = client().set_idle(true) {
        log::warn!("{error}");
    }
}

/// Completes the sends whose requests were freed.
fn finish_sends() {
    let is_busy = |it: &Protocol| it.is_sending_to(|_| true) || it.needs_flush();
    poll_for_ranks(|| !is_busy(&engine().protocol));
}

/// A tree barrier, which opens few connections. Meanwhile, sends whose requests were freed go on.
/// Every rank gives it up if one has left while idle.
fn wait_for_all() -> Option<()> {
    let channel = world().channel(Plane::Service);
    let all_are_present = || (!client().has_rank_left()).then_some(());
    let finish = |request: crate::Request| {
        wait_until(|| request.is_complete() || all_are_present().is_none());
        all_are_present()
    };
    let receive = |from| finish(channel.receive(Buffer::empty(), Some(from), Some(0)));
    let send = |to| finish(channel.send(&Buffer::empty(), to, 0, Mode::Standard));
    all_are_present()?;
    let mut children = tree::children(world().rank(), world().size());
    children.clone().try_for_each(receive)?;
    if let Some(parent) = tree::parent(world().rank()) {
        send(parent)?;
        receive(parent)?;
    }
    children.try_for_each(send)
}

/// As [`wait_for_all`], by an agreement.
fn wait_for_survivors(all: &Comm) -> Option<()> {
    let agreeing = all.agree(0);
    let agreement = spawn(async { agreeing.await.1 });
    wait_until(|| agreement.is_complete() || client().has_rank_left());
    agreement.is_complete().then_some(())
}
