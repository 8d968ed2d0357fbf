//! Finds the last rank to enter each collective.
//!
//! The ranks of a communicator count its collectives alike. After each batch of them they reduce
//! their times of entry up a tree, and the result comes back down. When the job ends, the collector
//! does that for the tails, which no full batch holds.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashMap;
use itertools::{EitherOrBoth, Itertools};

use super::waits::{LONG_CALL, Late, Stamp, Waits};
use crate::clock::Nanos;
use crate::control::Control;
use crate::record::UNKNOWN;

const BATCH: u64 = 1024;
const FAN_OUT: u32 = 8;
/// After a pause, so many collectives are noted although they follow each other at once.
const BURST: u32 = 16;
/// Beyond this many arrivals, the batches that still wait for other ranks are given up.
const MOST_HELD: usize = 1 << 20;

pub type Outbox = Vec<(u32, Control)>;

/// A series, and which of its batches.
pub type BatchId = (u64, u64);

/// Whom the ranks of a collective must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// None leaves before all have entered.
    Synchronizing,
    /// The data comes from this rank.
    Source,
    /// This rank needs the source's data.
    Sink,
    Other,
}

/// The last entry that is known into one collective.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    index: u64,
    last: Stamp,
    /// That of the rank from which the data comes, if there is one.
    source: Option<Stamp>,
}

/// This rank's place in a communicator's tree, by ranks of the job.
#[derive(Debug)]
pub struct Tree {
    parent: Option<u32>,
    children: Vec<u32>,
    size: u32,
}

impl Tree {
    /// For `rank` in a communicator of `size`, whose ranks `member` turns into those of the job.
    pub fn new(rank: u32, size: u32, member: impl Fn(u32) -> u32) -> Arc<Self> {
        let first = rank.saturating_mul(FAN_OUT).saturating_add(1);
        let children = (first..size).take(FAN_OUT as usize).map(&member).collect();
        Arc::new(Self {
            parent: rank.checked_sub(1).map(|it| member(it / FAN_OUT)),
            children,
            size,
        })
    }
}

/// The collectives of one communicator, or the starts of one persistent collective.
struct Series {
    tree: Arc<Tree>,
    count: u64,
    arrivals: Vec<Arrival>,
    last_entry: Nanos,
    burst_left: u32,
    was_synchronizing: bool,
}

/// A long call that waits to hear of a collective.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub call: u64,
    pub index: u64,
    pub role: Role,
}

#[derive(Default)]
struct Batch {
    /// Known once this rank has finished the batch.
    tree: Option<Arc<Tree>>,
    children_heard: usize,
    arrivals: Vec<Arrival>,
    waiters: Vec<Waiter>,
    is_complete: bool,
}

/// What one rank knows of a series when the job ends.
#[derive(BorshSerialize, BorshDeserialize, Clone)]
pub struct Tail {
    series: u64,
    size: u32,
    count: u64,
    arrivals: Vec<Arrival>,
}

/// What all ranks know.
#[derive(BorshSerialize, BorshDeserialize, Clone)]
pub struct MergedTail {
    /// Its count is the least, and its size the number of ranks that did not report.
    tail: Tail,
    slowest_rank: u32,
}

#[derive(Default)]
pub struct Collectives {
    series: HashMap<u64, Series>,
    /// The series that [`knows`](Self::knows) has found last.
    recent: Option<u64>,
    batches: HashMap<BatchId, Batch>,
}

impl Collectives {
    #[inline(always)]
    pub fn knows(&mut self, series: u64) -> bool {
        if self.recent != Some(series) {
            self.recent = self.series.contains_key(&series).then_some(series);
        }
        self.recent.is_some()
    }

    pub fn open(&mut self, series: u64, tree: Arc<Tree>) {
        let (count, arrivals, last_entry, burst_left, was_synchronizing) = Default::default();
        let new = Series { tree, count, arrivals, last_entry, burst_left, was_synchronizing };
        self.series.insert(series, new);
    }

    /// Opens `series` for the same ranks as `model`.
    pub fn open_like(&mut self, series: u64, model: u64) {
        if let Some(model) = self.series.get(&model) {
            self.open(series, model.tree.clone());
        }
    }

    /// Notes this rank's entry into the series' next collective, and gives that one's index.
    #[inline(always)]
    pub fn enter(&mut self, id: u64, role: Role, stamp: Stamp, outbox: &mut Outbox) -> Option<u64> {
        let series = self.series.get_mut(&id)?;
        let index = series.count;
        series.count += 1;
        // In a tight loop nobody can have waited long for this rank, unless they had run ahead.
        let is_synchronizing = role == Role::Synchronizing;
        if stamp.time.saturating_sub(series.last_entry) >= LONG_CALL {
            series.burst_left = BURST;
        }
        if series.burst_left > 0 || is_synchronizing && !series.was_synchronizing {
            series.burst_left = series.burst_left.saturating_sub(1);
            let source = (role == Role::Source).then_some(stamp);
            series.arrivals.push(Arrival { index, last: stamp, source });
        }
        (series.last_entry, series.was_synchronizing) = (stamp.time, is_synchronizing);
        if series.count.is_multiple_of(BATCH) {
            let (tree, arrivals) = (series.tree.clone(), std::mem::take(&mut series.arrivals));
            self.finish_batch((id, index / BATCH), tree, arrivals, outbox);
        }
        Some(index)
    }

    /// Ends a series, as all its ranks do after the same collective.
    pub fn close(&mut self, id: u64, outbox: &mut Outbox) {
        self.recent = None;
        if let Some(series) = self.series.remove(&id).filter(|it| !it.count.is_multiple_of(BATCH)) {
            self.finish_batch((id, series.count / BATCH), series.tree, series.arrivals, outbox);
        }
    }

    #[cold]
    fn finish_batch(&mut self, id: BatchId, tree: Arc<Tree>, own: Vec<Arrival>, out: &mut Outbox) {
        let batch = self.batches.entry(id).or_default();
        batch.tree = Some(tree);
        batch.add(id, &own, out);
    }

    /// Takes a child's arrivals.
    pub fn gather(&mut self, id: BatchId, arrivals: &[Arrival], outbox: &mut Outbox) {
        let batch = self.batches.entry(id).or_default();
        batch.children_heard += 1;
        batch.add(id, arrivals, outbox);
    }

    /// Takes the result, and passes it on.
    pub fn complete(
        &mut self,
        id: BatchId,
        last: Vec<Arrival>,
        waits: &mut Waits,
        out: &mut Outbox,
    ) {
        let Some(batch) = self.batches.get_mut(&id) else { return };
        let children = batch.tree.iter().flat_map(|tree| &tree.children);
        out.extend(children.map(|&child| (child, Control::LastArrivals(id, last.clone()))));
        batch.waiters.drain(..).for_each(|waiter| waiter.settle(&last, waits));
        (batch.arrivals, batch.is_complete) = (last, true);
    }

    /// Has the waiter's call told, now or later, who came last.
    pub fn ask(&mut self, series: u64, waiter: Waiter, waits: &mut Waits) {
        let id = (series, waiter.index / BATCH);
        let is_current = self.series.get(&series).is_some_and(|it| it.count / BATCH == id.1);
        match self.batches.get_mut(&id) {
            Some(batch) if batch.is_complete => waiter.settle(&batch.arrivals, waits),
            Some(batch) => batch.waiters.push(waiter),
            None if is_current => self.batches.entry(id).or_default().waiters.push(waiter),
            // All ranks had entered it long before.
            None => waits.hear(waiter.call, None),
        }
    }

    /// Frees the batches that no call can need any more.
    pub fn sweep(&mut self, waits: &mut Waits) {
        let held: usize = self.batches.values().map(|batch| 16 + batch.arrivals.len()).sum();
        self.batches.retain(|(series, number), batch| {
            // The call that has finished a batch may still be running.
            let is_recent =
                self.series.get(series).is_some_and(|it| it.count / BATCH <= number + 1);
            let is_kept = is_recent || !batch.is_complete && held <= MOST_HELD;
            if !is_kept {
                batch.waiters.iter().for_each(|waiter| waits.give_up(waiter.call));
            }
            is_kept
        });
    }

    pub fn tails(&self) -> Vec<Tail> {
        let of_series = self.series.iter().map(|(&series, it)| Tail {
            series,
            size: it.tree.size,
            count: it.count,
            arrivals: it.arrivals.clone(),
        });
        let mut tails: HashMap<u64, Tail> = of_series.map(|tail| (tail.series, tail)).collect();
        for (&(series, _), batch) in &self.batches {
            if let Some(tree) = &batch.tree {
                let closed =
                    Tail { series, size: tree.size, count: u64::MAX, arrivals: Vec::new() };
                merge(&mut tails.entry(series).or_insert(closed).arrivals, &batch.arrivals);
            }
        }
        tails.into_values().collect()
    }

    pub fn complete_tails(&mut self, tails: &[MergedTail], waits: &mut Waits) {
        let tails: HashMap<_, _> = tails.iter().map(|it| (it.tail.series, it)).collect();
        for ((series, _), batch) in &mut self.batches {
            let Some(MergedTail { tail, slowest_rank }) = tails.get(series) else { continue };
            for waiter in batch.waiters.drain(..) {
                let rank = if tail.count <= waiter.index { *slowest_rank } else { UNKNOWN };
                if waits.is_cut(waiter.call) && (rank != UNKNOWN || tail.size > 0) {
                    waits.hear(waiter.call, Some(Late::never(rank)));
                } else {
                    waiter.settle(&tail.arrivals, waits);
                }
            }
        }
    }
}

impl Batch {
    /// Passes the batch up once this rank and its children have all added theirs.
    fn add(&mut self, id: BatchId, arrivals: &[Arrival], outbox: &mut Outbox) {
        merge(&mut self.arrivals, arrivals);
        if let Some(tree) = self.tree.as_ref().filter(|it| it.children.len() == self.children_heard)
        {
            outbox.push(match tree.parent {
                Some(parent) => (parent, Control::Arrivals(id, self.arrivals.clone())),
                None => (super::SELF, Control::LastArrivals(id, self.arrivals.clone())),
            });
        }
    }
}

impl Waiter {
    fn settle(self, arrivals: &[Arrival], waits: &mut Waits) {
        let place = arrivals.binary_search_by_key(&self.index, |arrival| arrival.index);
        let Some((place, span)) = place.ok().zip(waits.span(self.call)) else {
            return waits.hear(self.call, None);
        };
        let Arrival { last, source, .. } = arrivals[place];
        // A rank that came still later may only have been held up by the source too.
        let source = source.filter(|_| self.role == Role::Sink);
        let main_cause = source.filter(|it| it.time > span.start.midpoint(span.end));
        let last = Some(last).filter(|it| it.time <= span.until(self.role == Role::Synchronizing));
        match main_cause.or(last).or(source) {
            Some(stamp) => waits.hear(self.call, Some(stamp.into())),
            // The last rank came after the call, and hides any that it has waited for.
            None => waits.give_up(self.call),
        }
    }
}

fn merge(into: &mut Vec<Arrival>, other: &[Arrival]) {
    let pairs = into.iter().merge_join_by(other, |one, other| one.index.cmp(&other.index));
    *into = Vec::from_iter(pairs.map(|pair| match pair {
        EitherOrBoth::Both(one, other) => {
            Arrival { last: one.last.max(other.last), source: one.source.or(other.source), ..*one }
        }
        EitherOrBoth::Left(only) | EitherOrBoth::Right(only) => *only,
    }));
}

/// The collector's merge of all tails.
#[derive(Default)]
pub struct Tails {
    merged: HashMap<u64, MergedTail>,
    /// The series of each rank that has not been answered.
    asking: Vec<(u32, Vec<u64>)>,
}

impl Tails {
    pub fn add(&mut self, rank: u32, tails: Vec<Tail>) {
        self.asking.push((rank, tails.iter().map(|tail| tail.series).collect()));
        for tail in tails {
            let first = || MergedTail { tail: tail.clone(), slowest_rank: rank };
            let merged = self.merged.entry(tail.series).or_insert_with(first);
            merge(&mut merged.tail.arrivals, &tail.arrivals);
            merged.tail.size = merged.tail.size.saturating_sub(1);
            if tail.count < merged.tail.count {
                (merged.tail.count, merged.slowest_rank) = (tail.count, rank);
            }
        }
    }

    pub fn answer(&mut self) -> impl Iterator<Item = (u32, Control)> {
        self.asking.drain(..).map(|(rank, series)| {
            (rank, Control::MergedTails(series.iter().map(|it| self.merged[it].clone()).collect()))
        })
    }
}
