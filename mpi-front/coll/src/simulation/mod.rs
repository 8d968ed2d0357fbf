//! Runs the real algorithms on many ranks in one thread: with data, to check them, and with a cost
//! model, to time them on machines that the tests do not have.

mod checked;
mod forced;
mod model;
mod movement;
mod reduction;

use std::ops::Range;
use std::sync::Arc;

use checked::{Ranks, run, run_groups};
pub(crate) use forced::note_choice;

use crate::algorithms::select::Policy;
use crate::hierarchy::{Cpu, Hierarchy};
use crate::nodes::{Nodes, Placement};
use crate::values::lend;

/// Which node each rank is on.
#[derive(Clone, Copy, Debug)]
enum Layout {
    OneNode,
    Blocks(u32),
    Cyclic(u32),
    /// Two ranks at a time to each of so many nodes.
    Pairs(u32),
}

impl Layout {
    fn node_of(self, rank: u32) -> u32 {
        match self {
            Self::OneNode => 0,
            Self::Blocks(per_node) => rank / per_node,
            Self::Cyclic(nodes) => rank % nodes,
            Self::Pairs(nodes) => rank / 2 % nodes,
        }
    }

    /// With slots on every node, whose sockets have four cores, in two caches.
    fn with_slots(self) -> Setup {
        Setup { slots_every: Some(1), ..self.into() }
    }
}

/// The machine that a simulated job runs on.
#[derive(Clone, Copy, Debug)]
struct Setup {
    layout: Layout,
    /// Every so many nodes, one has slots.
    slots_every: Option<u32>,
    /// The cores of a cache, and of a socket.
    cores: [u32; 2],
    policy: Policy,
}

impl From<Layout> for Setup {
    fn from(layout: Layout) -> Self {
        Self { layout, slots_every: None, cores: [2, 4], policy: Policy::default() }
    }
}

/// What one rank knows of its group.
struct View {
    placement: Option<Placement>,
    hierarchy: Option<Hierarchy>,
    /// The ranks on its node.
    neighbors: Vec<u32>,
}

impl Setup {
    fn nodes(self, processes: Range<u32>) -> Option<Arc<Nodes>> {
        Nodes::several(processes.map(|process| self.layout.node_of(process))).map(Arc::new)
    }

    fn view(self, nodes: &Option<Arc<Nodes>>, rank: u32, size: u32) -> View {
        let placement = nodes.clone().map(|nodes| Placement::new(nodes, rank));
        let (node, own, subtree, neighbors): (_, _, _, Vec<_>) = match &placement {
            Some(at) => {
                let ranks = (0..at.local_size()).map(|index| at.nodes.members(at.node).get(index));
                (at.node, at.local_rank, at.local_subtree(rank), ranks.collect())
            }
            None => (0, rank, 0..size, (0..size).collect()),
        };
        let has_slots = neighbors.len() > 1 && self.slots_every.is_some_and(|it| node % it == 0);
        let hierarchy = has_slots.then(|| {
            let cpu = |core| Cpu { cache: core / self.cores[0], socket: core / self.cores[1] };
            let cpus: Vec<_> = (0..neighbors.len() as u32).map(cpu).collect();
            Hierarchy::new(&cpus, own, subtree, self.policy.is_oversubscribed)
        });
        View { placement, hierarchy, neighbors }
    }
}

/// Sizes on both sides of every threshold, on every kind of machine.
fn shapes() -> impl Iterator<Item = (u32, Setup)> {
    use Layout::{Blocks, Cyclic, OneNode, Pairs};
    let oversubscribed = Policy { is_oversubscribed: true, forced: None };
    let setups = [
        OneNode.into(),
        Blocks(4).into(),
        Blocks(6).into(),
        Cyclic(3).into(),
        OneNode.with_slots(),
        Setup { policy: oversubscribed, ..OneNode.with_slots() },
        Blocks(4).with_slots(),
        Setup { slots_every: Some(2), ..Blocks(6).into() },
        Pairs(2).with_slots(),
    ];
    let sizes = [1, 2, 3, 4, 5, 7, 8, 9, 12, 17, 33];
    sizes.into_iter().flat_map(move |size| setups.map(|setup| (size, setup)))
}
