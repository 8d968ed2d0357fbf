//! Packs neighbouring columns of a matrix together, a few rows at a time, as a transposition does.
//!
//! One column alone takes a cache line for each item, and a stride that is a power of two puts all those
//! lines in a few sets of the cache. So they are gone before the next column wants them.

use crate::copy::any_length;
use crate::cursor::{Cursor, Leaf};

const LINE_BYTES: u64 = 64;
/// So many lines fit in one set of a first-level cache.
const TILE_ROWS: usize = 8;

pub(crate) struct Columns {
    pub count: usize,
    rows: usize,
    item_size: usize,
    /// In memory.
    row_stride: isize,
    column_stride: isize,
}

impl Columns {
    /// `leaf` and its repeats, if they share cache lines and several fit in `room`.
    #[inline]
    pub fn find(cursor: &Cursor, leaf: &Leaf, room: usize) -> Option<Self> {
        if leaf.stride.unsigned_abs() < 2 * LINE_BYTES || leaf.count < 2 * TILE_ROWS as u64 {
            return None;
        }
        let (repeats, column_stride) = cursor.repeats(leaf)?;
        let count = repeats.min(room as u64 / leaf.count / leaf.item_size);
        let are_close = column_stride.unsigned_abs().max(leaf.item_size) < LINE_BYTES;
        (count > 1 && are_close && leaf.runs.is_empty()).then_some(Self {
            count: count as usize,
            rows: leaf.count as usize,
            item_size: leaf.item_size as usize,
            row_stride: leaf.stride as isize,
            column_stride: column_stride as isize,
        })
    }

    /// Gives the number of bytes.
    ///
    /// # Safety
    /// The columns must be valid from `memory` on, and at `packed`, end to end.
    #[inline(never)]
    pub unsafe fn transfer<const PACK: bool>(&self, memory: *mut u8, packed: *mut u8) -> usize {
        // SAFETY: the caller's promise. Each arm only tells the compiler the size.
        unsafe {
            match self.item_size {
                4 => self.in_tiles::<PACK>(memory, packed, 4),
                8 => self.in_tiles::<PACK>(memory, packed, 8),
                16 => self.in_tiles::<PACK>(memory, packed, 16),
                size => self.in_tiles::<PACK>(memory, packed, size),
            }
        }
        self.count * self.rows * self.item_size
    }

    #[inline(always)]
    unsafe fn in_tiles<const PACK: bool>(&self, memory: *mut u8, packed: *mut u8, size: usize) {
        let whole = self.rows - self.rows % TILE_ROWS;
        // SAFETY: the caller's promise, and these are all the rows.
        unsafe {
            for first in (0..whole).step_by(TILE_ROWS) {
                self.tile::<PACK>(memory, packed, size, first, TILE_ROWS);
            }
            self.tile::<PACK>(memory, packed, size, whole, self.rows - whole);
        }
    }

    /// Moves `height` rows from the `first` on.
    #[inline(always)]
    unsafe fn tile<const PACK: bool>(
        &self,
        memory: *mut u8,
        packed: *mut u8,
        size: usize,
        first: usize,
        height: usize,
    ) {
        let Self { count, rows, row_stride, column_stride, .. } = *self;
        let mut memory = memory.wrapping_offset(row_stride.wrapping_mul(first as isize));
        let mut packed = packed.wrapping_add(first * size);
        for _ in 0..count {
            for row in 0..height {
                let item = memory.wrapping_offset(row_stride.wrapping_mul(row as isize));
                // SAFETY: this is one of the items that the caller vouches for.
                unsafe { any_length::<PACK>(item, packed.wrapping_add(row * size), size) };
            }
            memory = memory.wrapping_offset(column_stride);
            packed = packed.wrapping_add(rows * size);
        }
    }
}
