//! Grids, numbered in row-major order.

use muster_engine::{Error, ErrorClass, Result};

use super::Neighbors;

/// One direction of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The number of ranks along it.
    pub len: u32,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Dimension {
    fn place(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.len.into());
        (self.periodic || wrapped == coordinate).then_some(wrapped as u32)
    }
}

/// A grid, and one rank's place in it.
#[derive(Clone, Debug)]
pub struct Cartesian {
    dimensions: Vec<Dimension>,
    rank: u32,
    neighbors: Neighbors,
}

impl Cartesian {
    /// The grid as `rank` sees it, or `None` if it is among the `available` ranks left over.
    pub fn new(dimensions: Vec<Dimension>, rank: u32, available: u32) -> Result<Option<Self>> {
        let lens = || dimensions.iter().map(|dimension| dimension.len);
        let size = lens().fold(1, u32::saturating_mul);
        if size > available {
            let lens: Vec<_> = lens().collect();
            let message =
                format!("a grid of {lens:?} needs more than the {available} ranks there are");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        Ok((rank < size).then(|| Self::around(dimensions, rank)))
    }

    fn around(dimensions: Vec<Dimension>, rank: u32) -> Self {
        let mut grid = Self { dimensions, rank, neighbors: Neighbors::default() };
        let sides = |axis| [grid.step(axis, -1), grid.step(axis, 1)];
        let sources: Vec<_> = (0..grid.dimensions.len()).flat_map(sides).collect();
        grid.neighbors = Neighbors { destinations: sources.clone(), sources, opposed: true };
        grid
    }

    /// The grid's shape.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// For each dimension, the rank below and the rank above.
    pub fn neighbors(&self) -> &Neighbors {
        &self.neighbors
    }

    /// The difference between the ranks of neighbours along `axis`.
    fn stride(&self, axis: usize) -> u32 {
        self.dimensions[axis + 1..].iter().map(|dimension| dimension.len).product()
    }

    fn coordinate(&self, rank: u32, axis: usize) -> u32 {
        rank / self.stride(axis) % self.dimensions[axis].len
    }

    /// Where `rank` is.
    pub fn coordinates(&self, rank: u32) -> Vec<u32> {
        (0..self.dimensions.len()).map(|axis| self.coordinate(rank, axis)).collect()
    }

    /// The rank at `coordinates`, which wrap around in periodic dimensions.
    pub fn rank_at(&self, coordinates: &[i64]) -> Result<u32> {
        let refuse = |message| Error::new(ErrorClass::Arg, message);
        if coordinates.len() != self.dimensions.len() {
            return Err(refuse(format!(
                "{coordinates:?} is no place in {} dimensions",
                self.dimensions.len()
            )));
        }
        self.dimensions.iter().zip(coordinates).try_fold(0, |rank, (dimension, &coordinate)| {
            let len = dimension.len;
            let outside = || {
                refuse(format!(
                    "coordinate {coordinate} is outside a dimension of {len} that is not periodic"
                ))
            };
            Ok(rank * len + dimension.place(coordinate).ok_or_else(outside)?)
        })
    }

    fn step(&self, axis: usize, distance: i64) -> Option<u32> {
        let (here, stride) = (self.coordinate(self.rank, axis), self.stride(axis));
        let there = self.dimensions[axis].place(i64::from(here) + distance)?;
        Some(self.rank - here * stride + there * stride)
    }

    /// The source and the destination when all ranks pass data `distance` places along `axis`.
    pub fn shift(&self, axis: usize, distance: i32) -> Result<(Option<u32>, Option<u32>)> {
        if axis >= self.dimensions.len() {
            let message =
                format!("direction {axis} is not among the grid's {}", self.dimensions.len());
            return Err(Error::new(ErrorClass::Arg, message));
        }
        Ok((self.step(axis, -i64::from(distance)), self.step(axis, distance.into())))
    }

    /// The subgrid through this rank along the dimensions to `keep`, and a number that tells it
    /// from the others.
    pub fn subgrid(&self, keep: impl Fn(usize) -> bool) -> (Self, u32) {
        let (mut kept, mut rank, mut number) = (Vec::new(), 0, 0);
        for (axis, &dimension) in self.dimensions.iter().enumerate() {
            let index = if keep(axis) { &mut rank } else { &mut number };
            *index = *index * dimension.len + self.coordinate(self.rank, axis);
            kept.extend(keep(axis).then_some(dimension));
        }
        (Self::around(kept, rank), number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two rows with open ends, and three columns in a ring.
    fn grid(rank: u32) -> Option<Cartesian> {
        let shape =
            vec![Dimension { len: 2, periodic: false }, Dimension { len: 3, periodic: true }];
        Cartesian::new(shape, rank, 7).unwrap()
    }

    #[test]
    fn places_and_neighbors() {
        let corner = grid(3).unwrap();
        assert_eq!(corner.coordinates(5), [1, 2]);
        assert_eq!(corner.rank_at(&[1, -1]).unwrap(), 5);
        assert!(corner.rank_at(&[2, 0]).is_err());
        assert_eq!(corner.shift(0, 1).unwrap(), (Some(0), None));
        assert_eq!(corner.shift(1, -4).unwrap(), (Some(4), Some(5)));
        assert_eq!(corner.neighbors.sources, [Some(0), None, Some(5), Some(4)]);
        assert!(grid(6).is_none());
    }

    #[test]
    fn subgrids_keep_their_dimensions() {
        let (row, number) = grid(5).unwrap().subgrid(|axis| axis == 1);
        assert_eq!((row.rank, number), (2, 1));
        assert_eq!(row.dimensions, [Dimension { len: 3, periodic: true }]);
    }

    #[test]
    fn a_grid_whose_size_overflows_is_refused() {
        assert!(
            Cartesian::new(vec![Dimension { len: 1 << 16, periodic: false }; 2], 0, 4).is_err()
        );
    }
}
