//! Where the next message goes. Producers and the consumer step by the same rule.

use core::ops::Range;

use crate::{INLINE_BYTES, LINE_BYTES};

/// Counts of the cells and pool lines used so far. Both wrap, and fit one atomic together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position<const CELLS: usize, const LINES: usize> {
    cells: u32,
    lines: u32,
}

impl<const CELLS: usize, const LINES: usize> Position<CELLS, LINES> {
    /// What one pass through the pool adds to the count of lines. It divides the counter's range.
    const LAP: usize = LINES.next_power_of_two();

    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { cells: bits as u32, lines: (bits >> 32) as u32 }
    }

    #[inline(always)]
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.cells) | u64::from(self.lines) << 32
    }

    #[inline(always)]
    pub(crate) fn cell(self) -> usize {
        self.cells as usize % CELLS
    }

    /// Marks this position's cell as ready. It differs from zero in the first lap, and from the
    /// previous lap's stamp ever after.
    #[inline(always)]
    pub(crate) fn stamp(self) -> u32 {
        self.cells.wrapping_add(1)
    }

    /// The pool lines of a payload placed here, and the position after it. A payload is never
    /// split: it skips the pool's end if it does not fit there.
    #[inline(always)]
    pub(crate) fn place(self, size: usize) -> (Range<usize>, Self) {
        let cells = self.cells.wrapping_add(1);
        if size <= INLINE_BYTES {
            return (0..0, Self { cells, lines: self.lines });
        }
        let count = size.div_ceil(LINE_BYTES);
        let here = self.lines as usize % Self::LAP;
        let fits = here + count <= LINES;
        let (first, skipped) = if fits { (here, 0) } else { (0, Self::LAP - here) };
        let lines = self.lines.wrapping_add((skipped + count) as u32);
        (first..first + count, Self { cells, lines })
    }

    /// The cells and pool lines from `earlier` to here, skipped lines included.
    pub(crate) fn lines_since(self, earlier: Self) -> u32 {
        let cells = self.cells.wrapping_sub(earlier.cells);
        cells.saturating_add(self.lines.wrapping_sub(earlier.lines))
    }

    /// Whether writing up to here overwrites nothing unread. The differences are signed
    /// because a producer that is about to lose a race may be behind the consumer.
    #[inline(always)]
    pub(crate) fn spares(self, consumed: Self) -> bool {
        self.cells.wrapping_sub(consumed.cells) as i32 <= CELLS as i32
            && self.lines.wrapping_sub(consumed.lines) as i32 <= Self::LAP as i32
    }

    /// Whether the step to `next` enters another half of the cells or quarter of a lap. A full
    /// ring holds all of the cells or over a quarter of a lap, so draining it takes such a step.
    #[inline(always)]
    pub(crate) fn passes_milestone(self, next: Self) -> bool {
        (self.cells ^ next.cells) as usize >= CELLS / 2
            || (self.lines ^ next.lines) as usize >= Self::LAP / 4
    }
}

#[cfg(test)]
mod tests {
    type Position = super::Position<4, 16>;

    #[test]
    fn counters_wrap() {
        let last = Position::from_bits(u64::MAX);
        let (lines, next) = last.place(128);
        assert_eq!((lines, next), (0..2, Position { cells: 0, lines: 2 }));
        assert!(next.spares(last) && last.passes_milestone(next));
        assert!(!Position { cells: 4, lines: 2 }.spares(last));
        assert!(!Position { cells: 0, lines: 16 }.spares(last));
    }
}
