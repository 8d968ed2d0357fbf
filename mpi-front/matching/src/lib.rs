//! MPI's posted and unexpected queues.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! Most traffic matches in order, so each queue is first of all a plain list. An entry moves into
//! a hash index only when a search has to pass it in a long list. That happens once per entry, so
//! every operation takes constant amortised time, wildcards included.

#![forbid(unsafe_code)]

mod envelope;
mod index;
mod posted;
mod unexpected;

pub use envelope::{Envelope, Pattern};
pub use posted::Posted;
pub use unexpected::Unexpected;

/// Up to this length, scanning a list is cheaper than hashing one entry.
const SHORT_LIST: usize = 8;
