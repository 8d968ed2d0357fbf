//! Finds the footprints that overlap another, in a time that does not grow with their number.

use std::collections::BTreeMap;

use crate::footprint::Footprint;

/// Of the footprints of similar span that lie near one, so many are compared with it.
const MOST_COMPARED: usize = 64;

/// Names an entry: the logarithm of its span, its first address and a serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(u32, usize, u64);

pub struct Index<T> {
    entries: BTreeMap<Slot, (Footprint, T)>,
    /// A bit for each logarithm that may occur.
    scales: u64,
    serial: u64,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), scales: 0, serial: 0 }
    }
}

impl<T> Index<T> {
    pub fn insert(&mut self, footprint: Footprint, value: T) -> Slot {
        let span = footprint.span();
        let slot = Slot(span.len().max(1).ilog2(), span.start, self.serial);
        self.serial += 1;
        self.scales |= 1 << slot.0;
        self.entries.insert(slot, (footprint, value));
        slot
    }

    pub fn get(&self, slot: Slot) -> Option<&(Footprint, T)> {
        self.entries.get(&slot)
    }

    pub fn remove(&mut self, slot: Slot) -> Option<(Footprint, T)> {
        let entry = self.entries.remove(&slot);
        if self.entries.is_empty() {
            self.scales = 0;
        }
        entry
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Footprint, T)> {
        self.entries.values()
    }

    /// An entry that `counts` and that overlaps `footprint`, and the first address in both.
    pub fn find(
        &self,
        footprint: &Footprint,
        counts: impl Fn(&T) -> bool,
    ) -> Option<(&(Footprint, T), usize)> {
        let (span, mut scales) = (footprint.span(), self.scales);
        while scales != 0 {
            let scale = scales.trailing_zeros();
            scales &= scales - 1;
            let longest = usize::MAX >> (usize::BITS - 1 - scale);
            let near = Slot(scale, span.start.saturating_sub(longest), 0)..Slot(scale, span.end, 0);
            for (_, entry) in self.entries.range(near).rev().take(MOST_COMPARED) {
                if counts(&entry.1)
                    && let Some(address) = footprint.first_common(&entry.0)
                {
                    return Some((entry, address));
                }
            }
        }
        None
    }
}

#[test]
fn finds_short_and_long_neighbours_among_many() {
    let mut index = Index::default();
    for number in 0..10_000 {
        index.insert(Footprint::range(1 << 20 | number << 4, 15), number);
    }
    let long = index.insert(Footprint::range(100, 1023), usize::MAX);
    let at = |index: &Index<_>, start| {
        index.find(&Footprint::range(start, 1), |_| true).map(|it| it.0.1)
    };
    assert_eq!(at(&index, 1 << 20 | 5000 << 4 | 14), Some(5000));
    assert_eq!(at(&index, 1 << 20 | 5000 << 4 | 15), None);
    assert_eq!(
        [99, 100, 1122, 1123].map(|it| at(&index, it).is_some()),
        [false, true, true, false]
    );
    index.remove(long);
    assert_eq!(at(&index, 100), None);
}
