//! A reliable broadcast of a revocation, by flooding a binomial graph. No I/O.
//!
//! Each member that knows tells those 1, 2, 4 and so on places further round the ring of members, so all
//! know after log N rounds. In the place of one that has died, or has freed the communicator, it tells
//! the next. Its successor on the ring alone would thus reach all, whoever dies and when.

use std::collections::BTreeSet;

/// One member's part, once it knows.
pub(super) struct Revocation {
    own: u32,
    size: u32,
    gone: BTreeSet<u32>,
    knowing: BTreeSet<u32>,
}

impl Revocation {
    /// `informant` is whom this member has heard it from, or else the member itself.
    pub fn new(own: u32, size: u32, informant: u32) -> Self {
        Self { own, size, gone: BTreeSet::new(), knowing: [own, informant].into() }
    }

    /// Takes note of members that will not pass it on, and gives those who are yet to be told.
    pub fn spread(&mut self, gone: impl IntoIterator<Item = u32>) -> Vec<u32> {
        self.gone.extend(gone);
        let distances = std::iter::successors(Some(1_u32), |it| it.checked_mul(2));
        let neighbours = distances.take_while(|&it| it < self.size).filter_map(|first| {
            let mut ring = (first..self.size).map(|distance| (self.own + distance) % self.size);
            ring.find(|member| !self.gone.contains(member))
        });
        neighbours.filter(|&member| self.knowing.insert(member)).collect()
    }
}
