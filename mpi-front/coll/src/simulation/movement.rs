//! The collectives that only move data.

use std::cell::Cell;

use super::{Layout, Ranks, Setup, lend, run, run_groups, shapes};
use crate::algorithms::{self, Direction, Lengths, Outgoing};
use crate::topology::{Cartesian, Dimension};
use crate::{Blocks, Root};

/// The block that one rank sends another.
fn block(from: u32, to: u32, len: usize) -> Vec<u32> {
    let mut words = vec![from << 16 | to; len];
    for (index, word) in words.iter_mut().enumerate().step_by(1 + len / 50) {
        *word ^= (index as u32) << 8;
    }
    words
}

fn joined(size: u32, part: impl Fn(u32) -> Vec<u32>) -> Vec<u32> {
    (0..size).map(part).collect::<Vec<_>>().concat()
}

/// Words in each rank's block: the same for all, or else 0 to 2.
fn len_of(rank: u32, even: Option<usize>) -> usize {
    even.unwrap_or(rank as usize % 3)
}

fn blocks(words: &mut [u32], size: u32, even: Option<usize>) -> Blocks {
    let lengths: Vec<_> = (0..size).map(|rank| 4 * len_of(rank, even) as u64).collect();
    even.map_or(Blocks::consecutive(&lend(words), &lengths), |_| Blocks::even(lend(words), size))
}

pub async fn check_broadcast(team: Ranks<'_>, len: usize, root: u32) {
    let mut data = block(team.rank, 0, len);
    algorithms::broadcast(&team, &lend(&mut data), root).await.unwrap();
    assert!(data == block(root, 0, len));
}

pub async fn check_gather_and_scatter(team: Ranks<'_>, even: Option<usize>, root: u32) {
    let lengths = even.map_or(Lengths::Varying, |_| Lengths::Equal);
    let part = |rank| block(rank, root, len_of(rank, even));
    let expected = (team.rank == root).then(|| joined(team.size, part));
    let mut all = expected.as_ref().map(|words| vec![0; words.len()]);
    let places = all.as_mut().map(|words| blocks(words, team.size, even));
    let mut own = part(team.rank);
    algorithms::gather_or_scatter(
        &team,
        (Direction::Gather, lengths),
        Some(&lend(&mut own)),
        places.as_ref(),
        root,
    )
    .await
    .unwrap();
    assert!(all == expected);
    own.fill(0);
    algorithms::gather_or_scatter(
        &team,
        (Direction::Scatter, lengths),
        Some(&lend(&mut own)),
        places.as_ref(),
        root,
    )
    .await
    .unwrap();
    assert!(own == part(team.rank));
}

pub async fn check_all_gather(team: Ranks<'_>, even: Option<usize>) {
    let part = |rank| block(rank, 0, len_of(rank, even));
    let (expected, mut own) = (joined(team.size, part), part(team.rank));
    let mut all = vec![0; expected.len()];
    let places = blocks(&mut all, team.size, even);
    let in_place = team.rank % 2 == 1;
    if in_place {
        places.block(team.rank).copy_from(&lend(&mut own));
    }
    algorithms::all_gather(&team, (!in_place).then_some(&lend(&mut own)), &places).await.unwrap();
    assert!(all == expected);
}

pub async fn check_all_to_all(team: Ranks<'_>, len: usize) {
    let (size, is_in_place) = (team.size, team.rank.is_multiple_of(3));
    let mut sent = joined(size, |to| block(team.rank, to, len));
    let mut received = if is_in_place { sent.clone() } else { vec![0; sent.len()] };
    let outgoing = (!is_in_place).then(|| Blocks::even(lend(&mut sent), size));
    let incoming = Blocks::even(lend(&mut received), size);
    algorithms::all_to_all(&team, outgoing.as_ref(), &incoming).await.unwrap();
    assert!(received == joined(size, |from| block(from, team.rank, len)));
}

/// Blocks are empty, short, or too long for a slot, and the same both ways, as "in place" needs.
pub async fn check_varying_all_to_all(team: Ranks<'_>, longest: usize) {
    let (size, is_in_place) = (team.size, team.rank.is_multiple_of(3));
    let len = |other: u32| [0, 1, longest, 7, 0][((other + team.rank) % 5) as usize];
    let lengths: Vec<_> = (0..size).map(|other| 4 * len(other) as u64).collect();
    let mut sent = joined(size, |to| block(team.rank, to, len(to)));
    let mut received = if is_in_place { sent.clone() } else { vec![0; sent.len()] };
    let outgoing = (!is_in_place).then(|| Blocks::consecutive(&lend(&mut sent), &lengths));
    let incoming = Blocks::consecutive(&lend(&mut received), &lengths);
    algorithms::all_to_all(&team, outgoing.as_ref(), &incoming).await.unwrap();
    assert!(received == joined(size, |from| block(from, team.rank, len(from))));
}

pub(super) fn check_barrier(size: u32, setup: Setup) {
    let arrived = Cell::new(0);
    run(size, setup, async |team| {
        for round in 1..=3 {
            arrived.set(arrived.get() + 1);
            algorithms::barrier(&team).await.unwrap();
            assert!(arrived.get() >= round * size);
        }
    });
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    let large = [Layout::OneNode, Layout::Blocks(20)].map(|it| [it.into(), it.with_slots()]);
    for (size, setup) in shapes().chain(large.concat().into_iter().map(|setup| (100, setup))) {
        check_barrier(size, setup);
    }
}

#[test]
fn a_broadcast_enters_each_node_once() {
    for (size, setup) in shapes() {
        for (len, root) in [(0, 0), (3, size - 1), (70_000, size / 2)] {
            let traffic = run(size, setup, async |team| check_broadcast(team, len, root).await);
            let other_nodes = (0..size).map(|rank| setup.layout.node_of(rank)).max().unwrap();
            assert_eq!(traffic.bytes_between_nodes, u64::from(other_nodes) * 4 * len as u64);
        }
    }
}

#[test]
fn gathers_and_scatters() {
    for (size, setup) in shapes() {
        run(size, setup, async |team| {
            for (even, root) in
                [(Some(0), 0), (Some(2), size - 1), (Some(200), size / 2), (None, size / 3)]
            {
                check_gather_and_scatter(team, even, root).await;
                check_all_gather(team, even).await;
            }
        });
    }
}

#[test]
fn an_all_gather_carries_each_block_to_each_node_once() {
    let traffic = run(15, Layout::Cyclic(3), async |team| check_all_gather(team, Some(10)).await);
    assert_eq!(traffic.bytes_between_nodes, 15 * 40 * 2);
}

#[test]
fn all_to_all_with_some_ranks_in_place() {
    for (size, len) in [(1, 2), (2, 300_000), (5, 100_000), (8, 0), (33, 3), (37, 40), (70, 1)] {
        for setup in [Layout::OneNode.into(), Layout::OneNode.with_slots()] {
            run(size, setup, async |team| check_all_to_all(team, len).await);
        }
    }
}

#[test]
fn only_the_long_blocks_of_a_varying_all_to_all_are_messages() {
    // Among 10 ranks, 818 words fill a block's share of a slot, and 18 blocks have the longest length.
    for (longest, messages) in [(3, 0), (818, 0), (819, 18)] {
        let check = async |team: Ranks<'_>| check_varying_all_to_all(team, longest).await;
        assert_eq!(run(10, Layout::OneNode.with_slots(), check).messages, messages);
    }
    for (size, setup) in shapes() {
        run(size, setup, async |team| check_varying_all_to_all(team, 1000).await);
    }
}

#[test]
fn an_all_to_all_sends_one_message_from_each_rank_to_each_other_node() {
    let traffic =
        run(24, Layout::Blocks(6).with_slots(), async |team| check_all_to_all(team, 50).await);
    assert_eq!((traffic.messages, traffic.bytes_between_nodes), (24 * 3, 24 * 18 * 200));
}

#[test]
fn a_sparse_exchange_takes_few_messages() {
    let records = |from: u32| [0, (from + 1) % 100, 0].map(|to| (to, [from, to]));
    let traffic = run(100, Layout::OneNode, async |team| {
        let arrived = algorithms::sparse_exchange(&team, records(team.rank).into_iter()).await;
        let expected = (0..100).flat_map(records).filter(|&(to, _)| to == team.rank);
        assert_eq!(arrived, expected.map(|(_, words)| words).collect::<Vec<_>>());
    });
    assert_eq!(traffic.messages, 100 * 2 * 7);
}

#[test]
fn in_a_short_ring_a_block_sent_down_comes_from_above() {
    for len in 1..=3 {
        run(len, Layout::OneNode, async |team| {
            let ring = Cartesian::new(vec![Dimension { len, periodic: true }], team.rank, len)
                .unwrap()
                .unwrap();
            let (mut sent, mut received) = ([2 * team.rank, 2 * team.rank + 1], [0_u32; 2]);
            let (outgoing, incoming) =
                (Blocks::even(lend(&mut sent), 2), Blocks::even(lend(&mut received), 2));
            algorithms::neighbor_exchange(
                &team,
                ring.neighbors(),
                Outgoing::Each(&outgoing),
                &incoming,
            )
            .await;
            assert_eq!(received, [2 * team.before(1) + 1, 2 * team.after(1)]);
        });
    }
}

#[test]
fn two_groups_of_unequal_size() {
    for sizes in [[1, 1], [1, 4], [5, 3], [40, 2]] {
        run_groups(sizes, Layout::Blocks(4), async |sides, group| {
            let (rank, others) = (sides.local.rank, sizes[1 - group]);
            sides.barrier().await.unwrap();

            let mut data = block(rank, group as u32, 5);
            let root = [if rank == 0 { Root::Here } else { Root::Elsewhere }, Root::Rank(0)][group];
            sides.broadcast(&lend(&mut data), root).await.unwrap();
            assert_eq!(data, block([rank, 0][group], 0, 5));

            let (mut own, mut all) =
                (block(rank, group as u32, 1 + group), vec![0; others as usize * (2 - group)]);
            sides.all_gather(&lend(&mut own), &Blocks::even(lend(&mut all), others)).await.unwrap();
            assert_eq!(all, joined(others, |from| block(from, 1 - group as u32, 2 - group)));

            let (mut sent, mut received) =
                (joined(others, |to| block(rank, to, 2)), vec![0; 2 * others as usize]);
            let outgoing = Blocks::even(lend(&mut sent), others);
            sides
                .exchange(Outgoing::Each(&outgoing), &Blocks::even(lend(&mut received), others))
                .await
                .unwrap();
            assert_eq!(received, joined(others, |from| block(from, rank, 2)));
        });
    }
}

#[test]
fn four_thousand_ranks_need_few_messages_each() {
    const SIZE: u32 = 4096;
    let ranks: Vec<_> = (0..SIZE).collect();
    let traffic = run(SIZE, Layout::Blocks(64), async |team| {
        algorithms::barrier(&team).await.unwrap();
        check_broadcast(team, 4, 1000).await;
        check_gather_and_scatter(team, Some(1), 77).await;
        let (mut own, mut all) = ([team.rank], vec![0_u32; SIZE as usize]);
        algorithms::all_gather(
            &team.range(0..SIZE),
            Some(&lend(&mut own)),
            &Blocks::even(lend(&mut all), SIZE),
        )
        .await
        .unwrap();
        assert!(all == ranks);
    });
    assert!(traffic.messages < 20 * u64::from(SIZE), "{traffic:?}");
}
