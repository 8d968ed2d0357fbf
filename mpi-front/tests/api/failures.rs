//! One rank's failure ends the job, and the test fails with the cause.

use muster_mpi::{Communicator, Result, Window};

#[muster_mpi::test(ranks = 3)]
#[should_panic = "the second rank gives up"]
fn a_panic_beside_an_open_window(world: &Communicator) -> Result<()> {
    let _window = Window::<u8>::new(world, 1)?;
    assert!(world.rank() != 1, "the second rank gives up");
    world.barrier()
}

#[muster_mpi::test]
#[should_panic = "there is no rank 7 among 2"]
fn an_error_while_the_other_waits(world: &Communicator) -> Result<()> {
    if world.rank() == 0 { world.send(&[1], 7, 0) } else { world.barrier() }
}

#[muster_mpi::test]
#[should_panic = "deadlock"]
fn collectives_that_do_not_match(world: &Communicator) -> Result<()> {
    if world.rank() == 0 { world.all_gather(&[1]).map(drop) } else { world.barrier() }
}

#[muster_mpi::test]
#[should_panic = "<SIGSEGV, a null pointer>"]
fn a_crash_shows_its_stack(world: &Communicator) -> Result<()> {
    if world.rank() == 1 {
        // SAFETY: it is not: nothing is mapped there.
        unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
    }
    world.barrier()
}

#[muster_mpi::test(ranks = 1)]
#[should_panic = "has overflowed its stack"]
fn a_crash_by_overflow_is_still_named_by_rust(_: &Communicator) -> Result<()> {
    fn descend(room: &[u8; 1000]) -> u8 {
        if room[0] > 0 { 0 } else { descend(&std::hint::black_box(*room)) + 1 }
    }
    descend(&[0; _]);
    Ok(())
}
