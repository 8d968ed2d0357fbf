//! Virtual topologies: plain values that say who neighbours whom. Ranks are never reordered.

mod cartesian;
mod dimensions;
mod graph;

pub use cartesian::{Cartesian, Dimension};
pub use dimensions::balance_dimensions;
pub use graph::{Distributed, Edge, Graph};

/// The topology of a communicator, as one of its ranks sees it.
#[derive(Clone, Debug)]
pub enum Topology {
    /// A grid.
    Cartesian(Cartesian),
    /// A graph that every rank knows in full.
    Graph(Graph),
    /// A graph of which each rank knows its own edges.
    Distributed(Distributed),
}

impl Topology {
    /// The peers of this rank's neighbourhood collectives.
    pub fn neighbors(&self) -> &Neighbors {
        match self {
            Self::Cartesian(grid) => grid.neighbors(),
            Self::Graph(graph) => graph.neighbors(),
            Self::Distributed(graph) => graph.neighbors(),
        }
    }
}

/// Whom a rank hears from and speaks to, in the order of the blocks. `None` is past a grid's edge.
#[derive(Clone, Debug, Default)]
pub struct Neighbors {
    sources: Vec<Option<u32>>,
    destinations: Vec<Option<u32>>,
    /// Blocks `2d` and `2d + 1` face opposite ways.
    opposed: bool,
}

impl Neighbors {
    fn new(sources: impl Iterator<Item = u32>, destinations: impl Iterator<Item = u32>) -> Self {
        let (sources, destinations) =
            (sources.map(Some).collect(), destinations.map(Some).collect());
        Self { sources, destinations, opposed: false }
    }

    /// The number of blocks that arrive.
    pub fn in_degree(&self) -> u32 {
        self.sources.len() as u32
    }

    /// The number of blocks that leave.
    pub fn out_degree(&self) -> u32 {
        self.destinations.len() as u32
    }

    /// Blocks and their senders, in the order of sending. In a ring of one or two ranks both
    /// neighbours are the same, and what it sends downwards, first, comes from above.
    pub fn arrivals(&self) -> impl Iterator<Item = (u32, u32)> {
        let blocks = (0..self.in_degree()).map(|index| index ^ u32::from(self.opposed));
        blocks.filter_map(|index| Some((index, self.sources[index as usize]?)))
    }

    /// Blocks and their receivers.
    pub fn departures(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..).zip(&self.destinations).filter_map(|(index, &to)| Some((index, to?)))
    }
}
