//! MPI's parallel files: views, file pointers, and independent and collective access.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! An access is a stretch of a view's packed stream. `view` cuts it into pieces of the file, and
//! `storage` moves those: directly for an independent access, or through `two_phase`, which gathers
//! the small interleaved pieces of many ranks into large ones. The first rank's `coordinator` holds
//! the shared file pointer and the locks of atomic mode, so nothing needs the file system's locks.
//! Where `file_system` does not know the page cache to be coherent, `uncached` bypasses it.

mod access;
mod aggregators;
mod coordinator;
mod file;
mod mapping;
mod memory;
mod options;
mod os;
mod semaphore;
mod storage;
mod two_phase;
mod uncached;
mod view;
mod window;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use access::{Access, Data, Direction, Position};
pub use file::{File, Seek, delete};
pub use memory::zeroed;
pub use options::{Hints, Mode};
pub use view::Representation;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
