//! A group whose members all write and then all read, in rounds, without messages.
//!
//! Each member has a slot with two buffers, which it uses in turn. Nobody acknowledges anything: a
//! member writes round `n + 1` only after it has read round `n`, so whoever has seen all of round
//! `n + 1` may overwrite its buffer of round `n`. Two members swap the long parts of their buffers
//! each time: lines that a core has just read are far cheaper to write than lines that another has.

use core::ops::Deref;

use crate::INLINE_BYTES;
use crate::sync::{AtomicU32, AtomicU64, Ordering, Plain};

/// Written by its owner, up to `BYTES` a round, and read by the other members of one
/// [`SlotGroup`]. Zeroed memory is a free slot.
#[repr(C, align(128))]
pub struct Slot<const BYTES: usize> {
    /// The members that may still look at this slot. It is free when there are none.
    users: AtomicU32,
    buffers: [Buffer<BYTES>; 2],
}

#[repr(C, align(128))]
struct Buffer<const BYTES: usize> {
    head: Head,
    long: Plain<[u8; BYTES], 1>,
}

/// Two lines wide, so that spinning on the stamp fetches no line that is being written.
#[repr(C, align(128))]
struct Head {
    /// The round, above its tag.
    stamp: AtomicU64,
    total: AtomicU64,
    len: AtomicU64,
    short: Plain<[u8; INLINE_BYTES], 1>,
}

#[cfg(not(loom))]
static_assertions::const_assert_eq!(core::mem::offset_of!(Head, short) + INLINE_BYTES, 64);
#[cfg(not(loom))]
static_assertions::const_assert_eq!(size_of::<Slot<128>>(), 128 + 2 * (128 + 128));

// SAFETY: the stamps give each buffer either to its writer or to its readers.
unsafe impl<const BYTES: usize> Sync for Slot<BYTES> {}

impl<const BYTES: usize> Default for Slot<BYTES> {
    fn default() -> Self {
        let buffer = |_| {
            let (stamp, total, len) = Default::default();
            let head = Head { stamp, total, len, short: Plain::new([0; INLINE_BYTES]) };
            Buffer { head, long: Plain::new([0; BYTES]) }
        };
        Self { users: AtomicU32::new(0), buffers: core::array::from_fn(buffer) }
    }
}

impl<const BYTES: usize> Slot<BYTES> {
    /// Takes the slot for a group of `members`, if it is free and there are any.
    pub fn claim(&self, members: u32) -> bool {
        // Acquire: pairs with the Release in `leave`.
        let is_taken = members > 0
            && self
                .users
                .compare_exchange(0, members, Ordering::Acquire, Ordering::Relaxed)
                .is_ok();
        if is_taken {
            self.buffers.iter().for_each(|buffer| buffer.head.stamp.store(0, Ordering::Relaxed));
        }
        is_taken
    }

    /// Gives up one member's share. Dropping a [`SlotGroup`] does it for each of its slots.
    ///
    /// # Safety
    /// The slot was claimed for a group with the caller in it, who uses it no more.
    pub unsafe fn leave(&self) {
        self.users.fetch_sub(1, Ordering::Release);
    }
}

/// A write that a member is yet to make.
#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    /// The member.
    pub member: u32,
    word: &'a AtomicU64,
    stamp: u64,
}

impl Awaited<'_> {
    /// Whether the member has made it since.
    #[inline(always)]
    pub fn has_come(&self) -> bool {
        self.word.load(Ordering::Relaxed) == self.stamp
    }

    /// Whether the member has written with another tag instead, so that this write will never come.
    pub fn is_forsaken(&self) -> bool {
        let found = self.word.load(Ordering::Relaxed);
        found != self.stamp && found >> 32 == self.stamp >> 32
    }

    /// Whether both wait for the same write.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        core::ptr::eq(self.word, other.word)
    }
}

/// One member's view of a group. `Slots` owns the list of all members' slots.
pub struct SlotGroup<'a, const BYTES: usize, Slots: Deref<Target = [&'a Slot<BYTES>]>> {
    slots: Slots,
    own: usize,
    /// This member's last stamp.
    stamp: u64,
    /// The members before this one have written in the current round.
    heard: usize,
}

impl<'a, const BYTES: usize, Slots> SlotGroup<'a, BYTES, Slots>
where
    Slots: Deref<Target = [&'a Slot<BYTES>]>,
{
    /// The group of these `slots`, of which the one at index `own` is the caller's.
    ///
    /// # Safety
    /// Each slot was claimed for this group before this call. Each member makes its view once, with
    /// the same list, which never changes.
    pub unsafe fn new(slots: Slots, own: usize) -> Self {
        Self { heard: slots.len(), slots, own, stamp: 0 }
    }

    #[inline(always)]
    fn buffer(&self, member: usize) -> &'a Buffer<BYTES> {
        &self.slots[member].buffers[(self.stamp >> 32) as usize % 2]
    }

    #[inline(always)]
    fn long_part(&self, member: usize) -> &'a Plain<[u8; BYTES], 1> {
        let is_swapped = self.slots.len() == 2 && (self.stamp >> 32) & 2 != 0;
        &self.buffer(member ^ usize::from(is_swapped)).long
    }

    /// Opens the next round with `len` bytes, which `fill` writes, and a number of the caller's
    /// choice. Only writes with the same `tag` count for each other.
    ///
    /// # Panics
    /// If the last round is still open, or `len` is above `BYTES`.
    #[inline(always)]
    pub fn write(&mut self, tag: u32, total: u64, len: usize, fill: impl FnOnce(&mut [u8])) {
        assert!(self.heard == self.slots.len() && len <= BYTES);
        self.stamp = (self.stamp >> 32).wrapping_add(1) << 32 | u64::from(tag);
        self.heard = 0;
        let head = &self.buffer(self.own).head;
        // SAFETY: all have written in the last round, so all have finished with the one before.
        fill(unsafe {
            match len {
                ..=INLINE_BYTES => &mut head.short.write(0..1)[0][..len],
                _ => &mut self.long_part(self.own).write(0..1)[0][..len],
            }
        });
        head.total.store(total, Ordering::Relaxed);
        head.len.store(len as u64, Ordering::Relaxed);
        // Release: pairs with the Acquire in `awaited`.
        head.stamp.store(self.stamp, Ordering::Release);
    }

    /// The first write that this round lacks. With `None`, the round is closed and can be read.
    #[inline(always)]
    pub fn awaited(&mut self) -> Option<Awaited<'a>> {
        while self.heard < self.slots.len() {
            let word = &self.buffer(self.heard).head.stamp;
            if self.heard != self.own && word.load(Ordering::Acquire) != self.stamp {
                return Some(Awaited { member: self.heard as u32, word, stamp: self.stamp });
            }
            self.heard += 1;
        }
        None
    }

    /// Whether `member` is yet to write in this round. Only a hint.
    pub fn lacks(&self, member: usize) -> bool {
        member >= self.heard && self.buffer(member).head.stamp.load(Ordering::Relaxed) != self.stamp
    }

    /// The number and the bytes that `member` wrote in the round that has just closed.
    ///
    /// # Panics
    /// If the round is open.
    #[inline(always)]
    pub fn read(&self, member: usize) -> (u64, &[u8]) {
        assert!(self.heard == self.slots.len());
        let head = &self.buffer(member).head;
        let len = head.len.load(Ordering::Relaxed) as usize;
        // SAFETY: the buffer is left alone until this member writes again, which takes `&mut`.
        let bytes = unsafe {
            match len {
                ..=INLINE_BYTES => &head.short.read(0..1)[0][..len],
                _ => &self.long_part(member).read(0..1)[0][..len.min(BYTES)],
            }
        };
        (head.total.load(Ordering::Relaxed), bytes)
    }
}

impl<'a, const BYTES: usize, Slots> Drop for SlotGroup<'a, BYTES, Slots>
where
    Slots: Deref<Target = [&'a Slot<BYTES>]>,
{
    fn drop(&mut self) {
        // SAFETY: `new` was given a share in each.
        self.slots.iter().for_each(|slot| unsafe { slot.leave() });
    }
}
