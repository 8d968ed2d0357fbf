//! Grids.

use muster_coll::topology::{Cartesian, Dimension, Topology, balance_dimensions};

use super::{create, ground, map, not_a};
use crate::{memory, prelude::*};

fn grid_of(comm: &Communicator) -> Result<&Cartesian> {
    match comm.topology.as_deref() {
        Some(Topology::Cartesian(grid)) => Ok(grid),
        _ => Err(not_a("Cartesian")),
    }
}

fn describe(
    comm: &Communicator,
    ndims: usize,
    dims: Ints,
    periods: Ints,
) -> Result<Option<Cartesian>> {
    let comm = ground(comm)?;
    let shape = dims.read::<u32>(ndims)?.into_iter().zip(periods.read(ndims)?);
    Ok(Cartesian::new(
        memory::collect(shape.map(|(len, periodic)| Ok(Dimension { len, periodic })))?,
        comm.rank(),
        comm.size(),
    )?)
}

/// `MPI_Dims_create`.
pub fn dims_create(nnodes: u32, ndims: usize, dims: OutInts) -> Result<()> {
    let mut lens = dims.read::<u32>(ndims)?;
    balance_dimensions(nnodes, &mut lens)?;
    dims.write(lens)
}

/// `MPI_Cart_create`.
pub fn cart_create(
    comm_old: Obj<Communicator>,
    ndims: usize,
    dims: Ints,
    periods: Ints,
    _reorder: bool,
    comm_cart: OutHandle<Communicator>,
) -> Result<()> {
    comm_cart.set_null();
    create(
        &comm_old,
        describe(&comm_old, ndims, dims, periods)?.map(Topology::Cartesian),
        0,
        comm_cart,
    )
}

/// `MPI_Cart_map`.
pub fn cart_map(
    comm: Obj<Communicator>,
    ndims: usize,
    dims: Ints,
    periods: Ints,
    newrank: Out,
) -> Result<()> {
    map(&comm.engine, describe(&comm, ndims, dims, periods)?.is_some(), newrank)
}

/// `MPI_Cart_sub`.
pub fn cart_sub(
    comm: Obj<Communicator>,
    remain_dims: Ints,
    newcomm: OutHandle<Communicator>,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    let keep = remain_dims.read::<bool>(grid.dimensions().len())?;
    let (subgrid, number) = grid.subgrid(|axis| keep[axis]);
    create(&comm, Some(Topology::Cartesian(subgrid)), number, newcomm)
}

/// `MPI_Cartdim_get`.
pub fn cartdim_get(comm: Obj<Communicator>, ndims: Out) -> Result<()> {
    ndims.set(grid_of(&comm)?.dimensions().len())
}

fn check_room(grid: &Cartesian, maxdims: Int) -> Result<()> {
    let needed = grid.dimensions().len();
    if maxdims.to::<usize>()? < needed {
        return Err(maxdims.invalid(format!("the grid has {needed} dimensions")));
    }
    Ok(())
}

/// `MPI_Cart_get`.
pub fn cart_get(
    comm: Obj<Communicator>,
    maxdims: Int,
    dims: OutInts,
    periods: OutInts,
    coords: OutInts,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    check_room(grid, maxdims)?;
    dims.write(grid.dimensions().iter().map(|dimension| dimension.len))?;
    periods.write(grid.dimensions().iter().map(|dimension| dimension.periodic))?;
    coords.write(grid.coordinates(comm.engine.rank()))
}

/// `MPI_Cart_coords`.
pub fn cart_coords(
    comm: Obj<Communicator>,
    rank: Int,
    maxdims: Int,
    coords: OutInts,
) -> Result<()> {
    let grid = grid_of(&comm)?;
    let rank = rank.below(comm.engine.size())?;
    check_room(grid, maxdims)?;
    coords.write(grid.coordinates(rank))
}

/// `MPI_Cart_rank`.
pub fn cart_rank(comm: Obj<Communicator>, coords: Ints, rank: Out) -> Result<()> {
    let grid = grid_of(&comm)?;
    rank.set(grid.rank_at(&coords.read(grid.dimensions().len())?)?)
}

/// `MPI_Cart_shift`.
pub fn cart_shift(
    comm: Obj<Communicator>,
    direction: usize,
    disp: i32,
    rank_source: Out,
    rank_dest: Out,
) -> Result<()> {
    let (source, destination) = grid_of(&comm)?.shift(direction, disp)?;
    let or_null = |rank: Option<u32>| rank.map_or(constants::PROC_NULL.into(), i64::from);
    rank_source.set(or_null(source))?;
    rank_dest.set(or_null(destination))
}
