//! The levels within a node: ranks that share a last-level cache, a socket, and the node.
//!
//! All numbers here are local ranks.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use muster_engine::Readers;

use crate::tree::Tree;

/// The most members that read one slot, or whose slots one member reads, on one level. Reading so
/// many more lines takes about as long as another level would.
const RADIX: u32 = 16;

/// Where a rank runs. Ranks that are not bound all have the same labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cpu {
    pub socket: u32,
    pub cache: u32,
}

/// Who, beside the root of a tree, publishes the data again for others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relays {
    None,
    /// One rank in each cache.
    Caches,
    /// Those too, but the data reaches each socket through one of them.
    Sockets,
}

/// One rank's view of the levels.
pub(crate) struct Hierarchy {
    /// 0, 1, 2 and so on, of which any range is a list of writers.
    all: Vec<u32>,
    /// For all of the communicator's ranks on the node.
    pub node: Scope,
    /// For those in the rank's subtree of the reduction tree.
    pub subtree: Scope,
}

/// The levels among some consecutive ranks.
pub(crate) struct Scope {
    own: u32,
    members: Range<u32>,
    /// Of each member. Caches that hold more than [`RADIX`] members count as several.
    cpus: Vec<Cpu>,
    /// The members of this rank's cache, and the first of each cache.
    in_cache: Vec<u32>,
    cache_leaders: Vec<u32>,
    /// From the lowest up.
    pub levels: Vec<Level>,
    /// Two that share out the arithmetic of a long reduction, if there is otherwise only one.
    pipeline: Option<[Level; 2]>,
}

/// A subtree of the reduction tree around this rank, cut into smaller subtrees: its parts.
pub(crate) struct Level {
    /// Where each part begins, and where the last one ends.
    bounds: Vec<u32>,
    pub own_part: u32,
    /// For each part, the member with this rank's position in it.
    pub partners: Vec<u32>,
    /// Who has the result of a reduction for each part, and for all, unless the root is among them.
    pub holders: Vec<u32>,
    pub holder: u32,
}

impl Level {
    #[inline]
    pub fn parts(&self) -> u32 {
        self.partners.len() as u32
    }

    #[inline]
    pub fn part(&self, index: u32) -> Range<u32> {
        self.bounds[index as usize]..self.bounds[index as usize + 1]
    }

    #[inline]
    pub fn members(&self) -> Range<u32> {
        self.bounds[0]..self.bounds[self.partners.len()]
    }
}

impl Hierarchy {
    /// With `is_flat` there is one level. Where ranks share cores, each level costs every rank a
    /// context switch.
    pub fn new(cpus: &[Cpu], own: u32, subtree: Range<u32>, is_flat: bool) -> Self {
        let (size, scope) = (cpus.len() as u32, |members| Scope::new(cpus, own, members, is_flat));
        Self { all: (0..size).collect(), node: scope(0..size), subtree: scope(subtree) }
    }

    #[inline]
    pub fn list(&self, members: Range<u32>) -> &[u32] {
        &self.all[members.start as usize..members.end as usize]
    }
}

impl Scope {
    fn new(cpus: &[Cpu], own: u32, members: Range<u32>, is_flat: bool) -> Self {
        let (first, mut counts) = (members.start, HashMap::new());
        let real = &cpus[first as usize..members.end as usize];
        let split = |&cpu: &Cpu| {
            let count: &mut u32 = counts.entry(cpu).or_default();
            *count += 1;
            Cpu { cache: cpu.cache << 16 | ((*count - 1) / RADIX), ..cpu }
        };
        let cpus = match is_flat {
            true => vec![Cpu::default(); real.len()],
            false => real.iter().map(split).collect(),
        };
        let here = cpus[(own - first) as usize];
        let (cpu, mut seen) = (|member: u32| cpus[(member - first) as usize], HashSet::new());
        let in_cache = members.clone().filter(|&member| cpu(member) == here).collect();
        let cache_leaders = members.clone().filter(|&member| seen.insert(cpu(member))).collect();
        let (tree, cuts) = (Tree::new(real.len() as u32), cuts(real, is_flat));
        let levels = cuts.windows(2).map(|cut| level(tree, first, own - first, cut[0], cut[1]));
        let (levels, pipeline) = (levels.collect(), pipeline(tree, first, own - first, &cuts));
        let pipeline = pipeline.filter(|_| is_flat);
        Self { own, members, cpus, in_cache, cache_leaders, levels, pipeline }
    }

    /// The levels for a reduction that takes many steps.
    #[inline]
    pub fn pipeline(&self) -> &[Level] {
        self.pipeline.as_ref().map_or(&self.levels, |levels| levels)
    }

    /// This rank's parent and children in a tree with these `relays`.
    #[inline(always)]
    pub fn tree(&self, root: u32, relays: Relays) -> (Option<u32>, Option<Readers>) {
        if relays == Relays::None || self.in_cache.len() == self.members.len() {
            return match self.own == root {
                true => (None, Some(Readers::Range(self.members.clone()))),
                false => (Some(root), None),
            };
        }
        self.relayed_tree(root, relays)
    }

    fn relayed_tree(&self, root: u32, relays: Relays) -> (Option<u32>, Option<Readers>) {
        let cpu = |member: u32| self.cpus[(member - self.members.start) as usize];
        let for_cache = |&first: &u32| if cpu(first) == cpu(root) { root } else { first };
        // Without relays in the sockets, the root serves all caches.
        let is_roots = |member| relays == Relays::Caches || cpu(member).socket == cpu(root).socket;
        let for_socket = |member: u32| {
            let is_first = |&&first: &&u32| cpu(first).socket == cpu(member).socket;
            *self.cache_leaders.iter().find(is_first).filter(|_| !is_roots(member)).unwrap_or(&root)
        };
        let parent_of_leader =
            |leader| Some(for_socket(leader)).filter(|&it| it != leader).unwrap_or(root);
        let leader = for_cache(&self.in_cache[0]);
        if leader != self.own {
            return (Some(leader), None);
        }
        let leaders =
            self.cache_leaders.iter().map(for_cache).filter(|&it| parent_of_leader(it) == self.own);
        let children = self.in_cache.iter().copied().chain(leaders).filter(|&it| it != self.own);
        ((self.own != root).then(|| parent_of_leader(self.own)), Readers::listed(children))
    }
}

/// The levels of the reduction tree at which members exchange, from single ranks up to all. They
/// follow the caches and sockets where those hold whole subtrees.
fn cuts(cpus: &[Cpu], is_flat: bool) -> Vec<u32> {
    let size = cpus.len() as u32;
    let (tree, widest) = (Tree::new(size), RADIX.ilog2());
    let (bottom, top) = (u32::from(size.is_power_of_two()), tree.depth() + 1);
    if is_flat {
        return vec![bottom, top];
    }
    let highest_within = |key: fn(Cpu) -> (u32, u32)| {
        let key = move |rank: u32| key(cpus[rank as usize]);
        let holds =
            |&level: &u32| (0..size).all(|rank| key(rank) == key(tree.subtree(rank, level).start));
        (bottom..=top).take_while(holds).last().unwrap_or(bottom)
    };
    let cache = highest_within(|cpu| (cpu.socket, cpu.cache));
    let socket = highest_within(|cpu| (cpu.socket, 0));
    let mut cuts = vec![bottom];
    for goal in [cache, socket, top] {
        let last = cuts[cuts.len() - 1];
        // One level that reaches the top is quicker than two that follow the hardware.
        if goal <= last || goal < top && top - last <= widest {
            continue;
        }
        let count = (goal - last).div_ceil(widest);
        cuts.extend((1..=count).map(|index| last + (goal - last) * index / count));
    }
    cuts
}

/// Groups of four below the top. Ranks that share cores are dealt to them in turn, so each group's
/// holder has another place in it.
fn pipeline(tree: Tree, first: u32, own: u32, cuts: &[u32]) -> Option<[Level; 2]> {
    let &[bottom, top] = cuts else { return None };
    let middle = Some(3).filter(|&middle| middle < top)?;
    let [mut groups, mut all] = [(bottom, middle), (middle, top)]
        .map(|(lower, upper)| level(tree, first, own, lower, upper));
    let holder = |part: u32| all.part(part).start + part % all.part(part).len() as u32;
    all.holders = (0..all.parts()).map(holder).collect();
    groups.holder = all.holders[all.own_part as usize];
    Some([groups, all])
}

fn level(tree: Tree, first: u32, own: u32, lower: u32, upper: u32) -> Level {
    let (whole, own_part) = (tree.subtree(own, upper), tree.subtree(own, lower));
    let (mut bounds, mut partners, mut start) =
        (vec![first + whole.start], Vec::new(), whole.start);
    while start < whole.end {
        let part = tree.subtree(start, lower);
        partners.push(first + part.start + (own - own_part.start) % part.len() as u32);
        bounds.push(first + part.end);
        start = part.end;
    }
    let own_part = bounds.partition_point(|&bound| bound <= first + own) as u32 - 1;
    let (holders, holder) = (bounds[..partners.len()].to_vec(), bounds[0]);
    Level { bounds, own_part, partners, holders, holder }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(size: u32, cache: u32, socket: u32) -> Vec<Cpu> {
        (0..size).map(|rank| Cpu { socket: rank / socket, cache: rank / cache }).collect()
    }

    fn widths(cpus: &[Cpu]) -> Vec<u32> {
        let hierarchy = Hierarchy::new(cpus, 0, 0..1, false);
        hierarchy.node.levels.iter().map(Level::parts).collect()
    }

    #[test]
    fn levels_follow_caches_and_sockets() {
        assert_eq!(widths(&bound(256, 8, 128)), [8, 16, 2]);
        assert_eq!(widths(&bound(128, 8, 64)), [8, 16]);
        assert_eq!(widths(&bound(64, 64, 64)), [8, 8]);
        assert_eq!(widths(&bound(12, 6, 6)), [12]);
    }

    #[test]
    fn a_broadcast_enters_each_socket_and_each_cache_once() {
        // Consecutive ranks lie on different sockets, and caches are no power of two.
        let cpu = |rank: u32| Cpu { socket: rank % 2, cache: rank % 2 + rank / 12 * 2 };
        let cpus: Vec<_> = (0..48).map(cpu).collect();
        for root in [0, 13, 47] {
            let tree = |own| {
                Hierarchy::new(&cpus, own, own..own + 1, false).node.tree(root, Relays::Sockets)
            };
            let (mut sockets, mut caches) = (0, 0);
            for rank in (0..48).filter(|&rank| rank != root) {
                let parent = tree(rank).0.unwrap();
                assert!(tree(parent).1.unwrap().any(|child| child == rank));
                sockets += u32::from(cpu(parent).socket != cpu(rank).socket);
                caches += u32::from(cpu(parent) != cpu(rank));
            }
            assert_eq!((tree(root).0, sockets, caches), (None, 1, 7));
        }
    }
}
