//! Computes pi as the area under 4 / (1 + x²) between 0 and 1.

use muster_mpi::op::Sum;
use muster_mpi::{Communicator, Result};

const STRIPS: usize = 1_000_000;

fn pi(world: &Communicator) -> Result<f64> {
    let own_strips = (world.rank()..STRIPS).step_by(world.size());
    let middles = own_strips.map(|strip| (strip as f64 + 0.5) / STRIPS as f64);
    let heights: f64 = middles.map(|x| 4.0 / (1.0 + x * x)).sum();
    world.all_reduce_value(heights / STRIPS as f64, Sum)
}

fn main() {
    muster_mpi::run(|world| {
        let pi = pi(world)?;
        if world.rank() == 0 {
            let error = (pi - std::f64::consts::PI).abs();
            println!(
                "{} ranks found that pi is {pi:.12}, which is off by {error:.1e}",
                world.size()
            );
        }
        Ok(())
    });
}

#[muster_mpi::test(ranks = [1, 4])]
fn twelve_digits_are_right(world: &Communicator) {
    assert!((pi(world).unwrap() - std::f64::consts::PI).abs() < 1e-12);
}
