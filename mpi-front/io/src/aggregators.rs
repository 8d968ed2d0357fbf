//! Which ranks touch the file in a two-phase access.

use std::collections::HashMap;

use muster_engine::{Comm, node_of};

/// A job on few nodes has this many by default, so that merging pieces keeps many cores busy.
const FEWEST_BY_DEFAULT: u32 = 64;

/// All ranks, in the order in which they become aggregators: each node's first, then each one's
/// second, and so on.
pub(crate) struct Aggregators {
    order: Vec<u32>,
    nodes: u32,
}

impl Aggregators {
    pub fn of(comm: &Comm) -> Self {
        let nodes: Option<Vec<_>> = comm.group().peers().map(node_of).collect();
        // Where jobs mix, no member knows all the nodes.
        Self::on_nodes(&nodes.unwrap_or_else(|| vec![0; comm.size() as usize]))
    }

    fn on_nodes(node_of_rank: &[u32]) -> Self {
        let mut sizes = HashMap::new();
        let local_rank = |node| *sizes.entry(node).and_modify(|last| *last += 1).or_insert(0_u32);
        let local_ranks: Vec<_> = node_of_rank.iter().map(local_rank).collect();
        let mut order: Vec<_> = (0..node_of_rank.len() as u32).collect();
        order.sort_by_key(|&rank| local_ranks[rank as usize]);
        Self { order, nodes: sizes.len() as u32 }
    }

    /// As many as the hint `cb_nodes` asks for, or by default at least one on each node.
    pub fn first(&self, wanted: Option<u32>) -> &[u32] {
        let count = wanted.unwrap_or(self.nodes.max(FEWEST_BY_DEFAULT));
        &self.order[..self.order.len().min(count as usize)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_node_has_one_before_any_has_two() {
        let uneven = Aggregators::on_nodes(&[7, 7, 7, 2, 9, 2]);
        assert_eq!(uneven.first(Some(3)), [0, 3, 4]);
        assert_eq!(uneven.first(Some(99)), [0, 3, 4, 1, 5, 2]);
        let blocks: Vec<_> = (0..12_800).map(|rank| rank / 128).collect();
        let expected: Vec<_> = (0..12_800).step_by(128).collect();
        assert_eq!(Aggregators::on_nodes(&blocks).first(None), expected);
        assert_eq!(Aggregators::on_nodes(&blocks[..256]).first(None).len(), 64);
    }
}
