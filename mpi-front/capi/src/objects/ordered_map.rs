//! Keys and values in the order of insertion. To remove a key, or to find the nth, takes logarithmic
//! time, where an `IndexMap` would move all the later ones.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

#[derive(Clone, Default)]
pub struct OrderedMap {
    /// A removed entry leaves a gap, until half are gaps.
    entries: Vec<Option<(OsString, OsString)>>,
    places: BTreeMap<OsString, usize>,
    /// A Fenwick tree: element `i` counts the entries at the places `i & (i + 1)..=i`.
    counts: Vec<usize>,
}

impl OrderedMap {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn get(&self, key: &OsStr) -> Option<&OsString> {
        self.entries[*self.places.get(key)?].as_ref().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: OsString, value: OsString) {
        let end = self.entries.len();
        let place = *self.places.entry(key.clone()).or_insert(end);
        if place == end {
            let below = (0..end.trailing_ones()).map(|level| self.counts[end - (1 << level)]);
            self.counts.push(below.sum::<usize>() + 1);
            self.entries.push(None);
        }
        self.entries[place] = Some((key, value));
    }

    /// Says whether the key was there.
    pub fn remove(&mut self, key: &OsStr) -> bool {
        let Some(mut place) = self.places.remove(key) else { return false };
        self.entries[place] = None;
        while let Some(count) = self.counts.get_mut(place) {
            *count -= 1;
            place |= place + 1;
        }
        if self.len() < self.entries.len() / 2 {
            *self = self.entries.drain(..).flatten().collect();
        }
        true
    }

    pub fn key_at(&self, mut index: usize) -> Option<&OsString> {
        let mut place = 0;
        for step in (0..=self.counts.len().checked_ilog2()?).rev().map(|level| 1 << level) {
            if let Some(&count) = self.counts.get(place + step - 1).filter(|&&it| it <= index) {
                (place, index) = (place + step, index - count);
            }
        }
        self.entries.get(place)?.as_ref().map(|(key, _)| key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(OsString, OsString)> {
        self.entries.iter().flatten()
    }
}

impl FromIterator<(OsString, OsString)> for OrderedMap {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(entries: I) -> Self {
        let mut map = Self::default();
        entries.into_iter().for_each(|(key, value)| map.insert(key, value));
        map
    }
}

#[test]
fn keys_keep_their_order_across_removals() {
    let (mut map, mut list) = (OrderedMap::default(), Vec::new());
    for step in 0..2000_usize {
        let key = OsString::from((step * step / 7 % 61).to_string());
        if step % 200 < 90 {
            map.insert(key.clone(), key.clone());
            list.extend(Some(key).filter(|key| !list.contains(key)));
        } else {
            assert_eq!(map.remove(&key), list.contains(&key));
            list.retain(|other| *other != key);
        }
        assert!((0..=list.len()).all(|index| map.key_at(index) == list.get(index)));
        assert!(list.iter().all(|key| map.get(key) == Some(key)));
    }
}
