//! The one model of where ranks run, into which both peers' options are translated.
//!
//! *Mapping* decides how many ranks each node gets, and *ranking* which ranks those are. Both happen
//! here. *Binding* gives each rank its CPUs, and happens on the node, which alone knows them.

use std::collections::{BTreeMap, HashMap};

use borsh::{BorshDeserialize, BorshSerialize};
use itertools::Itertools;

use super::rankfile::Assignment;
use super::topology::{CpuList, Level, Topology};

/// What a job asks for.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Replaces each host's slots.
    pub per_node: Option<u32>,
    /// Nodes take turns, instead of each being filled.
    pub turn: Option<Turn>,
    /// Renumbers the ranks once each node has its share.
    pub ranking: Option<Turn>,
    /// Each rank's host, instead of all the above.
    pub assigned: Vec<Assignment>,
    /// The assignments repeat, if there are more ranks.
    pub repeats: bool,
    pub no_local: bool,
    pub no_oversubscribe: bool,
    pub binding: Binding,
}

/// How many consecutive ranks a node gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    One,
    /// One for each of its parts that [`Binding::across`] names.
    EachPart,
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Target {
    /// Whatever the mapping implies.
    #[default]
    Implied,
    Unbound,
    /// So many parts of a level.
    Parts(Level, Option<u32>),
    /// One CPU each, in Linux's order.
    RoundRobin,
    /// A node's ranks take these in turn.
    Lists(Vec<CpuList>),
}

/// A policy of set_mempolicy(2), with its ranges of NUMA domains.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Memory {
    Bind(Vec<(u32, u32)>),
    Interleave(Vec<(u32, u32)>),
}

/// The part of a [`Placement`] that nodes carry out.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Binding {
    pub to: Target,
    /// Ranks are spread over the parts of this level.
    pub across: Option<Level>,
    /// So many of those parts count as one.
    pub stride: Option<u32>,
    /// Each part is given so many ranks before the next has any.
    pub per_part: Option<u32>,
    /// How many parts the head has assumed that each node has.
    pub assumed_parts: Option<u32>,
    /// Whether a part's ranks are consecutive. By default they are only with `per_part`.
    pub consecutive: Option<bool>,
    /// Cores for each rank.
    pub width: Option<u32>,
    /// `width` and lists count hardware threads instead of cores.
    pub counts_threads: bool,
    /// The job keeps to these.
    pub within: Option<CpuList>,
    /// The CPUs that a rank file gives this node's ranks.
    pub pinned: BTreeMap<u32, CpuList>,
    pub memory: Option<Memory>,
    pub report: bool,
}

impl Placement {
    /// How many parts of [`Binding::across`] a node has, where the mapping depends on that, and else 1.
    /// They are counted on this host, so each node is told to check the number.
    pub fn count_parts(&mut self, host: impl FnOnce() -> Topology) -> Result<u32, String> {
        let sets_slots = self.binding.per_part.filter(|_| self.per_node.is_none());
        let matters =
            sets_slots.is_some() || [self.turn, self.ranking].contains(&Some(Turn::EachPart));
        let Some(level) = self.binding.across.filter(|_| matters) else { return Ok(1) };
        let parts = self.binding.allowed(host())?.split(level).len() as u32;
        self.binding.assumed_parts = Some(parts);
        self.per_node = self.per_node.or(sets_slots.map(|ranks| ranks.saturating_mul(parts)));
        Ok(parts)
    }
}

impl Binding {
    /// The CPUs of a host that the job may use.
    pub fn allowed(&self, host: Topology) -> Result<Topology, String> {
        let Some(list) = &self.within else { return Ok(host) };
        host.select(list, self.unit()).map_err(|why| format!("in the job's CPU set, {why}"))
    }

    /// What `width` and lists count.
    pub fn unit(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }
}

/// Reorders ranks' nodes so that the nodes take turns of `turn` ranks.
pub fn rank(nodes: Vec<u32>, turn: u32) -> Vec<u32> {
    let mut seen = HashMap::new();
    let keyed = nodes.into_iter().map(|node| {
        let order = seen.len();
        let (order, count) = seen.entry(node).or_insert((order, 0));
        *count += 1;
        ((*count - 1) / turn, *order, node)
    });
    keyed.sorted().map(|(_, _, node)| node).collect()
}

/// A node that a program may use.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub node: u32,
    pub slots: u32,
    pub max_slots: Option<u32>,
}

/// Remembers how many ranks each node runs, so that later programs and spawned jobs take free slots.
#[derive(Clone, Default)]
pub struct Placer {
    load: HashMap<u32, u32>,
}

impl Placer {
    /// The node of each of `count` ranks, with up to `turn` in a row on one node. Once all slots are
    /// taken, they are all offered again.
    pub fn place(
        &mut self,
        count: u32,
        turn: u32,
        candidates: &[Candidate],
    ) -> Result<Vec<u32>, String> {
        let mut nodes = Vec::new();
        let mut round = 1;
        while nodes.len() < count as usize {
            let (before, mut all_at_limit) = (nodes.len(), true);
            for candidate in candidates {
                let load = self.load.entry(candidate.node).or_default();
                let limit = candidate.max_slots.unwrap_or(u32::MAX);
                let free = candidate.slots.saturating_mul(round).min(limit).saturating_sub(*load);
                let taken = free.min(turn).min(count - nodes.len() as u32);
                all_at_limit &= *load >= limit;
                *load += taken;
                nodes.extend(std::iter::repeat_n(candidate.node, taken as usize));
            }
            if all_at_limit {
                return Err(format!(
                    "the hosts have room for only {} of {count} ranks",
                    nodes.len()
                ));
            }
            round += u32::from(nodes.len() == before);
        }
        Ok(nodes)
    }

    pub fn occupy(&mut self, node: u32) {
        *self.load.entry(node).or_default() += 1;
    }

    pub fn release(&mut self, node: u32) {
        self.load.entry(node).and_modify(|load| *load -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(slots: &[(u32, Option<u32>)]) -> Vec<Candidate> {
        slots
            .iter()
            .zip(0..)
            .map(|(&(slots, max_slots), node)| Candidate { node, slots, max_slots })
            .collect()
    }

    #[test]
    fn slots_fill_in_order_and_then_again() {
        let nodes = Placer::default().place(8, u32::MAX, &candidates(&[(2, None), (1, None)]));
        assert_eq!(nodes.unwrap(), [0, 0, 1, 0, 0, 1, 0, 0]);
    }

    #[test]
    fn by_node_skips_full_nodes() {
        let mut placer = Placer::default();
        assert_eq!(
            placer.place(5, 1, &candidates(&[(3, None), (1, None)])).unwrap(),
            [0, 1, 0, 0, 0]
        );
    }

    #[test]
    fn later_programs_take_free_slots() {
        let (mut placer, nodes) = (Placer::default(), candidates(&[(2, None), (2, None)]));
        assert_eq!(placer.place(1, u32::MAX, &nodes).unwrap(), [0]);
        assert_eq!(placer.place(2, u32::MAX, &nodes).unwrap(), [0, 1]);
        placer.release(0);
        assert_eq!(placer.place(2, u32::MAX, &nodes).unwrap(), [0, 1]);
    }

    #[test]
    fn max_slots_is_never_passed() {
        let (mut placer, nodes) = (Placer::default(), candidates(&[(1, Some(1)), (1, Some(3))]));
        assert!(placer.clone().place(5, u32::MAX, &nodes).unwrap_err().contains("only 4 of 5"));
        assert_eq!(placer.place(4, u32::MAX, &nodes).unwrap(), [0, 1, 1, 1]);
    }
}
