//! Which bytes of a file a rank sees.

use std::ops::Range;

use muster_datatype::{DataModel, Datatype, Primitive, Runs};
use muster_engine::{Error, ErrorClass, Result};

use crate::memory::reserve;

/// The most pieces that go to the storage at once.
pub(crate) const BATCH_PIECES: usize = 8192;
/// A small description can give a type more runs than could ever be walked.
const CHECKED_RUNS: usize = 1 << 20;

/// How values are stored in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Representation {
    /// As in memory.
    #[default]
    Native,
    /// In the standard's portable, big-endian format.
    External32,
}

impl Representation {
    /// The layout that a type has in such a file.
    pub fn layout(self, datatype: &Datatype) -> Result<Datatype> {
        match self {
            Self::Native => Ok(datatype.clone()),
            Self::External32 => datatype
                .in_model(DataModel::External32)
                .map_err(|error| Error::new(ErrorClass::Type, format!("in external32, {error}"))),
        }
    }
}

/// Contiguous bytes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub offset: u64,
    pub length: usize,
}

impl Piece {
    pub fn end(self) -> u64 {
        self.offset + self.length as u64
    }
}

/// A filetype repeated without end. Its packed stream is what a rank reads and writes.
#[derive(Clone)]
pub(crate) struct View {
    displacement: i64,
    /// The size of an etype, in which positions count.
    unit: u64,
    filetype: Datatype,
    pub representation: Representation,
}

impl Default for View {
    fn default() -> Self {
        let (filetype, representation) = (Primitive::Byte.into(), Representation::Native);
        Self { displacement: 0, unit: 1, filetype, representation }
    }
}

fn out_of_range(what: std::fmt::Arguments) -> Error {
    Error::new(ErrorClass::Arg, format!("{what} lies outside the range of file offsets"))
}

impl View {
    pub fn new(
        displacement: u64,
        etype: &Datatype,
        filetype: &Datatype,
        representation: Representation,
    ) -> Result<Self> {
        let (unit, filetype) =
            (representation.layout(etype)?.size(), representation.layout(filetype)?);
        if unit == 0 || filetype.size() % unit != 0 {
            let size = filetype.size();
            let fault = format!("a filetype of {size} bytes is not made of etypes of {unit} bytes");
            return Err(Error::new(ErrorClass::Type, fault));
        }
        let displacement = i64::try_from(displacement)
            .map_err(|_| out_of_range(format_args!("displacement {displacement}")))?;
        Ok(Self { displacement, unit, filetype, representation })
    }

    /// Refuses a filetype that starts below zero or goes backwards, or overlaps itself if `writable`.
    pub fn check_order(&self, writable: bool) -> Result<()> {
        let starts = || self.filetype.runs(1, 0).take(CHECKED_RUNS).map(|(offset, _)| offset);
        let fault = match self.filetype.is_ascending(1) {
            _ if self.filetype.true_lower_bound() < 0 => "has a negative displacement",
            false if !starts().is_sorted() => "has displacements that decrease",
            false if writable => "overlaps itself, which only MPI_MODE_RDONLY allows",
            _ => return Ok(()),
        };
        Err(Error::new(ErrorClass::Io, format!("the filetype {fault}")))
    }

    /// The number of etypes in `bytes`.
    pub fn units(&self, bytes: u64) -> Result<u64> {
        if !bytes.is_multiple_of(self.unit) {
            let fault =
                format!("{bytes} bytes are not a whole number of etypes of {} bytes", self.unit);
            return Err(Error::new(ErrorClass::Type, fault));
        }
        Ok(bytes / self.unit)
    }

    /// The `length` bytes of the stream from etype `position` on. An empty filetype has none.
    pub fn stretch(&self, position: u64, length: u64) -> Result<Stretch<'_>> {
        if length == 0 || self.filetype.size() == 0 {
            return Ok(Stretch { view: self, start: 0, length: 0, tiles: 0 });
        }
        let checked = || {
            let start = position.checked_mul(self.unit)?;
            let tiles = start.checked_add(length)?.div_ceil(self.filetype.size());
            self.filetype.packed_size(tiles)?;
            let span = self.filetype.span(tiles)?;
            self.displacement.checked_add(span.end)?;
            (self.displacement + span.start >= 0).then_some(Stretch {
                view: self,
                start,
                length,
                tiles,
            })
        };
        checked().ok_or_else(|| {
            out_of_range(format_args!("an access of {length} bytes at offset {position}"))
        })
    }

    /// Where etype `position` starts in the file.
    pub fn byte_offset(&self, position: u64) -> Result<u64> {
        Ok(self.stretch(position, 1)?.offset_of(0))
    }

    /// The position of the first etype that starts at or past the end of a file of `size` bytes.
    pub fn end_position(&self, size: u64) -> u64 {
        let inside = |position| self.byte_offset(position).is_ok_and(|offset| offset < size);
        if self.filetype.size() == 0 { 0 } else { partition_point(size, inside) }
    }
}

/// The first number up to `limit` that is not `below`.
fn partition_point(limit: u64, below: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = low.midpoint(high);
        if below(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// A part of a view's stream whose file offsets are known to be valid.
#[derive(Clone, Copy)]
pub(crate) struct Stretch<'a> {
    view: &'a View,
    start: u64,
    pub length: u64,
    /// How many filetypes reach to its end.
    tiles: u64,
}

impl<'a> Stretch<'a> {
    pub fn pieces(self) -> Pieces<'a> {
        let (View { displacement, filetype, .. }, left) = (self.view, self.length);
        Pieces {
            runs: filetype.runs(self.tiles, self.start),
            displacement: *displacement,
            run: 0..0,
            left,
        }
    }

    /// The standard asks this of a view for writing, but lets one for reading overlap itself.
    pub fn is_ascending(self) -> bool {
        self.view.filetype.is_ascending(self.tiles)
    }

    /// The file offsets that the stretch lies between.
    pub fn span(self) -> Range<u64> {
        if self.length > 0 && self.is_ascending() {
            return self.offset_of(0)..self.offset_of(self.length - 1) + 1;
        }
        let span = self.view.filetype.span(self.tiles).unwrap_or_default();
        (self.view.displacement + span.start) as u64..(self.view.displacement + span.end) as u64
    }

    /// The part of an ascending stretch that lies inside a file of `size` bytes.
    pub fn within(self, size: u64) -> Self {
        Self { length: partition_point(self.length, |byte| self.offset_of(byte) < size), ..self }
    }

    fn offset_of(self, byte: u64) -> u64 {
        let run = self.view.filetype.runs(self.tiles, self.start + byte).next();
        (self.view.displacement + run.map_or(0, |(offset, _)| offset)) as u64
    }
}

/// Hands out a stretch in order.
pub(crate) struct Pieces<'a> {
    runs: Runs<'a>,
    displacement: i64,
    run: Range<u64>,
    /// The bytes that follow `run`.
    left: u64,
}

/// Where [`Pieces::fill`] stops, whichever comes first.
pub(crate) struct Limits {
    pub pieces: usize,
    pub bytes: usize,
    pub offset: u64,
}

impl Pieces<'_> {
    /// The file offset of the next byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u64> {
        if self.run.is_empty() {
            let (offset, length) = self.runs.next().filter(|_| self.left > 0)?;
            let (start, length) = ((self.displacement + offset) as u64, length.min(self.left));
            (self.run, self.left) = (start..start + length, self.left - length);
        }
        Some(self.run.start)
    }

    /// Replaces `batch` with the next pieces, joining those that touch, and returns their length.
    pub fn fill(&mut self, batch: &mut Vec<Piece>, limits: Limits) -> Result<usize> {
        batch.clear();
        let mut room = limits.bytes;
        while let Some(offset) = self.peek().filter(|&offset| offset < limits.offset && room > 0) {
            let length = (self.run.end.min(limits.offset) - offset).min(room as u64) as usize;
            let full = batch.len() == limits.pieces;
            match batch.last_mut() {
                Some(last) if last.end() == offset => last.length += length,
                _ if full => break,
                _ => {
                    reserve(batch, 1)?;
                    batch.push(Piece { offset, length });
                }
            }
            self.run.start += length as u64;
            room -= length;
        }
        Ok(limits.bytes - room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two ints of every five, from byte 100 on.
    fn strided() -> View {
        let int = Datatype::from(Primitive::I32);
        let filetype = int.contiguous(2).unwrap().resized(0, 20).unwrap();
        View::new(100, &int, &filetype, Representation::Native).unwrap()
    }

    #[test]
    fn positions_skip_the_holes() {
        let view = strided();
        assert_eq!(
            [0, 1, 2, 5].map(|position| view.byte_offset(position).unwrap()),
            [100, 104, 120, 144]
        );
        assert_eq!(
            [0, 100, 101, 108, 120, 124].map(|size| view.end_position(size)),
            [0, 0, 1, 2, 2, 3]
        );
        assert_eq!(view.byte_offset(1 << 60).unwrap_err().class(), ErrorClass::Arg);
    }

    #[test]
    fn batches_stop_at_each_limit() {
        let view = strided();
        let stretch = view.stretch(1, 24).unwrap();
        assert_eq!((stretch.span(), stretch.within(143).length), (104..164, 15));
        let (mut pieces, mut batch) = (stretch.pieces(), Vec::new());
        let mut next = |count, bytes, offset| {
            pieces.fill(&mut batch, Limits { pieces: count, bytes, offset }).unwrap();
            batch.iter().map(|piece| (piece.offset, piece.length)).collect::<Vec<_>>()
        };
        assert_eq!(next(9, 99, 122), [(104, 4), (120, 2)]);
        assert_eq!(next(9, 7, 999), [(122, 6), (140, 1)]);
        assert_eq!(next(1, 99, 999), [(141, 7)]);
        assert_eq!(next(9, 99, 999), [(160, 4)]);
        assert_eq!(next(9, 99, 999), []);
    }
}
