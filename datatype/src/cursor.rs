//! Walks a plan from any byte of its packed stream, without recursion.

use smallvec::SmallVec;

use crate::plan::{Item, Member, Plan, Run, step};

/// An innermost loop: `count` items, each made of `runs`, or contiguous if there are none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf<'a> {
    pub offset: i64,
    pub count: u64,
    pub stride: i64,
    pub item_size: u64,
    pub runs: &'a [Run],
    /// Packed bytes of the first item that lie before the cursor.
    pub skip: u64,
}

impl<'a> Leaf<'a> {
    #[inline]
    pub fn advance(&mut self, items: u64) {
        self.offset = step(self.offset, items, self.stride);
        self.count -= items;
        self.skip = 0;
    }

    /// The index of the run that holds the cursor.
    #[inline]
    pub fn current_run(&self) -> usize {
        if self.skip == 0 {
            0
        } else {
            self.runs.partition_point(|run| run.packed_end <= self.skip)
        }
    }

    /// Steps over the whole runs from `*index` on that fit in `room`, short of the item's last. Returns
    /// them and where they start, unless there are none.
    #[inline]
    pub fn take_inner_runs(&mut self, index: &mut usize, room: u64) -> Option<(u64, &'a [Run])> {
        let (before, rest) = self.runs.split_last()?.1.split_at_checked(*index)?;
        let start = before.last().map_or(0, |run| run.packed_end);
        if start != self.skip {
            return None;
        }
        let runs = &rest[..rest.partition_point(|run| run.packed_end - start <= room)];
        (self.skip, *index) = (runs.last()?.packed_end, *index + runs.len());
        Some((start, runs))
    }

    /// Steps over the rest of run `*index`, and returns that rest. The leaf must have an item left.
    #[inline]
    pub fn take_run(&mut self, index: &mut usize) -> (i64, u64) {
        let whole = Run { offset: 0, packed_end: self.item_size };
        let run = self.runs.get(*index).unwrap_or(&whole);
        let start = index.checked_sub(1).map_or(0, |before| self.runs[before].packed_end);
        let offset = step(self.offset.wrapping_add(run.offset), self.skip - start, 1);
        let length = run.packed_end - self.skip;
        (self.skip, *index) = (run.packed_end, *index + 1);
        if self.skip == self.item_size {
            self.advance(1);
            *index = 0;
        }
        (offset, length)
    }
}

enum Body<'a> {
    Plan(&'a Plan),
    Members(&'a [Member]),
}

/// An outer loop in progress.
struct Frame<'a> {
    body: Body<'a>,
    offset: i64,
    items_left: u64,
    stride: i64,
    next_member: usize,
}

/// Yields the innermost loops of a packed stream, in order.
pub(crate) struct Cursor<'a> {
    stack: SmallVec<[Frame<'a>; 6]>,
    first: Option<Leaf<'a>>,
}

impl<'a> Cursor<'a> {
    /// A cursor at byte `position` of `count` copies of `plan`, `extent` apart.
    #[inline]
    pub fn new(plan: &'a Plan, count: u64, extent: i64, position: u64) -> Self {
        let mut cursor = Self { stack: SmallVec::new(), first: None };
        let size = plan.size();
        if position >= size.saturating_mul(count) {
            return cursor;
        }
        cursor.first = Some(match plan.fused_loop(count, extent) {
            Some(fused) => cursor.descend(plan, 0, fused, position),
            None => {
                let (done, within) = (position / size, position % size);
                let offset = step(0, done, extent);
                let (body, items_left) = (Body::Plan(plan), count - done);
                cursor.stack.push(Frame {
                    body,
                    offset,
                    items_left,
                    stride: extent,
                    next_member: 1,
                });
                cursor.descend(plan, offset, (plan.count, plan.stride), within)
            }
        });
        cursor
    }

    #[inline]
    fn descend(
        &mut self,
        mut plan: &'a Plan,
        mut offset: i64,
        (mut count, mut stride): (u64, i64),
        mut skip: u64,
    ) -> Leaf<'a> {
        loop {
            offset = offset.wrapping_add(plan.offset);
            let item_size = plan.item_size;
            if skip >= item_size {
                let done = skip / item_size;
                (offset, count, skip) =
                    (step(offset, done, stride), count - done, skip % item_size);
            }
            let members = match &plan.item {
                Item::Bytes => return Leaf { offset, count, stride, item_size, runs: &[], skip },
                Item::Runs(runs) => return Leaf { offset, count, stride, item_size, runs, skip },
                Item::Members(members) => members,
            };
            let index = members.partition_point(|member| member.packed_end <= skip);
            let body = Body::Members(members);
            self.stack.push(Frame {
                body,
                offset,
                items_left: count,
                stride,
                next_member: index + 1,
            });
            plan = &members[index].plan;
            skip -= members[index].packed_end - plan.size();
            (count, stride) = (plan.count, plan.stride);
        }
    }
}

impl Cursor<'_> {
    /// If `leaf`, the last one yielded, is whole and is all that its outer loop repeats: how many
    /// times it is still to come, itself included, and how far apart.
    #[inline]
    pub fn repeats(&self, leaf: &Leaf) -> Option<(u64, i64)> {
        let frame = self.stack.last()?;
        let (Body::Plan(plan) | Body::Members([Member { plan, .. }])) = frame.body else {
            return None;
        };
        (leaf.skip == 0 && leaf.count == plan.count).then_some((frame.items_left, frame.stride))
    }

    /// Steps over `count` of those repeats, the first of which has been yielded.
    #[inline]
    pub fn skip_repeats(&mut self, count: u64) {
        if let Some(frame) = self.stack.last_mut() {
            frame.items_left -= count - 1;
            frame.offset = step(frame.offset, count - 1, frame.stride);
        }
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Leaf<'a>;

    #[inline]
    fn next(&mut self) -> Option<Leaf<'a>> {
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        loop {
            let frame = self.stack.last_mut()?;
            let plan = match frame.body {
                Body::Plan(plan) => (frame.next_member == 0).then_some(plan),
                Body::Members(members) => members.get(frame.next_member).map(|member| &member.plan),
            };
            if let Some(plan) = plan {
                frame.next_member += 1;
                let offset = frame.offset;
                return Some(self.descend(plan, offset, (plan.count, plan.stride), 0));
            }
            frame.items_left -= 1;
            frame.offset = frame.offset.wrapping_add(frame.stride);
            frame.next_member = 0;
            if frame.items_left == 0 {
                self.stack.pop();
            }
        }
    }
}

/// The offset and length of each contiguous piece of a packed stream; see [`crate::Datatype::runs`].
pub struct Runs<'a> {
    cursor: Cursor<'a>,
    leaf: Leaf<'a>,
    index: usize,
}

impl<'a> Runs<'a> {
    pub(crate) fn new(cursor: Cursor<'a>) -> Self {
        Self { cursor, leaf: Leaf::default(), index: 0 }
    }
}

impl Iterator for Runs<'_> {
    type Item = (i64, u64);

    #[inline]
    fn next(&mut self) -> Option<(i64, u64)> {
        if self.leaf.count == 0 {
            self.leaf = self.cursor.next()?;
            self.index = self.leaf.current_run();
            let leaf = &mut self.leaf;
            if leaf.runs.is_empty() && leaf.stride == leaf.item_size as i64 {
                (leaf.item_size, leaf.count) = (leaf.item_size.saturating_mul(leaf.count), 1);
            }
        }
        Some(self.leaf.take_run(&mut self.index))
    }
}
