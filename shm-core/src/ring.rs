//! The ring's layout in memory.

use crate::position::Position;
use crate::sync::{AtomicU32, AtomicU64, Ordering, Plain, prefetch_for_writing};
use crate::{Consumer, Producer, SharedProducer, WakeFlag};

/// The size of a cache line, a cell, and a unit of the pool.
pub const LINE_BYTES: usize = 64;

/// A payload up to this size travels in its cell, and costs one cache-line transfer.
pub const INLINE_BYTES: usize = 40;

/// Four words that travel with each payload. The ring does not look inside.
pub type CellHeader = [u32; 4];

/// A queue of messages from one or many producers to one consumer.
///
/// Each message takes one of `CELLS` cells. A payload beyond [`INLINE_BYTES`] also takes a run of
/// the pool's `LINES` lines. The pool is apart from the cells so that no stale payload can ever be
/// mistaken for a stamp. `CELLS` is a power of two. Zeroed memory is an empty ring.
#[repr(C)]
pub struct Ring<const CELLS: usize, const LINES: usize> {
    pub(crate) producers: ProducersLine,
    pub(crate) consumer: ConsumerLine,
    cells: [Cell; CELLS],
    pool: Pool<LINES>,
}

/// Used by shared producers only. Two lines wide, since processors fetch lines in pairs.
#[repr(C, align(128))]
pub(crate) struct ProducersLine {
    pub(crate) reserved: AtomicU64,
    /// A recent copy of `consumed`, which saves fetching the consumer's line.
    pub(crate) known_consumed: AtomicU64,
}

/// Written by the consumer. Producers come here only when the ring looks full.
#[repr(C, align(128))]
pub(crate) struct ConsumerLine {
    pub(crate) consumed: AtomicU64,
    pub(crate) starved: WakeFlag,
}

#[repr(C, align(64))]
struct Cell {
    stamp: AtomicU32,
    body: Plain<Body, 1>,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Body {
    size: u32,
    cell_header: CellHeader,
    inline: [u8; INLINE_BYTES],
}

#[repr(C, align(64))]
struct Pool<const LINES: usize>(Plain<[u8; LINE_BYTES], LINES>);

#[cfg(not(loom))]
mod layout {
    use core::mem::offset_of;

    use static_assertions::const_assert_eq;

    use super::*;

    const_assert_eq!(size_of::<Cell>(), LINE_BYTES);
    const_assert_eq!(offset_of!(Cell, body) + offset_of!(Body, inline), 24);
    const_assert_eq!(offset_of!(ConsumerLine, starved), 8);
    const_assert_eq!(offset_of!(Ring<2, 4>, consumer), 128);
    const_assert_eq!(offset_of!(Ring<2, 4>, cells), 256);
    const_assert_eq!(size_of::<Ring<2, 4>>(), 256 + 6 * LINE_BYTES);
}

// SAFETY: stamps and positions give each cell and line to one party at a time.
unsafe impl<const CELLS: usize, const LINES: usize> Sync for Ring<CELLS, LINES> {}

impl<const CELLS: usize, const LINES: usize> Default for Ring<CELLS, LINES> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const CELLS: usize, const LINES: usize> Ring<CELLS, LINES> {
    /// The largest payload: a quarter of the pool, so that both sides can copy at once.
    pub const MAX_PAYLOAD: usize = {
        assert!(CELLS.is_power_of_two() && CELLS >= 2 && CELLS <= 1 << 24);
        assert!(LINES >= 4 && LINES <= 1 << 24);
        LINES / 4 * LINE_BYTES
    };

    /// An empty ring. In mapped memory, cast a pointer to zeroed bytes instead.
    pub fn new() -> Self {
        let body = Body { size: 0, cell_header: [0; 4], inline: [0; INLINE_BYTES] };
        let cell = |_| Cell { stamp: AtomicU32::new(0), body: Plain::new(body) };
        let zero = || AtomicU64::new(0);
        Self {
            producers: ProducersLine { reserved: zero(), known_consumed: zero() },
            consumer: ConsumerLine { consumed: zero(), starved: WakeFlag::new() },
            cells: core::array::from_fn(cell),
            pool: Pool(Plain::new([0; LINE_BYTES])),
        }
    }

    /// Empties the ring, and gives its ends for one producer.
    pub fn split(&mut self) -> (Producer<'_, CELLS, LINES>, Consumer<'_, CELLS, LINES>) {
        *self = Self::new();
        // SAFETY: the ring is fresh, and the exclusive borrow rules out other ends.
        unsafe { (Producer::attach(self), Consumer::attach(self)) }
    }

    /// Empties the ring, and gives its ends for any number of producers.
    pub fn split_shared(
        &mut self,
    ) -> (SharedProducer<'_, CELLS, LINES>, Consumer<'_, CELLS, LINES>) {
        *self = Self::new();
        // SAFETY: the ring is fresh, and the exclusive borrow rules out other ends.
        unsafe { (SharedProducer::attach(self), Consumer::attach(self)) }
    }

    #[inline]
    pub(crate) fn consumed(&self) -> Position<CELLS, LINES> {
        // Acquire: pairs with the Release in `Consumer::take`.
        Position::from_bits(self.consumer.consumed.load(Ordering::Acquire))
    }

    /// Fills the message at `at`, and publishes it.
    ///
    /// # Safety
    /// The caller has reserved `at` for `size` bytes, at most `MAX_PAYLOAD`, and that overwrites
    /// no unread message.
    #[inline(always)]
    pub(crate) unsafe fn write(
        &self,
        at: Position<CELLS, LINES>,
        cell_header: CellHeader,
        size: usize,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let cell = &self.cells[at.cell()];
        // SAFETY: the caller has reserved the cell.
        let body = unsafe { &mut cell.body.write(0..1)[0] };
        // The consumer spins on the cell, so it is touched last and in one burst.
        if size <= INLINE_BYTES {
            fill(&mut body.inline[..size]);
        } else {
            // SAFETY: the caller has reserved these lines.
            fill(&mut unsafe { self.pool.0.write(at.place(size).0) }.as_flattened_mut()[..size]);
        }
        (body.size, body.cell_header) = (size as u32, cell_header);
        // Release: pairs with the Acquire in `is_ready`.
        cell.stamp.store(at.stamp(), Ordering::Release);
    }

    #[inline(always)]
    pub(crate) fn is_ready(&self, at: Position<CELLS, LINES>) -> bool {
        // Acquire: pairs with the Release in `write`.
        self.cells[at.cell()].stamp.load(Ordering::Acquire) == at.stamp()
    }

    /// # Safety
    /// `at` is ready, and has not been consumed.
    #[inline(always)]
    pub(crate) unsafe fn cell_header(&self, at: Position<CELLS, LINES>) -> CellHeader {
        // SAFETY: no producer takes the cell until the message is consumed.
        unsafe { self.cells[at.cell()].body.read(0..1)[0].cell_header }
    }

    /// Shows the message at `at` to `read`, and gives the position after it.
    ///
    /// # Safety
    /// `at` is ready, and has not been consumed.
    #[inline(always)]
    pub(crate) unsafe fn read<R>(
        &self,
        at: Position<CELLS, LINES>,
        read: impl FnOnce(CellHeader, &[u8]) -> R,
    ) -> (R, Position<CELLS, LINES>) {
        // SAFETY: no producer takes the cell until the message is consumed.
        let body = unsafe { &self.cells[at.cell()].body.read(0..1)[0] };
        // The clamp keeps a peer's stray write from sending this side out of bounds.
        let size = (body.size as usize).min(Self::MAX_PAYLOAD);
        let (lines, next) = at.place(size);
        // SAFETY: nor does any take these lines.
        let lines = unsafe { self.pool.0.read(lines) }.as_flattened();
        let bytes = if size <= INLINE_BYTES { &body.inline } else { lines };
        (read(body.cell_header, &bytes[..size]), next)
    }

    /// Fetches the cell so many places `ahead` of `at`, for writing.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: Position<CELLS, LINES>, ahead: usize) {
        prefetch_for_writing(&self.cells[(at.cell() + ahead) % CELLS]);
    }
}
