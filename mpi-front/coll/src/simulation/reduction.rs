//! Reductions follow the tree exactly, whatever else varies.

use std::sync::Arc;

use muster_datatype::{Datatype, Primitive};
use muster_reduce::Op;

use super::{Layout, Ranks, Setup, lend, run, run_groups, shapes};
use crate::algorithms::select::{Algorithm, Policy};
use crate::memory::Span;
use crate::sequence::Kind;
use crate::{Combiner, algorithms, tree};

/// An operation on 8-byte elements, and the same on one element.
pub struct Case {
    combiner: Combiner,
    on_one: fn(u64, u64) -> u64,
}

/// Neither commutative nor associative, so the result spells out the order.
fn scramble(left: u64, right: u64) -> u64 {
    (left.rotate_left(17) ^ right).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn scramble_all(input: *const u8, in_out: *mut u8, count: u64) {
    for index in 0..count as usize {
        let (left, right) =
            (input.cast::<u64>().wrapping_add(index), in_out.cast::<u64>().wrapping_add(index));
        // SAFETY: both hold `count` aligned elements.
        unsafe { *right = scramble(*left, *right) };
    }
}

pub fn cases() -> [Case; 2] {
    let sum = Combiner::predefined(Op::Sum, &Datatype::from(Primitive::F64)).unwrap();
    [
        Case {
            combiner: Combiner::user(&Datatype::from(Primitive::U64), Arc::new(scramble_all), 8),
            on_one: scramble,
        },
        Case {
            combiner: sum,
            on_one: |left, right| (f64::from_bits(left) + f64::from_bits(right)).to_bits(),
        },
    ]
}

/// Vectors repeat with this period, which divides no piece.
const PERIOD: usize = 7;

/// Doubles of very different sizes, whose sum depends on the order.
fn element(rank: u32, index: usize) -> u64 {
    let mut random = fastrand::Rng::with_seed(u64::from(rank) << 8 | index as u64);
    ((random.f64() - 0.5) * f64::from(random.u32(..) >> random.u32(..32))).to_bits()
}

fn repeated(len: usize, value: impl Fn(usize) -> u64) -> Vec<u64> {
    let mut values =
        (0..PERIOD.min(len)).map(value).collect::<Vec<_>>().repeat(len.div_ceil(PERIOD));
    values.truncate(len);
    values
}

fn input(rank: u32, len: usize) -> Vec<u64> {
    repeated(len, |index| element(rank, index))
}

pub fn total(case: &Case, size: u32, len: usize) -> Vec<u64> {
    repeated(len, |index| {
        let mut values: Vec<_> = (0..size).map(|rank| element(rank, index)).collect();
        let Ok(()) = tree::fold::<std::convert::Infallible>(0..size, &mut |left, right| {
            values[right as usize] = (case.on_one)(values[left as usize], values[right as usize]);
            Ok(())
        });
        values[size as usize - 1]
    })
}

/// Runs `step` from this rank's input, in place on every third rank, and returns the output.
async fn outcome(
    team: Ranks<'_>,
    len: usize,
    step: impl AsyncFnOnce(Span<'_>, Span<'_>),
) -> Vec<u64> {
    let in_place = team.rank % 3 == 1;
    let mut own = input(team.rank, len);
    let mut result = if in_place { own.clone() } else { vec![0; len] };
    let (from, into) = (lend(if in_place { &mut result } else { &mut own }), lend(&mut result));
    step(Span::of(&from).unwrap(), Span::of(&into).unwrap()).await;
    assert!(own == input(team.rank, len), "the input was changed");
    result
}

pub async fn check_reductions(team: Ranks<'_>, Case { combiner, .. }: &Case, expected: &[u64]) {
    let len = expected.len();
    let all = outcome(team, len, async |from, into| {
        algorithms::all_reduce(&team, from, into, combiner).await.unwrap()
    });
    assert!(all.await == expected, "all_reduce of {len} on {}", team.size);
    for root in [0, team.size * 2 / 3] {
        let here = team.rank == root;
        let step = async |from: Span<'_>, into: Span<'_>| {
            algorithms::reduce(&team, from, here.then_some(into), combiner, root).await.unwrap()
        };
        assert!(
            outcome(team, len, step).await == expected || !here,
            "reduce of {len} on {}",
            team.size
        );
    }
}

#[test]
fn the_bits_depend_on_the_number_of_ranks_alone() {
    for case in cases() {
        for (size, setup) in shapes() {
            for len in [0, 1, 100, 2100] {
                let expected = total(&case, size, len);
                run(size, setup, async |team| check_reductions(team, &case, &expected).await);
            }
        }
    }
}

#[test]
fn the_same_for_vectors_that_take_many_segments() {
    let ([case, _], policy) = (cases(), Policy { is_oversubscribed: true, forced: None });
    let shared_cores = Setup { policy, ..Layout::OneNode.with_slots() };
    for (size, setup) in [(2, Layout::OneNode.with_slots()), (8, shared_cores), (19, shared_cores)]
    {
        let expected = total(&case, size, 33_001);
        run(size, setup, async |team| check_reductions(team, &case, &expected).await);
    }
}

#[test]
fn a_users_operation_cannot_spoil_a_slot() {
    let spoiling = Arc::new(|input: *const u8, in_out: *mut u8, count: u64| {
        scramble_all(input, in_out, count);
        // SAFETY: it holds `count` elements.
        unsafe { input.cast_mut().write_bytes(0, 8 * count as usize) };
    });
    let combiner = Combiner::user(&Datatype::from(Primitive::U64), spoiling, 8);
    let case = Case { combiner, on_one: scramble };
    for forced in [None, Some(Algorithm::SharedExchange), Some(Algorithm::SharedDirect)] {
        let policy = Policy { is_oversubscribed: true, forced };
        for (size, len) in [(2, 1), (7, 100), (19, 2100)] {
            let expected = total(&case, size, len);
            let setup = Setup { policy, ..Layout::OneNode.with_slots() };
            run(size, setup, async |team| check_reductions(team, &case, &expected).await);
        }
    }
}

#[test]
fn an_element_may_be_longer_than_a_slot() {
    const WORDS: usize = 5000;
    let whole = Arc::new(|input: *const u8, in_out: *mut u8, count: u64| {
        scramble_all(input, in_out, count * WORDS as u64);
    });
    let element = Datatype::from(Primitive::U64).contiguous(WORDS as u64).unwrap();
    let case = Case { combiner: Combiner::user(&element, whole, 8), on_one: scramble };
    let (policy, expected) =
        (Policy { is_oversubscribed: true, forced: None }, total(&case, 5, 2 * WORDS));
    let setup = Setup { policy, ..Layout::OneNode.with_slots() };
    run(5, setup, async |team| check_reductions(team, &case, &expected).await);
}

#[test]
fn the_same_on_four_thousand_ranks() {
    let [case, _] = cases();
    for (size, setup) in [(4096, Layout::Blocks(48)), (4095, Layout::Cyclic(64))] {
        let expected = total(&case, size, 2);
        let traffic = run(size, setup, async |team| check_reductions(team, &case, &expected).await);
        assert!(traffic.messages < 16 * u64::from(size), "{traffic:?}");
    }
}

#[test]
fn an_all_reduce_sends_about_two_vectors_from_each_node() {
    let [_, case] = cases();
    for len in [100, 4096] {
        let traffic = run(32, Layout::Blocks(8), async |team| {
            outcome(team, len, async |from, into| {
                algorithms::all_reduce(&team, from, into, &case.combiner).await.unwrap()
            })
            .await;
        });
        assert!(traffic.bytes_between_nodes <= 4 * 2 * 8 * len as u64, "{traffic:?}");
    }
}

/// Two of every three ranks get a share, of one or two `unit`s.
pub async fn check_reduce_scatter(team: Ranks<'_>, case: &Case, unit: u64) {
    let lengths: Vec<_> = (0..team.size).map(|rank| u64::from((rank + 1) % 3) * 8 * unit).collect();
    let expected = total(case, team.size, lengths.iter().sum::<u64>() as usize / 8);
    let start = lengths[..team.rank as usize].iter().sum::<u64>() as usize;
    let end = start + lengths[team.rank as usize] as usize;
    let step = async |from: Span<'_>, into: Span<'_>| {
        let share = into.slice(start..end);
        algorithms::reduce_scatter(&team, from, share, &lengths, &case.combiner).await.unwrap();
    };
    let work = outcome(team, expected.len(), step).await;
    assert!(work[start / 8..end / 8] == expected[start / 8..end / 8]);
}

pub async fn check_integer_scan(team: Ranks<'_>, len: usize) {
    let sum = Combiner::predefined(Op::Sum, &Datatype::from(Primitive::U64)).unwrap();
    let step = async |from: Span<'_>, into: Span<'_>| {
        algorithms::scan_as(Kind::Scan, &team, from, into, &sum).await.unwrap()
    };
    let prefix =
        |index| (0..=team.rank).map(|rank| element(rank, index)).fold(0, u64::wrapping_add);
    assert!(outcome(team, len, step).await == repeated(len, prefix));
}

#[test]
fn uneven_shares_of_the_same_bits() {
    for case in cases() {
        for (size, unit) in [(1, 5), (2, 3000), (5, 1), (6, 700), (16, 300)] {
            for setup in [Layout::OneNode.into(), Layout::OneNode.with_slots()] {
                run(size, setup, async |team| check_reduce_scatter(team, &case, unit).await);
            }
        }
    }
}

#[test]
fn scans_keep_the_ranks_in_order() {
    /// Composes the maps `x * high + low`: associative, but not commutative.
    fn compose(left: u64, right: u64) -> u64 {
        let scaled = |part: u64| (part as u32).wrapping_mul((right >> 32) as u32);
        u64::from(scaled(left >> 32)) << 32 | u64::from(scaled(left).wrapping_add(right as u32))
    }
    let function = Arc::new(|left: *const u8, right: *mut u8, _: u64| {
        // SAFETY: each holds one aligned element.
        unsafe { *right.cast() = compose(*left.cast(), *right.cast()) };
    });
    let combiner = Combiner::user(&Datatype::from(Primitive::U64), function, 8);
    let prefix = |end: u32| (0..end).map(|rank| element(rank, 0)).reduce(compose);
    for size in 1..20 {
        run(size, Layout::OneNode, async |team| {
            let step = async |from: Span<'_>, into: Span<'_>| {
                algorithms::scan_as(Kind::Scan, &team, from, into, &combiner).await.unwrap()
            };
            assert_eq!(outcome(team, 1, step).await, [prefix(team.rank + 1).unwrap()]);
            let step = async |from: Span<'_>, into: Span<'_>| {
                algorithms::scan_as(Kind::ExclusiveScan, &team, from, into, &combiner)
                    .await
                    .unwrap()
            };
            assert_eq!(outcome(team, 1, step).await, [prefix(team.rank).unwrap_or(0)]);
        });
    }
}

#[test]
fn each_group_gets_the_total_of_the_other() {
    let [case, _] = cases();
    for sizes in [[1, 1], [3, 6], [12, 2]] {
        run_groups(sizes, Layout::Blocks(4), async |sides, group| {
            let (rank, expected) = (sides.local.rank as usize, total(&case, sizes[1 - group], 12));
            let (mut own, mut result) = (input(rank as u32, 12), vec![0_u64; 12]);
            let own = lend(&mut own);
            sides
                .all_reduce(Span::of(&own).unwrap(), &lend(&mut result), &case.combiner)
                .await
                .unwrap();
            assert_eq!(result, expected);

            let each = 12 / sizes[group] as usize;
            let (lengths, mut share) =
                (vec![8 * each as u64; sizes[group] as usize], vec![0_u64; each]);
            sides
                .reduce_scatter(
                    Span::of(&own).unwrap(),
                    &lend(&mut share),
                    &lengths,
                    &case.combiner,
                )
                .await
                .unwrap();
            assert_eq!(share, expected[rank * each..][..each]);
        });
    }
}
