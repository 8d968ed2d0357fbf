//! Solves the temperatures along a rod by Jacobi's method, while ranks die. Run it with
//! `mpiexec --with-ft ulfm -n 4 survivors`.
//!
//! Each rank updates a share of the cells, and keeps a copy of all. A step counts once the survivors
//! agree that it has reached them all. If not, they share out the cells again and repeat it.

use muster_mpi::{Communicator, Result};

const CELLS: usize = 16;
const STEPS: usize = 1000;

/// The rod after one more step. Its ends are held at 0 and 1.
fn step(team: &Communicator, rod: &[f64]) -> Result<Vec<f64>> {
    let share = CELLS * team.rank() / team.size()..CELLS * (team.rank() + 1) / team.size();
    let next = |cell: usize| match cell {
        0 => 0.0,
        _ if cell == CELLS - 1 => 1.0,
        _ => (rod[cell - 1] + rod[cell + 1]) / 2.0,
    };
    Ok(team.all_gather_varying(&Vec::from_iter(share.map(next)))?.concat())
}

/// `None` if a death has spoilt the step on any rank. All survivors get the same answer.
fn agreed_step(team: &Communicator, rod: &[f64]) -> Result<Option<Vec<f64>>> {
    let next = match step(team, rod) {
        // Others may be waiting for this rank, and not for the dead one.
        Err(error) if error.is_failure() => team.revoke().map(|()| None)?,
        outcome => Some(outcome?),
    };
    match team.agree(next.is_some().into()) {
        Err(error) if error.is_failure() => Ok(None),
        all_have_it => Ok(if all_have_it? == 1 { next } else { None }),
    }
}

/// Gives the survivors, and the rod. Every even rank but the last dies on the way.
fn solve(world: &Communicator) -> Result<(Communicator, Vec<f64>)> {
    let is_doomed = world.rank().is_multiple_of(2) && world.rank() + 1 < world.size();
    // This copies the world like `duplicate`, but no death can make it fail.
    let (mut team, mut rod, mut done) = (world.shrink()?, vec![0.0; CELLS], 0);
    while done < STEPS {
        if is_doomed && muster_mpi::is_fault_tolerant() && done == 10 + 7 * world.rank() {
            std::process::exit(1);
        }
        match agreed_step(&team, &rod)? {
            Some(next) => (rod, done) = (next, done + 1),
            None => team = team.shrink()?,
        }
    }
    Ok((team, rod))
}

/// How far it is from the straight line that is the exact answer.
fn error(rod: &[f64]) -> f64 {
    let exact = |cell: usize| cell as f64 / (CELLS - 1) as f64;
    rod.iter().enumerate().map(|(cell, it)| (it - exact(cell)).abs()).fold(0.0, f64::max)
}

fn main() {
    muster_mpi::run(|world| {
        let (team, rod) = solve(world)?;
        if team.rank() == 0 {
            let (left, all) = (team.size(), world.size());
            println!("{left} of {all} ranks have finished, with an error of {:.1e}", error(&rod));
        }
        Ok(())
    });
}

#[muster_mpi::test(ranks = [2, 5], fault_tolerant)]
fn the_survivors_find_the_answer(world: &Communicator) {
    let (team, rod) = solve(world).unwrap();
    assert_eq!((team.size(), rod.len()), (world.size().div_ceil(2), CELLS));
    assert!(error(&rod) < 1e-8);
}
