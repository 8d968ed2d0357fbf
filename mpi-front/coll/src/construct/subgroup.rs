//! Constructors that only the members of a group call.

use std::hash::{DefaultHasher, Hash, Hasher};

use muster_engine::{Comm, Context, Error, ErrorClass, Group, Result};

use super::bridge::Bridge;
use crate::sequence::{Kind, unordered_tag};
use crate::step::Call;
use crate::team::Members;
use crate::values::lend;
use crate::{Blocks, Collective, algorithms};

/// The rank in `comm` of each member of `group`.
pub(super) fn ranks_in(comm: &Comm, group: &Group) -> Result<Vec<u32>> {
    let not_a_member = |rank| {
        Error::new(
            ErrorClass::Group,
            format!("rank {rank} of the group is not in the communicator"),
        )
    };
    (0..group.size())
        .map(|rank| comm.group().rank_of(group.peer(rank)).ok_or_else(|| not_a_member(rank)))
        .collect()
}

/// A communicator of `group`, or `None` if the caller is not in it. The `tag` keeps concurrent
/// calls apart.
pub async fn create_group(comm: &Comm, group: &Group, tag: i32) -> Result<Option<Comm>> {
    if comm.is_inter() {
        return Err(Error::new(
            ErrorClass::Comm,
            "this call is not defined on an intercommunicator",
        ));
    }
    let members = ranks_in(comm, group)?;
    let Some(rank) = group.rank() else { return Ok(None) };
    let context = Context::reserve();
    let mut ids = vec![context.id(); members.len()];
    let step = Call::new(comm, unordered_tag(tag as u32)).step(Kind::Subgroup, None);
    algorithms::all_gather(
        &step.team().among(Members::Listed(&members), rank, group.size()),
        None,
        &Blocks::even(lend(&mut ids), group.size()),
    )
    .await?;
    step.outcome().map(|()| Some(Comm::intra(group.clone(), context, ids)))
}

/// All groups meet on one context, so the tag has to tell them apart.
fn digest(group: &Group, tag: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    tag.hash(&mut hasher);
    (0..group.size()).for_each(|rank| muster_engine::name_of(group.peer(rank)).hash(&mut hasher));
    hasher.finish() as u32
}

/// A communicator of `group`, with no parent.
pub async fn from_group(group: &Group, tag: &str) -> Result<Comm> {
    let not_a_member = || Error::new(ErrorClass::Group, "the calling process is not in the group");
    group.rank().ok_or_else(not_a_member)?;
    create_group(&Comm::bootstrap(group.clone()), group, digest(group, tag) as i32)
        .await?
        .ok_or_else(not_a_member)
}

/// An intercommunicator of two groups, with no parent. `remote` matters at the `leader` only.
pub async fn inter_from_groups(
    local: &Group,
    leader: u32,
    remote: &Group,
    remote_leader: u32,
    tag: &str,
) -> Result<Comm> {
    let own_side = from_group(local, tag).await?;
    let leaders = (own_side.rank() == leader && remote_leader < remote.size()).then(|| {
        let mut peers = vec![local.peer(leader), remote.peer(remote_leader)];
        peers.sort_by_key(|&peer| muster_engine::name_of(peer));
        Comm::bootstrap(Group::from_peers(peers))
    });
    let bridge =
        leaders.as_ref().map(|both| Bridge::new(both, 1 - both.rank(), digest(both.group(), tag)));
    Collective::new(&own_side).cross(leader, bridge).await
}
