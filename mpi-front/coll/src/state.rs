//! What a communicator remembers for its collectives: where its ranks are, and their slots.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use muster_engine::{Comm, Result, SlotGroup};

use crate::algorithms;
use crate::algorithms::select::{Algorithm, Policy};
use crate::blocks::Blocks;
use crate::engine_link::EngineLink;
use crate::hierarchy::{Cpu, Hierarchy};
use crate::nodes::{Nodes, Placement};
use crate::sequence::{Kind, Sequences};
use crate::team::Team;
use crate::values::lend;

/// A communicator that lives for only a few calls never pays for slots.
const CALLS_BEFORE_SLOTS: u32 = 8;
/// Setting them up makes a node's ranks wait for each other. So a call that would not wait otherwise,
/// such as a broadcast, does it only this late.
const CALLS_BEFORE_ANY_WILL_DO: u32 = 64;
/// If a rank had no slots left, the ranks try again after so many calls.
const CALLS_BETWEEN_TRIES: u32 = 1024;

pub(crate) struct CommState {
    /// Of the caller's own group. `None` on one node.
    pub placement: Option<Placement>,
    /// Whether the group has other ranks on this node, which shared memory reaches.
    pub may_have_slots: bool,
    pub policy: Policy,
    pub sequences: Sequences,
    pub blocking_slots: LazySlots,
    pub nonblocking_slots: LazySlots,
}

impl CommState {
    #[inline]
    pub fn of(comm: &Comm) -> &Self {
        comm.cache(|| Self::new(comm, nodes_of(comm).map(Arc::new)))
    }

    /// Spares a `copy` of `comm` the table of nodes.
    pub fn inherit(comm: &Comm, copy: &Comm) {
        let nodes = Self::of(comm).placement.as_ref().map(|at| at.nodes.clone());
        copy.cache(|| Self::new(copy, nodes));
    }

    fn new(comm: &Comm, nodes: Option<Arc<Nodes>>) -> Self {
        let placement = nodes.map(|nodes| Placement::new(nodes, comm.rank()));
        let (members, count) = match &placement {
            Some(at) => (at.nodes.members(at.node), at.local_size()),
            None => (0.into(), comm.size()),
        };
        // Any two ranks of a node do, or none.
        let shares_memory =
            |index| muster_engine::shares_memory(comm.group().peer(members.get(index)));
        Self {
            may_have_slots: !comm.is_inter() && count > 1 && shares_memory(0) && shares_memory(1),
            placement,
            policy: Policy {
                is_oversubscribed: muster_engine::is_oversubscribed(),
                forced: forced(),
            },
            sequences: Sequences::default(),
            blocking_slots: LazySlots::default(),
            nonblocking_slots: LazySlots::default(),
        }
    }
}

fn nodes_of(comm: &Comm) -> Option<Nodes> {
    let labels = (0..comm.size()).map(|rank| muster_engine::node_of(comm.group().peer(rank)));
    match labels.clone().all(|label| label.is_some()) {
        true => Nodes::several(labels.flatten()),
        // Where jobs mix, no member knows all the nodes.
        false => Nodes::several(0..comm.size()),
    }
}

/// What `MUSTER_ALGORITHM` names.
fn forced() -> Option<Algorithm> {
    let name = muster_engine::forced_algorithm()?;
    Algorithm::ALL.iter().copied().find(|it| it.name() == name)
}

pub(crate) struct NodeSlots {
    pub group: SlotGroup,
    pub hierarchy: Hierarchy,
}

/// The slots of one sequence of calls, which a node's ranks set up once they have made enough.
#[derive(Default)]
pub(crate) struct LazySlots {
    slots: OnceLock<Box<NodeSlots>>,
    calls: AtomicU32,
    next_try: AtomicU32,
}

impl LazySlots {
    #[inline(always)]
    pub fn get(&self) -> Option<&NodeSlots> {
        self.slots.get().map(Box::as_ref)
    }

    /// Counts a call without slots, and says whether it is to set them up. All ranks get the same answer.
    pub fn is_due(&self, kind: Kind) -> bool {
        let calls = self.calls.fetch_add(1, Ordering::Relaxed);
        let waits_anyway = matches!(
            kind,
            Kind::Barrier
                | Kind::AllGather
                | Kind::AllToAll
                | Kind::AllReduce
                | Kind::ReduceScatter
        );
        let due = if waits_anyway { CALLS_BEFORE_SLOTS } else { CALLS_BEFORE_ANY_WILL_DO };
        calls.wrapping_sub(self.next_try.load(Ordering::Relaxed)).cast_signed() >= due.cast_signed()
    }

    /// All of the `team`'s ranks on this node call this together.
    pub async fn set_up<'a>(
        &self,
        state: &'a CommState,
        team: &Team<'a, EngineLink<'_>>,
    ) -> Result<()> {
        self.next_try.store(
            self.calls.load(Ordering::Relaxed).wrapping_add(CALLS_BETWEEN_TRIES),
            Ordering::Relaxed,
        );
        let (node, subtree) = match &state.placement {
            Some(at) => (team.node(at), at.local_subtree(team.rank)),
            None => (*team, 0..team.size),
        };
        let [socket, cache] = muster_engine::socket_and_cache();
        let mut all = vec![[SlotGroup::claim(node.size), socket, cache]; node.size as usize];
        algorithms::all_gather(&node, None, &Blocks::even(lend(&mut all), node.size)).await?;
        team.outcome()?;
        let numbers: Vec<_> = all.iter().map(|&[number, ..]| number).collect();
        let cpus: Vec<_> = all.iter().map(|&[_, socket, cache]| Cpu { socket, cache }).collect();
        let ranks = (0..node.size).map(|member| node.address(member)).collect();
        // SAFETY: all have claimed in this call, and no other step has messages of its kind.
        if let Some(group) = unsafe { SlotGroup::join(ranks, node.rank, &numbers) } {
            let hierarchy =
                Hierarchy::new(&cpus, node.rank, subtree, state.policy.is_oversubscribed);
            self.slots.get_or_init(|| Box::new(NodeSlots { group, hierarchy }));
        }
        Ok(())
    }
}
