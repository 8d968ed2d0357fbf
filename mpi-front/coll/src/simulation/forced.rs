//! Every algorithm gives the same results, wherever `MUSTER_ALGORITHM` can make it run.

use std::cell::RefCell;
use std::collections::BTreeSet;

use muster_rte::settings::{Settings, TABLE};

use super::movement::*;
use super::reduction::*;
use super::{Layout, Setup, run};
use crate::algorithms::select::{Algorithm, Policy};
use crate::sequence::Kind;

thread_local! {
    static CHOSEN: RefCell<BTreeSet<(usize, usize)>> = const { RefCell::new(BTreeSet::new()) };
}

pub(crate) fn note_choice(kind: Kind, algorithm: Algorithm) {
    CHOSEN.with_borrow_mut(|chosen| chosen.insert((algorithm as usize, kind as usize)));
}

/// The collectives that have an algorithm.
fn users(algorithm: Algorithm) -> &'static [Kind] {
    use Kind::*;
    match algorithm {
        Algorithm::Hierarchical => {
            &[Barrier, Broadcast, Gather, Scatter, AllGather, AllToAll, Reduce, AllReduce]
        }
        Algorithm::MultiLeader => &[AllGather, AllReduce],
        Algorithm::SharedTree => &[Broadcast, Reduce, AllReduce, ReduceScatter],
        Algorithm::SharedExchange => &[Barrier, AllGather, AllReduce],
        Algorithm::SharedDirect => {
            &[Gather, Scatter, AllGather, AllToAll, Reduce, AllReduce, ReduceScatter]
        }
        Algorithm::Linear => &[Gather, Scatter],
        Algorithm::Pairwise | Algorithm::Bruck => &[AllGather, AllToAll],
        Algorithm::Binomial => &[Gather, Scatter, Reduce],
        Algorithm::PipelinedTree | Algorithm::ScatterAllgather => &[Broadcast],
        Algorithm::RecursiveDoubling => &[Barrier, AllReduce, ReduceScatter, Scan],
        Algorithm::Rabenseifner => &[Reduce, AllReduce, ReduceScatter],
        Algorithm::Ring => &[AllGather],
        Algorithm::Chain => &[Scan],
    }
}

async fn check(team: super::Ranks<'_>, kind: Kind, is_long: bool) {
    // Long data takes several slots, and several segments.
    let (root, words, block) =
        (team.size * 2 / 3, if is_long { 9000 } else { 20 }, if is_long { 9000 } else { 3 });
    match kind {
        Kind::Broadcast => check_broadcast(team, 2 * words, root).await,
        Kind::Gather => check_gather_and_scatter(team, Some(block), root).await,
        Kind::AllGather => {
            check_all_gather(team, Some(block)).await;
            check_all_gather(team, None).await;
        }
        Kind::AllToAll => {
            check_all_to_all(team, block / 3).await;
            check_varying_all_to_all(team, block).await;
        }
        Kind::Scan => check_integer_scan(team, words).await,
        Kind::Reduce | Kind::AllReduce | Kind::ReduceScatter => {
            for case in cases() {
                match kind {
                    Kind::ReduceScatter => {
                        check_reduce_scatter(team, &case, block as u64 / 3).await
                    }
                    _ => check_reductions(team, &case, &total(&case, team.size, words)).await,
                }
            }
        }
        _ => {}
    }
}

#[test]
fn every_algorithm_runs_and_is_right() {
    use Layout::{Blocks, Cyclic, OneNode};
    let machines = [
        (2, OneNode),
        (7, OneNode),
        (19, OneNode),
        (12, Blocks(4)),
        (11, Blocks(3)),
        (8, Cyclic(3)),
    ];
    for &algorithm in Algorithm::ALL {
        CHOSEN.take();
        for (size, layout) in machines {
            let policy = Policy { is_oversubscribed: false, forced: Some(algorithm) };
            let setup = Setup { policy, ..layout.with_slots() };
            check_barrier(size, setup);
            run(size, setup, async |team| {
                for &kind in users(algorithm) {
                    check(team, kind, false).await;
                    if size < 12 {
                        check(team, kind, true).await;
                    }
                }
            });
        }
        for &kind in users(algorithm) {
            let has_run =
                CHOSEN.with_borrow(|it| it.contains(&(algorithm as usize, kind as usize)));
            assert!(has_run, "{algorithm:?} never ran for {kind:?}");
        }
    }
}

#[test]
fn the_setting_takes_just_these_names() {
    for algorithm in Algorithm::ALL {
        let look_up = |name: &str| (name == "MUSTER_ALGORITHM").then(|| algorithm.name().into());
        assert_eq!(Settings::read(look_up).unwrap().algorithm.name(), Some(algorithm.name()));
    }
    let setting = TABLE.iter().find(|setting| setting.name == "MUSTER_ALGORITHM").unwrap();
    assert_eq!(setting.values.split(',').count(), Algorithm::ALL.len());
}
