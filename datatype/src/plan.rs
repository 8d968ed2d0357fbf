//! Where a datatype's bytes lie, with the types forgotten and neighbours merged.
//!
//! Offsets wrap: constructors have checked the bounds, so every final sum is exact.

use alloc::{sync::Arc, vec::Vec};
use core::mem::{replace, take};

use crate::{Error, Result};

/// Lists copy a member's runs instead of pointing to them, if it has at most this many.
const INLINED_RUNS: u64 = 8;

/// `count` items of `item_size` packed bytes, the first at `offset` and the others `stride` apart.
#[derive(Clone)]
pub(crate) struct Plan {
    pub offset: i64,
    pub count: u64,
    pub stride: i64,
    pub item_size: u64,
    pub item: Item,
}

#[derive(Clone)]
pub(crate) enum Item {
    Bytes,
    Runs(Arc<Vec<Run>>),
    Members(Arc<Vec<Member>>),
}

/// Contiguous bytes within an item.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub offset: i64,
    /// Where the run ends in the item's packed stream. It starts where the one before ends.
    pub packed_end: u64,
}

pub(crate) struct Member {
    pub plan: Plan,
    pub packed_end: u64,
}

/// `offset + index * stride`.
#[inline]
pub(crate) fn step(offset: i64, index: u64, stride: i64) -> i64 {
    offset.wrapping_add((index as i64).wrapping_mul(stride))
}

impl Plan {
    pub const EMPTY: Self = Self::bytes(0, 0);

    pub const fn bytes(offset: i64, length: u64) -> Self {
        Self::single(offset, length, Item::Bytes)
    }

    const fn single(offset: i64, item_size: u64, item: Item) -> Self {
        Self { offset, count: 1, stride: 0, item_size, item }
    }

    pub fn size(&self) -> u64 {
        self.count * self.item_size
    }

    pub fn is_one_run(&self) -> bool {
        self.count == 1 && matches!(self.item, Item::Bytes)
    }

    /// The count and stride of one loop that does the work of `count` copies, `stride` apart.
    #[inline]
    pub fn fused_loop(&self, count: u64, stride: i64) -> Option<(u64, i64)> {
        if self.count == 1 {
            Some((count, stride))
        } else if count == 1 || step(0, self.count, self.stride) == stride {
            Some((count.saturating_mul(self.count), self.stride))
        } else {
            None
        }
    }

    /// `count` copies, the first at `offset`. The caller has checked that their size fits.
    pub fn repeat(&self, offset: i64, count: u64, stride: i64) -> Self {
        let size = self.size();
        if count == 0 || size == 0 {
            return Self::EMPTY;
        }
        let shifted = self.offset.wrapping_add(offset);
        if self.is_one_run() && stride == size as i64 {
            return Self::bytes(shifted, count * size);
        }
        match self.fused_loop(count, stride) {
            Some((count, stride)) => Self { offset: shifted, count, stride, ..self.clone() },
            None => {
                let mut item = List::default();
                item.push(self.clone());
                Self { offset, count, stride, item_size: size, item: item.into_item() }
            }
        }
    }
}

/// An `Arc<[T]>` would take a second copy, and abort if there is no memory for that.
fn share<T>(mut items: Vec<T>) -> Arc<Vec<T>> {
    items.shrink_to_fit();
    Arc::new(items)
}

/// Joins plans end to end.
#[derive(Default)]
pub(crate) struct List {
    members: Vec<Member>,
    /// The runs that follow the members.
    runs: Vec<Run>,
    size: u64,
}

impl List {
    /// Makes room for so many `runs` or one more [`push`](Self::push), and for finishing.
    pub fn reserve(&mut self, runs: usize) -> Result<()> {
        let runs = self.runs.try_reserve(runs.max(INLINED_RUNS as usize));
        runs.and(self.members.try_reserve(3)).map_err(|_| Error::NoMemory)
    }

    pub fn push(&mut self, plan: Plan) {
        let whole = [Run { offset: 0, packed_end: plan.item_size }];
        let runs = match &plan.item {
            Item::Bytes => &whole[..],
            Item::Runs(runs) => runs,
            Item::Members(_) => return self.push_member(plan),
        };
        if plan.count.saturating_mul(runs.len() as u64) > INLINED_RUNS {
            return self.push_member(plan);
        }
        for index in 0..plan.count {
            let (item, mut start) = (step(plan.offset, index, plan.stride), 0);
            self.push_runs(runs.iter().map(|run| {
                let length = run.packed_end - replace(&mut start, run.packed_end);
                (item.wrapping_add(run.offset), length)
            }));
        }
    }

    /// Each has an offset and a length.
    pub fn push_runs(&mut self, runs: impl ExactSizeIterator<Item = (i64, u64)>) {
        // Where the last run ends, in the packed stream and in memory.
        let (before, next) = match self.runs[..] {
            [] => (0, None),
            [only] => (only.packed_end, Some(step(only.offset, only.packed_end, 1))),
            [.., before, last] => {
                (last.packed_end, Some(step(last.offset, last.packed_end - before.packed_end, 1)))
            }
        };
        let (first, mut packed_end) = (self.runs.len(), before);
        self.runs.extend(runs.map(move |(offset, length)| {
            packed_end += length;
            Run { offset, packed_end }
        }));
        self.size += self.runs.last().map_or(0, |last| last.packed_end) - before;
        let (mut packed_end, mut end) = (before, next.unwrap_or(i64::MIN));
        let touches_or_is_empty = |run: &Run| {
            let length = run.packed_end - replace(&mut packed_end, run.packed_end);
            length == 0 || replace(&mut end, step(run.offset, length, 1)) == run.offset
        };
        if self.runs[first..].iter().any(touches_or_is_empty) {
            self.merge_runs(first, before, next);
        }
    }

    /// Joins the runs from `first` on that touch, and drops empty ones. The one before ends at
    /// `packed_end`, and in memory at `next`.
    fn merge_runs(&mut self, first: usize, mut packed_end: u64, mut next: Option<i64>) {
        let (mut count, list) = (first, &mut self.runs[..]);
        for index in first..list.len() {
            let run = list[index];
            let length = run.packed_end - replace(&mut packed_end, run.packed_end);
            if length == 0 {
                continue;
            }
            if next == Some(run.offset) {
                list[count - 1].packed_end = packed_end;
            } else {
                list[count] = run;
                count += 1;
            }
            next = Some(step(run.offset, length, 1));
        }
        self.runs.truncate(count);
    }

    fn push_member(&mut self, plan: Plan) {
        self.close_runs();
        self.size += plan.size();
        self.members.push(Member { plan, packed_end: self.size });
    }

    /// Turns the pending runs into a member: a plain loop if they are equal and evenly spaced.
    fn close_runs(&mut self) {
        let runs = take(&mut self.runs);
        let (Some(&first), Some(&last)) = (runs.first(), runs.last()) else { return };
        let stride = runs.get(1).map_or(0, |second| second.offset.wrapping_sub(first.offset));
        let regular = runs.windows(2).all(|pair| {
            pair[1].offset.wrapping_sub(pair[0].offset) == stride
                && pair[1].packed_end - pair[0].packed_end == first.packed_end
        });
        let plan = if regular {
            Plan { count: runs.len() as u64, stride, ..Plan::bytes(first.offset, first.packed_end) }
        } else {
            Plan::single(0, last.packed_end, Item::Runs(share(runs)))
        };
        self.members.push(Member { plan, packed_end: self.size });
    }

    fn into_item(mut self) -> Item {
        if self.members.is_empty() {
            return Item::Runs(share(self.runs));
        }
        self.close_runs();
        Item::Members(share(self.members))
    }

    pub fn finish(mut self) -> Plan {
        self.close_runs();
        if self.members.len() > 1 {
            return Plan::single(0, self.size, self.into_item());
        }
        self.members.pop().map_or(Plan::EMPTY, |only| only.plan)
    }
}
