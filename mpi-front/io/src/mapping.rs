//! A window of a local file, mapped into memory.
//!
//! Pages are faulted in by a system call just before each use, so that a full disk or a read error
//! is a failed call, not a `SIGBUS`. The caller then repeats the access with plain system calls,
//! which name the cause.

use std::fs::File;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW};

use crate::view::Piece;
use crate::{Direction, os};

/// Windows start and end at multiples of this.
pub(crate) const GRAIN: u64 = 64 << 20;

pub(crate) struct Mapping {
    memory: MmapRaw,
    range: Range<u64>,
}

impl Mapping {
    pub fn new(file: &File, span: &Range<u64>, writable: bool) -> Option<Self> {
        let range = span.start - span.start % GRAIN..span.end.next_multiple_of(GRAIN);
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start).try_into().ok()?);
        let memory = if writable { options.map_raw(file) } else { options.map_raw_read_only(file) };
        Some(Self { memory: memory.ok()?, range })
    }

    pub fn covers(&self, span: &Range<u64>) -> bool {
        self.range.start <= span.start && span.end <= self.range.end
    }

    /// Copies `pieces`, which lie in `span` and inside the file, into `out`.
    pub fn read(&self, span: &Range<u64>, pieces: &[Piece], mut out: &mut [u8]) -> Option<()> {
        os::populate(&self.memory, self.offsets(span)?, Direction::Read)?;
        for piece in pieces {
            let part = out.split_off_mut(..piece.length)?;
            // SAFETY: `address` checks that the piece lies in the populated span.
            unsafe {
                self.address(span, *piece)?.copy_to_nonoverlapping(part.as_mut_ptr(), part.len())
            };
        }
        Some(())
    }

    /// Copies `data` into `pieces`, which lie in `span` and inside the file.
    pub fn write(
        &self,
        file: &File,
        span: &Range<u64>,
        pieces: &[Piece],
        mut data: &[u8],
    ) -> Option<()> {
        // One piece is no faster this way than with one `write`.
        let offsets = self.offsets(span)?;
        os::populate(&self.memory, offsets.clone(), Direction::Write).or_else(|| {
            (pieces.len() > 1).then(|| os::populate_by_page(&self.memory, offsets))?
        })?;
        for piece in pieces {
            let part = data.split_off(..piece.length)?;
            // SAFETY: `address` checks that the piece lies in the populated span, which is writable.
            unsafe {
                self.address(span, *piece)?.copy_from_nonoverlapping(part.as_ptr(), part.len())
            };
        }
        // The kernel does not notice stores to pages that are already dirty.
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now }).ok()
    }

    /// Where `span` lies in the mapping.
    fn offsets(&self, span: &Range<u64>) -> Option<Range<usize>> {
        let offset = |at| (at - self.range.start) as usize;
        self.covers(span).then(|| offset(span.start)..offset(span.end))
    }

    fn address(&self, span: &Range<u64>, piece: Piece) -> Option<*mut u8> {
        let inside = span.start <= piece.offset && piece.end() <= span.end;
        inside.then(|| {
            self.memory.as_mut_ptr().wrapping_add((piece.offset - self.range.start) as usize)
        })
    }
}
