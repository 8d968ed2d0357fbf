//! The algorithms. They know a [`Team`](crate::team::Team) and nothing of the engine.
//!
//! Each collective has a file, whose first function asks [`select`] and runs the answer. Those that
//! work in shared memory are in [`shared`]. A hierarchical algorithm divides the team by node, and
//! calls the ordinary collectives on the parts.
//!
//! Costs are for P ranks and n bytes, where a message of n bytes takes α + nβ, and combining them nγ.
//!
//! An algorithm returns an error only for want of memory or slots, or if a wait for a slot has failed. It
//! has no transfer open then.

mod all_gather;
mod all_reduce;
mod all_to_all;
mod barrier;
mod broadcast;
mod gather;
pub(crate) mod inter;
mod neighbor;
mod rabenseifner;
mod reduce;
mod reduce_scatter;
mod scan;
pub(crate) mod select;
mod shared;
mod sparse;

use std::ops::Range;

pub(crate) use all_gather::all_gather;
pub(crate) use all_reduce::{Vectors, all_reduce, try_blocking};
pub(crate) use all_to_all::all_to_all;
pub(crate) use barrier::barrier;
pub(crate) use broadcast::broadcast;
pub(crate) use gather::{Direction, Lengths, gather_or_scatter};
pub(crate) use neighbor::{Outgoing, neighbor_exchange};
pub(crate) use reduce::reduce;
pub(crate) use reduce_scatter::reduce_scatter;
pub(crate) use scan::scan_as;
pub(crate) use sparse::sparse_exchange;

/// Up to this many ranks all talk to each other in one round. Starting a message costs far less
/// than waiting for one does.
const RADIX: u32 = 8;
/// Between nodes, waiting takes longer still.
const NETWORK_RADIX: u32 = 16;

/// A message of at most this length costs about as much as an empty one.
const SHORT_BYTES: u64 = 512;

/// A block of this length keeps a network card busy without being bundled with others.
const BUNDLED_BYTES: u64 = 1 << 10;

/// A rank has transfers open with at most this many peers at once.
const WINDOW: u32 = 32;

/// In a pipeline, a rank passes on one segment while it receives the next. A network sends so much
/// without a rendezvous.
const SEGMENT_BYTES: u64 = 64 << 10;

/// 1, 2, 4 and so on, below `size`.
fn doublings(size: u32) -> impl Iterator<Item = u32> {
    (0..size.next_power_of_two().ilog2()).map(|exponent| 1 << exponent)
}

/// Cuts `len` bytes into segments of `most`, and a shorter last one.
#[inline]
fn segments(len: u64, most: u64) -> Segments {
    Segments { rest: 0..len, most }
}

struct Segments {
    rest: Range<u64>,
    most: u64,
}

impl Iterator for Segments {
    type Item = Range<u64>;

    #[inline]
    fn next(&mut self) -> Option<Range<u64>> {
        let start = self.rest.start;
        self.rest.start = self.rest.end.min(start.saturating_add(self.most));
        (start < self.rest.end).then_some(start..self.rest.start)
    }
}

#[inline]
fn narrow(range: Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Where each block starts when they are laid end to end, and where the last one ends.
fn offsets(lengths: impl Iterator<Item = u64>) -> Vec<u64> {
    let ends = lengths.scan(0, |end, len| {
        *end += len;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
