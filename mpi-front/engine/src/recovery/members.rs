//! Numbers the members of a communicator's one or two groups alike on all of them.

use muster_transport::Peer;

use crate::comm::Contexts;
use crate::{Comm, Group, process};

/// It does not keep the communicator.
pub(super) struct Members {
    sides: Vec<Side>,
    pub own: u32,
}

struct Side {
    group: Group,
    contexts: Contexts,
    /// The context under which this process receives from them.
    own_context: u32,
}

impl Members {
    pub fn of(comm: &Comm) -> Self {
        let side = |comm: &Comm| Side {
            group: comm.targets().clone(),
            contexts: comm.contexts().clone(),
            own_context: comm.own_context(),
        };
        let mut sides = Vec::from_iter(comm.is_inter().then(|| side(comm.local())));
        sides.push(side(comm));
        sides.sort_by_key(|side| process::name_of(side.group.peer(0)));
        let is_second = sides[0].own_context != comm.local().own_context();
        Self { own: comm.rank() + if is_second { sides[0].group.size() } else { 0 }, sides }
    }

    pub fn size(&self) -> u32 {
        self.sides.iter().map(|side| side.group.size()).sum()
    }

    pub fn is_inter(&self) -> bool {
        self.sides.len() > 1
    }

    /// The group of `member`, as 0 or 1, and its rank there.
    pub fn locate(&self, member: u32) -> (usize, u32) {
        member.checked_sub(self.sides[0].group.size()).map_or((0, member), |rank| (1, rank))
    }

    /// The process that is `member`, its context, and this process's for it.
    pub fn address(&self, member: u32) -> (Peer, u32, u32) {
        let (side, rank) = self.locate(member);
        let Side { group, contexts, own_context } = &self.sides[side];
        (group.peer(rank), contexts.of(rank), *own_context)
    }

    pub fn receives_under(&self, context: u32) -> bool {
        self.sides.iter().any(|side| side.own_context == context)
    }

    /// Those of `peers` that are members, in ascending order.
    pub fn among(&self, peers: &[Peer]) -> Vec<u32> {
        let first = &self.sides[0].group;
        let in_second = |peer| Some(first.size() + self.sides.get(1)?.group.rank_of(peer)?);
        let member = |&peer: &Peer| first.rank_of(peer).or_else(|| in_second(peer));
        let mut members: Vec<_> = peers.iter().filter_map(member).collect();
        members.sort_unstable();
        members
    }
}
