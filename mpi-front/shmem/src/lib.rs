//! OpenSHMEM on Muster's engine.
//!
//! This crate is internal to Muster, and any release may change it.
//!
//! Symmetric memory is a list of *regions*: the program's global variables, and the chunks by which
//! the heap has grown. An address in one means the same offset on every PE. The PEs of a node map
//! each other's regions, so there an operation is a load, a store or an atomic instruction. Other
//! PEs are reached by the active messages of windows. A team is a communicator.
//!
//! | Module | Its job |
//! |-|-|
//! | `world` | Starting and ending; what a PE holds |
//! | `region`, `globals`, `heap` | Symmetric memory |
//! | `access`, `mapped`, `completion` | Puts, gets and atomics; fence and quiet |
//! | `wait`, `lock` | Waiting for a PE's own memory to change; locks |
//! | `team`, `collective` | Teams, active sets and contexts; their collectives |

#![cfg_attr(asan, feature(sanitize))]

mod access;
mod collective;
mod completion;
mod environment;
mod globals;
mod heap;
mod lock;
mod mapped;
mod os;
mod region;
mod team;
mod wait;
mod world;

pub use access::{Access, Completion, Signal, Strides};
pub use collective::{Root, Scan, Team};
pub use globals::watch_forks;
pub use mapped::Mapped;
pub use team::{ActiveSet, ContextId, TeamId};
pub use wait::{Comparison, Integer, WaitSet, Watch};
pub use world::World;

use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use muster_engine::{Error, ErrorClass};

/// The version of the specification.
pub const VERSION: [i32; 2] = [1, 6];

/// A mistake in a call's arguments.
#[cold]
pub fn invalid(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorClass::Arg, message.to_string())
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline]
fn reading<T>(lock: &RwLock<T>) -> RwLockReadGuard<'_, T> {
    lock.read().unwrap_or_else(PoisonError::into_inner)
}

fn writing<T>(lock: &RwLock<T>) -> RwLockWriteGuard<'_, T> {
    lock.write().unwrap_or_else(PoisonError::into_inner)
}
