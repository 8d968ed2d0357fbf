//! The sending ends of a ring.

use crate::position::Position;
use crate::sync::Ordering;
use crate::{CellHeader, Ring};

/// The ring has no room for this message, and has taken none of it. A payload beyond
/// [`Ring::MAX_PAYLOAD`] never has room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full;

/// How many cells ahead a producer prefetches. Between chiplets, that raises the rate of short
/// messages by half.
const CELLS_AHEAD: usize = 6;

/// The only producer of a ring. It sends with plain stores.
pub struct Producer<'a, const CELLS: usize, const LINES: usize> {
    ring: &'a Ring<CELLS, LINES>,
    next: Position<CELLS, LINES>,
    known_consumed: Position<CELLS, LINES>,
}

impl<'a, const CELLS: usize, const LINES: usize> Producer<'a, CELLS, LINES> {
    /// # Safety
    /// The ring never has another producer of either kind, in any process.
    pub unsafe fn attach(ring: &'a Ring<CELLS, LINES>) -> Self {
        Self { ring, next: Position::default(), known_consumed: Position::default() }
    }

    /// # Safety
    /// The ring has no other producer now, and all its messages were consumed before this call.
    pub(crate) unsafe fn resume(ring: &'a Ring<CELLS, LINES>) -> Self {
        let next = ring.consumed();
        Self { ring, next, known_consumed: next }
    }

    /// Sends `size` bytes, which `fill` writes straight into the ring.
    #[inline(always)]
    pub fn send(
        &mut self,
        cell_header: CellHeader,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Full> {
        let end = end_of(self.next, size)?;
        if !end.spares(self.known_consumed) {
            self.known_consumed = self.ring.consumed();
            if !end.spares(self.known_consumed) {
                return Err(Full);
            }
        }
        // SAFETY: there is room, and nobody else produces.
        unsafe { self.ring.write(self.next, cell_header, size, fill) };
        self.ring.prefetch(self.next, CELLS_AHEAD);
        self.next = end;
        Ok(())
    }

    /// Fetches the next message's cell, for a caller that is about to send.
    #[inline(always)]
    pub fn prepare(&self) {
        self.ring.prefetch(self.next, 0);
    }

    /// Asks to be woken when there is room. Try to send once more before sleeping: if that fails
    /// too, the consumer is sure to see [`Taken::wake_producers`](crate::Taken::wake_producers).
    pub fn request_wake(&self) {
        self.ring.consumer.starved.raise();
    }
}

/// One of many producers of a ring. It reserves room with one compare-and-swap.
#[derive(Clone, Copy)]
pub struct SharedProducer<'a, const CELLS: usize, const LINES: usize> {
    pub(crate) ring: &'a Ring<CELLS, LINES>,
}

impl<'a, const CELLS: usize, const LINES: usize> SharedProducer<'a, CELLS, LINES> {
    /// # Safety
    /// The ring never has a [`Producer`], in any process.
    pub unsafe fn attach(ring: &'a Ring<CELLS, LINES>) -> Self {
        Self { ring }
    }

    /// Sends `size` bytes, which `fill` writes straight into the ring. Later messages wait behind
    /// this one until `fill` returns, and for ever if it panics.
    #[inline(always)]
    pub fn send(
        &self,
        cell_header: CellHeader,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Full> {
        let line = &self.ring.producers;
        let mut reserved = line.reserved.load(Ordering::Relaxed);
        loop {
            let at = Position::from_bits(reserved);
            let end = end_of(at, size)?;
            self.find_room(end)?;
            let relaxed = Ordering::Relaxed;
            match line.reserved.compare_exchange(reserved, end.to_bits(), relaxed, relaxed) {
                Ok(_) => {
                    // SAFETY: there is room, and the exchange gave it to this producer alone.
                    unsafe { self.ring.write(at, cell_header, size, fill) };
                    return Ok(());
                }
                Err(current) => reserved = current,
            }
        }
    }

    /// Fails unless writing up to `end` overwrites nothing unread.
    #[inline(always)]
    pub(crate) fn find_room(&self, end: Position<CELLS, LINES>) -> Result<(), Full> {
        let line = &self.ring.producers;
        // Acquire and Release here pass the consumer's Release on to other producers.
        let known = line.known_consumed.load(Ordering::Acquire);
        if !end.spares(Position::from_bits(known)) {
            let consumed = self.ring.consumed();
            if !end.spares(consumed) {
                return Err(Full);
            }
            // Not a store: a producer that was stopped here could bring back a position so old
            // that, once the counters have wrapped, it would pass for room.
            let (new, order) = (consumed.to_bits(), Ordering::Release);
            _ = line.known_consumed.compare_exchange(known, new, order, Ordering::Relaxed);
        }
        Ok(())
    }

    /// As [`Producer::request_wake`].
    pub fn request_wake(&self) {
        self.ring.consumer.starved.raise();
    }
}

#[inline(always)]
pub(crate) fn end_of<const CELLS: usize, const LINES: usize>(
    at: Position<CELLS, LINES>,
    size: usize,
) -> Result<Position<CELLS, LINES>, Full> {
    if size <= Ring::<CELLS, LINES>::MAX_PAYLOAD { Ok(at.place(size).1) } else { Err(Full) }
}
