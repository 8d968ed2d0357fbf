//! Which ranks of a communicator share a node.

use std::collections::HashMap;

/// The ranks, grouped by node. Nodes are numbered in the order of their lowest ranks, so every
/// member builds the same table.
#[derive(Debug)]
pub(crate) struct Nodes {
    node_of: Vec<u32>,
    /// Each rank's position on its node.
    seat_of: Vec<u32>,
    members: Vec<Vec<u32>>,
    leaders: Vec<u32>,
    run_length: u32,
}

impl Nodes {
    /// `None` if all the `labels`, one for each rank, are equal.
    pub fn several(labels: impl Iterator<Item = u32>) -> Option<Self> {
        let mut numbers = HashMap::new();
        let (mut node_of, mut seat_of, mut members) =
            (Vec::new(), Vec::new(), Vec::<Vec<_>>::new());
        for (rank, label) in (0..).zip(labels) {
            let node = *numbers.entry(label).or_insert_with(|| {
                members.push(Vec::new());
                members.len() - 1
            });
            node_of.push(node as u32);
            seat_of.push(members[node].len() as u32);
            members[node].push(rank);
        }
        let leaders: Vec<_> = members.iter().map(|ranks| ranks[0]).collect();
        let run_length = (node_of.len() / node_of.chunk_by(u32::eq).count().max(1)) as u32;
        (leaders.len() > 1).then_some(Self { node_of, seat_of, members, leaders, run_length })
    }

    pub fn count(&self) -> u32 {
        self.leaders.len() as u32
    }

    pub fn node_of(&self, rank: u32) -> u32 {
        self.node_of[rank as usize]
    }

    pub fn seat_of(&self, rank: u32) -> u32 {
        self.seat_of[rank as usize]
    }

    pub fn members(&self, node: u32) -> &[u32] {
        &self.members[node as usize]
    }

    /// The lowest rank of each node.
    pub fn leaders(&self) -> &[u32] {
        &self.leaders
    }

    /// The mean length of the runs of consecutive ranks that share a node.
    pub fn run_length(&self) -> u32 {
        self.run_length
    }
}
