//! Graphs, known in full or edge by edge.

use muster_engine::{Error, ErrorClass, Result};

use super::Neighbors;
use crate::Collective;

/// A graph that every rank knows in full.
#[derive(Clone, Debug)]
pub struct Graph {
    adjacency: Vec<Vec<u32>>,
    neighbors: Neighbors,
}

impl Graph {
    /// The graph as `rank` sees it, or `None` if it is among the `available` ranks left over.
    pub fn new(adjacency: Vec<Vec<u32>>, rank: u32, available: u32) -> Result<Option<Self>> {
        let nodes = adjacency.len();
        if nodes > available as usize {
            let message =
                format!("a graph of {nodes} nodes needs more than the {available} ranks there are");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        if let Some(node) = adjacency.iter().flatten().find(|&&node| node as usize >= nodes) {
            let message = format!("an edge leads to node {node} in a graph of {nodes}");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        let own = adjacency.get(rank as usize);
        let neighbors = own.map(|own| Neighbors::new(own.iter().copied(), own.iter().copied()));
        Ok(neighbors.map(|neighbors| Self { adjacency, neighbors }))
    }

    /// Each node's neighbours.
    pub fn adjacency(&self) -> &[Vec<u32>] {
        &self.adjacency
    }

    /// This rank's neighbours, in both directions.
    pub fn neighbors(&self) -> &Neighbors {
        &self.neighbors
    }
}

/// An edge, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The other end.
    pub rank: u32,
    /// What the user said it weighs.
    pub weight: u32,
}

/// One rank's edges in a directed graph.
#[derive(Clone, Debug)]
pub struct Distributed {
    incoming: Vec<Edge>,
    outgoing: Vec<Edge>,
    weighted: bool,
    neighbors: Neighbors,
}

impl Distributed {
    /// From the edges that end and start at this rank.
    pub fn adjacent(incoming: Vec<Edge>, outgoing: Vec<Edge>, weighted: bool) -> Self {
        let neighbors = Neighbors::new(
            incoming.iter().map(|edge| edge.rank),
            outgoing.iter().map(|edge| edge.rank),
        );
        Self { incoming, outgoing, weighted, neighbors }
    }

    /// From any `edges` that each rank names, with their sources. Both ends learn of every edge.
    pub async fn assemble(
        all: Collective<'_>,
        edges: &[(u32, Edge)],
        weighted: bool,
    ) -> Result<Self> {
        const LEAVES: u32 = 0;
        const ARRIVES: u32 = 1;
        let both_ends = |&(source, Edge { rank, weight }): &(u32, Edge)| {
            [(source, [LEAVES, rank, weight]), (rank, [ARRIVES, source, weight])]
        };
        let records = edges.iter().flat_map(both_ends).collect();
        let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
        for [way, rank, weight] in all.sparse_exchange(records).await? {
            let list = if way == LEAVES { &mut outgoing } else { &mut incoming };
            list.push(Edge { rank, weight });
        }
        Ok(Self::adjacent(incoming, outgoing, weighted))
    }

    /// The edges that end here.
    pub fn incoming(&self) -> &[Edge] {
        &self.incoming
    }

    /// The edges that start here.
    pub fn outgoing(&self) -> &[Edge] {
        &self.outgoing
    }

    /// Whether the weights mean anything.
    pub fn is_weighted(&self) -> bool {
        self.weighted
    }

    /// The other ends of the edges.
    pub fn neighbors(&self) -> &Neighbors {
        &self.neighbors
    }
}
