//! Constructors that only the members of a group call.

use std::hash::{DefaultHasher, Hash, Hasher};

use muster_engine::{Channel, Comm, Context, Error, ErrorClass, Group, Plane, Result};

use super::bridge::Bridge;
use crate::Collective;
use crate::sequence::{Kind, unordered_tag};
use crate::values::{decode_result, encode_result};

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
    let tag = unordered_tag(tag as u32) + Kind::Subgroup as i32;
    let ids = gather_ids(comm.channel(Plane::Subgroup), tag, &members, rank, context.id()).await?;
    Ok(Some(Comm::intra(group.clone(), context, ids)))
}

/// Bruck's allgather of each member's `id`, where the caller is number `own`. A member that has met an
/// error passes that on instead. So the members wait only for each other, and other ranks may be dead.
async fn gather_ids(
    channel: Channel<'_>,
    tag: i32,
    members: &[u32],
    own: u32,
    id: u32,
) -> Result<Vec<u32>> {
    channel.check_open()?;
    let (count, own, mut held) = (members.len(), own as usize, Ok(id.to_le_bytes().to_vec()));
    for distance in (0..count.next_power_of_two().ilog2()).map(|exponent| 1 << exponent) {
        let wanted = size_of::<u32>() * usize::min(distance, count - distance);
        let part = held.as_ref().map(|ids| ids[..wanted].to_vec()).map_err(Error::clone);
        let sending =
            channel.send_vec(encode_result(part), members[(own + count - distance) % count], tag);
        let (status, theirs) =
            channel.receive_vec(Some(members[(own + distance) % count]), Some(tag)).await;
        let sent = sending.await.result();
        held =
            held.and_then(|ids| match sent.and(status.result()).and(decode_result(&theirs))? {
                more if more.len() == wanted => Ok([&ids, more].concat()),
                _ => Err(Error::new(ErrorClass::Group, "the ranks have passed different groups")),
            });
    }
    let mut ids: Vec<_> = held?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    ids.rotate_right(own);
    Ok(ids)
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
