//! MPI for Rust, with no C library and no `unsafe` in your code.
//!
//! ```
//! use muster_mpi::op::Sum;
//!
//! muster_mpi::run(|world| {
//!     let total = world.all_reduce_value(world.rank() + 1, Sum)?;
//!     assert_eq!(total, world.size() * (world.size() + 1) / 2);
//!     Ok(())
//! });
//! ```
//!
//! Start the program with `mpiexec -n 4`, with `srun`, or alone as a job of one rank.
//!
//! | To | See |
//! |-|-|
//! | Send, receive, and run collectives | [`Communicator`] |
//! | Send your own structs | [`Element`] |
//! | Compute while messages move | [`Communicator::scope`], [`Request`] |
//! | Arrange ranks in a grid or a graph | [`Grid`], [`Neighborhood`] |
//! | Reach into other ranks' memory | [`Window`] |
//! | Read and write one file together | [`File`] |
//! | Go on when ranks die | [`Communicator::agree`], [`Communicator::shrink`] |
//! | Test on several ranks | [`macro@test`] |

#![warn(missing_debug_implementations)]

mod collective;
mod communicator;
mod element;
mod file;
mod group;
mod hook;
mod job;
mod message;
pub mod op;
mod recovery;
mod request;
mod scope;
mod testing;
mod topology;
mod window;

pub use communicator::{Communicator, Inter, Intra};
pub use element::Element;
pub use file::File;
pub use group::Group;
pub use job::{abort, host_name, run};
pub use message::Status;
pub use muster_derive::Element;
/// The function takes the world, and returns `()` or a `Result`. Plain `cargo test` runs it, with
/// no launcher installed. It fails if any rank fails, if the ranks deadlock, or after five minutes
/// (or `MPIEXEC_TIMEOUT` seconds). With `fault_tolerant` beside `ranks`, ranks may die, and the survivors decide.
///
/// ```no_run
/// #[muster_mpi::test(ranks = [1, 4])]
/// fn every_rank_is_heard(world: &muster_mpi::Communicator) -> muster_mpi::Result<()> {
///     assert_eq!(world.all_gather(&[world.rank()])?, Vec::from_iter(0..world.size()));
///     Ok(())
/// }
/// ```
pub use muster_derive::test;
pub use muster_engine::{Error, ErrorClass, Result};
pub use recovery::is_fault_tolerant;
pub use request::Request;
pub use scope::{Arrival, Scope};
pub use topology::{Dimension, Grid, Neighborhood};
pub use window::{Epoch, Window};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Guide;

/// For the macros alone.
#[doc(hidden)]
pub mod internal {
    pub use crate::element::{Layout, Packing};
    pub use crate::testing::test;
}
