//! Ordered sets of processes.

use crate::Result;
use crate::communicator::check_rank;

/// An ordered set of processes, from which [`subset`](crate::Communicator::subset) makes a communicator.
#[derive(Clone, Debug)]
pub struct Group(pub(crate) muster_engine::Group);

/// The same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Group {}

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank().map(|rank| rank as usize)
    }

    fn checked(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Vec<u32>> {
        ranks.into_iter().map(|rank| check_rank(rank, self.0.size())).collect()
    }

    /// The members with these `ranks`, in that order.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.0.include(&self.checked(ranks)?).map(Self)
    }

    /// The members without these `ranks`.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.0.exclude(&self.checked(ranks)?).map(Self)
    }

    /// These members, and then the rest of `other`.
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    /// The members that are also in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0))
    }

    /// What `other` calls the member with this `rank`, if it has that member.
    pub fn translate(&self, rank: usize, other: &Self) -> Result<Option<usize>> {
        Ok(other.0.rank_of(self.0.peer(check_rank(rank, self.0.size())?)).map(|rank| rank as usize))
    }
}
