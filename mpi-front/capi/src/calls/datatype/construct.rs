//! The constructors of derived datatypes.

use muster_datatype::{Block, Datatype, Dimension, Distribution, Field, Order, Window};

use crate::memory;
use crate::objects::datatype::Contents;
use crate::prelude::*;
use constants::*;

fn publish(newtype: OutHandle<Type>, engine: Datatype, contents: Contents) -> Result<()> {
    newtype.set(Obj::new(Type::new(engine, contents, false))?);
    Ok(())
}

/// `MPI_Type_contiguous`.
pub fn type_contiguous(count: Int, oldtype: Obj<Type>, newtype: OutHandle<Type>) -> Result<()> {
    let (large, count) = (count.is_large(), count.to()?);
    let engine = oldtype.engine.contiguous(count)?;
    publish(
        newtype,
        engine,
        Contents::new(COMBINER_CONTIGUOUS, large, vec![oldtype]).counts(&[count])?,
    )
}

fn vector(
    combiner: i32,
    count: Int,
    length: u64,
    stride: i64,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let (large, count, in_bytes) = (count.is_large(), count.to()?, combiner == COMBINER_HVECTOR);
    let construct = if in_bytes { Datatype::hvector } else { Datatype::vector };
    let engine = construct(&oldtype.engine, count, length, stride)?;
    let contents = Contents::new(combiner, large, vec![oldtype]);
    publish(newtype, engine, contents.counts(&[count, length])?.offsets(&[stride], in_bytes)?)
}

/// `MPI_Type_vector`.
pub fn type_vector(
    count: Int,
    length: u64,
    stride: i64,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    vector(COMBINER_VECTOR, count, length, stride, oldtype, newtype)
}

/// `MPI_Type_create_hvector`.
pub fn type_create_hvector(
    count: Int,
    length: u64,
    stride: i64,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    vector(COMBINER_HVECTOR, count, length, stride, oldtype, newtype)
}

fn of_blocks(item: &Type, blocks: impl Iterator<Item = Block>, in_bytes: bool) -> Result<Datatype> {
    Ok(if in_bytes { item.engine.hindexed(blocks) } else { item.engine.indexed(blocks) }?)
}

/// `lengths` has one for each block, or one for all.
fn indexed(
    combiner: i32,
    count: usize,
    lengths: &[u64],
    displacements: Ints,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let (large, displacements) = (displacements.is_large(), displacements.read::<i64>(count)?);
    let in_bytes = matches!(combiner, COMBINER_HINDEXED | COMBINER_HINDEXED_BLOCK);
    let block = |(&displacement, &length)| Block { length, displacement };
    let engine = match lengths {
        [all] => of_blocks(&oldtype, displacements.iter().map(|it| block((it, all))), in_bytes),
        each => of_blocks(&oldtype, displacements.iter().zip(each).map(block), in_bytes),
    }?;
    let contents = Contents::new(combiner, large, vec![oldtype]).counts(&[count as u64])?;
    publish(newtype, engine, contents.counts(lengths)?.offsets(&displacements, in_bytes)?)
}

/// `MPI_Type_indexed`.
pub fn type_indexed(
    count: usize,
    lengths: Ints,
    displacements: Ints,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    indexed(COMBINER_INDEXED, count, &lengths.read(count)?, displacements, oldtype, newtype)
}

/// `MPI_Type_create_hindexed`.
pub fn type_create_hindexed(
    count: usize,
    lengths: Ints,
    displacements: Ints,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    indexed(COMBINER_HINDEXED, count, &lengths.read(count)?, displacements, oldtype, newtype)
}

/// `MPI_Type_create_indexed_block`.
pub fn type_create_indexed_block(
    count: usize,
    length: u64,
    displacements: Ints,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    indexed(COMBINER_INDEXED_BLOCK, count, &[length], displacements, oldtype, newtype)
}

/// `MPI_Type_create_hindexed_block`.
pub fn type_create_hindexed_block(
    count: usize,
    length: u64,
    displacements: Ints,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    indexed(COMBINER_HINDEXED_BLOCK, count, &[length], displacements, oldtype, newtype)
}

/// `MPI_Type_create_struct`.
pub fn type_create_struct(
    count: usize,
    lengths: Ints,
    displacements: Ints,
    types: Handles<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let large = lengths.is_large();
    let (lengths, displacements) = (lengths.read::<u64>(count)?, displacements.read::<i64>(count)?);
    let types = types.read(count)?;
    let field = |at: usize| Field {
        length: lengths[at],
        displacement: displacements[at],
        datatype: &types[at].engine,
    };
    let engine = Datatype::structure((0..count).map(field))?;
    let contents = Contents::new(COMBINER_STRUCT, large, types).counts(&[count as u64])?;
    publish(newtype, engine, contents.counts(&lengths)?.offsets(&displacements, true)?)
}

/// `MPI_Type_create_resized`.
pub fn type_create_resized(
    oldtype: Obj<Type>,
    lb: Int,
    extent: i64,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let engine = oldtype.engine.resized(lb.get(), extent)?;
    let contents = Contents::new(COMBINER_RESIZED, lb.is_large(), vec![oldtype]);
    publish(newtype, engine, contents.offsets(&[lb.get(), extent], true)?)
}

fn array_order(order: Int) -> Result<Order> {
    match order.to()? {
        ORDER_C => Ok(Order::C),
        ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(order.invalid("must be MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

/// `MPI_Type_create_subarray`.
pub fn type_create_subarray(
    ndims: Int,
    sizes: Ints,
    subsizes: Ints,
    starts: Ints,
    order: Int,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let (large, count) = (sizes.is_large(), ndims.to()?);
    let (sizes, lengths, starts) = (sizes.read(count)?, subsizes.read(count)?, starts.read(count)?);
    let window = |at: usize| Window { size: sizes[at], start: starts[at], length: lengths[at] };
    let engine = oldtype
        .engine
        .subarray(&memory::collect((0..count).map(window).map(Ok))?, array_order(order)?)?;
    let contents = Contents::new(COMBINER_SUBARRAY, large, vec![oldtype]).integers(&[ndims])?;
    publish(
        newtype,
        engine,
        contents.counts(&sizes)?.counts(&lengths)?.counts(&starts)?.integers(&[order])?,
    )
}

fn distribution(kind: Int, argument: Int) -> Result<Distribution> {
    let block = || match argument.as_given() {
        _ if argument.is(DISTRIBUTE_DFLT_DARG) => Ok(None),
        length @ 1.. => Ok(Some(length as u64)),
        _ => Err(argument.invalid("must be positive or MPI_DISTRIBUTE_DFLT_DARG")),
    };
    match kind.to()? {
        DISTRIBUTE_BLOCK => block().map(Distribution::Block),
        DISTRIBUTE_CYCLIC => block().map(Distribution::Cyclic),
        DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => Err(kind.invalid("must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE")),
    }
}

/// `MPI_Type_create_darray`.
pub fn type_create_darray(
    size: Int,
    rank: Int,
    ndims: Int,
    gsizes: Ints,
    distribs: Ints,
    dargs: Ints,
    psizes: Ints,
    order: Int,
    oldtype: Obj<Type>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let (large, count) = (gsizes.is_large(), ndims.to()?);
    let (gsizes, psizes) = (gsizes.read(count)?, psizes.read::<Int>(count)?);
    let (distribs, dargs) = (distribs.read(count)?, dargs.read(count)?);
    let dimension = |at: usize| {
        let distribution = distribution(distribs[at], dargs[at])?;
        Ok(Dimension { size: gsizes[at], distribution, processes: psizes[at].to()? })
    };
    let dimensions = memory::collect((0..count).map(dimension))?;
    let grid = dimensions.iter().map(|dimension| dimension.processes).fold(1, u64::saturating_mul);
    if grid != size.to()? {
        return Err(size.invalid(format_args!("must be {grid}, the product of array_of_psizes")));
    }
    let engine = oldtype.engine.darray(rank.to()?, &dimensions, array_order(order)?)?;
    let contents = Contents::new(COMBINER_DARRAY, large, vec![oldtype])
        .integers(&[size, rank, ndims])?
        .counts(&gsizes)?
        .integers(&distribs)?
        .integers(&dargs)?
        .integers(&psizes)?
        .integers(&[order])?;
    publish(newtype, engine, contents)
}
