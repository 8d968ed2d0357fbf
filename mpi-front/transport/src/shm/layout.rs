//! What a node's segment holds, and where: a node header, a control block for each rank, the rings, the slots.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use muster_session::Segment;
use muster_shm_core::{BounceBuffers, Claims, Latch, Lease, Ring, WaiterSet, WakeFlag};
use static_assertions::const_assert_eq;

use super::slots::{self, GROUPS};

/// Several windows of short messages.
pub(super) const LARGE_CELLS: usize = 256;
/// 384 KiB. By its next use a line has mostly left the reader's own cache, and is cheaper to write:
/// on Zen 3, messages of 1 MiB take a quarter longer with 256 KiB.
pub(super) const LARGE_LINES: usize = 6144;
/// As many as fit in a rank's 4 MiB beside everything else.
pub(super) const LARGE_FASTBOXES: usize = 4;
pub(super) const SMALL_CELLS: usize = 64;
/// What the cells leave of 16 KiB. It allows payloads of 3,008 bytes.
pub(super) const SMALL_LINES: usize = 188;
/// The 26 neighbours of a 27-point stencil, and some to spare.
pub(super) const SMALL_FASTBOXES: usize = 32;
/// A few short messages from each of many senders.
pub(super) const QUEUE_CELLS: usize = 512;
/// 256 KiB, which allows payloads of 64 KiB.
pub(super) const QUEUE_LINES: usize = 4096;
/// Words in a mask of processors, as in glibc's `cpu_set_t`.
pub(super) const CPU_WORDS: usize = 16;

pub(super) type QueueRing = Ring<QUEUE_CELLS, QUEUE_LINES>;
pub(super) type SmallRing = Ring<SMALL_CELLS, SMALL_LINES>;

/// A rank's receive queue, and what else only its senders touch. It fills whole pages, which can
/// therefore lie on that rank's NUMA node.
#[repr(C, align(4096))]
pub(super) struct ReceiveQueue {
    /// One for each fastbox, the large ones first.
    pub(super) leases: [Lease; LARGE_FASTBOXES + SMALL_FASTBOXES],
    /// The senders that wait for room in `ring`.
    pub(super) waiters: WaiterSet,
    pub(super) ring: QueueRing,
    /// Used only in a job that goes on when ranks die.
    pub(super) claims: Claims<QUEUE_CELLS>,
}

/// Processors prefetch within a page, so the bounce buffers and the ring's pool each begin one.
#[repr(C, align(4096))]
pub(super) struct LargeFastbox {
    pub(super) bounce_buffers: BounceBuffers,
    _before_ring: [u8; 4096 - 256],
    pub(super) ring: Ring<LARGE_CELLS, LARGE_LINES>,
}

/// Facts about the whole node.
#[repr(C, align(128))]
pub(super) struct NodeHeader {
    pub(super) job: AtomicU64,
    /// Zero, or a set bit above the first abort's code.
    pub(super) abort: AtomicU64,
    pub(super) present: Latch,
    /// The largest number of cores that a rank's quota allows, or all ones.
    pub(super) quota: AtomicU32,
    /// The union of the ranks' affinity masks.
    pub(super) cpus: [AtomicU64; CPU_WORDS],
}

/// What senders need to know about one rank. Read on every send, and rarely written. All ranks'
/// blocks lie together, so reading them takes few page tables.
#[repr(C, align(128))]
pub(super) struct ControlBlock {
    pub(super) doorbell: AtomicU64,
    /// The name of a second doorbell, which is always armed.
    pub(super) alert: AtomicU64,
    /// The address of the rank's table of remote keys.
    pub(super) keys: AtomicU64,
    pub(super) process: AtomicU32,
    pub(super) asleep: WakeFlag,
    /// Where the rank ran when it last looked. Kept up on oversubscribed nodes only.
    pub(super) processor: AtomicU32,
}

const_assert_eq!(size_of::<NodeHeader>(), 256);
const_assert_eq!(std::mem::offset_of!(NodeHeader, cpus), 24);
const_assert_eq!(size_of::<ControlBlock>(), 128);
const_assert_eq!(size_of::<ReceiveQueue>(), 296 << 10);
const_assert_eq!(size_of::<SmallRing>(), 16 << 10);
const_assert_eq!(size_of::<LargeFastbox>(), 532 << 10);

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
    /// The size of the segment, of which only receive queues, granted fastboxes and claimed slots take up memory.
    pub(super) fn size(ranks: usize) -> Option<usize> {
        let rings = size_of::<ReceiveQueue>() + fastboxes_size(fastboxes(ranks));
        let each = size_of::<ControlBlock>()
            + rings
            + GROUPS * (size_of::<slots::Headers>() + size_of::<slots::Data>());
        ranks.checked_mul(each)?.checked_add(size_of::<NodeHeader>() + align_of::<ReceiveQueue>())
    }

    pub(super) fn private() -> io::Result<Self> {
        let memory = MmapOptions::new().len(receive_queue_offset(1, 1)).map_anon()?;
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

    pub(super) fn fastboxes(&self) -> usize {
        fastboxes(self.ranks)
    }

    pub(super) fn node_header(&self) -> &NodeHeader {
        // SAFETY: the node header comes first.
        unsafe { self.at(0) }
    }

    pub(super) fn control_block(&self, rank: usize) -> &ControlBlock {
        assert!(rank < self.ranks);
        // SAFETY: a control block for each rank follows the node header.
        unsafe { self.at(size_of::<NodeHeader>() + rank * size_of::<ControlBlock>()) }
    }

    pub(super) fn receive_queue(&self, rank: usize) -> &ReceiveQueue {
        // SAFETY: `receive_queue_bytes` checks that this is one of the receive queues.
        unsafe { self.at(self.receive_queue_bytes(rank).start) }
    }

    pub(super) fn large_fastbox(&self, rank: usize, index: usize) -> &LargeFastbox {
        assert!(index < LARGE_FASTBOXES);
        // SAFETY: `fastbox_bytes` checks that this is one of the fastboxes.
        unsafe { self.at(self.fastbox_bytes(rank, index).start) }
    }

    pub(super) fn small_fastbox(&self, rank: usize, index: usize) -> &SmallRing {
        assert!(index >= LARGE_FASTBOXES);
        // SAFETY: `fastbox_bytes` checks that this is one of the fastboxes.
        unsafe { self.at(self.fastbox_bytes(rank, index).start) }
    }

    pub(super) fn slots(&self, number: usize) -> (&slots::Headers, &slots::Data) {
        let [headers, data] = self.slot_bytes(number);
        // SAFETY: `slot_bytes` checks that these are some of the slots.
        unsafe { (self.at(headers.start), self.at(data.start)) }
    }

    /// All headers come before all data, so that a barrier takes few page tables.
    pub(super) fn slot_bytes(&self, number: usize) -> [Range<usize>; 2] {
        let (count, sizes) =
            (self.ranks * GROUPS, [size_of::<slots::Headers>(), size_of::<slots::Data>()]);
        assert!(self.segment().is_some() && number < count);
        let first = fastboxes_offset(self.ranks, self.ranks);
        let nth = |first: usize, size: usize| first + number * size..first + (number + 1) * size;
        [nth(first, sizes[0]), nth(first + count * sizes[0], sizes[1])]
    }

    #[cold]
    pub(super) fn prefault(&self, bytes: Range<usize>) {
        self.segment().inspect(|segment| segment.prefault(bytes));
    }

    /// The node header and the control blocks.
    pub(super) fn common_bytes(&self) -> Range<usize> {
        0..receive_queue_offset(self.ranks, 0)
    }

    pub(super) fn receive_queue_bytes(&self, rank: usize) -> Range<usize> {
        assert!(rank < self.ranks);
        receive_queue_offset(self.ranks, rank)..receive_queue_offset(self.ranks, rank + 1)
    }

    pub(super) fn fastbox_bytes(&self, rank: usize, index: usize) -> Range<usize> {
        assert!(rank < self.ranks && index < self.fastboxes());
        let first = fastboxes_offset(self.ranks, rank);
        first + fastboxes_size(index)..first + fastboxes_size(index + 1)
    }

    /// # Safety
    /// The layout has a `T` at `offset`.
    unsafe fn at<T: Sync>(&self, offset: usize) -> &T {
        let base = match &self.memory {
            Memory::Shared(segment) => segment.as_ptr(),
            Memory::Private(map) => map.as_mut_ptr(),
        };
        // SAFETY: the mapping is page-aligned, large enough and lives as long as `self`; every
        // offset is aligned for its type; and the types are valid when zeroed and meant for sharing.
        unsafe { &*base.add(offset).cast() }
    }
}

/// How many fastboxes a rank has. Where each peer can have a large one, there are no small ones.
fn fastboxes(ranks: usize) -> usize {
    match ranks.saturating_sub(1) {
        peers @ ..=LARGE_FASTBOXES => peers,
        peers => LARGE_FASTBOXES + SMALL_FASTBOXES.min(peers),
    }
}

/// The size of a rank's first `count` fastboxes.
fn fastboxes_size(count: usize) -> usize {
    let large = count.min(LARGE_FASTBOXES);
    large * size_of::<LargeFastbox>() + (count - large) * size_of::<SmallRing>()
}

fn receive_queue_offset(ranks: usize, rank: usize) -> usize {
    let common = size_of::<NodeHeader>() + ranks * size_of::<ControlBlock>();
    common.next_multiple_of(align_of::<ReceiveQueue>()) + rank * size_of::<ReceiveQueue>()
}

fn fastboxes_offset(ranks: usize, rank: usize) -> usize {
    receive_queue_offset(ranks, ranks) + rank * fastboxes_size(fastboxes(ranks))
}

#[test]
fn a_node_takes_under_four_mebibytes_a_rank() {
    for ranks in [1, 2, 9, 64, 1024] {
        assert!(Layout::size(ranks).unwrap().div_ceil(ranks) <= 4 << 20);
    }
}
