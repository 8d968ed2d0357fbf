use muster_mpi::op::{Replace, Sum};
use muster_mpi::{Communicator, ErrorClass, Result, Window};

use crate::{class_of, reading};

#[muster_mpi::test(ranks = [1, 3])]
fn puts_show_after_the_fence(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (mut window, own) = (Window::new(world, size)?, [reading(rank)]);
    window.fence(|epoch| (0..size).try_for_each(|target| epoch.put(&own, target, rank)))?;
    assert_eq!(window.to_vec(rank)?, Vec::from_iter((0..size).map(reading)));
    assert_eq!(
        class_of(window.lock(0, |epoch| epoch.put(&own, 0, size))),
        Some(ErrorClass::RmaRange)
    );
    Ok(())
}

#[muster_mpi::test(ranks = 3)]
fn atomic_updates_lose_nothing(world: &Communicator) -> Result<()> {
    let mut window = Window::<u32>::new(world, if world.rank() == 0 { 3 } else { 0 })?;
    let (tickets, won) = window.lock_all(|epoch| {
        epoch.update(&[5], Sum, 0, 1)?;
        epoch.flush(0)?;
        let tickets: Result<Vec<_>> =
            (0..100).map(|_| epoch.fetch_and_update(1, Sum, 0, 0)).collect();
        Ok((tickets?, epoch.compare_and_swap(0, 9, 0, 2)? == 0))
    })?;
    let mut all = world.all_gather(&tickets)?;
    all.sort_unstable();
    assert_eq!((all, world.all_reduce_value(u8::from(won), Sum)?), (Vec::from_iter(0..300), 1));
    assert_eq!(window.to_vec(0)?, [300, 15, 9]);
    let old = window.fence(|epoch| epoch.fetch_and_update(1, Replace, 0, 2))?;
    assert_eq!(world.all_reduce_value(old, Sum)?, 11);
    Ok(())
}
