//! Keeps a shared ring going when one of its producers stops for ever.
//!
//! A [`SharedProducer`] that dies between reserving a cell and publishing it leaves a gap, and
//! nothing says whose that is, or how long. So here a producer first claims the next cell, with one
//! compare-and-swap that records both. Whoever finds the next cell claimed moves the ring on past it,
//! and the consumer fills in the cells of a producer that it knows to be dead.

use crate::position::Position;
use crate::producer::end_of;
use crate::sync::{AtomicU64, Ordering};
use crate::{CellHeader, Consumer, Full, INLINE_BYTES, LINE_BYTES, Ring, SharedProducer};

/// Who has reserved each cell of one ring. Zeroed memory has no claims.
#[repr(C, align(128))]
pub struct Claims<const CELLS: usize>([AtomicU64; CELLS]);

impl<const CELLS: usize> Default for Claims<CELLS> {
    fn default() -> Self {
        Self(core::array::from_fn(|_| AtomicU64::new(0)))
    }
}

/// The cell's stamp, above the producer, above the lines of the pool that the payload takes.
#[derive(Clone, Copy)]
struct Claim(u64);

impl Claim {
    #[inline(always)]
    fn new(stamp: u32, producer: u16, size: usize) -> Self {
        let lines = if size <= INLINE_BYTES { 0 } else { size.div_ceil(LINE_BYTES) };
        Self(u64::from(stamp) << 32 | u64::from(producer) << 16 | lines as u64)
    }

    #[inline(always)]
    fn stamp(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn producer(self) -> u16 {
        (self.0 >> 16) as u16
    }

    /// The size of a payload that takes just as much room.
    fn size(self) -> usize {
        usize::from(self.0 as u16) * LINE_BYTES
    }
}

/// Room for one message, which later messages wait behind until it is sent or filled in.
#[must_use]
pub struct Reservation<'a, const CELLS: usize, const LINES: usize> {
    ring: &'a Ring<CELLS, LINES>,
    at: Position<CELLS, LINES>,
    end: Position<CELLS, LINES>,
    size: usize,
}

impl<'a, const CELLS: usize, const LINES: usize> SharedProducer<'a, CELLS, LINES> {
    /// Reserves room for `size` bytes in the name of `producer`.
    ///
    /// # Safety
    /// All of the ring's producers send only in this way, and with these `claims`.
    #[inline(always)]
    pub unsafe fn claim(
        &self,
        claims: &Claims<CELLS>,
        producer: u16,
        size: usize,
    ) -> Result<Reservation<'a, CELLS, LINES>, Full> {
        const { assert!(LINES / 4 <= u16::MAX as usize) };
        let ring = self.ring;
        loop {
            // Acquire and Release, here and in `move_on`: whoever sees a claim sees the earlier ones.
            let at = Position::from_bits(ring.producers.reserved.load(Ordering::Acquire));
            let (end, word) = (end_of(at, size)?, &claims.0[at.cell()]);
            self.find_room(end)?;
            let (found, own) =
                (word.load(Ordering::Acquire), Claim::new(at.stamp(), producer, size));
            match at.stamp().wrapping_sub(Claim(found).stamp()).cast_signed() {
                1.. if word
                    .compare_exchange(found, own.0, Ordering::AcqRel, Ordering::Relaxed)
                    .is_ok() =>
                {
                    return Ok(Reservation { ring, at, end, size });
                }
                0 => move_on(ring, at, at.place(Claim(found).size()).1),
                _ => {}
            }
        }
    }
}

/// Fails only if somebody else has done it.
#[inline(always)]
fn move_on<const CELLS: usize, const LINES: usize>(
    ring: &Ring<CELLS, LINES>,
    at: Position<CELLS, LINES>,
    end: Position<CELLS, LINES>,
) {
    let reserved = &ring.producers.reserved;
    _ = reserved.compare_exchange(at.to_bits(), end.to_bits(), Ordering::AcqRel, Ordering::Relaxed);
}

impl<const CELLS: usize, const LINES: usize> Reservation<'_, CELLS, LINES> {
    /// Publishes the bytes that `fill` writes.
    #[inline(always)]
    pub fn send(self, cell_header: CellHeader, fill: impl FnOnce(&mut [u8])) {
        move_on(self.ring, self.at, self.end);
        // SAFETY: there is room, and the claim gave it to this producer alone.
        unsafe { self.ring.write(self.at, cell_header, self.size, fill) };
    }
}

impl<const CELLS: usize, const LINES: usize> Consumer<'_, CELLS, LINES> {
    /// Publishes what `producer` has claimed and not sent, with `cell_header` and a payload that
    /// means nothing.
    ///
    /// # Safety
    /// The `claims` are the ring's. The producer will never run again, and all that it did has
    /// happened before this call.
    pub unsafe fn fill_in(
        &mut self,
        claims: &Claims<CELLS>,
        producer: u16,
        cell_header: CellHeader,
    ) {
        let mut at = self.position();
        loop {
            let claim = Claim(claims.0[at.cell()].load(Ordering::Acquire));
            if claim.stamp() != at.stamp() {
                return;
            }
            let (size, end) = (claim.size(), at.place(claim.size()).1);
            if claim.producer() == producer && !self.ring.is_ready(at) {
                Reservation { ring: self.ring, at, end, size }.send(cell_header, |_| ());
            }
            at = end;
        }
    }
}
