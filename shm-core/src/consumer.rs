//! The receiving end of a ring.

use crate::position::Position;
use crate::sync::Ordering;
use crate::{CellHeader, Ring};

/// The only consumer of a ring.
pub struct Consumer<'a, const CELLS: usize, const LINES: usize> {
    pub(crate) ring: &'a Ring<CELLS, LINES>,
    next: Position<CELLS, LINES>,
}

/// The outcome of receiving one message.
#[derive(Debug)]
pub struct Taken<R> {
    /// What the reader returned.
    pub value: R,
    /// Some producer found the ring full and may be asleep: wake them all.
    pub wake_producers: bool,
}

impl<'a, const CELLS: usize, const LINES: usize> Consumer<'a, CELLS, LINES> {
    /// # Safety
    /// The ring never has another consumer, in any process.
    pub unsafe fn attach(ring: &'a Ring<CELLS, LINES>) -> Self {
        Self { ring, next: Position::default() }
    }

    /// # Safety
    /// The ring's last consumer, if it had one, has gone, and that happened before this call.
    pub(crate) unsafe fn resume(ring: &'a Ring<CELLS, LINES>) -> Self {
        Self { ring, next: ring.consumed() }
    }

    pub(crate) fn position(&self) -> Position<CELLS, LINES> {
        self.next
    }

    /// The header of the next message, which stays in the ring.
    #[inline(always)]
    pub(crate) fn peek(&self) -> Option<CellHeader> {
        // SAFETY: the message is ready, and only this consumer can free it.
        self.is_ready().then(|| unsafe { self.ring.cell_header(self.next) })
    }

    /// Whether a message waits.
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.is_ready(self.next)
    }

    /// Shows the next message to `read` where it lies, then frees its room.
    #[inline(always)]
    pub fn receive<R>(&mut self, read: impl FnOnce(CellHeader, &[u8]) -> R) -> Option<Taken<R>> {
        if !self.is_ready() {
            return None;
        }
        // SAFETY: the message is ready.
        Some(unsafe { self.take(read) })
    }

    /// # Safety
    /// A message is ready.
    #[inline(always)]
    pub(crate) unsafe fn take<R>(&mut self, read: impl FnOnce(CellHeader, &[u8]) -> R) -> Taken<R> {
        // SAFETY: the message is ready, and only this consumer can free it.
        let (value, next) = unsafe { self.ring.read(self.next, read) };
        // Release: pairs with the Acquire in `Ring::consumed`.
        self.ring.consumer.consumed.store(next.to_bits(), Ordering::Release);
        // Claiming the flag takes a fence, so it is done only a few times a lap.
        let wake_producers = self.next.passes_milestone(next) && self.ring.consumer.starved.claim();
        self.next = next;
        Taken { value, wake_producers }
    }
}
