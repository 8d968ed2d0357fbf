//! Sorts stars by brightness across all ranks, with a sample sort.

use muster_mpi::{Communicator, Element, Result};

const STARS_PER_RANK: usize = 20_000;
const SAMPLES_PER_RANK: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Star {
    magnitude: f64,
    number: u32,
}

fn observe(rank: usize) -> Vec<Star> {
    let mut random = fastrand::Rng::with_seed(rank as u64);
    let numbers = rank * STARS_PER_RANK..(rank + 1) * STARS_PER_RANK;
    numbers
        .map(|number| Star { magnitude: 20.0 * random.f64().powf(0.2), number: number as u32 })
        .collect()
}

fn sort_locally(stars: &mut [Star]) {
    stars.sort_by(|a, b| a.magnitude.total_cmp(&b.magnitude));
}

/// Leaves the brightest stars on rank 0, the next on rank 1, and so on.
fn sort(world: &Communicator, mut stars: Vec<Star>) -> Result<Vec<Star>> {
    let mut samples = world.all_gather(&stars[..SAMPLES_PER_RANK])?;
    sort_locally(&mut samples);
    sort_locally(&mut stars);
    let mut rest = &stars[..];
    let mut buckets = Vec::new();
    for limit in samples.iter().step_by(SAMPLES_PER_RANK).skip(1) {
        let bucket;
        (bucket, rest) =
            rest.split_at(rest.partition_point(|star| star.magnitude < limit.magnitude));
        buckets.push(bucket);
    }
    buckets.push(rest);
    let mut own = world.all_to_all_varying(&buckets)?.concat();
    sort_locally(&mut own);
    Ok(own)
}

fn main() {
    muster_mpi::run(|world| {
        let stars = sort(world, observe(world.rank()))?;
        println!("rank {} has {} stars, starting with {:?}", world.rank(), stars.len(), stars[0]);
        Ok(())
    });
}

#[muster_mpi::test(ranks = [1, 3])]
fn one_rank_alone_finds_the_same_order(world: &Communicator) -> Result<()> {
    if let Some(parts) = world.gather_varying(&sort(world, observe(world.rank()))?, 0)? {
        let mut expected: Vec<_> = (0..world.size()).flat_map(observe).collect();
        sort_locally(&mut expected);
        assert!(parts.concat() == expected);
    }
    Ok(())
}
