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
