//! MPI's collective operations, communicator constructors and topologies.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! Each operation is an `async` method of [`Collective`]. The blocking form polls it on the stack,
//! the nonblocking form spawns it, and the persistent form spawns it anew from one [`Ticket`]. A
//! future that has been polled must be polled to its end: its transfers use memory that it owns.
//!
//! For a given number of ranks, a reduction has the same bits whatever the length, root, transport
//! or placement, because every algorithm follows one tree. ARCHITECTURE.md says where a new one goes.

// The attribute on an `async fn` does not reach its `poll`. So the functions on the path of a short
// collective return a block that has it, which halves that path's instructions.
#![expect(clippy::manual_async_fn)]

mod algorithms;
mod blocks;
mod collective;
mod combiner;
mod construct;
mod engine_link;
mod hierarchy;
mod link;
mod memory;
mod nodes;
mod sequence;
#[cfg(test)]
mod simulation;
mod state;
mod step;
mod team;
mod ticket;
pub mod topology;
mod tree;
mod user_op;
mod values;

pub use blocks::Blocks;
pub use collective::{Collective, Root};
pub use combiner::Combiner;
pub use construct::{begin_duplicate, create_group, from_group, inter_from_groups};
pub use ticket::Ticket;
pub use user_op::UserFunction;
