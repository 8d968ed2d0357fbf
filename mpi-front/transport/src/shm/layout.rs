//! What a node's segment holds, and where: a board, a station for each rank, the rings, the desks.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use muster_session::Segment;
use muster_shm_core::WakeFlag;
use static_assertions::const_assert_eq;

use super::circle::Desk;

/// Cells in a ring: several windows of small messages.
pub(super) const CELLS: usize = 512;
/// Lines in a ring's pool: 256 KiB, which stays in a core's second-level cache.
pub(super) const LINES: usize = 4096;
/// Single-producer rings that a rank grants to busy senders, beside its inbox.
pub(super) const MAX_LANES: usize = 8;
/// Circles that a rank can be in at once.
pub(super) const DESKS: usize = 8;
/// Words in a mask of processors, as in glibc's `cpu_set_t`.
pub(super) const CPU_WORDS: usize = 16;

pub(super) type Ring = muster_shm_core::Ring<CELLS, LINES>;

/// Facts about the whole node.
#[repr(C, align(128))]
pub(super) struct Board {
    pub(super) job: AtomicU64,
    /// Zero, or a set bit above the first abort's code.
    pub(super) abort: AtomicU64,
    pub(super) present: AtomicU32,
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
    pub(super) lanes_claimed: AtomicU32,
    /// Where the rank ran when it last looked. Kept up on crowded nodes only.
    pub(super) processor: AtomicU32,
}

const_assert_eq!(size_of::<Board>(), 256);
const_assert_eq!(std::mem::offset_of!(Board, cpus), 24);
const_assert_eq!(size_of::<Station>(), 128);
const_assert_eq!(std::mem::offset_of!(Station, lanes_claimed), 12);
const_assert_eq!(size_of::<Ring>(), 256 + (288 << 10));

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
        let rings = ranks.checked_mul(1 + lanes(ranks))?.checked_mul(size_of::<Ring>())?;
        let desks = ranks.checked_mul(DESKS * size_of::<Desk>())?;
        rings.checked_add(desks)?.checked_add(ring_offset(ranks, 0))
    }

    pub(super) fn private() -> io::Result<Self> {
        let memory = MmapOptions::new().len(ring_offset(1, 1)).map_anon()?;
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

    pub(super) fn inbox(&self, rank: usize) -> &Ring {
        assert!(rank < self.ranks);
        // SAFETY: the first rings are the inboxes.
        unsafe { self.at(ring_offset(self.ranks, rank)) }
    }

    pub(super) fn lane(&self, rank: usize, lane: usize) -> &Ring {
        // SAFETY: `lane_bytes` checks that this is one of the rings.
        unsafe { self.at(self.lane_bytes(rank, lane).start) }
    }

    pub(super) fn desk(&self, number: usize) -> &Desk {
        // SAFETY: `desk_bytes` checks that this is one of the desks.
        unsafe { self.at(self.desk_bytes(number).start) }
    }

    pub(super) fn desk_bytes(&self, number: usize) -> Range<usize> {
        assert!(self.segment().is_some() && number < self.ranks * DESKS);
        let first = ring_offset(self.ranks, self.ranks * (1 + self.lanes()));
        let start = first + number * size_of::<Desk>();
        start..start + size_of::<Desk>()
    }

    /// Everything but the lanes and the desks.
    pub(super) fn essential_bytes(&self) -> Range<usize> {
        0..ring_offset(self.ranks, self.ranks)
    }

    pub(super) fn lane_bytes(&self, rank: usize, lane: usize) -> Range<usize> {
        assert!(rank < self.ranks && lane < self.lanes());
        let start = ring_offset(self.ranks, self.ranks + rank * self.lanes() + lane);
        start..start + size_of::<Ring>()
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

fn ring_offset(ranks: usize, ring: usize) -> usize {
    size_of::<Board>() + ranks * size_of::<Station>() + ring * size_of::<Ring>()
}

#[test]
fn a_node_takes_under_four_mebibytes_a_rank() {
    for ranks in [1, 2, 9, 64, 1024] {
        assert!(Layout::size(ranks).unwrap() <= ranks * (4 << 20));
    }
}
