//! The algorithms. They know a [`Team`](crate::team::Team) and nothing of the engine.
//!
//! Every choice among them depends only on what all ranks know alike: the size, the node table and
//! the length of the data. A rank's load, affinity or use of "in place" never enters into it.
//!
//! An algorithm returns an error only for want of memory, and with no transfer open.

mod all_gather;
mod all_reduce;
mod all_to_all;
mod broadcast;
mod gather;
mod halving;
pub(crate) mod inter;
mod neighbor;
mod reduce;
mod scan;

pub(crate) use all_gather::all_gather;
pub(crate) use all_reduce::{all_reduce, barrier};
pub(crate) use all_to_all::all_to_all;
pub(crate) use broadcast::broadcast;
pub(crate) use gather::{Lengths, gather, scatter};
pub(crate) use neighbor::{Outgoing, neighbor_exchange};
pub(crate) use reduce::{reduce, reduce_scatter};
pub(crate) use scan::{exclusive_scan, scan};

/// Up to this many ranks all talk to each other in one round. A message on a node costs far less
/// than a round does when ranks share cores, and no more when they do not.
const RADIX: u32 = 8;

/// With more ranks than this, short blocks are forwarded in bundles instead of sent one by one.
const MANY_RANKS: u32 = 32;

/// A message of at most this length costs about as much as an empty one.
const SHORT_BYTES: u64 = 512;

/// A rank has transfers open with at most this many peers at once.
const WINDOW: u32 = 32;

/// 1, 2, 4 and so on, below `size`.
fn doublings(size: u32) -> impl Iterator<Item = u32> {
    (0..size.next_power_of_two().ilog2()).map(|exponent| 1 << exponent)
}
