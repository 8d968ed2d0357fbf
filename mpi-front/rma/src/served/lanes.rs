//! The lanes of one window, by rank.

use super::origin::Lane;

const NONE: u32 = u32::MAX;

/// A lane for each rank that this process has accessed.
pub struct Lanes {
    /// For each rank, its place in `open`.
    places: Box<[u32]>,
    open: Vec<(u32, Lane)>,
}

impl Lanes {
    pub fn new(ranks: u32) -> Self {
        Self { places: vec![NONE; ranks as usize].into(), open: Vec::new() }
    }

    #[inline(always)]
    pub fn get(&mut self, rank: u32) -> Option<&mut Lane> {
        let place = *self.places.get(rank as usize)?;
        self.open.get_mut(place as usize).map(|(_, lane)| lane)
    }

    /// The lane of `rank`, which is new if there was none.
    #[inline(always)]
    pub fn open(&mut self, rank: u32) -> &mut Lane {
        match self.places[rank as usize] {
            NONE => self.add(rank),
            place => &mut self.open[place as usize].1,
        }
    }

    #[cold]
    fn add(&mut self, rank: u32) -> &mut Lane {
        self.places[rank as usize] = self.open.len() as u32;
        &mut self.open.push_mut((rank, Lane::default())).1
    }

    pub fn iter(&mut self) -> impl Iterator<Item = (u32, &mut Lane)> {
        self.open.iter_mut().map(|(rank, lane)| (*rank, lane))
    }
}
