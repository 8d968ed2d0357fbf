//! Communicators whose ranks have neighbours.

use std::ops::Deref;

use muster_coll::Blocks;
use muster_coll::topology::{self, Cartesian, Distributed, Edge, Neighbors};

use crate::collective::{collective, expect_blocks, room};
use crate::element::readable;
use crate::hook::{Data, Description};
use crate::{Communicator, Element, Result};

/// The tag of [`Grid::shift`]'s messages, which have a communicator to themselves.
const SHIFT_TAG: u32 = 0;

/// One direction of a [`Grid`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dimension {
    /// The number of ranks along it. With 0, the library chooses.
    pub len: usize,
    /// Whether its ends are joined.
    pub periodic: bool,
}

/// A communicator in which each rank hears from some ranks and speaks to some.
#[derive(Debug)]
pub struct Neighborhood {
    comm: Communicator,
    neighbors: Neighbors,
}

/// A communicator whose ranks form a grid, in row-major order. A rank's neighbours are, for each
/// dimension, the rank below and the rank above.
#[derive(Debug)]
pub struct Grid {
    neighborhood: Neighborhood,
    shifts: Communicator,
    shape: Cartesian,
}

impl Deref for Neighborhood {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.comm
    }
}

impl Deref for Grid {
    type Target = Neighborhood;

    fn deref(&self) -> &Neighborhood {
        &self.neighborhood
    }
}

impl Communicator {
    /// Arranges all ranks in a grid, as nearly square as the `dimensions` allow. Collective.
    #[track_caller]
    pub fn grid(&self, dimensions: &[Dimension]) -> Result<Grid> {
        let mut lens: Vec<_> = dimensions
            .iter()
            .map(|dimension| dimension.len.try_into().unwrap_or(u32::MAX))
            .collect();
        topology::balance_dimensions(self.comm.size(), &mut lens)?;
        let shape = lens
            .into_iter()
            .zip(dimensions)
            .map(|(len, asked)| topology::Dimension { len, periodic: asked.periodic });
        let shape = Cartesian::new(shape.collect(), self.comm.rank(), self.comm.size())?;
        Grid::new(self.duplicate()?, shape.expect("a balanced grid holds every rank"))
    }

    /// Lays a directed graph over the ranks. Each lists the ends of its own edges. Collective.
    #[track_caller]
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Neighborhood> {
        let edges = |ranks: &[usize]| {
            ranks
                .iter()
                .map(|&rank| Ok(Edge { rank: self.target(rank)?, weight: 1 }))
                .collect::<Result<_>>()
        };
        let neighbors =
            Distributed::adjacent(edges(sources)?, edges(destinations)?, false).neighbors().clone();
        Ok(Neighborhood { comm: self.duplicate()?, neighbors })
    }
}

impl Neighborhood {
    fn exchanging<T: Element>(&self, data: &[T], parts: u32, buffer: &[T]) -> Description<'_> {
        let blocks = Data::even(buffer, self.neighbors.in_degree());
        self.described().among(&self.neighbors).sends(Data::even(data, parts)).receives(blocks)
    }

    /// Sends `data` to every destination, and returns a block of that length from each source.
    /// A block from beyond a grid's edge is zero. Collective.
    #[track_caller]
    pub fn neighbor_all_gather<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let (values, blocks) = room(data.len(), self.neighbors.in_degree())?;
        collective!(
            self,
            "neighbor_all_gather",
            NeighborAllgather,
            self.exchanging(data, 1, &values),
            |all| all.neighbor_all_gather(&self.neighbors, &readable(data), &blocks)
        )?;
        Ok(values)
    }

    /// Sends each destination the next `len` elements of `data`, and returns as many from each
    /// source. A block from beyond a grid's edge is zero. Collective.
    #[track_caller]
    pub fn neighbor_all_to_all<T: Element>(&self, data: &[T], len: usize) -> Result<Vec<T>> {
        let parts = self.neighbors.out_degree();
        expect_blocks(data.len(), parts, len)?;
        let ((values, incoming), outgoing) =
            (room(len, self.neighbors.in_degree())?, Blocks::even(readable(data), parts));
        collective!(
            self,
            "neighbor_all_to_all",
            NeighborAlltoall,
            self.exchanging(data, parts, &values),
            |all| all.neighbor_all_to_all(&self.neighbors, &outgoing, &incoming)
        )?;
        Ok(values)
    }
}

impl Grid {
    #[track_caller]
    fn new(comm: Communicator, shape: Cartesian) -> Result<Self> {
        let shifts = comm.duplicate()?;
        Ok(Self {
            neighborhood: Neighborhood { comm, neighbors: shape.neighbors().clone() },
            shifts,
            shape,
        })
    }

    /// The number of ranks along each dimension.
    pub fn shape(&self) -> Vec<usize> {
        self.shape.dimensions().iter().map(|dimension| dimension.len as usize).collect()
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> Vec<usize> {
        self.shape
            .coordinates(self.rank() as u32)
            .into_iter()
            .map(|coordinate| coordinate as usize)
            .collect()
    }

    /// The rank at `coordinates`, which wrap around in periodic dimensions.
    pub fn rank_at(&self, coordinates: &[i64]) -> Result<usize> {
        self.shape.rank_at(coordinates).map(|rank| rank as usize)
    }

    /// The rank `distance` places along `axis`, unless that is beyond the edge.
    pub fn neighbor(&self, axis: usize, distance: i32) -> Result<Option<usize>> {
        Ok(self.shape.shift(axis, distance)?.1.map(|rank| rank as usize))
    }

    /// Sends `data` `distance` places along `axis`, and receives into `buffer` from the opposite
    /// side. At an open edge nothing comes, and `buffer` stays as it was. Collective.
    #[track_caller]
    pub fn shift<T: Element>(
        &self,
        axis: usize,
        distance: i32,
        data: &[T],
        buffer: &mut [T],
    ) -> Result<()> {
        let (from, to) = self.shape.shift(axis, distance)?;
        match (from.map(|it| it as usize), to.map(|it| it as usize)) {
            (Some(from), Some(to)) => {
                self.shifts.send_receive(data, to, buffer, from, SHIFT_TAG).map(drop)
            }
            (Some(from), None) => self.shifts.receive(buffer, from, SHIFT_TAG).map(drop),
            (None, Some(to)) => self.shifts.send(data, to, SHIFT_TAG),
            (None, None) => Ok(()),
        }
    }

    /// The grid through this rank along some `axes`, such as its row. Collective.
    #[track_caller]
    pub fn subgrid(&self, axes: &[usize]) -> Result<Self> {
        axes.iter().try_for_each(|&axis| self.neighbor(axis, 0).map(drop))?;
        let (shape, number) = self.shape.subgrid(|axis| axes.contains(&axis));
        Self::new(self.split(number as usize, 0)?, shape)
    }
}
