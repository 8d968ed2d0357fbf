//! The slots through which the ranks of one node run collectives, and their place in its segment.

use std::ops::Range;
use std::sync::atomic::Ordering;

pub use muster_shm_core::Awaited;
use muster_shm_core::{LINE_BYTES, SlotData, SlotHeaders, SlotWriter, Step};
use smallvec::SmallVec;

use super::Node;
use super::layout::ControlBlock;
use super::stores::Stores;
use crate::Payload;

/// The groups that a rank can be in at once.
pub(super) const GROUPS: usize = 8;
/// The root of a short broadcast can be this many calls ahead. With their control line they fill two pages.
const HEADERS: usize = 63;
const LINES: usize = (128 << 10) / LINE_BYTES;
/// The most that a member publishes in one step. It stays in the first-level cache while it is read.
pub const SLOT_BYTES: usize = 32 << 10;

pub(super) type Headers = SlotHeaders<HEADERS>;
pub(super) type Data = SlotData<LINES>;

/// The members that read a slot. Its writer may be among them.
#[derive(Clone, Debug)]
pub enum Readers {
    /// Consecutive ones.
    Range(Range<u32>),
    /// Any few.
    Listed(SmallVec<[u16; 16]>),
}

impl Readers {
    /// `None` if there are no `members`.
    pub fn listed(members: impl Iterator<Item = u32>) -> Option<Self> {
        let list: SmallVec<_> = members.map(|member| member as u16).collect();
        (!list.is_empty()).then_some(Self::Listed(list))
    }

    #[inline]
    fn peek(&self) -> Option<u32> {
        match self {
            Self::Range(range) => range.clone().next(),
            Self::Listed(list) => list.last().map(|&member| member.into()),
        }
    }
}

impl Iterator for Readers {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        match self {
            Self::Range(range) => range.next(),
            Self::Listed(list) => list.pop().map(u32::from),
        }
    }
}

impl Node {
    /// Takes one of this rank's sets of slots for a group of `members`, if one is free and there is
    /// memory for it. The number means the same to all the node's ranks.
    pub fn claim_slots(&self, members: u32) -> Option<u32> {
        let (layout, segment) = (&self.layout, self.layout.segment()?);
        let mut numbers = (0..GROUPS).map(|group| group * layout.ranks() + self.rank);
        let number = numbers.find(|&number| {
            layout.slot_bytes(number).into_iter().all(|bytes| segment.reserve(bytes).is_ok())
                && layout.slots(number).0.claim(members)
        })?;
        Some(number as u32)
    }

    /// Gives up one member's share in slots that have not become part of a [`SlotGroup`].
    ///
    /// # Safety
    /// They were claimed for a group with this rank in it, which has not left them before.
    pub unsafe fn leave_slots(&self, number: u32) {
        // SAFETY: the caller vouches for it.
        unsafe { self.layout.slots(number as usize).0.leave() };
    }
}

struct Member<'a> {
    headers: &'a Headers,
    data: &'a Data,
    control_block: &'a ControlBlock,
    /// Its step when this rank last looked. It writes that line in every call, so each look is a cache miss.
    seen_at: u64,
}

/// One member's view of a group's slots. Where it must wait, it says for whom and for what.
pub struct SlotGroup<'a> {
    node: &'a Node,
    members: Box<[Member<'a>]>,
    own: u32,
    writer: SlotWriter<'a, Readers, HEADERS, LINES>,
    /// Some members, and a step that they are all known to have come to.
    reached: (Range<u32>, u64),
    stores: Stores,
}

impl<'a> SlotGroup<'a> {
    /// The group of the slots with these `numbers`, of which those at index `own` are this rank's.
    ///
    /// # Safety
    /// Each was claimed for this group, and each member makes its view of it once.
    pub unsafe fn new(node: &'a Node, numbers: &[u32], own: u32) -> Self {
        let member = |&number: &u32| {
            let (headers, data) = node.layout.slots(number as usize);
            let control_block = node.layout.control_block(number as usize % node.layout.ranks());
            Member { headers, data, control_block, seen_at: 0 }
        };
        let members: Box<[_]> = numbers.iter().map(member).collect();
        let Member { headers, data, .. } = members[own as usize];
        // SAFETY: the caller vouches for it.
        let writer = unsafe { SlotWriter::new(headers, data) };
        Self { node, members, own, writer, reached: (0..0, 0), stores: Stores::default() }
    }

    /// The number of the current step.
    #[inline(always)]
    pub fn step(&self) -> u64 {
        self.writer.step().number()
    }

    /// Room for this step's `len` bytes, up to [`SLOT_BYTES`].
    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Result<&mut [u8], (u32, Awaited<'a>)> {
        let Self { members, reached: (known, known_step), .. } = self;
        let is_free = |readers: &mut Readers, step| {
            if let Readers::Range(range) = readers
                && known.start <= range.start
                && range.end <= known.end
                && Step::is_after(*known_step, step)
            {
                return Ok(());
            }
            while let Some(reader) = readers.peek() {
                let Member { headers, seen_at, .. } = &mut members[reader as usize];
                if !Step::is_after(*seen_at, step) {
                    *seen_at = headers.current_step();
                    if !Step::is_after(*seen_at, step) {
                        return Err((reader, headers.passing(step)));
                    }
                }
                readers.next();
            }
            Ok(())
        };
        // SAFETY: each reader has been seen to pass the step, here or as `all_reached` says.
        unsafe { self.writer.reserve(len, is_free) }
    }

    /// Writes to the reserved room, whose lines other cores have read.
    #[inline(always)]
    pub fn fill(&mut self, payload: &impl Payload, room: &mut [u8]) {
        self.stores.write(payload, room);
    }

    /// Publishes the reserved slot to `readers` that are in a call with the same `tag`.
    #[inline(always)]
    pub fn publish(&mut self, tag: u32, total: u64, readers: Readers) {
        self.writer.publish(tag, total, readers);
        self.wake_if_asked();
    }

    /// Removes the leading `writers` that have published in this step, and this member. Fails on the
    /// first that has not, once it has looked in vain `spins` more times in all.
    #[inline(always)]
    pub fn skip_published(
        &self,
        tag: u32,
        writers: &mut &[u32],
        mut spins: u32,
    ) -> Result<(), (u32, Awaited<'a>)> {
        while let Some((&writer, rest)) = writers.split_first() {
            if writer != self.own {
                let headers = self.members[writer as usize].headers;
                let publishing = headers.publishing(self.writer.step(), tag);
                while !publishing.has_come() {
                    spins = spins.checked_sub(1).ok_or((writer, publishing))?;
                }
            }
            *writers = rest;
        }
        Ok(())
    }

    /// The total and the bytes that `writer` has published in this step.
    ///
    /// # Safety
    /// [`skip_published`](Self::skip_published) has passed it, and it has named this member a reader.
    #[inline(always)]
    pub unsafe fn read(&self, writer: u32) -> (u64, &[u8]) {
        let Member { headers, data, .. } = self.members[writer as usize];
        // SAFETY: the caller vouches for the slot, and leaving the step takes `&mut`.
        unsafe { headers.read(data, self.writer.step()) }
    }

    /// Goes on to the next step, or with `ends_call` to the first of the next call.
    #[inline(always)]
    pub fn advance(&mut self, ends_call: bool) {
        if ends_call {
            self.writer.next_call()
        } else {
            self.writer.next_step()
        }
        self.wake_if_asked();
    }

    /// Spares [`reserve`](Self::reserve) a look at each of `members`.
    ///
    /// # Safety
    /// This member has seen something that each published in `step` or later, or that depends on it.
    #[inline(always)]
    pub unsafe fn all_reached(&mut self, members: Range<u32>, step: u64) {
        self.reached = (members, step);
    }

    #[inline(always)]
    fn wake_if_asked(&self) {
        if self.writer.take_wake_request() {
            self.wake_sleepers();
        }
    }

    #[cold]
    fn wake_sleepers(&self) {
        let blocks = self.members.iter().map(|member| member.control_block);
        blocks.filter(|block| block.asleep.claim()).for_each(|block| self.node.ring(block));
    }

    /// Whether a member that was last seen on this rank's processor has work to do: it is in an earlier
    /// step, or among the `writers` and yet to publish. If none has, giving up the processor would
    /// only run ranks that wait as well.
    pub fn holds_up(&self, tag: u32, writers: &[u32]) -> bool {
        let here = crate::os::current_cpu();
        let own = &self.members[self.own as usize].control_block.processor;
        // Senders read this line all the time.
        if own.load(Ordering::Relaxed) != here {
            own.store(here, Ordering::Relaxed);
        }
        let step = self.writer.step();
        let is_here = |it: &&Member| it.control_block.processor.load(Ordering::Relaxed) == here;
        let must_publish = |it: &Member| !it.headers.publishing(step, tag).has_come();
        let is_behind = |it: &Member| !it.headers.passing(step.number().wrapping_sub(1)).has_come();
        let others = writers.iter().filter(|&&writer| writer != self.own);
        others.map(|&writer| &self.members[writer as usize]).filter(is_here).any(must_publish)
            || writers.len() < self.members.len()
                && self.members.iter().filter(is_here).any(is_behind)
    }
}

impl Drop for SlotGroup<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` was given a share in each.
        self.members.iter().for_each(|member| unsafe { member.headers.leave() });
    }
}
