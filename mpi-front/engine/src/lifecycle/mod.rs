//! Starts and stops MPI in this process. This is the top layer, which puts the others together.

mod fabric;
mod start;
mod stop;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_transport::net::{Kind, Split};
pub use start::start;
pub use stop::{idle, stop};

use crate::process::{NOT_STARTED, encode_name, job, me, name_of, process};
use crate::progress::engine;
use crate::{Comm, Result};

static WORLD: OnceLock<Comm> = OnceLock::new();
static ALONE: OnceLock<Comm> = OnceLock::new();
/// For the last agreement of a fault-tolerant job. After an error, the ranks may not have made the same
/// calls on any other communicator.
static FINALIZE: OnceLock<Comm> = OnceLock::new();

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
        Split::extend(network, open(Kind::Tcp, true)?, job().size);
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
