//! One rank's view of its node: the parts that any of its threads may use without a lock.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_session::Segment;

use super::doorbell::Doorbell;
use super::layout::{CPU_WORDS, ControlBlock, Layout};
use crate::os;

/// The most ranks on one node: a cell has 16 bits for its sender.
const MOST_RANKS: usize = 1 << 16;

/// The segment that a node's ranks share, and this process's local rank.
pub struct Node {
    pub(super) layout: Layout,
    pub(super) rank: usize,
    pub(super) has_endpoint: AtomicBool,
    doorbell: Doorbell,
    alert: Doorbell,
}

impl Node {
    /// Makes the segment for `ranks` ranks of the job numbered `job`, as the first of them.
    /// A rank that is alone takes private memory.
    pub fn create(ranks: usize, job: u64, folder: Option<&Path>) -> io::Result<Self> {
        let layout = if ranks == 1 {
            Layout::private()?
        } else {
            let size = Layout::size(ranks).filter(|_| ranks <= MOST_RANKS);
            let size =
                size.ok_or(io::Error::other(format!("{ranks} ranks do not fit one node")))?;
            Layout::shared(Segment::create(size, folder).map_err(io::Error::other)?, ranks)?
        };
        if let Some(segment) = layout.segment() {
            segment.reserve(layout.common_bytes()).map_err(io::Error::other)?;
        }
        layout.node_header().job.store(job, Ordering::Relaxed);
        Self::attach(layout, 0)
    }

    /// Joins a segment from [`create`](Self::create) as local rank `rank`, which must be unused.
    pub fn join(segment: Segment, ranks: usize, rank: usize) -> io::Result<Self> {
        Self::attach(Layout::shared(segment, ranks)?, rank)
    }

    fn attach(layout: Layout, rank: usize) -> io::Result<Self> {
        // Linux allocates pages on the NUMA node of the process that reserves them. With one such
        // node they can wait, as most of a short job's are never touched.
        if let Some(segment) = layout.segment() {
            let reserve =
                if os::may_have_numa_nodes() { Segment::reserve } else { Segment::reserve_lazily };
            reserve(segment, layout.receive_queue_bytes(rank)).map_err(io::Error::other)?;
        }
        let doorbell = Doorbell::new()?;
        if layout.control_block(rank).doorbell.swap(doorbell.name(), Ordering::Release) != 0 {
            return Err(io::Error::other("another process has already joined as this rank"));
        }
        let alert = Doorbell::new()?;
        layout.control_block(rank).alert.store(alert.name(), Ordering::Release);
        Ok(Self { layout, rank, has_endpoint: AtomicBool::new(false), doorbell, alert })
    }

    /// The segment, unless this rank is alone.
    pub fn segment(&self) -> Option<&Segment> {
        self.layout.segment()
    }

    /// The local rank: this rank's index among the node's ranks.
    pub fn place(&self) -> usize {
        self.rank
    }

    /// The number that the node was created with.
    pub fn job(&self) -> u64 {
        self.layout.node_header().job.load(Ordering::Relaxed)
    }

    /// Tells the other ranks that this one is here, and which `cpus` it may use. Its quota allows
    /// `usable` of them.
    pub fn check_in(&self, cpus: &[usize], usable: usize) {
        let node_header = self.layout.node_header();
        for cpu in cpus.iter().filter(|&&cpu| cpu < 64 * CPU_WORDS) {
            node_header.cpus[cpu / 64].fetch_or(1 << (cpu % 64), Ordering::Relaxed);
        }
        let quota = if usable < cpus.len() { usable as u32 } else { u32::MAX };
        node_header.quota.fetch_max(quota, Ordering::Relaxed);
        if node_header.present.arrive(self.layout.ranks() as u32) {
            (0..self.layout.ranks()).for_each(|rank| self.wake_rank(rank));
        }
    }

    /// How many cores the node's ranks have between them, once all have checked in. It counts the
    /// union of their affinity masks, so ranks bound to a core each do not look oversubscribed.
    pub fn cores(&self) -> Option<usize> {
        let node_header = self.layout.node_header();
        node_header.present.is_open(self.layout.ranks() as u32).then(|| {
            let cpus =
                node_header.cpus.iter().map(|word| word.load(Ordering::Relaxed).count_ones());
            cpus.sum::<u32>().min(node_header.quota.load(Ordering::Relaxed)).max(1) as usize
        })
    }

    /// Tells the node's ranks that the job ends with `code`, unless one has told them already.
    pub fn announce_abort(&self, code: i32) {
        let (word, relaxed) = (1 << 32 | u64::from(code as u32), Ordering::Relaxed);
        _ = self.layout.node_header().abort.compare_exchange(0, word, relaxed, relaxed);
    }

    /// The code of the first [`announce_abort`](Self::announce_abort).
    pub fn abort_code(&self) -> Option<i32> {
        let word = self.layout.node_header().abort.load(Ordering::Relaxed);
        (word != 0).then_some(word as i32)
    }

    /// Asks senders to ring the doorbell. Look for work once more before sleeping on it.
    ///
    /// Senders on a fastbox do not fence, so the first sleep afterwards must be a short one.
    pub fn arm_doorbell(&self) {
        self.doorbell.drain();
        self.layout.control_block(self.rank).asleep.raise();
    }

    /// Tells senders that they need not ring the doorbell.
    pub fn disarm_doorbell(&self) {
        self.layout.control_block(self.rank).asleep.lower();
    }

    /// Readable once the doorbell has rung.
    pub fn doorbell(&self) -> BorrowedFd<'_> {
        self.doorbell.descriptor()
    }

    /// Wakes the thread of this rank that sleeps on the doorbell.
    pub fn ring_own_doorbell(&self) {
        self.doorbell.ring(self.doorbell.name());
    }

    /// Makes the [`alerts`](Self::alerts) of a local rank readable.
    pub fn alert(&self, rank: usize) {
        self.doorbell.ring(self.layout.control_block(rank).alert.load(Ordering::Acquire));
    }

    /// Readable from an alert until [`take_alerts`](Self::take_alerts).
    pub fn alerts(&self) -> BorrowedFd<'_> {
        self.alert.descriptor()
    }

    /// Forgets the alerts so far.
    pub fn take_alerts(&self) {
        self.alert.drain();
    }

    #[cold]
    pub(super) fn ring(&self, control_block: &ControlBlock) {
        self.doorbell.ring(control_block.doorbell.load(Ordering::Acquire));
    }

    /// Rings a rank's doorbell if it is armed.
    #[inline]
    pub(super) fn wake(&self, control_block: &ControlBlock) {
        if control_block.asleep.claim() {
            self.ring(control_block);
        }
    }

    #[cold]
    pub(super) fn wake_rank(&self, rank: usize) {
        self.wake(self.layout.control_block(rank));
    }
}
