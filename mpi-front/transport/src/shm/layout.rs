//! What a node's segment holds, and where: a board, a station for each rank, the rings, the desks.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use muster_session::Segment;
use muster_shm_core::{Grants, Latch, Trays, WakeFlag};
use static_assertions::const_assert_eq;

use super::circle::Desk;

/// Several windows of small messages.
pub(super) const LANE_CELLS: usize = 256;
/// 384 KiB. By its next use a line has mostly left the reader's own cache, and is cheaper to write:
/// on Zen 3, messages of 1 MiB take a quarter longer with 256 KiB.
pub(super) const LANE_LINES: usize = 6144;
/// A few small messages from each of many senders.
pub(super) const INBOX_CELLS: usize = 512;
/// 256 KiB, which is what the lanes leave of a rank's 4 MiB.
pub(super) const INBOX_LINES: usize = 4096;
/// Single-producer rings that a rank grants to busy senders: its neighbours in three dimensions.
pub(super) const MAX_LANES: usize = 6;
/// Circles that a rank can be in at once.
pub(super) const DESKS: usize = 8;
/// Words in a mask of processors, as in glibc's `cpu_set_t`.
pub(super) const CPU_WORDS: usize = 16;

pub(super) type Inbox = muster_shm_core::Ring<INBOX_CELLS, INBOX_LINES>;

/// The memory of a lane. Processors fetch ahead within a page, so the trays and the ring's pool
/// each begin one.
#[repr(C, align(4096))]
pub(super) struct Lane {
    pub(super) trays: Trays,
    _before_ring: [u8; 4096 - 256],
    pub(super) ring: muster_shm_core::Ring<LANE_CELLS, LANE_LINES>,
}

/// Facts about the whole node.
#[repr(C, align(128))]
pub(super) struct Board {
    pub(super) job: AtomicU64,
    /// Zero, or a set bit above the first abort's code.
    pub(super) abort: AtomicU64,
    pub(super) present: Latch,
    /// The largest number of cores that a rank's quota allows, or all ones.
    pub(super) quota: AtomicU32,
    /// The union of the ranks' affinity masks.
    pub(super) cpus: [AtomicU64; CPU_WORDS],
}

/// What senders need to know about one rank. Read on every send, and rarely written.
#[repr(C, align(128))]
pub(super) struct Station {
    pub(super) doorbell: AtomicU64,
    pub(super) asleep: WakeFlag,
    pub(super) lanes_claimed: Grants,
    /// Where the rank ran when it last looked. Kept up on crowded nodes only.
    pub(super) processor: AtomicU32,
}

const_assert_eq!(size_of::<Board>(), 256);
const_assert_eq!(std::mem::offset_of!(Board, cpus), 24);
const_assert_eq!(size_of::<Station>(), 128);
const_assert_eq!(std::mem::offset_of!(Station, lanes_claimed), 12);
const_assert_eq!(size_of::<Inbox>(), 256 + (288 << 10));
const_assert_eq!(size_of::<Lane>(), 532 << 10);

enum Memory {
    Shared(Segment),
    Private(MmapRaw),
}

/// Zeroed memory, seen as the structures of a node with `ranks` ranks.
pub(super) struct Layout {
    memory: Memory,
    ranks: usize,
}

impl Layout {
    /// The size of the segment, of which only inboxes, granted lanes and claimed desks take up memory.
    pub(super) fn size(ranks: usize) -> Option<usize> {
        let rings = size_of::<Inbox>() + lanes(ranks) * size_of::<Lane>();
        let each = size_of::<Station>() + rings + DESKS * size_of::<Desk>();
        ranks.checked_mul(each)?.checked_add(size_of::<Board>() + align_of::<Lane>())
    }

    pub(super) fn private() -> io::Result<Self> {
        let memory = MmapOptions::new().len(inbox_offset(1, 1)).map_anon()?;
        Ok(Self { memory: Memory::Private(memory.into()), ranks: 1 })
    }

    pub(super) fn shared(segment: Segment, ranks: usize) -> io::Result<Self> {
        if Self::size(ranks).is_none_or(|size| segment.len() < size) {
            return Err(io::Error::other(
                "the ranks of this node disagree about its segment's size",
            ));
        }
        Ok(Self { memory: Memory::Shared(segment), ranks })
    }

    pub(super) fn segment(&self) -> Option<&Segment> {
        match &self.memory {
            Memory::Shared(segment) => Some(segment),
            Memory::Private(_) => None,
        }
    }

    pub(super) fn ranks(&self) -> usize {
        self.ranks
    }

    pub(super) fn lanes(&self) -> usize {
        lanes(self.ranks)
    }

    pub(super) fn board(&self) -> &Board {
        // SAFETY: the board comes first.
        unsafe { self.at(0) }
    }

    pub(super) fn station(&self, rank: usize) -> &Station {
        assert!(rank < self.ranks);
        // SAFETY: a station for each rank follows the board.
        unsafe { self.at(size_of::<Board>() + rank * size_of::<Station>()) }
    }

    pub(super) fn inbox(&self, rank: usize) -> &Inbox {
        assert!(rank < self.ranks);
        // SAFETY: an inbox for each rank follows the stations.
        unsafe { self.at(inbox_offset(self.ranks, rank)) }
    }

    pub(super) fn lane(&self, rank: usize, lane: usize) -> &Lane {
        // SAFETY: `lane_bytes` checks that this is one of the rings.
        unsafe { self.at(self.lane_bytes(rank, lane).start) }
    }

    pub(super) fn desk(&self, number: usize) -> &Desk {
        // SAFETY: `desk_bytes` checks that this is one of the desks.
        unsafe { self.at(self.desk_bytes(number).start) }
    }

    pub(super) fn desk_bytes(&self, number: usize) -> Range<usize> {
        assert!(self.segment().is_some() && number < self.ranks * DESKS);
        let first = lane_offset(self.ranks, self.ranks * self.lanes());
        let start = first + number * size_of::<Desk>();
        start..start + size_of::<Desk>()
    }

    /// Everything but the lanes and the desks.
    pub(super) fn essential_bytes(&self) -> Range<usize> {
        0..inbox_offset(self.ranks, self.ranks)
    }

    pub(super) fn lane_bytes(&self, rank: usize, lane: usize) -> Range<usize> {
        assert!(rank < self.ranks && lane < self.lanes());
        let start = lane_offset(self.ranks, rank * self.lanes() + lane);
        start..start + size_of::<Lane>()
    }

    /// # Safety
    /// The layout has a `T` at `offset`.
    unsafe fn at<T: Sync>(&self, offset: usize) -> &T {
        let base = match &self.memory {
            Memory::Shared(segment) => segment.as_ptr(),
            Memory::Private(map) => map.as_mut_ptr(),
        };
        // SAFETY: the mapping is page-aligned, large enough and lives as long as `self`; every
        // offset is a multiple of 128; and the types are valid when zeroed and meant for sharing.
        unsafe { &*base.add(offset).cast() }
    }
}

fn lanes(ranks: usize) -> usize {
    MAX_LANES.min(ranks.saturating_sub(1))
}

fn inbox_offset(ranks: usize, inbox: usize) -> usize {
    size_of::<Board>() + ranks * size_of::<Station>() + inbox * size_of::<Inbox>()
}

fn lane_offset(ranks: usize, lane: usize) -> usize {
    inbox_offset(ranks, ranks).next_multiple_of(align_of::<Lane>()) + lane * size_of::<Lane>()
}

#[test]
fn a_node_takes_under_four_mebibytes_a_rank() {
    for ranks in [1, 2, 9, 64, 1024] {
        assert!(Layout::size(ranks).unwrap().div_ceil(ranks) <= 4 << 20);
    }
}
