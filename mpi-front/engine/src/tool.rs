//! What a tool or a service with a thread or a lock of its own needs of the engine.

use std::io;

pub use muster_shm_core::BiasedGuard;

pub use crate::process::ending::{Ending, on_ending};
pub use crate::progress::SystemThreads;
use crate::{Peer, os};

/// A lock like the engine's. A thread from [`spawn_thread`] leaves it biased.
pub type BiasedLock<T> = muster_shm_core::BiasedLock<T, SystemThreads>;

/// For a tool that is about to delay a send. The receiver's polls have taken back the cell that was
/// fetched for a reply, so this fetches it again meanwhile.
#[inline(always)]
pub fn prepare_send(to: Peer) {
    crate::progress::engine().transports.prepare(to);
}

/// Starts a thread that takes no signal, and that deadlock detection knows never to call MPI.
pub fn spawn_thread(body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    os::spawn_thread(&os::BORROWED_NAME.to_string_lossy(), body).map(drop)
}
