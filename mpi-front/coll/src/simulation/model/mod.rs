//! Times the real algorithms on a modelled machine with 128 ranks a node, and compares each
//! critical path with its lower bound. `docs/performance.md` has the table.
#![cfg(target_pointer_width = "64")]

mod link;
mod machine;

use std::cell::RefCell;
use std::sync::OnceLock;
use std::task::{Context, Waker};

use link::{Timed, World};
use machine::{CACHE_BYTES, CACHE_CORES, NODE_CORES, SOCKET_CORES, lower_bound, output_bytes};
use muster_datatype::{Datatype, Primitive};
use muster_reduce::Op;

use super::{Layout, Setup};
use crate::memory::Span;
use crate::sequence::Kind;
use crate::team::{Common, Team};
use crate::{Blocks, Combiner, algorithms};

/// A collective, the bytes of its vector or of each block, and the most nodes that are simulated.
const CASES: [(Kind, u64, u32); 9] = [
    (Kind::Barrier, 0, 1024),
    (Kind::Broadcast, 8, 1024),
    (Kind::Broadcast, 4 << 20, 64),
    (Kind::AllReduce, 8, 1024),
    (Kind::AllReduce, 4 << 20, 16),
    (Kind::AllGather, 64, 256),
    (Kind::AllGather, 16 << 10, 16),
    (Kind::AllToAll, 64, 16),
    (Kind::AllToAll, 16 << 10, 16),
];
const NODES: [u32; 7] = [1, 2, 4, 16, 64, 256, 1024];

/// The time at which the last rank leaves a call that all enter at once.
fn simulate(kind: Kind, bytes: u64, nodes: u32) -> f64 {
    let (size, len) = (nodes * NODE_CORES, output_bytes(kind, bytes, nodes));
    let setup =
        Setup { cores: [CACHE_CORES, SOCKET_CORES], ..Layout::Blocks(NODE_CORES).with_slots() };
    let (world, table) =
        (&RefCell::new(World::new(nodes, len >= CACHE_BYTES)), &setup.nodes(0..size));
    let sum = &Combiner::predefined(Op::Sum, &Datatype::from(Primitive::F64)).unwrap();
    // SAFETY: the link never follows an address.
    let span = |address: usize| unsafe {
        Span::at(std::ptr::without_provenance_mut(address), len as usize)
    };
    let (input, output) = (span(1 << 60), span(1 << 61));
    let start = |rank| async move {
        let view = setup.view(table, rank, size);
        let (link, hierarchy) = (Timed { world, rank }, view.hierarchy.as_ref());
        let common = Common { link, hierarchy, policy: setup.policy, fault: OnceLock::new() };
        let team = Team::new(&common, rank, size, view.placement.as_ref());
        let [sent, received] = [input, output].map(|all| Blocks::even(all.buffer(), size));
        let outcome = match kind {
            Kind::Barrier => Box::pin(algorithms::barrier(&team)).await,
            Kind::Broadcast => Box::pin(algorithms::broadcast(&team, &output.buffer(), 0)).await,
            Kind::AllReduce => Box::pin(algorithms::all_reduce(&team, input, output, sum)).await,
            Kind::AllGather => {
                Box::pin(algorithms::all_gather(&team, Some(&sent.block(0)), &received)).await
            }
            _ => Box::pin(algorithms::all_to_all(&team, Some(&sent), &received)).await,
        };
        outcome.and(team.outcome()).unwrap();
    };
    let mut ranks: Vec<_> = (0..size).map(|rank| Some(Box::pin(start(rank)))).collect();
    let next = || world.borrow_mut().next_rank();
    while let Some(rank) = next() {
        let mut context = Context::from_waker(Waker::noop());
        ranks[rank as usize].take_if(|future| future.as_mut().poll(&mut context).is_ready());
    }
    assert!(ranks.iter().all(Option::is_none), "deadlock in {kind:?} on {nodes} nodes");
    world.borrow().latest()
}

/// Continues the line through two simulated times: over the number of nodes where the data grows
/// with it, and otherwise over its logarithm.
fn extrapolate(kind: Kind, [(a, at_a), (b, at_b)]: [(u32, f64); 2], nodes: u32) -> f64 {
    let grows = matches!(kind, Kind::AllGather | Kind::AllToAll);
    let scale = |nodes: u32| if grows { f64::from(nodes) } else { f64::from(nodes).log2() };
    at_b + (at_b - at_a).max(0.0) * (scale(nodes) - scale(b)) / (scale(b) - scale(a))
}

fn spell(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| nanoseconds >= scale).unwrap();
    let digits = usize::from(nanoseconds < 10.0 * scale);
    format!("{:.digits$} {unit}", nanoseconds / scale)
}

/// `MODEL_NODES=1024` makes this check and print the whole table.
#[test]
fn each_collective_is_near_its_bound() {
    let most = std::env::var("MODEL_NODES").map_or(2, |nodes| nodes.parse().unwrap());
    let mut all_hold = true;
    for (kind, bytes, most_simulated) in CASES {
        let (mut line, mut known) =
            (format!("| {kind:?} | {bytes} |").to_lowercase(), [(0, 0.0); 2]);
        for nodes in NODES.into_iter().filter(|&nodes| nodes <= most) {
            let (time, mark) = if nodes <= most_simulated {
                known = [known[1], (nodes, simulate(kind, bytes, nodes))];
                (known[1].1, "")
            } else {
                (extrapolate(kind, known, nodes), "\\*")
            };
            let ratio = time / lower_bound(kind, bytes, nodes);
            line += &format!(" {}{mark} ({ratio:.2}) |", spell(time));
            all_hold &= (1.0..=2.0).contains(&ratio);
        }
        println!("{line}");
    }
    assert!(all_hold);
}
