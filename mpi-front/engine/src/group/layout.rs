//! How a group stores its members: as a formula where they are regular, and as a list otherwise.

use std::sync::OnceLock;

use hashbrown::HashMap;
use muster_transport::Peer;

/// Up to this size a list is small enough, and quicker than a search through runs.
const LONGEST_SHORT_LIST: usize = 256;
/// A group that needs more runs is irregular.
const MOST_RUNS: usize = 16;

#[derive(Debug)]
pub(super) enum Layout {
    Strided { first: u32, stride: i32 },
    Runs(Box<[Run]>),
    List { peers: Box<[Peer]>, ranks: OnceLock<HashMap<Peer, u32>> },
}

impl Layout {
    /// Takes time in proportion to the number of `peers`, which are distinct.
    pub(super) fn of(peers: Vec<Peer>) -> Self {
        if peers.is_empty() {
            return Self::Strided { first: 0, stride: 1 };
        }
        let run = Run::longest(&peers, 0);
        if run.block as usize == peers.len() {
            return Self::Strided { first: peers[0].0, stride: run.stride as i32 };
        }
        match (peers.len() > LONGEST_SHORT_LIST).then(|| runs(&peers)).flatten() {
            Some(runs) => Self::Runs(runs.into()),
            None => Self::List { peers: peers.into(), ranks: OnceLock::new() },
        }
    }

    /// `rank` is below the group's size.
    #[inline(always)]
    pub(super) fn peer(&self, rank: u32) -> Peer {
        match self {
            Self::Strided { first, stride } => {
                Peer(first.wrapping_add(rank.wrapping_mul(*stride as u32)))
            }
            Self::Runs(runs) => peer_in_runs(runs, rank),
            Self::List { peers, .. } => peers[rank as usize],
        }
    }

    /// The rank of `peer` in a group of `size`. A list makes an index on first use.
    pub(super) fn rank_of(&self, peer: Peer, size: u32) -> Option<u32> {
        match self {
            &Self::Strided { first, stride } => {
                let (offset, stride) = (i64::from(peer.0) - i64::from(first), i64::from(stride));
                let rank = u32::try_from(offset / stride).ok()?;
                (offset % stride == 0 && rank < size).then_some(rank)
            }
            Self::Runs(runs) => runs.iter().find_map(|run| run.rank_of(peer)),
            Self::List { peers, .. } if peers.get(peer.index()) == Some(&peer) => Some(peer.0),
            Self::List { peers, ranks } => {
                ranks.get_or_init(|| peers.iter().copied().zip(0..).collect()).get(&peer).copied()
            }
        }
    }
}

#[inline(never)]
fn peer_in_runs(runs: &[Run], rank: u32) -> Peer {
    let run = &runs[runs.partition_point(|run| run.end <= rank)];
    Peer(run.member(rank - run.start) as u32)
}

fn runs(peers: &[Peer]) -> Option<Vec<Run>> {
    let (mut runs, mut start, size) = (Vec::new(), 0, peers.len() as u32);
    while start < size && runs.len() < MOST_RUNS {
        let run = Run::longest(peers, start);
        // A pattern may begin in the middle of a block, so end where the next run gets furthest.
        let reach = |&end: &u32| if end < size { Run::longest(peers, end).end } else { size };
        start = [start + 1, start + run.block, run.end].into_iter().max_by_key(reach)?;
        runs.push(Run { end: start, ..run });
    }
    (start == size).then_some(runs)
}

/// The ranks `start..end`, in evenly spaced blocks of evenly spaced peers, like a subarray of a
/// matrix. The last block may be short.
#[derive(Debug)]
pub(super) struct Run {
    start: u32,
    end: u32,
    first: i64,
    /// From one peer to the next within a block.
    stride: i64,
    /// The ranks in a block.
    block: u32,
    /// From one block's first peer to the next one's.
    block_stride: i64,
}

impl Run {
    fn longest(peers: &[Peer], start: u32) -> Self {
        let rest = &peers[start as usize..];
        let first = i64::from(rest[0].0);
        let offset = |index: u32| rest.get(index as usize).map(|peer| i64::from(peer.0) - first);
        let stride = offset(1).unwrap_or(1);
        let block = (0..).take_while(|&it| offset(it) == Some(i64::from(it) * stride)).count();
        let block = block as u32;
        let block_stride = stride * i64::from(block);
        let one_block = Self { start, end: start + block, first, stride, block, block_stride };
        let Some(block_stride) = offset(block) else { return one_block };
        let mut run = Self { block_stride, ..one_block };
        let len = (0..).take_while(|&it| offset(it) == Some(run.member(it) - first)).count();
        run.end = start + len as u32;
        // Only then does a division tell a peer's place.
        let [(outer, _), (inner, count)] = run.axes();
        if inner.abs() * (count - 1) < outer.abs() { run } else { one_block }
    }

    fn member(&self, index: u32) -> i64 {
        let (block, within) = (i64::from(index / self.block), i64::from(index % self.block));
        self.first + block * self.block_stride + within * self.stride
    }

    fn is_transposed(&self) -> bool {
        self.stride.abs() > self.block_stride.abs()
    }

    /// The stride and the length of each axis, the one with the longer stride first.
    fn axes(&self) -> [(i64, i64); 2] {
        let blocks = (self.block_stride, (self.end - self.start).div_ceil(self.block).into());
        let within = (self.stride, self.block.into());
        if self.is_transposed() { [within, blocks] } else { [blocks, within] }
    }

    fn rank_of(&self, peer: Peer) -> Option<u32> {
        let axes = self.axes();
        let below: i64 = axes.iter().map(|(stride, count)| (stride * (count - 1)).min(0)).sum();
        let mut offset = i64::from(peer.0) - (self.first + below);
        let [outer, inner] = axes.map(|(stride, count)| {
            let steps = offset / stride.abs();
            offset %= stride.abs();
            (0..count).contains(&steps).then(|| if stride < 0 { count - 1 - steps } else { steps })
        });
        let (block, within) =
            if self.is_transposed() { (inner?, outer?) } else { (outer?, inner?) };
        let rank = i64::from(self.start) + block * i64::from(self.block) + within;
        (offset == 0 && rank < self.end.into()).then_some(rank as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks both directions against the list, and says whether the layout is a formula.
    fn is_formula(members: impl IntoIterator<Item = u32>) -> bool {
        let peers: Vec<_> = members.into_iter().map(Peer).collect();
        let (layout, size) = (Layout::of(peers.clone()), peers.len() as u32);
        let mut ranks = vec![None; peers.iter().map(|it| it.index() + 50).max().unwrap_or(50)];
        for (rank, peer) in (0..).zip(peers) {
            assert_eq!(layout.peer(rank), peer, "{layout:?}");
            ranks[peer.index()] = Some(rank);
        }
        for (peer, rank) in (0..).zip(ranks) {
            assert_eq!(layout.rank_of(Peer(peer), size), rank, "{peer} in {layout:?}");
        }
        !matches!(layout, Layout::List { .. })
    }

    #[test]
    fn regular_groups_take_constant_memory() {
        let world = || 0..6000;
        assert!(is_formula([]) && is_formula([7]) && is_formula(world().rev().step_by(7)));
        assert!(is_formula(world().filter(|&rank| rank != 1 && !(40..900).contains(&rank))));
        assert!(is_formula(world().map(|rank| (rank + 17) % 6000)));
        assert!(is_formula(world().map(|rank| rank % 60 * 100 + rank / 60)));
        assert!(is_formula(world().filter(|rank| rank / 10 % 6 == 2)));
        for period in 2..9 {
            for left_out in 0..period {
                let kept = world().filter(|rank| rank % period != left_out);
                assert!(is_formula(kept.clone()) && is_formula(kept.rev()), "{period} {left_out}");
            }
        }
    }

    #[test]
    fn any_group_maps_both_ways() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut shuffled: Vec<_> = (0..1000).collect();
        random.shuffle(&mut shuffled);
        assert!(!is_formula(shuffled));
        for _ in 0..200 {
            let mut members = Vec::from_iter(9000..9000 + LONGEST_SHORT_LIST as i32);
            for _ in 0..random.u32(1..4) {
                let (first, block) = (random.i32(3000..5000), random.i32(1..8));
                let (stride, block_stride) = (random.i32(-30..30), random.i32(-30..30));
                let member = |it| first + it / block * block_stride + it % block * stride;
                members.extend((0..random.i32(1..60)).map(member));
            }
            is_formula(itertools::Itertools::unique(members.into_iter()).map(|it| it as u32));
        }
    }
}
