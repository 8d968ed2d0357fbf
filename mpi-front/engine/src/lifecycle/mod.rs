//! Starts and stops MPI in this process. This is the top layer, which puts the others together.

mod fabric;
mod start;
mod stop;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use muster_transport::Peer;
use muster_transport::net::{Kind, Split};
pub use start::start;
pub use stop::{idle, stop};

use crate::process::{NOT_STARTED, encode_name, job, me, name_of, node_of, process};
use crate::progress::{LOCK, engine};
use crate::protocol::Control;
use crate::{Comm, Error, Result};

static WORLD: OnceLock<Comm> = OnceLock::new();
static ALONE: OnceLock<Comm> = OnceLock::new();

/// The communicator of the whole job.
#[inline]
pub fn world() -> &'static Comm {
    WORLD.get().expect(NOT_STARTED)
}

/// The communicator of this process alone.
#[inline]
pub fn alone() -> &'static Comm {
    ALONE.get().expect(NOT_STARTED)
}

/// What a process of another job needs to reach this one. It holds a secret.
///
/// A job on one node starts to listen now: on loopback alone, unless `outside` or
/// `MUSTER_INTERFACE` asks for more.
pub fn process_address(outside: bool) -> Result<Vec<u8>> {
    /// It changes under the engine's lock.
    static IS_SPLIT: AtomicBool = AtomicBool::new(false);
    let (process, name) = (process(), encode_name(name_of(me())));
    let network = &mut engine().transports.network;
    let open = |kind, outside| process.peer_table.open_network(kind, process.settings, outside);
    if process.network == Kind::Rdma && !IS_SPLIT.load(Ordering::Relaxed) {
        Split::extend(network, open(Kind::Tcp, true)?, job().size).map_err(Error::other)?;
        IS_SPLIT.store(true, Ordering::Relaxed);
    }
    let network = match network {
        Some(network) => network,
        closed => {
            closed.insert(open(process.network, outside || process.settings.interface.is_some())?)
        }
    };
    Ok([&name[..], &network.process_address()].concat())
}

/// Sends an abort to the first rank of each other node.
fn tell_other_nodes(code: i32) {
    let Some(engine) = &mut *LOCK.lock() else { return };
    let own_node = node_of(me());
    let firsts = (0..job().size).map(Peer).unique_by(|&peer| node_of(peer));
    for peer in firsts.filter(|&peer| node_of(peer) != own_node) {
        engine.protocol.tell(peer, Control::Abort(code));
    }
    while !engine.protocol.backlogged().is_empty() || engine.transports.has_unsent() {
        engine.poll_everything();
        std::thread::yield_now();
    }
}
