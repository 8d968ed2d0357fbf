//! Ranks of one node that all write and then all read, in rounds, without messages.
//!
//! Each member has a desk with two sheets, which it uses in turn. Nobody acknowledges anything: a
//! member posts round `n + 1` only after it has read round `n`, so whoever has seen all of those
//! posts may overwrite its sheet of round `n`. Two members trade the long parts of their sheets
//! each time: lines that a core has just read are far cheaper to write than lines that another has.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use static_assertions::const_assert_eq;

use super::Node;
use super::layout::{DESKS, Station};

/// The most that a member posts in one round. It stays in the first-level cache while it is read.
pub const SHEET_BYTES: usize = 32 << 10;
/// So much shares the stamp's cache line.
const INLINE_BYTES: usize = 40;

/// Written by its owner, and read by the other members of one circle.
#[repr(C, align(128))]
pub(super) struct Desk {
    /// The members that may still look at this desk. It is free when there are none.
    users: AtomicU32,
    sheets: [Sheet; 2],
}

#[repr(C, align(128))]
struct Sheet {
    head: Head,
    long: UnsafeCell<[u8; SHEET_BYTES]>,
}

/// Two lines wide, so that spinning on the stamp fetches no line that is being written.
#[repr(C, align(128))]
struct Head {
    /// The round, above its topic.
    stamp: AtomicU64,
    total: AtomicU64,
    len: AtomicU64,
    short: UnsafeCell<[u8; INLINE_BYTES]>,
}

const_assert_eq!(std::mem::offset_of!(Head, short) + INLINE_BYTES, 64);
const_assert_eq!(size_of::<Desk>(), 128 + 2 * (128 + SHEET_BYTES));

// SAFETY: the stamps give each sheet either to its owner or to its readers.
unsafe impl Sync for Desk {}

impl Node {
    /// Takes one of this rank's desks for a circle of `members`, if one is free and there is memory
    /// for it. The number means the same to all the node's ranks.
    pub fn claim_desk(&self, members: u32) -> Option<u32> {
        let segment = self.layout.segment()?;
        let number = (self.rank * DESKS..(self.rank + 1) * DESKS).find(|&number| {
            // Acquire: pairs with the Release in `leave_desk`.
            let take = |desk: &Desk| {
                desk.users.compare_exchange(0, members, Ordering::Acquire, Ordering::Relaxed)
            };
            segment.reserve(self.layout.desk_bytes(number)).is_ok()
                && take(self.layout.desk(number)).is_ok()
        })?;
        for sheet in &self.layout.desk(number).sheets {
            sheet.head.stamp.store(0, Ordering::Relaxed);
        }
        Some(number as u32)
    }

    /// Gives up one member's share in a desk that has not become part of a [`Circle`].
    ///
    /// # Safety
    /// The desk was claimed for a circle with this rank in it, which has not left it before.
    pub unsafe fn leave_desk(&self, number: u32) {
        self.layout.desk(number as usize).leave();
    }
}

impl Desk {
    fn leave(&self) {
        self.users.fetch_sub(1, Ordering::Release);
    }
}

/// A post that a member is yet to make.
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

    /// Whether the member has posted on another topic instead, so that this post will never come.
    pub fn is_forsaken(&self) -> bool {
        let found = self.word.load(Ordering::Relaxed);
        found != self.stamp && found >> 32 == self.stamp >> 32
    }

    /// Whether both wait for the same post.
    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.word, other.word)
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

struct Member<'a> {
    desk: &'a Desk,
    station: &'a Station,
}

/// One member's view of a circle.
pub struct Circle<'a> {
    node: &'a Node,
    members: Box<[Member<'a>]>,
    own: usize,
    /// This member's last stamp.
    stamp: u64,
    /// The members before this one have posted in the current round.
    heard: usize,
}

impl<'a> Circle<'a> {
    /// The circle of these `desks`, of which the one at index `own` is this rank's.
    ///
    /// # Safety
    /// Each desk was claimed for this circle, and each member makes its view of it once.
    pub unsafe fn new(node: &'a Node, desks: &[u32], own: usize) -> Self {
        let member = |&number: &u32| Member {
            desk: node.layout.desk(number as usize),
            station: node.layout.station(number as usize / DESKS),
        };
        let members = desks.iter().map(member).collect();
        Self { node, members, own, stamp: 0, heard: desks.len() }
    }

    #[inline(always)]
    fn sheet(&self, member: usize) -> &'a Sheet {
        &self.members[member].desk.sheets[(self.stamp >> 32) as usize % 2]
    }

    /// Where the `len` bytes of a member's post lie.
    #[inline(always)]
    fn text(&self, member: usize, len: usize) -> *mut [u8] {
        let first: *mut u8 = if len <= INLINE_BYTES {
            self.sheet(member).head.short.get().cast()
        } else {
            let is_traded = self.members.len() == 2 && (self.stamp >> 32) & 2 != 0;
            self.sheet(member ^ usize::from(is_traded)).long.get().cast()
        };
        std::ptr::slice_from_raw_parts_mut(first, len.min(SHEET_BYTES))
    }

    /// Opens the next round with `len` bytes, which `fill` writes. Only posts on the same `topic`
    /// count for each other.
    ///
    /// # Panics
    /// If the last round is still open, or `len` is above [`SHEET_BYTES`].
    #[inline(always)]
    pub fn post(&mut self, topic: u32, total: u64, len: usize, fill: impl FnOnce(&mut [u8])) {
        assert!(self.heard == self.members.len() && len <= SHEET_BYTES);
        self.stamp = (self.stamp >> 32).wrapping_add(1) << 32 | u64::from(topic);
        self.heard = 0;
        let sheet = self.sheet(self.own);
        // SAFETY: all have posted in the last round, so all have finished with the one before.
        fill(unsafe { &mut *self.text(self.own, len) });
        sheet.head.total.store(total, Ordering::Relaxed);
        sheet.head.len.store(len as u64, Ordering::Relaxed);
        // Release: pairs with the Acquire in `awaited`.
        sheet.head.stamp.store(self.stamp, Ordering::Release);
    }

    /// The first post that this round lacks. With `None`, the round is closed and can be read.
    #[inline(always)]
    pub fn awaited(&mut self) -> Option<Awaited<'a>> {
        while self.heard < self.members.len() {
            let word = &self.sheet(self.heard).head.stamp;
            if self.heard != self.own && word.load(Ordering::Acquire) != self.stamp {
                return Some(Awaited { member: self.heard as u32, word, stamp: self.stamp });
            }
            self.heard += 1;
        }
        None
    }

    /// Wakes the members that sleep. Each calls this once it finds the round closed, so a sleeper
    /// is not woken for every post.
    #[inline(always)]
    pub fn wake_sleepers(&self) {
        for Member { station, .. } in &self.members {
            if station.asleep.claim_unfenced() {
                self.node.ring(station);
            }
        }
    }

    /// What `member` has posted in the round that has just closed.
    ///
    /// # Panics
    /// If the round is open.
    #[inline(always)]
    pub fn read(&self, member: u32) -> Post<'_> {
        assert!(self.heard == self.members.len());
        let sheet = self.sheet(member as usize);
        let len = sheet.head.len.load(Ordering::Relaxed) as usize;
        Post {
            total: sheet.head.total.load(Ordering::Relaxed),
            // SAFETY: the sheet is left alone until this member posts again, which takes `&mut`.
            bytes: unsafe { &*self.text(member as usize, len) },
        }
    }

    /// Whether a member that has yet to post was last seen on this rank's processor. If none was,
    /// giving up the processor would only run ranks that wait as well.
    pub fn holds_up_a_member(&self) -> bool {
        let here = rustix::thread::sched_getcpu() as u32;
        let own = &self.members[self.own].station.processor;
        // Senders read this line all the time.
        if own.load(Ordering::Relaxed) != here {
            own.store(here, Ordering::Relaxed);
        }
        (self.heard..self.members.len()).any(|member| {
            self.members[member].station.processor.load(Ordering::Relaxed) == here
                && self.sheet(member).head.stamp.load(Ordering::Relaxed) != self.stamp
        })
    }
}

impl Drop for Circle<'_> {
    fn drop(&mut self) {
        self.members.iter().for_each(|member| member.desk.leave());
    }
}
