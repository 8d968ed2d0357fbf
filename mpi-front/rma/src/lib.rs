//! MPI's one-sided communication.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! A window is in *shared memory* when the library allocates it and its ranks share a node. Every
//! operation is then a load or a store. Any other window has *active messages*: an origin gathers
//! commands into batches, and a handler at the target executes them, even while the application
//! computes. Such a window still uses loads and stores for the parts that are mapped here, and
//! remote memory for puts and gets that gain by it.
//!
//! [`RemoteAccess`] is those active messages without epochs or datatypes, for OpenSHMEM.
//!
//! Accumulates on a rank's part are atomic because a processor on its node does them all, under one
//! spin lock. A card's atomics would not be coherent with those.

mod access;
mod am;
mod atomic;
mod attachments;
mod combine;
mod control;
mod create;
mod epoch;
mod free_space;
mod locking;
mod memory;
mod remote_access;
mod segment;
mod spare;
mod synchronize;
mod window;

pub use access::Target;
pub use am::{Flush, Ranks};
pub use atomic::{Atomic, AtomicOp, Width};
pub use create::Placement;
pub use epoch::{Assertions, Lock};
pub use free_space::FreeSpace;
pub use memory::{Allocation, page_size};
pub use remote_access::RemoteAccess;
pub use segment::share_segment;
pub use window::{Flavor, Part, Window};

use std::sync::{Mutex, MutexGuard, PoisonError};

use muster_engine::{Request, Result};

/// Tags on a window's own communicator, among those that its active messages leave free.
mod tag {
    pub const PUT_DATA: i32 = 1;
    pub const GET_DATA: i32 = 2;
    pub const POST: i32 = 3;
    pub const COMPLETE: i32 = 4;
}

#[inline]
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A request that has ended with `result`.
#[inline]
fn outcome(result: Result<()>) -> Request {
    if result.is_ok() { Request::done() } else { Request::finished(result.into()) }
}
