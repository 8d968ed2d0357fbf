//! Ordered sets of processes.

mod layout;

use std::sync::{Arc, OnceLock};

use muster_transport::{Peer, ProcessName};

use self::layout::Layout;
use crate::{Error, ErrorClass, Result, process};

/// An ordered set of processes. Cheap to clone. One of regular shape takes constant memory.
#[derive(Clone, Debug)]
pub struct Group(Arc<Members>);

#[derive(Debug)]
struct Members {
    size: u32,
    layout: Layout,
    own_rank: OnceLock<Option<u32>>,
}

/// How two groups compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Similarity {
    /// The same members in the same order.
    Identical,
    /// The same members in another order.
    Similar,
    /// Different members.
    Unequal,
}

impl Group {
    /// The group with no members.
    pub fn empty() -> Self {
        Self::from_peers(Vec::new())
    }

    /// The group of `peers`, which are distinct, in that order.
    pub fn from_peers(peers: Vec<Peer>) -> Self {
        Self::new(peers.len() as u32, Layout::of(peers))
    }

    /// The ranks of a job of `size`.
    pub fn of_job(size: u32) -> Self {
        Self::new(size, Layout::Strided { first: 0, stride: 1 })
    }

    fn new(size: u32, layout: Layout) -> Self {
        Self(Arc::new(Members { size, layout, own_rank: OnceLock::new() }))
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.size
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<u32> {
        *self.0.own_rank.get_or_init(|| match &self.0.layout {
            // One search does not pay for an index.
            Layout::List { peers, .. } => {
                peers.iter().position(|&peer| peer == process::me()).map(|rank| rank as u32)
            }
            _ if self.size() == 0 => None,
            _ => self.rank_of(process::me()),
        })
    }

    /// The member with `rank`, which is below the size.
    #[inline]
    pub fn peer(&self, rank: u32) -> Peer {
        assert!(rank < self.size());
        self.0.layout.peer(rank)
    }

    /// The members, by rank.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = Peer> + Clone {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    /// The rank of `peer`, if it is a member.
    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        self.0.layout.rank_of(peer, self.size())
    }

    /// The members with `ranks`, in that order.
    pub fn include(&self, ranks: &[u32]) -> Result<Self> {
        self.mark(ranks)?;
        Ok(Self::from_peers(ranks.iter().map(|&rank| self.peer(rank)).collect()))
    }

    /// All members but those with `ranks`.
    pub fn exclude(&self, ranks: &[u32]) -> Result<Self> {
        let kept = self.peers().zip(self.mark(ranks)?).filter(|(_, listed)| !listed);
        Ok(Self::from_peers(kept.map(|(peer, _)| peer).collect()))
    }

    fn mark(&self, ranks: &[u32]) -> Result<Vec<bool>> {
        let mut listed = vec![false; self.size() as usize];
        for &rank in ranks {
            let problem =
                match listed.get_mut(rank as usize).map(|mark| std::mem::replace(mark, true)) {
                    Some(false) => continue,
                    Some(true) => format!("rank {rank} is listed twice"),
                    None => format!("rank {rank} is not in a group of {}", self.size()),
                };
            return Err(Error::new(ErrorClass::Rank, problem));
        }
        Ok(listed)
    }

    /// These members, then the rest of `other`'s.
    pub fn union(&self, other: &Self) -> Self {
        Self::from_peers(self.peers().chain(other.select(self, false)).collect())
    }

    /// These members that are also in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::from_peers(self.select(other, true).collect())
    }

    /// These members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self::from_peers(self.select(other, false).collect())
    }

    fn select(&self, other: &Self, inside: bool) -> impl Iterator<Item = Peer> {
        self.peers().filter(move |&peer| other.rank_of(peer).is_some() == inside)
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self == other {
            Similarity::Identical
        } else if self.size() == other.size() && self.select(other, false).next().is_none() {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// The members' names, in a form that means the same in every process.
    pub fn encode(&self) -> Vec<u8> {
        self.peers().flat_map(|peer| process::encode_name(process::name_of(peer))).collect()
    }

    /// The group that some process [`encode`](Self::encode)d. Members of other jobs can be reached
    /// only once they are [`introduce`](crate::introduce)d.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (names, []) = bytes.as_chunks() else {
            return Err(Error::new(ErrorClass::Group, "a peer sent a malformed group"));
        };
        let peer = |name| process::peer_named(process::decode_name(name));
        Ok(Self::from_peers(names.iter().map(peer).collect()))
    }

    /// The members' names.
    pub fn names(&self) -> impl Iterator<Item = ProcessName> {
        self.peers().map(process::name_of)
    }
}

/// The same members in the same order.
impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.size() == other.size() && self.peers().eq(other.peers())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(peers: &[u32]) -> Group {
        Group::from_peers(peers.iter().copied().map(Peer).collect())
    }

    #[test]
    fn set_operations_keep_the_first_group_s_order() {
        let (first, second) = (group(&[5, 1, 3]), group(&[4, 3, 5]));
        assert_eq!(first.union(&second), group(&[5, 1, 3, 4]));
        assert_eq!(first.intersection(&second), group(&[5, 3]));
        assert_eq!(first.difference(&second), group(&[1]));
        assert_eq!(first.compare(&group(&[1, 3, 5])), Similarity::Similar);
        assert_eq!(first.compare(&second), Similarity::Unequal);
    }

    #[test]
    fn bad_rank_lists_are_named() {
        let group = group(&[5, 1, 3]);
        assert_eq!(group.exclude(&[2, 0]).unwrap(), Group::from_peers(vec![Peer(1)]));
        assert_eq!(group.include(&[1, 1]).unwrap_err().message(), "rank 1 is listed twice");
        assert_eq!(group.exclude(&[3]).unwrap_err().message(), "rank 3 is not in a group of 3");
    }
}
