//! An aggregator's part of the file in one round of two-phase access, and the lists that ranks send it.
//!
//! A list is a count, then each piece's start and end in the window, then the data of a write.

use std::ops::Range;

use muster_engine::{Buffer, Result};

use crate::memory::{reserve, scratch, zeroed};
use crate::storage::Storage;
use crate::view::{BATCH_PIECES, Limits, Piece, Pieces};

/// Fills `list` with those of the next `pieces` that lie in `window`, and returns their length.
/// The list stays empty if there are none.
pub(crate) fn make_list(
    list: &mut Vec<u8>,
    pieces: &mut Pieces,
    batch: &mut Vec<Piece>,
    window: Range<u64>,
) -> Result<u64> {
    list.clear();
    let (mut count, mut length) = (0_u32, 0);
    while pieces.peek().is_some_and(|offset| offset < window.end) {
        let limits = Limits { pieces: BATCH_PIECES, bytes: usize::MAX, offset: window.end };
        length += pieces.fill(batch, limits)? as u64;
        reserve(list, 4 + 8 * batch.len())?;
        list.resize(list.len().max(4), 0);
        for piece in &*batch {
            let entry = (piece.offset - window.start) | (piece.end() - window.start) << 32;
            list.extend(entry.to_le_bytes());
        }
        count += batch.len() as u32;
        list[..4].copy_from_slice(&count.to_le_bytes());
    }
    Ok(length)
}

pub(crate) fn append_data(list: &mut Vec<u8>, data: &Buffer) -> Result<()> {
    let (header, length) = (list.len(), data.len() as usize);
    reserve(list, length)?;
    list.resize(header + length, 0);
    data.read(0, &mut list[header..]);
    Ok(())
}

/// The pieces of a list, which ascend, and the data that follows it.
fn read_list(list: &[u8]) -> (impl DoubleEndedIterator<Item = Range<usize>>, &[u8]) {
    let (count, rest) = list.split_first_chunk().unwrap_or((&[0; 4], &[]));
    let (entries, data) = rest.split_at(8 * u32::from_le_bytes(*count) as usize);
    let range = |entry: u64| entry as u32 as usize..(entry >> 32) as usize;
    (entries.as_chunks().0.iter().map(move |&entry| range(u64::from_le_bytes(entry))), data)
}

/// From the first byte that any list names to the last.
fn span_of(lists: &[&[u8]]) -> Range<usize> {
    let starts = lists.iter().filter_map(|list| Some(read_list(list).0.next()?.start));
    let ends = lists.iter().filter_map(|list| Some(read_list(list).0.next_back()?.end));
    starts.min().unwrap_or(0)..ends.max().unwrap_or(0)
}

/// A bit for each byte of a window, set if a rank has written it.
struct Coverage(Vec<u64>);

impl Coverage {
    /// The range is not empty.
    fn add(&mut self, range: Range<usize>) {
        let (first, last) = (range.start / 64, (range.end - 1) / 64);
        let (head, tail) = (!0 << (range.start % 64), !0 >> (63 - (range.end - 1) % 64));
        if first == last {
            self.0[first] |= head & tail;
        } else {
            self.0[first] |= head;
            self.0[first + 1..last].fill(!0);
            self.0[last] |= tail;
        }
    }

    /// The first bit from `start` on that has this value.
    fn find(&self, start: usize, value: bool) -> Option<usize> {
        let (flip, mut mask) = (if value { 0 } else { !0 }, !0 << (start % 64));
        (start / 64..self.0.len()).find_map(|index| {
            let word = (self.0[index] ^ flip) & std::mem::replace(&mut mask, !0);
            (word != 0).then(|| index * 64 + word.trailing_zeros() as usize)
        })
    }

    /// The longest ranges of set bits.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.find(end, true)?;
            end = self.find(start, false).unwrap_or(self.0.len() * 64);
            Some(start..end)
        })
    }
}

/// Writes the lists' data in the window at byte `start`. Where they overlap, the last list wins.
pub(crate) fn write(
    storage: &Storage,
    start: u64,
    lists: &[&[u8]],
    image: &mut Vec<u8>,
) -> Result<()> {
    let span = span_of(lists);
    let image = scratch(image, span.len() as u64)?;
    let mut coverage = Coverage(zeroed(span.len().div_ceil(64) as u64)?);
    for (ranges, mut data) in lists.iter().map(|list| read_list(list)) {
        for range in ranges.map(|range| range.start - span.start..range.end - span.start) {
            let part;
            (part, data) = data.split_at(range.len());
            image[range.clone()].copy_from_slice(part);
            coverage.add(range);
        }
    }
    let (mut runs, mut batch) = (coverage.runs().peekable(), Vec::new());
    while let Some(first) = runs.peek().map(|run| run.start) {
        batch.clear();
        let mut end = first;
        for run in runs.by_ref().take(BATCH_PIECES) {
            reserve(&mut batch, 1)?;
            batch
                .push(Piece { offset: start + (span.start + run.start) as u64, length: run.len() });
            if run.start != end {
                image.copy_within(run.clone(), end);
            }
            end += run.len();
        }
        storage.write(&batch, &image[first..end])?;
    }
    Ok(())
}

/// The data that each list asks for, from the window at byte `start`.
pub(crate) fn read(
    storage: &Storage,
    start: u64,
    lists: &[&[u8]],
    image: &mut Vec<u8>,
) -> Result<Vec<Vec<u8>>> {
    let span = span_of(lists);
    let image = scratch(image, span.len() as u64)?;
    let whole = Piece { offset: start + span.start as u64, length: span.len() };
    let found = storage.read(&[whole], image)?;
    image[found..].fill(0);
    let answer = |list: &&[u8]| {
        let mut answer = Vec::new();
        reserve(&mut answer, read_list(list).0.map(|range| range.len()).sum())?;
        for range in read_list(list).0 {
            answer.extend_from_slice(&image[range.start - span.start..range.end - span.start]);
        }
        Ok(answer)
    };
    lists.iter().map(answer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coverage_joins_ranges_that_touch() {
        let mut coverage = Coverage(vec![0; 5]);
        for range in [3..5, 60..64, 64..65, 66..200, 100..101, 255..320, 0..1] {
            coverage.add(range);
        }
        assert_eq!(coverage.runs().collect::<Vec<_>>(), [0..1, 3..5, 60..65, 66..200, 255..320]);
    }
}
