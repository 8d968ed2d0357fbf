//! Slots that one member of a group writes and others read in place, for collective operations.
//!
//! All members go through the same numbered steps. In each, a member may publish one slot, and names
//! who will read it. Readers acknowledge nothing: each shows how far it has come, and a writer looks
//! only when it needs the room again, and knows no better.

use heapless::Deque;

use crate::sync::{AtomicU32, AtomicU64, Ordering, Plain, prefetch_for_writing};
use crate::{INLINE_BYTES, LINE_BYTES, WakeFlag};

/// A call's steps begin at a multiple of this, so members whose calls took different numbers of
/// steps agree again in the next.
const STEPS_PER_CALL: u64 = 1 << 12;
/// Calls of up to this many steps take headers that the last call did not.
const HEADERS_PER_CALL: u64 = 5;
/// The copy of a longer slot prefetches for itself.
const PREFETCHED_LINES: usize = 32;

/// One member's `N` slot headers, at most 64 and no multiple of 5. Zeroed memory is unclaimed.
#[repr(C, align(128))]
pub struct SlotHeaders<const N: usize> {
    /// The owner has finished reading the slots of all steps before this one.
    step: AtomicU64,
    /// The members that may still look at these slots. They are free when there are none.
    users: AtomicU32,
    /// Raised by a member that sleeps until the owner publishes, or takes a step.
    is_awaited: WakeFlag,
    headers: [Header; N],
}

/// Two lines wide, so that spinning on `step` fetches no line that is being written.
#[repr(C, align(128))]
struct Header {
    step: AtomicU64,
    total: AtomicU64,
    tag: AtomicU32,
    /// The first line of the data, above its length.
    place: AtomicU32,
    short: Plain<[u8; INLINE_BYTES], 1>,
}

#[cfg(not(loom))]
static_assertions::const_assert_eq!(core::mem::offset_of!(Header, short) + INLINE_BYTES, 64);
#[cfg(not(loom))]
static_assertions::const_assert_eq!(size_of::<SlotHeaders<63>>(), 8 << 10);

/// A ring of `LINES` cache lines, for the data that does not fit in a member's headers.
#[repr(C, align(128))]
pub struct SlotData<const LINES: usize>(Plain<[u8; LINE_BYTES], LINES>);

// SAFETY: the steps give each slot either to its writer or to its readers.
unsafe impl<const N: usize> Sync for SlotHeaders<N> {}
// SAFETY: as above.
unsafe impl<const LINES: usize> Sync for SlotData<LINES> {}

impl<const N: usize> Default for SlotHeaders<N> {
    fn default() -> Self {
        let header = |_| {
            let (step, total, tag, place) = Default::default();
            Header { step, total, tag, place, short: Plain::new([0; INLINE_BYTES]) }
        };
        let (step, users, is_awaited) = Default::default();
        Self { step, users, is_awaited, headers: core::array::from_fn(header) }
    }
}

impl<const LINES: usize> Default for SlotData<LINES> {
    fn default() -> Self {
        Self(Plain::new([0; LINE_BYTES]))
    }
}

impl<const N: usize> SlotHeaders<N> {
    /// Takes the slots for a group of `members`, if they are free and there are any.
    pub fn claim(&self, members: u32) -> bool {
        // Acquire: pairs with the Release in `leave`.
        let take = || self.users.compare_exchange(0, members, Ordering::Acquire, Ordering::Relaxed);
        let is_taken = members > 0 && take().is_ok();
        if is_taken {
            self.step.store(0, Ordering::Relaxed);
            self.headers.iter().for_each(|header| header.step.store(0, Ordering::Relaxed));
        }
        is_taken
    }

    /// Gives up one member's share.
    ///
    /// # Safety
    /// The slots were claimed for a group with the caller in it, who uses them no more.
    pub unsafe fn leave(&self) {
        self.users.fetch_sub(1, Ordering::Release);
    }

    /// The owner's publishing in the step of `at`, for a call with this `tag`.
    #[inline(always)]
    pub fn publishing(&self, at: Step, tag: u32) -> Awaited<'_> {
        let header = &self.headers[at.header];
        Awaited {
            word: &header.step,
            step: at.number,
            tag: Some((&header.tag, tag)),
            flag: &self.is_awaited,
        }
    }

    /// The number of the owner's step. It has finished with the slots of all earlier ones.
    #[inline(always)]
    pub fn current_step(&self) -> u64 {
        // Acquire: pairs with the Release in `go_to`.
        self.step.load(Ordering::Acquire)
    }

    /// The owner's having finished with the slots of `step`.
    #[inline(always)]
    pub fn passing(&self, step: u64) -> Awaited<'_> {
        Awaited { word: &self.step, step, tag: None, flag: &self.is_awaited }
    }

    /// The total and the bytes that the owner has published in the step of `at`.
    ///
    /// # Safety
    /// [`publishing`](Self::publishing) has come, `data` is the owner's, and the owner leaves the slot
    /// alone while the bytes are in use: it has named the caller, who is still in this step.
    #[inline(always)]
    pub unsafe fn read<'a, const LINES: usize>(
        &'a self,
        data: &'a SlotData<LINES>,
        at: Step,
    ) -> (u64, &'a [u8]) {
        let header = &self.headers[at.header];
        let place = header.place.load(Ordering::Relaxed) as usize;
        let (line, len) = (place >> 16, place & 0xffff);
        // SAFETY: the caller vouches for the slot, and its writer has kept it within the ring.
        let bytes = unsafe {
            match len {
                ..=INLINE_BYTES => &header.short.read(0..1)[0],
                _ => data.0.read(line..line + len.div_ceil(LINE_BYTES)).as_flattened(),
            }
        };
        (header.total.load(Ordering::Relaxed), &bytes[..len])
    }
}

/// One of the steps that a group goes through.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    number: u64,
    header: usize,
}

impl Step {
    #[inline(always)]
    fn new<const N: usize>(number: u64) -> Self {
        let (call, within) = (number / STEPS_PER_CALL, number % STEPS_PER_CALL);
        Self { number, header: ((call * HEADERS_PER_CALL + within) % N as u64) as usize }
    }

    /// Later steps have higher numbers, in wrapping arithmetic.
    #[inline(always)]
    pub fn number(self) -> u64 {
        self.number
    }

    /// Whether the step numbered `a` comes after the one numbered `b`.
    #[inline(always)]
    pub fn is_after(a: u64, b: u64) -> bool {
        a.wrapping_sub(b).cast_signed() > 0
    }
}

/// Something that another member is yet to do.
#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    word: &'a AtomicU64,
    step: u64,
    /// For a slot: where its tag lies, and what that must be.
    tag: Option<(&'a AtomicU32, u32)>,
    flag: &'a WakeFlag,
}

impl Awaited<'_> {
    /// Whether the member has done it.
    #[inline(always)]
    pub fn has_come(&self) -> bool {
        // Acquire: pairs with the Release in `publish`, or in `go_to`.
        let found = self.word.load(Ordering::Acquire);
        match self.tag {
            Some((tag, wanted)) => found == self.step && tag.load(Ordering::Relaxed) == wanted,
            None => Step::is_after(found, self.step),
        }
    }

    /// Whether the member has published with another tag instead, so that this will never come.
    pub fn is_mismatched(&self) -> bool {
        self.tag.is_some() && self.word.load(Ordering::Acquire) == self.step && !self.has_come()
    }

    /// Asks the member for a wake-up. Look once more before sleeping, and keep the first sleep
    /// short: the member looks at the request without a fence.
    pub fn request_wake(&self) {
        self.flag.raise();
    }
}

/// A slot that may still have readers.
struct Published<R> {
    step: Step,
    /// Where its data begins, counting all the lines that were ever used.
    line: u64,
    readers: R,
}

/// One member's steps and its own slots. An `R` names the readers of a slot.
pub struct SlotWriter<'a, R, const N: usize, const LINES: usize> {
    headers: &'a SlotHeaders<N>,
    data: &'a SlotData<LINES>,
    step: Step,
    /// The oldest first, with a bit for each of their headers.
    published: Deque<Published<R>, N>,
    taken: u64,
    next_line: u64,
    lines_to_prefetch: usize,
    /// The first line and the length that `reserve` has found.
    reserved: Option<(u64, usize)>,
}

impl<'a, R, const N: usize, const LINES: usize> SlotWriter<'a, R, N, LINES> {
    /// The most bytes in a slot. Half the ring always has room, wherever the last slot ended.
    pub const MOST_BYTES: usize = {
        assert!(N <= 64 && !N.is_multiple_of(HEADERS_PER_CALL as usize) && LINES <= 1 << 16);
        if LINES / 2 * LINE_BYTES < 0xffff { LINES / 2 * LINE_BYTES } else { 0xffff }
    };

    /// # Safety
    /// The `headers` have just been claimed, and they and `data` get no other writer until they are
    /// claimed again.
    pub unsafe fn new(headers: &'a SlotHeaders<N>, data: &'a SlotData<LINES>) -> Self {
        let (step, published) = (Step::new::<N>(STEPS_PER_CALL), Deque::new());
        Self {
            headers,
            data,
            step,
            published,
            taken: 0,
            next_line: 0,
            lines_to_prefetch: 0,
            reserved: None,
        }
    }

    /// The current step.
    #[inline(always)]
    pub fn step(&self) -> Step {
        self.step
    }

    /// Room for this step's slot. Older slots are taken back in turn, each once `is_free` says that
    /// its readers have passed its step. If it gives an error instead, so does this.
    ///
    /// # Safety
    /// `is_free` succeeds only if all that the readers did with the slot has happened before.
    ///
    /// # Panics
    /// If `len` is above [`MOST_BYTES`](Self::MOST_BYTES).
    #[inline(always)]
    pub unsafe fn reserve<E>(
        &mut self,
        len: usize,
        mut is_free: impl FnMut(&mut R, u64) -> Result<(), E>,
    ) -> Result<&mut [u8], E> {
        assert!(len <= Self::MOST_BYTES);
        let lines = if len <= INLINE_BYTES { 0 } else { len.div_ceil(LINE_BYTES) };
        let first = match self.next_line as usize % LINES + lines <= LINES {
            true => self.next_line,
            false => self.next_line.next_multiple_of(LINES as u64),
        };
        while let Some(oldest) = self.published.front_mut()
            && (self.taken >> self.step.header & 1 != 0
                || first + lines as u64 - oldest.line > LINES as u64)
        {
            is_free(&mut oldest.readers, oldest.step.number)?;
            self.taken &= !(1 << oldest.step.header);
            self.published.pop_front();
        }
        self.reserved = Some((first, len));
        let line = first as usize % LINES;
        // SAFETY: no slot that may have readers has this header, or any of these lines.
        let room = unsafe {
            match lines {
                0 => &mut self.headers.headers[self.step.header].short.write(0..1)[0],
                _ => self.data.0.write(line..line + lines).as_flattened_mut(),
            }
        };
        Ok(&mut room[..len])
    }

    /// Publishes the reserved slot, with a `total` of the caller's choice. It counts only for
    /// `readers` in a call with the same `tag`.
    ///
    /// # Panics
    /// If no slot has been reserved in this step.
    #[inline(always)]
    pub fn publish(&mut self, tag: u32, total: u64, readers: R) {
        let (line, len) = self.reserved.take().expect("a slot is reserved before it is published");
        let header = &self.headers.headers[self.step.header];
        header.total.store(total, Ordering::Relaxed);
        header.tag.store(tag, Ordering::Relaxed);
        header.place.store((((line as usize % LINES) << 16) | len) as u32, Ordering::Relaxed);
        // Release: pairs with the Acquire in `has_come`.
        header.step.store(self.step.number, Ordering::Release);
        let lines = if len <= INLINE_BYTES { 0 } else { len.div_ceil(LINE_BYTES) };
        (self.next_line, self.lines_to_prefetch) =
            (line + lines as u64, lines.min(PREFETCHED_LINES));
        self.taken |= 1 << self.step.header;
        // There is room, since each of the others has a header of its own.
        _ = self.published.push_back(Published { step: self.step, line, readers });
    }

    /// Goes on to the next step, which frees the slots that this member has read.
    #[inline(always)]
    pub fn next_step(&mut self) {
        self.go_to(self.step.number.wrapping_add(1));
    }

    /// Goes on to the first step of the next call.
    #[inline(always)]
    pub fn next_call(&mut self) {
        self.go_to((self.step.number | (STEPS_PER_CALL - 1)).wrapping_add(1));
        // The next call is likely to publish as much. Its lines then need not be taken from their
        // last readers first, which would double the time in which they reach the next.
        prefetch_for_writing(&self.headers.headers[self.step.header]);
        for ahead in 0..core::mem::take(&mut self.lines_to_prefetch) {
            self.data.0.prefetch_for_writing((self.next_line as usize + ahead) % LINES);
        }
    }

    #[inline(always)]
    fn go_to(&mut self, number: u64) {
        (self.step, self.reserved) = (Step::new::<N>(number), None);
        // Release: pairs with the Acquire in `has_come`.
        self.headers.step.store(number, Ordering::Release);
    }

    /// Whether a member has asked for a wake-up since this was last true. Ask after each publishing
    /// and each step.
    #[inline(always)]
    pub fn take_wake_request(&self) -> bool {
        self.headers.is_awaited.claim_unfenced()
    }
}
