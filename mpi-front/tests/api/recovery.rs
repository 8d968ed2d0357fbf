//! Going on after a death.

use muster_mpi::{Communicator, ErrorClass, Result};

use crate::class_of;

#[muster_mpi::test(ranks = 3, fault_tolerant)]
fn a_death_disturbs_an_agreement_until_it_is_acknowledged(world: &Communicator) -> Result<()> {
    assert!(muster_mpi::is_fault_tolerant());
    world.agree(0)?;
    if world.rank() == 1 {
        std::process::exit(1);
    }
    assert_eq!(class_of(world.receive_value::<u8>(1, 0)), Some(ErrorClass::ProcFailed));
    assert_eq!(world.failed()?.size(), 1);
    assert_eq!(class_of(world.agree(1)), Some(ErrorClass::ProcFailed));
    assert_eq!(world.acknowledge(3)?, 1);
    assert_eq!(world.agree(4 | 1 << world.rank())?, 4);
    assert_eq!(world.shrink()?.all_gather(&[world.rank()])?, [0, 2]);
    Ok(())
}

#[muster_mpi::test(ranks = 3)]
fn a_revocation_ends_the_waits_of_other_ranks(world: &Communicator) -> Result<()> {
    assert!(!muster_mpi::is_fault_tolerant() && !world.is_revoked()?);
    world.agree(0)?;
    if world.rank() == 2 {
        world.revoke()?;
    }
    assert_eq!(class_of(world.receive_value::<u8>(2, 0)), Some(ErrorClass::Revoked));
    assert!(world.is_revoked()?);
    world.shrink()?.barrier()
}

#[muster_mpi::test(ranks = 2, fault_tolerant)]
#[should_panic = "the second rank gives up"]
fn a_panic_still_ends_the_job(world: &Communicator) -> Result<()> {
    assert!(world.rank() != 1, "the second rank gives up");
    world.barrier()
}
