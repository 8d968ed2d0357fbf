//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use hashbrown::HashMap;
use muster_transport::{Peer, ProcessName};

use crate::{Error, ErrorClass, Result, process};

/// An ordered set of processes. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Group(Arc<Members>);

#[derive(Debug)]
struct Members {
    peers: Box<[Peer]>,
    own_rank: OnceLock<Option<u32>>,
    ranks: OnceLock<HashMap<Peer, u32>>,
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
        let (own_rank, ranks) = Default::default();
        Self(Arc::new(Members { peers: peers.into(), own_rank, ranks }))
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.peers.len() as u32
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<u32> {
        let find = || self.peers().iter().position(|&peer| peer == process::me());
        *self.0.own_rank.get_or_init(|| find().map(|rank| rank as u32))
    }

    /// The member with `rank`, which is below the size.
    #[inline]
    pub fn peer(&self, rank: u32) -> Peer {
        self.0.peers[rank as usize]
    }

    /// The members, by rank.
    #[inline]
    pub fn peers(&self) -> &[Peer] {
        &self.0.peers
    }

    /// The rank of `peer`, if it is a member.
    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        if self.peers().get(peer.index()) == Some(&peer) {
            return Some(peer.0);
        }
        let index = || self.peers().iter().copied().zip(0..).collect();
        self.0.ranks.get_or_init(index).get(&peer).copied()
    }

    /// The members with `ranks`, in that order.
    pub fn include(&self, ranks: &[u32]) -> Result<Self> {
        self.mark(ranks)?;
        Ok(Self::from_peers(ranks.iter().map(|&rank| self.peer(rank)).collect()))
    }

    /// All members but those with `ranks`.
    pub fn exclude(&self, ranks: &[u32]) -> Result<Self> {
        let kept = self.peers().iter().zip(self.mark(ranks)?).filter(|(_, listed)| !listed);
        Ok(Self::from_peers(kept.map(|(&peer, _)| peer).collect()))
    }

    fn mark(&self, ranks: &[u32]) -> Result<Vec<bool>> {
        let mut listed = vec![false; self.peers().len()];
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
        Self::from_peers(self.peers().iter().copied().chain(other.sift(self, false)).collect())
    }

    /// These members that are also in `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        Self::from_peers(self.sift(other, true).collect())
    }

    /// These members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self::from_peers(self.sift(other, false).collect())
    }

    fn sift(&self, other: &Self, inside: bool) -> impl Iterator<Item = Peer> {
        self.peers().iter().copied().filter(move |&peer| other.rank_of(peer).is_some() == inside)
    }

    /// Compares members and order.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self.peers() == other.peers() {
            Similarity::Identical
        } else if self.size() == other.size() && self.sift(other, false).next().is_none() {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// The members' names, in a form that means the same in every process.
    pub fn encode(&self) -> Vec<u8> {
        self.peers().iter().flat_map(|&peer| process::encode_name(process::name_of(peer))).collect()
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
        self.peers().iter().map(|&peer| process::name_of(peer))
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
        assert_eq!(first.union(&second).peers(), group(&[5, 1, 3, 4]).peers());
        assert_eq!(first.intersection(&second).peers(), group(&[5, 3]).peers());
        assert_eq!(first.difference(&second).peers(), [Peer(1)]);
        assert_eq!(first.compare(&group(&[1, 3, 5])), Similarity::Similar);
        assert_eq!(first.compare(&second), Similarity::Unequal);
    }

    #[test]
    fn bad_rank_lists_are_named() {
        let group = group(&[5, 1, 3]);
        assert_eq!(group.exclude(&[2, 0]).unwrap().peers(), [Peer(1)]);
        assert_eq!(group.include(&[1, 1]).unwrap_err().message(), "rank 1 is listed twice");
        assert_eq!(group.exclude(&[3]).unwrap_err().message(), "rank 3 is not in a group of 3");
    }
}
