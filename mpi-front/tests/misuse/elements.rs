//! A message may hold any bits, and only a struct of numbers is safe from them.

use muster_mpi::Element;

#[derive(Clone, Copy, Element)]
enum Choice {
    Yes,
    No,
}

#[derive(Clone, Copy, Element)]
union Either {
    whole: u32,
    real: f32,
}

#[muster_mpi::test(processes = 2)]
fn misspelt(_: &muster_mpi::Communicator) {}

fn main() {}
