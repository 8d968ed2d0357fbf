//! Fills the ghost cells of a periodic grid by packing each edge and unpacking it opposite.

use muster_datatype::{Datatype, Order, Primitive, Result, Window};

const SIDE: usize = 6;

/// The whole row (axis 0) or column (axis 1) at `index`.
fn line(axis: usize, index: usize) -> Result<Datatype> {
    let mut windows = [Window { size: SIDE as u64, start: 0, length: SIDE as u64 }; 2];
    (windows[axis].start, windows[axis].length) = (index as u64, 1);
    Datatype::from(Primitive::I32).subarray(&windows, Order::C)
}

fn main() -> Result<()> {
    let mut grid = [[0_i32; SIDE]; SIDE];
    for (row, cells) in grid[1..SIDE - 1].iter_mut().enumerate() {
        for (column, cell) in cells[1..SIDE - 1].iter_mut().enumerate() {
            *cell = (10 * (row + 1) + column + 1) as i32;
        }
    }
    let mut message = [0; SIDE * size_of::<i32>()];
    for axis in 0..2 {
        for (edge, ghost) in [(1, SIDE - 1), (SIDE - 2, 0)] {
            // SAFETY: both types describe parts of `grid`.
            unsafe {
                line(axis, edge)?.pack(grid.as_ptr().cast(), 1, 0, &mut message);
                line(axis, ghost)?.unpack(grid.as_mut_ptr().cast(), 1, 0, &message);
            }
        }
    }
    for row in grid {
        println!("{row:?}");
    }
    Ok(())
}
