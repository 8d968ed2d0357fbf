//! Heats one edge of a square plate, on a grid of ranks, until the temperatures settle.
//! Given a path, it writes them there as a picture (PGM).

use std::ops::Range;
use std::path::Path;

use muster_mpi::op::{Max, Sum};
use muster_mpi::{Communicator, Dimension, File, Grid, Result};

/// Cells along an edge.
const SIDE: usize = 24;
/// The top edge's temperature. The others are at 0.
const HOT: f64 = 100.0;
const SETTLED: f64 = 1e-3;

/// One rank's cells.
struct Tile {
    rows: Range<usize>,
    columns: Range<usize>,
    cells: Vec<Vec<f64>>,
}

impl Tile {
    fn new(grid: &Grid) -> Self {
        let (shape, place) = (grid.shape(), grid.coordinates());
        let [rows, columns] = [0, 1]
            .map(|axis| SIDE * place[axis] / shape[axis]..SIDE * (place[axis] + 1) / shape[axis]);
        Self { cells: vec![vec![0.0; columns.len()]; rows.len()], rows, columns }
    }

    /// Sets each cell to the mean of its neighbours, and returns the largest change.
    fn relax(&mut self, grid: &Grid) -> Result<f64> {
        let (height, width, old) = (self.rows.len(), self.columns.len(), self.cells.clone());
        let column = |index: usize| old.iter().map(|row| row[index]).collect::<Vec<_>>();
        let (mut above, mut below) = (vec![HOT; width], vec![0.0; width]);
        let (mut left, mut right) = (vec![0.0; height], vec![0.0; height]);
        grid.shift(0, 1, &old[height - 1], &mut above)?;
        grid.shift(0, -1, &old[0], &mut below)?;
        grid.shift(1, 1, &column(width - 1), &mut left)?;
        grid.shift(1, -1, &column(0), &mut right)?;

        let mut change = 0.0_f64;
        for (y, row) in self.cells.iter_mut().enumerate() {
            let (upper, lower) =
                (if y == 0 { &above } else { &old[y - 1] }, old.get(y + 1).unwrap_or(&below));
            for (x, cell) in row.iter_mut().enumerate() {
                let beside = if x == 0 { left[y] } else { old[y][x - 1] }
                    + old[y].get(x + 1).unwrap_or(&right[y]);
                *cell = (upper[x] + lower[x] + beside) / 4.0;
                change = change.max((*cell - old[y][x]).abs());
            }
        }
        Ok(change)
    }

    fn draw(&self, grid: &Grid, path: &Path) -> Result<()> {
        // The header is padded to one row, so that the picture is the rest of an array.
        let header = format!("{:>SIDE$}", format!("{SIDE} {SIDE} 100\n")).replacen("  ", "P5", 1);
        let mut file = File::create(grid, path)?;
        file.write_ordered(if grid.rank() == 0 { header.as_bytes() } else { &[] })?;
        file.view_block(
            [SIDE + 1, SIDE],
            [self.rows.start + 1..self.rows.end + 1, self.columns.clone()],
        )?;
        file.write_at_all(
            &self.cells.iter().flatten().map(|&cell| cell as u8).collect::<Vec<_>>(),
            0,
        )?;
        file.close()
    }
}

/// Returns the mean temperature.
fn simulate(world: &Communicator, picture: Option<&Path>) -> Result<f64> {
    let grid = world.grid(&[Dimension::default(); 2])?;
    let mut tile = Tile::new(&grid);
    while grid.all_reduce_value(tile.relax(&grid)?, Max)? > SETTLED {}
    picture.map_or(Ok(()), |path| tile.draw(&grid, path))?;
    Ok(grid.all_reduce_value(tile.cells.iter().flatten().sum::<f64>(), Sum)? / (SIDE * SIDE) as f64)
}

fn main() {
    muster_mpi::run(|world| {
        let mean = simulate(world, std::env::args_os().nth(1).as_deref().map(Path::new))?;
        if world.rank() == 0 {
            println!("the plate settles at a mean of {mean:.1} degrees");
        }
        Ok(())
    });
}

#[muster_mpi::test(ranks = 4)]
fn the_picture_is_the_same_from_one_rank(world: &Communicator) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let mut name = folder.path().to_str().unwrap().as_bytes().to_vec();
    world.broadcast_vec(&mut name, 0)?;
    let [shared, own] =
        [Path::new(str::from_utf8(&name).unwrap()).join("all"), folder.path().join("one")];
    simulate(world, Some(&shared))?;
    simulate(&world.split(world.rank(), 0)?, Some(&own))?;
    let picture = std::fs::read(shared).unwrap();
    assert!(picture.starts_with(b"P5 ") && picture.len() == (SIDE + 1) * SIDE);
    assert_eq!(picture, std::fs::read(own).unwrap());
    world.barrier()
}

/// Four such plates, each with another hot edge, add up to one that is hot all over.
#[muster_mpi::test(ranks = [1, 6])]
fn the_mean_is_a_quarter_of_the_hot_edge(world: &Communicator) {
    assert!((simulate(world, None).unwrap() - HOT / 4.0).abs() < 0.1);
}
