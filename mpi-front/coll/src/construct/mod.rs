//! Communicator constructors. Each member reserves a context of its own and tells the others its id.

mod bridge;
mod duplicate;
mod subgroup;

use bytemuck::{Pod, Zeroable};
use muster_engine::{Comm, Context, Error, ErrorClass, Group, Result};

pub use duplicate::begin_duplicate;
pub use subgroup::{create_group, from_group, inter_from_groups};

use crate::Collective;

/// What a rank tells the others when they make a communicator.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SplitRecord {
    /// Ranks of one colour end up together.
    color: u64,
    key: i32,
    taken: u32,
    context: u32,
    /// An intercommunicator has a private intracommunicator on each side.
    private_context: u32,
}

/// The members of one side of a new communicator, in order.
struct Side {
    group: Group,
    records: Vec<SplitRecord>,
}

impl Side {
    fn of_color(parent: &Group, records: &[SplitRecord], color: u64) -> Self {
        let mut chosen: Vec<_> = (0..)
            .zip(records)
            .filter(|(_, record)| record.taken != 0 && record.color == color)
            .collect();
        chosen.sort_by_key(|(_, record)| record.key);
        let whole = chosen.len() == records.len() && chosen.is_sorted_by_key(|(rank, _)| rank);
        let peers = chosen.iter().map(|&(rank, _)| parent.peer(rank));
        let group = if whole { parent.clone() } else { Group::from_peers(peers.collect()) };
        Self { group, records: chosen.iter().map(|(_, record)| **record).collect() }
    }

    fn ids(&self, id: impl Fn(&SplitRecord) -> u32) -> Vec<u32> {
        self.records.iter().map(id).collect()
    }
}

impl Collective<'_> {
    /// A communicator of the ranks with the caller's `color`, ordered by `key` and then by rank.
    pub async fn split(self, color: Option<u32>, key: i32) -> Result<Option<Comm>> {
        self.partition(color.map(u64::from), key).await
    }

    /// A communicator of the ranks that can share memory with the caller.
    pub async fn split_by_node(self, taking_part: bool, key: i32) -> Result<Option<Comm>> {
        let me = muster_engine::me();
        let node = muster_engine::node_of(me).unwrap_or_default();
        let color = muster_engine::name_of(me).job.wrapping_add(node.into());
        self.partition(taking_part.then_some(color), key).await
    }

    /// A communicator of `group`. On an intracommunicator, ranks may pass disjoint groups.
    pub async fn create(self, group: &Group) -> Result<Option<Comm>> {
        let members = subgroup::ranks_in(self.comm(), group)?;
        let color = |_| if self.comm().is_inter() { 0 } else { members[0].into() };
        self.partition(group.rank().map(color), group.rank().unwrap_or_default() as i32).await
    }

    async fn partition(self, color: Option<u64>, key: i32) -> Result<Option<Comm>> {
        let comm = self.comm();
        let (context, private) = (Context::reserve(), comm.is_inter().then(Context::reserve));
        let record = SplitRecord {
            color: color.unwrap_or_default(),
            key,
            taken: color.is_some().into(),
            context: context.id(),
            private_context: private.as_ref().map_or(0, Context::id),
        };
        let ours = self.local().all_gather_value(record).await?;
        let ours = color.map(|color| Side::of_color(comm.group(), &ours, color));
        let (Some(remote), Some(private)) = (comm.remote_group(), private) else {
            return Ok(ours.map(|ours| {
                Comm::intra(ours.group.clone(), context, ours.ids(|record| record.context))
            }));
        };
        let theirs = Side::of_color(remote, &self.all_gather_value(record).await?, record.color);
        Ok(ours.filter(|_| !theirs.records.is_empty()).map(|ours| {
            let local =
                Comm::intra(ours.group.clone(), private, ours.ids(|record| record.private_context));
            Comm::inter(local, theirs.group.clone(), context, theirs.ids(|record| record.context))
        }))
    }

    /// Both groups of an intercommunicator in one, with the `high` group last.
    pub async fn merge(self, high: bool) -> Result<Comm> {
        let comm = self.comm();
        let Some(remote) = comm.remote_group() else {
            return Err(Error::new(ErrorClass::Comm, "only an intercommunicator can be merged"));
        };
        let context = Context::reserve();
        let own = [context.id(), high.into()];
        let mut sides = [
            (comm.group(), self.local().all_gather_value(own).await?),
            (remote, self.all_gather_value(own).await?),
        ];
        if sides.iter().any(|(_, said)| said.iter().any(|[_, high]| *high != said[0][1])) {
            return Err(Error::new(
                ErrorClass::NotSame,
                "the ranks of one group differ on whether it is the high one",
            ));
        }
        sides.sort_by_key(|(group, said)| (said[0][1], muster_engine::name_of(group.peer(0))));
        let peers =
            sides.iter().flat_map(|(group, _)| (0..group.size()).map(|rank| group.peer(rank)));
        let ids = sides.iter().flat_map(|(_, said)| said).map(|[id, _]| *id);
        Ok(Comm::intra(Group::from_peers(peers.collect()), context, ids.collect()))
    }
}
