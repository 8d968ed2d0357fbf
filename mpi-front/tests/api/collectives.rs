use muster_mpi::op::{BitOr, Max, Min, Product, Sum};
use muster_mpi::{Communicator, Dimension, ErrorClass, Result};

use crate::{Reading, class_of, reading};

#[muster_mpi::test(ranks = [1, 5])]
fn data_moves(world: &Communicator) -> Result<()> {
    let (rank, size, root) = (world.rank(), world.size(), world.size() - 1);
    let all: Vec<_> = (0..size).map(reading).collect();
    let mut one = [reading(rank)];
    assert_eq!(world.all_gather(&one)?, all);
    assert_eq!(world.gather(&one, root)?, (rank == root).then(|| all.clone()));
    world.broadcast(&mut one, root)?;
    assert_eq!(one, [reading(root)]);
    world.scatter(if rank == root { &all } else { &[] }, &mut one, root)?;
    assert_eq!(one, [reading(rank)]);
    assert_eq!(world.all_to_all(&all)?, vec![reading(rank); size]);
    assert_eq!(world.broadcast_value(reading(rank), root)?, reading(root));

    let mut buffer = vec![reading(99); size];
    world.all_to_all_into(&all, &mut buffer)?;
    assert_eq!(buffer, vec![reading(rank); size]);
    world.all_gather_into(&one, &mut buffer)?;
    assert_eq!(buffer, all);
    assert_eq!(class_of(world.all_gather_into(&one, &mut buffer[1..])), Some(ErrorClass::Count));

    let ragged: Vec<_> = (0..size).map(|len| all[..len].to_vec()).collect();
    let mut own = world.scatter_varying(&ragged, root)?;
    assert_eq!(own, ragged[rank]);
    assert_eq!(world.all_gather_varying(&own)?, ragged);
    assert_eq!(world.all_to_all_varying(&ragged)?, vec![own.clone(); size]);
    world.broadcast_vec(&mut own, root)?;
    assert_eq!(own, ragged[root]);
    Ok(())
}

#[muster_mpi::test(ranks = 5)]
fn data_combines(world: &Communicator) -> Result<()> {
    let rank = world.rank();
    assert_eq!(world.all_reduce_value(rank as f32 + 1.0, Product)?, 120.0);
    assert_eq!(world.reduce(&[1_u8 << rank], BitOr, 2)?, (rank == 2).then(|| vec![31]));
    assert_eq!(world.reduce_scatter(&[0, 1, 2, 3, 4].map(|n| n + rank), Max)?, [rank + 4]);
    assert_eq!(world.exclusive_scan(-(rank as i128), Min)?, (rank > 0).then(|| 1 - rank as i128));
    assert_eq!(world.all_reduce_value([rank as f64, 0.5], Sum)?, [10.0, 2.5]);
    assert_eq!(world.all_reduce_value((rank as u8 % 3, rank), std::cmp::max)?, (2, 2));
    assert_eq!([world.all(rank < 5)?, world.all(rank < 4)?], [true, false]);
    assert_eq!([world.any(rank > 3)?, world.any(rank > 4)?], [true, false]);
    let mut counts = [1, rank];
    world.scan(&mut counts, Sum)?;
    assert_eq!(counts, [rank + 1, rank * (rank + 1) / 2]);

    let mut readings = vec![reading(rank + 1); 5000];
    let first_and_last =
        |left: Reading<f64>, right: Reading<f64>| Reading { sensor: left.sensor, ..right };
    world.all_reduce(&mut readings, first_and_last)?;
    assert!(readings.iter().all(|&got| got == Reading { sensor: 1, ..reading(5) }));
    assert_eq!(class_of(world.reduce_scatter(&[1; 6], Sum)), Some(ErrorClass::Count));
    Ok(())
}

#[muster_mpi::test(ranks = 3)]
fn started_collectives_end_in_any_order(world: &Communicator) -> Result<()> {
    let rank = world.rank();
    let sum = world.start_all_reduce(vec![rank; 10_000], Sum)?;
    let (all, swapped) =
        (world.start_all_gather(vec![rank])?, world.start_all_to_all(vec![0, 1, 2])?);
    let (copy, barrier) = (world.start_broadcast(vec![rank], 1)?, world.start_barrier()?);
    while !barrier.is_complete() {}
    assert_eq!(
        (copy.wait()?, swapped.wait()?, all.wait()?),
        (vec![1], vec![rank; 3], vec![0, 1, 2])
    );
    assert!(sum.wait()? == [3; 10_000]);
    barrier.wait()
}

#[muster_mpi::test(ranks = 5)]
fn groups_part_and_meet(world: &Communicator) -> Result<()> {
    let (rank, side) = (world.rank(), world.rank() % 2);
    let members = [vec![4, 2, 0], vec![3, 1]];
    let half = world.split(side, -(rank as i32))?;
    assert_eq!(half.all_gather(&[rank])?, members[side]);
    let both = half.link(world, members[1 - side][0], 0)?.duplicate()?;
    assert_eq!(
        (both.remote_size(), both.all_gather(&[rank])?),
        (2 + side, members[1 - side].clone())
    );
    assert_eq!(both.all_reduce_value(rank, Sum)?, [4, 6][side]);
    assert_eq!(both.merge(side == 0)?.all_gather(&[rank])?, [3, 1, 4, 2, 0]);

    let chosen = world.group().include([3, 0])?.union(&world.group().exclude(0..4)?);
    assert_eq!((chosen.size(), chosen.translate(2, &world.group())?), (3, Some(4)));
    assert_eq!(world.group().difference(&chosen).intersection(&half.group()).size(), 1);
    let gathered = world.subset(&chosen)?.map(|few| few.all_gather(&[rank])).transpose()?;
    assert_eq!(gathered, chosen.rank().map(|_| vec![3, 0, 4]));
    assert!(world.split_by_node()?.group() == world.group() && chosen != world.group());
    Ok(())
}

#[muster_mpi::test(ranks = 6)]
fn neighbors_in_grids_and_graphs(world: &Communicator) -> Result<()> {
    let rank = world.rank();
    let grid = world.grid(&[Dimension::default(), Dimension { len: 0, periodic: true }])?;
    assert_eq!((grid.shape(), grid.coordinates()), (vec![3, 2], vec![rank / 2, rank % 2]));
    assert_eq!((grid.rank_at(&[2, -1])?, grid.neighbor(0, -1)?), (5, rank.checked_sub(2)));
    let around = [rank.saturating_sub(2), if rank < 4 { rank + 2 } else { 0 }, rank ^ 1, rank ^ 1];
    assert_eq!(grid.neighbor_all_gather(&[rank])?, around);
    assert_eq!(grid.subgrid(&[1])?.neighbor_all_to_all(&[10, 20], 1)?, [20, 10]);
    assert_eq!(
        class_of(world.grid(&[Dimension { len: 4, periodic: false }])),
        Some(ErrorClass::Dims)
    );

    let star = if rank == 0 {
        world.graph(&[5, 1], &[])
    } else {
        world.graph(&[], &[0][..usize::from(rank % 4 == 1)])
    }?;
    assert_eq!(star.neighbor_all_gather(&[rank])?, if rank == 0 { vec![5, 1] } else { vec![] });
    Ok(())
}

#[muster_mpi::test(ranks = 3)]
fn busy_communicators_of_one_node_need_no_messages(world: &Communicator) -> Result<()> {
    // More than a rank has slots, so each must give its own back.
    for _ in 0..12 {
        let copy = world.duplicate()?;
        (0..10).try_for_each(|_| copy.barrier())?;
        let before = muster_engine::counters().messages_sent;
        assert_eq!((copy.all_reduce_value(1, Sum)?, copy.all_gather(&[7])?), (3, vec![7; 3]));
        assert_eq!(muster_engine::counters().messages_sent, before);
    }
    Ok(())
}

#[muster_mpi::test(ranks = [2, 3])]
fn a_closure_combines_over_aligned_elements(world: &Communicator) -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, muster_mpi::Element)]
    #[repr(align(4096))]
    struct Page(u64);

    for len in [1, 3] {
        let mut pages = vec![Page(7); len];
        world.all_reduce(&mut pages, |left: Page, right: Page| Page(left.0 + right.0))?;
        assert_eq!(pages, vec![Page(7 * world.size() as u64); len]);
    }
    Ok(())
}
