//! A [`SlotGroup`] among the ranks of one node, with their slots in its segment.

use std::sync::atomic::Ordering;

pub use muster_shm_core::Awaited;
use muster_shm_core::{Slot, SlotGroup};

use super::Node;
use super::layout::{ControlBlock, DESKS};

/// The most that a member posts in one round. It stays in the first-level cache while it is read.
pub const SHEET_BYTES: usize = 32 << 10;

pub(super) type Desk = Slot<SHEET_BYTES>;

impl Node {
    /// Takes one of this rank's desks for a circle of `members`, if one is free and there is memory
    /// for it. The number means the same to all the node's ranks.
    pub fn claim_desk(&self, members: u32) -> Option<u32> {
        let segment = self.layout.segment()?;
        let number = (self.rank * DESKS..(self.rank + 1) * DESKS).find(|&number| {
            segment.reserve(self.layout.desk_bytes(number)).is_ok()
                && self.layout.desk(number).claim(members)
        })?;
        Some(number as u32)
    }

    /// Gives up one member's share in a desk that has not become part of a [`Circle`].
    ///
    /// # Safety
    /// The desk was claimed for a circle with this rank in it, which has not left it before.
    pub unsafe fn leave_desk(&self, number: u32) {
        // SAFETY: the caller vouches for it.
        unsafe { self.layout.desk(number as usize).leave() };
    }
}

/// What a member has posted.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    /// A number of the poster's choice, such as the length that all rounds add up to.
    pub total: u64,
    /// The bytes, where the poster wrote them.
    pub bytes: &'a [u8],
}

/// One member's view of a circle.
pub struct Circle<'a> {
    node: &'a Node,
    group: SlotGroup<'a, SHEET_BYTES, Box<[&'a Desk]>>,
    control_blocks: Box<[&'a ControlBlock]>,
    own: usize,
}

impl<'a> Circle<'a> {
    /// The circle of these `desks`, of which the one at index `own` is this rank's.
    ///
    /// # Safety
    /// Each desk was claimed for this circle, and each member makes its view of it once.
    pub unsafe fn new(node: &'a Node, desks: &[u32], own: usize) -> Self {
        let slots = desks.iter().map(|&number| node.layout.desk(number as usize)).collect();
        let control_block = |&number: &u32| node.layout.control_block(number as usize / DESKS);
        // SAFETY: the caller vouches for it.
        let group = unsafe { SlotGroup::new(slots, own) };
        Self { node, group, control_blocks: desks.iter().map(control_block).collect(), own }
    }

    /// Opens the next round with `len` bytes, which `fill` writes. Only posts on the same `topic`
    /// count for each other.
    ///
    /// # Panics
    /// If the last round is still open, or `len` is above [`SHEET_BYTES`].
    #[inline(always)]
    pub fn post(&mut self, topic: u32, total: u64, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.group.write(topic, total, len, fill);
    }

    /// The first post that this round lacks. With `None`, the round is closed and can be read.
    #[inline(always)]
    pub fn awaited(&mut self) -> Option<Awaited<'a>> {
        self.group.awaited()
    }

    /// Wakes the members that sleep. Each calls this once it finds the round closed, so a sleeper
    /// is not woken for every post.
    #[inline(always)]
    pub fn wake_sleepers(&self) {
        for control_block in &self.control_blocks {
            if control_block.asleep.claim_unfenced() {
                self.node.ring(control_block);
            }
        }
    }

    /// What `member` has posted in the round that has just closed.
    ///
    /// # Panics
    /// If the round is open.
    #[inline(always)]
    pub fn read(&self, member: u32) -> Post<'_> {
        let (total, bytes) = self.group.read(member as usize);
        Post { total, bytes }
    }

    /// Whether a member that has yet to post was last seen on this rank's processor. If none was,
    /// giving up the processor would only run ranks that wait as well.
    pub fn holds_up_a_member(&self) -> bool {
        let here = rustix::thread::sched_getcpu() as u32;
        let own = &self.control_blocks[self.own].processor;
        // Senders read this line all the time.
        if own.load(Ordering::Relaxed) != here {
            own.store(here, Ordering::Relaxed);
        }
        self.control_blocks.iter().enumerate().any(|(member, control_block)| {
            control_block.processor.load(Ordering::Relaxed) == here && self.group.lacks(member)
        })
    }
}
