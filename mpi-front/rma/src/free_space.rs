//! The free ranges of some memory, from which the smallest that fits is taken.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// At first there are none.
#[derive(Default)]
pub struct FreeSpace {
    /// The end of each range, by its start. No two ranges touch.
    ends: BTreeMap<u64, u64>,
    /// The length and the start of each.
    by_length: BTreeSet<(u64, u64)>,
}

impl FreeSpace {
    /// Takes the start of the shortest free range that has `length` bytes.
    pub fn take(&mut self, length: u64) -> Option<Range<u64>> {
        let &(_, start) = self.by_length.range((length, 0)..).next()?;
        let end = self.remove(start)?;
        self.insert(start + length..end);
        Some(start..start + length)
    }

    /// Frees a range, none of which is free.
    pub fn give(&mut self, Range { start, end }: Range<u64>) {
        if start == end {
            return;
        }
        let before = self.ends.range(..start).next_back().filter(|(_, end)| **end == start);
        let start = before.map_or(start, |(&start, _)| start);
        self.remove(start);
        let end = self.remove(end).unwrap_or(end);
        self.insert(start..end);
    }

    fn insert(&mut self, Range { start, end }: Range<u64>) {
        if start < end {
            self.ends.insert(start, end);
            self.by_length.insert((end - start, start));
        }
    }

    fn remove(&mut self, start: u64) -> Option<u64> {
        self.ends.remove(&start).inspect(|end| _ = self.by_length.remove(&(end - start, start)))
    }
}

#[test]
fn neighbours_join_and_the_smallest_gap_is_used() {
    let mut space = FreeSpace::default();
    space.give(0..10);
    assert_eq!([4, 1, 2, 4].map(|it| space.take(it)), [Some(0..4), Some(4..5), Some(5..7), None]);
    space.give(0..4);
    assert_eq!(space.take(3), Some(7..10));
    [7..10, 4..5, 5..7].into_iter().for_each(|range| space.give(range));
    assert_eq!([10, 1].map(|it| space.take(it)), [Some(0..10), None]);
}
