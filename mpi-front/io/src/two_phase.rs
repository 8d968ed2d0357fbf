//! Collective access: ranks trade their small interleaved pieces, so that each touches the file in
//! large ones.
//!
//! In each round, every aggregator takes the next window of the file. A rank sends an aggregator the
//! list of its pieces in that window, and the data goes with the list or comes back as the answer.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use muster_coll::Collective;
use muster_engine::{Buffer, Result};
use muster_reduce::Op;

use crate::storage::{self, Storage};
use crate::view::{Limits, Piece, Stretch};
use crate::{Direction, Hints};

/// Pieces of this size cost little more apart than together.
const LARGE_PIECE: usize = 64 << 10;
/// How many of its first pieces a rank looks at, to judge them all.
const SAMPLE: usize = 32;

/// What a rank tells the others about its part of an access.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Summary {
    start: u64,
    end: u64,
    window: u32,
    aggregators: u32,
    wants_aggregation: u32,
    can_aggregate: u32,
}

/// The terms on which all ranks aggregate.
pub(crate) struct TwoPhase<'a> {
    collective: Collective<'a>,
    ranks: usize,
    rank: usize,
    window: u64,
    aggregators: usize,
}

impl<'a> TwoPhase<'a> {
    /// Every rank reaches the same answer. `None` means that each does better alone.
    pub async fn negotiate(
        collective: Collective<'a>,
        rank: u32,
        storage: &Storage,
        hints: Hints,
        direction: Direction,
        stretch: Stretch<'_>,
    ) -> Result<Option<Self>> {
        let mut sample = Vec::new();
        let limits = Limits { pieces: SAMPLE, bytes: SAMPLE * LARGE_PIECE, offset: u64::MAX };
        let sampled = stretch.pieces().fill(&mut sample, limits);
        let fragmented = sample.len() > 1 && sampled / sample.len() < LARGE_PIECE;
        let span = stretch.span();
        // The ranks of a node share the file's pages, but a mapped write must first read any that are absent.
        let mappable = storage.can_map()
            && storage::is_dense(&sample)
            && (direction == Direction::Read || storage.is_recent(&span));
        let own = Summary {
            start: span.start,
            end: span.end,
            window: hints.buffer_size,
            aggregators: hints.aggregators,
            wants_aggregation: (fragmented && !mappable).into(),
            can_aggregate: (hints.collective_buffering && stretch.is_ascending()).into(),
        };
        let mut all = collective.all_gather_value(own).await?;
        let (ranks, Summary { window, aggregators, .. }) = (all.len(), all[0]);
        if all.iter().all(|one| one.wants_aggregation == 0)
            || all.iter().any(|one| one.can_aggregate == 0)
        {
            return Ok(None);
        }
        all.retain(|one| one.start < one.end);
        all.sort_unstable_by_key(|one| one.start);
        let interleaved = all.windows(2).any(|pair| pair[1].start < pair[0].end);
        let (rank, window, aggregators) =
            (rank as usize, window.into(), ranks.min(aggregators as usize));
        Ok(interleaved.then_some(Self { collective, ranks, rank, window, aggregators }))
    }

    /// The rank that serves a round's `index`th window. They are spread out, and so over the nodes.
    fn aggregator(&self, index: usize) -> usize {
        (index as u64 * self.ranks as u64 / self.aggregators as u64) as usize
    }

    /// Moves the stretch, and returns its length. If any rank fails, all do.
    pub async fn transfer(
        &self,
        storage: &Storage,
        direction: Direction,
        mut stretch: Stretch<'_>,
        buffer: &Buffer,
    ) -> Result<u64> {
        let mut outcome = Ok(());
        if direction == Direction::Read {
            outcome = storage.size().map(|size| stretch = stretch.within(size));
        }
        let own_index = (0..self.aggregators).find(|&index| self.aggregator(index) == self.rank);
        let (mut pieces, mut batch, mut done) = (stretch.pieces(), Vec::new(), 0);
        let (mut lists, mut image) = (vec![Vec::new(); self.ranks], Vec::new());
        loop {
            // A round starts at the lowest offset that anyone has left, which skips wide holes.
            let mut least =
                [pieces.peek().map_or(i64::MAX, |offset| offset as i64), outcome.is_ok().into()];
            self.collective.all_reduce_i64(&mut least, Op::Min).await?;
            let base = match least {
                [_, 0] => return self.collective.agree(outcome.map(|()| done)).await,
                [i64::MAX, _] => return Ok(done),
                [next, _] => next as u64 - next as u64 % self.window,
            };
            let window_start = |index: usize| base + index as u64 * self.window;

            let mut answered_from = done;
            for index in 0..self.aggregators {
                let limits = Limits {
                    pieces: usize::MAX,
                    bytes: usize::MAX,
                    offset: window_start(index + 1),
                };
                let length = pieces.fill(&mut batch, limits);
                let list = &mut lists[self.aggregator(index)];
                write_list(list, &batch, window_start(index));
                if direction == Direction::Write {
                    let header = list.len();
                    list.resize(header + length, 0);
                    buffer.read(done, &mut list[header..]);
                }
                done += length as u64;
            }
            let received = self.collective.all_to_all_bytes(&lists).await?;

            let mut window =
                Window { start: window_start(own_index.unwrap_or(0)), image: &mut image };
            if direction == Direction::Write {
                outcome = window.write(storage, &received);
            } else {
                let mut answers = vec![Vec::new(); self.ranks];
                outcome = window.read(storage, &received, &mut answers);
                for answer in self.collective.all_to_all_bytes(&answers).await? {
                    buffer.write(answered_from, &answer);
                    answered_from += answer.len() as u64;
                }
            }
        }
    }
}

/// A list is a count, then each piece's start and end in the window; or nothing, if it is empty.
fn write_list(list: &mut Vec<u8>, pieces: &[Piece], window_start: u64) {
    list.clear();
    if !pieces.is_empty() {
        list.extend((pieces.len() as u32).to_le_bytes());
    }
    for piece in pieces {
        list.extend(
            ((piece.offset - window_start) | (piece.end() - window_start) << 32).to_le_bytes(),
        );
    }
}

/// The pieces of a list, and the data that follows it.
fn read_list(list: &[u8]) -> (impl Iterator<Item = Range<usize>>, &[u8]) {
    let (count, rest) = list.split_first_chunk().unwrap_or((&[0; 4], &[]));
    let (entries, data) = rest.split_at(8 * u32::from_le_bytes(*count) as usize);
    let range = |entry: u64| entry as u32 as usize..(entry >> 32) as usize;
    (entries.as_chunks().0.iter().map(move |&entry| range(u64::from_le_bytes(entry))), data)
}

/// An aggregator's part of the file in one round.
struct Window<'a> {
    start: u64,
    image: &'a mut Vec<u8>,
}

impl Window<'_> {
    /// The union of all ranks' pieces, for which the image is made large enough.
    fn cover(&mut self, lists: &[Vec<u8>]) -> Vec<Range<usize>> {
        let mut ranges: Vec<_> = lists.iter().flat_map(|list| read_list(list).0).collect();
        // The stable sort merges the lists, which are each in order.
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        self.image.resize(ranges.last().map_or(0, |last| last.end), 0);
        ranges
    }

    fn piece(&self, range: &Range<usize>) -> Piece {
        Piece { offset: self.start + range.start as u64, length: range.len() }
    }

    fn write(&mut self, storage: &Storage, lists: &[Vec<u8>]) -> Result<()> {
        let ranges = self.cover(lists);
        for (ranges, mut data) in lists.iter().map(|list| read_list(list)) {
            for range in ranges {
                let part;
                (part, data) = data.split_at(range.len());
                self.image[range].copy_from_slice(part);
            }
        }
        let pieces: Vec<_> = ranges.iter().map(|range| self.piece(range)).collect();
        let Some(start) = ranges.first().map(|first| first.start) else { return Ok(()) };
        let mut end = ranges[0].end;
        for range in &ranges[1..] {
            self.image.copy_within(range.clone(), end);
            end += range.len();
        }
        storage.write(&pieces, &self.image[start..end])
    }

    fn read(
        &mut self,
        storage: &Storage,
        lists: &[Vec<u8>],
        answers: &mut [Vec<u8>],
    ) -> Result<()> {
        let Some(start) = self.cover(lists).first().map(|first| first.start) else { return Ok(()) };
        let whole = self.piece(&(start..self.image.len()));
        let found = storage.read(&[whole], &mut self.image[start..])?;
        self.image[start + found..].fill(0);
        for (list, answer) in lists.iter().zip(answers) {
            read_list(list).0.for_each(|range| answer.extend_from_slice(&self.image[range]));
        }
        Ok(())
    }
}
