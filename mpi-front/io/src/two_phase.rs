//! Collective access: ranks exchange their small interleaved pieces, so that a few aggregators touch
//! the file in large ones.
//!
//! In each round, every aggregator takes the next window of the file. A rank sends an aggregator the
//! list of its pieces in that window, if it has any, and the data goes with the list or comes back as
//! the answer. Reductions tell an aggregator how many lists to expect, so a rank's own work grows with
//! the number of aggregators, not of ranks.

use std::ops::Range;

use muster_coll::Collective;
use muster_engine::{Buffer, Channel, Mode, Plane, Request, Result, Status};
use muster_reduce::Op;

use crate::file::Shared;
use crate::memory::scratch;
use crate::storage::{self, Storage};
use crate::view::{Limits, Piece, Pieces, Stretch};
use crate::{Direction, Hints, window};

/// Pieces of this size cost little more apart than together.
const LARGE_PIECE: usize = 64 << 10;
/// How many of its first pieces a rank looks at, to judge them all.
const SAMPLE: usize = 32;

/// A collective access's place in the order of calls.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub collective: Collective<'a>,
    /// It may wrap.
    pub number: u32,
}

/// The terms on which all ranks aggregate.
pub(crate) struct TwoPhase<'a> {
    collective: Collective<'a>,
    channel: Channel<'a>,
    /// The tag of lists. Answers have the next.
    tag: i32,
    window: u64,
    /// The rank that serves each of a round's windows.
    aggregators: &'a [u32],
    own_index: Option<usize>,
    storage: &'a Storage,
    direction: Direction,
}

/// What a rank has for one aggregator in a round.
#[derive(Default)]
struct Part {
    list: Vec<u8>,
    /// Where the listed pieces lie in the rank's buffer.
    data: Range<u64>,
}

/// Whether the stretch has small pieces that a rank cannot move quickly alone.
fn wants_aggregation(storage: &Storage, direction: Direction, stretch: Stretch) -> bool {
    let mut sample = Vec::new();
    let limits = Limits { pieces: SAMPLE, bytes: SAMPLE * LARGE_PIECE, offset: u64::MAX };
    let sampled = stretch.pieces().fill(&mut sample, limits).unwrap_or(0);
    // The ranks of a node share the file's pages, but a mapped write must first read any that are absent.
    let is_mappable = || {
        storage.can_map()
            && storage::is_dense(&sample)
            && (direction == Direction::Read || storage.is_recent(&stretch.span()))
    };
    sample.len() > 1 && sampled / sample.len() < LARGE_PIECE && !is_mappable()
}

/// Whether any rank's span starts before that of a lower rank ends.
async fn is_interleaved(collective: Collective<'_>, span: Option<Range<i64>>) -> Result<bool> {
    let end = span.as_ref().map_or(0, |span| span.end);
    let below = collective.exclusive_scan_i64(end, Op::Max).await?;
    let mut overlaps = [span.is_some_and(|span| span.start < below).into()];
    collective.all_reduce_i64(&mut overlaps, Op::Max).await?;
    Ok(overlaps != [0])
}

impl<'a> TwoPhase<'a> {
    /// Every rank reaches the same answer. `None` means that each does better alone.
    pub async fn negotiate(
        Call { collective, number }: Call<'a>,
        file: &'a Shared,
        storage: &'a Storage,
        hints: Hints,
        direction: Direction,
        stretch: Stretch<'_>,
    ) -> Result<Option<Self>> {
        let rank = file.comm.rank();
        let span = (stretch.length > 0).then(|| stretch.span());
        let span = span.map(|span| span.start as i64..span.end as i64);
        let if_first = |hint: u32| if rank == 0 { hint.into() } else { 0 };
        let mut terms = [
            wants_aggregation(storage, direction, stretch).into(),
            (!hints.collective_buffering || !stretch.is_ascending()).into(),
            span.as_ref().map_or(i64::MIN, |span| -span.start),
            span.as_ref().map_or(0, |span| span.end),
            if_first(hints.buffer_size),
            if_first(hints.aggregators.unwrap_or(0)),
        ];
        collective.all_reduce_i64(&mut terms, Op::Max).await?;
        let [wanted, refused, start, end, window, count] = terms.map(i64::unsigned_abs);
        if wanted == 0 || refused == 1 || !is_interleaved(collective, span).await? {
            return Ok(None);
        }
        let aggregators = file.aggregators().first((count > 0).then_some(count as u32));
        let windows = end.div_ceil(window) - start / window;
        let aggregators = &aggregators[..windows.min(aggregators.len() as u64) as usize];
        Ok(Some(Self {
            collective,
            // The communicator is the file's own, so the application sends nothing on it.
            channel: file.comm.channel(Plane::User),
            tag: 2 * (number % (1 << 29)) as i32,
            window,
            aggregators,
            own_index: aggregators.iter().position(|&aggregator| aggregator == rank),
            storage,
            direction,
        }))
    }

    /// Moves the stretch, and returns its length. If any rank fails, all do.
    pub async fn transfer(&self, mut stretch: Stretch<'_>, buffer: &Buffer) -> Result<u64> {
        let mut outcome = Ok(());
        if self.direction == Direction::Read {
            outcome = self.storage.size().map(|size| stretch = stretch.within(size));
        }
        let (mut pieces, mut batch, mut done) = (stretch.pieces(), Vec::new(), 0);
        let mut parts: Vec<_> = self.aggregators.iter().map(|_| Part::default()).collect();
        let (mut incoming, mut image) = (Vec::new(), Vec::new());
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
            outcome = self.divide(&mut parts, &mut pieces, &mut batch, base, buffer, &mut done);
            if outcome.is_err() {
                parts.fill_with(Part::default);
            }

            // For each aggregator: how many lists it gets, and their length.
            let sizes = parts.iter().map(|part| part.list.len() as i64);
            let mut totals: Vec<_> = sizes.flat_map(|size| [size.min(1), size]).collect();
            self.collective.all_reduce_i64(&mut totals, Op::Sum).await?;

            let requests = self.send(&mut parts, buffer);
            if let Some(index) = self.own_index {
                let start = base + index as u64 * self.window;
                let (lists, bytes) = (totals[2 * index], totals[2 * index + 1] as u64);
                let room = scratch(&mut incoming, bytes);
                outcome = outcome.and(self.serve(start, lists, room, &mut image).await);
            }
            for request in requests {
                outcome = outcome.and(request.await.error.map_or(Ok(()), Err));
            }
        }
    }

    /// Gives each aggregator's part the next pieces, as far as they lie in its window.
    fn divide(
        &self,
        parts: &mut [Part],
        pieces: &mut Pieces,
        batch: &mut Vec<Piece>,
        mut start: u64,
        buffer: &Buffer,
        done: &mut u64,
    ) -> Result<()> {
        for Part { list, data } in parts {
            *data =
                *done..*done + window::make_list(list, pieces, batch, start..start + self.window)?;
            if self.direction == Direction::Write {
                window::append_data(list, &buffer.slice(data.clone()))?;
            }
            (start, *done) = (start + self.window, data.end);
        }
        Ok(())
    }

    /// Sends the lists, and posts receives for the answers. The parts must outlive the requests.
    fn send(&self, parts: &mut [Part], buffer: &Buffer) -> Vec<Request> {
        let mut requests = Vec::new();
        for (Part { list, data }, &to) in parts.iter_mut().zip(self.aggregators) {
            if list.is_empty() {
                continue;
            }
            if self.direction == Direction::Read {
                let target = buffer.slice(data.clone());
                requests.push(self.channel.receive(target, Some(to), Some(self.tag + 1)));
            }
            // SAFETY: `transfer` leaves the list alone until it has awaited the request.
            let list = unsafe { Buffer::bytes(list.as_mut_ptr(), list.len()) };
            requests.push(self.channel.send(&list, to, self.tag, Mode::Standard));
        }
        requests
    }

    /// Receives `count` lists for the window at `start`, and does what they ask. An aggregator that
    /// fails, or has no `room` for them, still takes and answers each, so that no rank waits for it.
    async fn serve(
        &self,
        start: u64,
        count: i64,
        room: Result<&mut [u8]>,
        image: &mut Vec<u8>,
    ) -> Result<()> {
        let mut outcome = room.as_ref().map(drop).map_err(Clone::clone);
        let (mut room, mut received) = (room.unwrap_or_default(), Vec::new());
        for _ in 0..count {
            // SAFETY: the room outlives the receive, and nothing else uses it meanwhile.
            let rest = unsafe { Buffer::bytes(room.as_mut_ptr(), room.len()) };
            let status = self.channel.receive(rest, None, Some(self.tag)).await;
            let list = room.split_off_mut(..status.bytes as usize).unwrap_or_default();
            received.push((status.source, &*list));
            outcome = outcome.and(status.error.map_or(Ok(()), Err));
        }
        // In rank order, so that overlapping writes have the same result in every run.
        received.sort_unstable_by_key(|&(source, _)| source);
        let (sources, lists): (Vec<_>, Vec<_>) = received.into_iter().unzip();
        if self.direction == Direction::Write {
            return outcome.and_then(|()| window::write(self.storage, start, &lists, image));
        }
        let mut answers = Vec::new().into_iter();
        let outcome = outcome
            .and_then(|()| window::read(self.storage, start, &lists, image))
            .map(|data| answers = data.into_iter());
        for to in sources.into_iter().filter(|&it| it != Status::NO_SOURCE) {
            drop(self.channel.send_vec(answers.next().unwrap_or_default(), to, self.tag + 1));
        }
        outcome
    }
}
