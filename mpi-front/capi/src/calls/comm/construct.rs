//! Communicator constructors.

use engine::{Comm, block_on};
use muster_coll::Collective;

use super::hints;
use crate::{abi::Kind, objects::attribute, prelude::*};

type Parent = Obj<Communicator>;
type Made = OutHandle<Communicator>;

/// Gives the program the outcome of a constructor, or the null handle if that has failed.
pub(crate) fn deliver(
    newcomm: Made,
    make: impl FnOnce() -> Result<Option<Communicator>>,
) -> Result<()> {
    let made = make().and_then(|comm| comm.map(Obj::new).transpose());
    newcomm.set_optional(made.as_ref().ok().cloned().flatten());
    made.map(drop)
}

fn derive(
    parent: &Communicator,
    newcomm: Made,
    construction: impl Future<Output = engine::Result<Option<Comm>>>,
) -> Result<()> {
    deliver(newcomm, || Ok(block_on(construction)?.map(|comm| Communicator::derived(parent, comm))))
}

/// Gives the program `copy`, with the topology and the attributes of `comm`.
fn deliver_copy(comm: &Parent, copy: Comm, info: Option<Obj<Info>>, newcomm: Made) -> Result<()> {
    let topology = comm.topology.clone();
    let copy = Obj::new(Communicator { topology, ..Communicator::derived(comm, copy) })?;
    hints::take(&copy, info);
    let copied = attribute::copy_all(comm, &copy);
    newcomm.set_optional(copied.is_ok().then_some(copy));
    copied
}

pub fn comm_dup(comm: Parent, newcomm: Made) -> Result<()> {
    comm_dup_with_info(comm, None, newcomm)
}

pub fn comm_dup_with_info(comm: Parent, info: Option<Obj<Info>>, newcomm: Made) -> Result<()> {
    let copy = block_on(Collective::blocking(&comm.engine).duplicate())?;
    deliver_copy(&comm, copy, info, newcomm)
}

pub fn comm_idup(comm: Parent, newcomm: Made, request: OutHandle<Request>) -> Result<()> {
    comm_idup_with_info(comm, None, newcomm, request)
}

pub fn comm_idup_with_info(
    comm: Parent,
    info: Option<Obj<Info>>,
    newcomm: Made,
    request: OutHandle<Request>,
) -> Result<()> {
    let (copy, agreement) = muster_coll::begin_duplicate(&comm.engine);
    let agreement = engine::spawn(agreement);
    deliver_copy(&comm, copy, info, newcomm)?;
    request.start(Request::new(agreement, comm))
}

pub fn comm_split(comm: Parent, color: Int, key: i32, newcomm: Made) -> Result<()> {
    let color = if color.is(constants::UNDEFINED) { None } else { Some(color.to()?) };
    derive(&comm, newcomm, Collective::blocking(&comm.engine).split(color, key))
}

pub fn comm_create(comm: Parent, group: Obj<ProcessGroup>, newcomm: Made) -> Result<()> {
    derive(&comm, newcomm, Collective::blocking(&comm.engine).create(&group.engine))
}

pub fn comm_create_group(
    comm: Parent,
    group: Obj<ProcessGroup>,
    tag: u32,
    newcomm: Made,
) -> Result<()> {
    derive(&comm, newcomm, muster_coll::create_group(&comm.engine, &group.engine, tag as i32))
}

pub fn intercomm_create(
    local_comm: Parent,
    local_leader: Int,
    peer_comm: Handle<Communicator>,
    remote_leader: Int,
    tag: Int,
    newintercomm: Made,
) -> Result<()> {
    let leader = local_leader.below(local_comm.engine.size())?;
    let peers = (local_comm.engine.rank() == leader).then(|| peer_comm.get()).transpose()?;
    let bridge = peers.as_ref().map(|peers| -> Result<_> {
        peers.check_ready()?;
        let other = remote_leader.below(peers.engine.target_count())?;
        Ok((&*peers.engine, other, tag.to::<u32>()? as i32))
    });
    let bridge = bridge.transpose()?;
    let joining = Collective::blocking(&local_comm.engine).create_inter(leader, bridge);
    derive(&local_comm, newintercomm, async { joining.await.map(Some) })
}

pub fn intercomm_merge(intercomm: Parent, high: bool, newintracomm: Made) -> Result<()> {
    let merging = Collective::blocking(&intercomm.engine).merge(high);
    derive(&intercomm, newintracomm, async { merging.await.map(Some) })
}

/// A communicator of `group`, which has only its session for a parent.
fn from_group(
    group: &ProcessGroup,
    stringtag: Text,
    info: Option<Obj<Info>>,
    errhandler: Handle<Errhandler>,
    make: impl FnOnce(&str) -> Result<Comm>,
) -> Result<Option<Communicator>> {
    let errhandler = errhandler.serving_or_initial(Kind::Comm)?;
    let limit = abi::limit(Limit::StringtagLen);
    if stringtag.os_string()?.len() > limit {
        return Err(stringtag.invalid(format_args!("must not be longer than {limit} bytes")));
    }
    if group.engine.size() == 0 {
        return Ok(None);
    }
    let (made, session) = (make(&stringtag.string()?)?, group.session.clone());
    let comm = Communicator { errhandler, session, ..Communicator::new(made) };
    hints::take(&comm, info);
    Ok(Some(comm))
}

pub fn comm_create_from_group(
    group: Obj<ProcessGroup>,
    stringtag: Text,
    info: Option<Obj<Info>>,
    errhandler: Handle<Errhandler>,
    newcomm: Made,
) -> Result<()> {
    let make = |tag: &str| Ok(block_on(muster_coll::from_group(&group.engine, tag))?);
    deliver(newcomm, || from_group(&group, stringtag, info, errhandler, make))
}

pub fn intercomm_create_from_groups(
    local_group: Obj<ProcessGroup>,
    local_leader: Int,
    remote_group: Handle<ProcessGroup>,
    remote_leader: Int,
    stringtag: Text,
    info: Option<Obj<Info>>,
    errhandler: Handle<Errhandler>,
    newintercomm: Made,
) -> Result<()> {
    if remote_group.id() == handles::GROUP_EMPTY {
        return deliver(newintercomm, || Ok(None));
    }
    let make = |tag: &str| {
        let (local, leader) = (&local_group.engine, local_leader.below(local_group.engine.size())?);
        let (mut remote, mut other) = (engine::Group::empty(), 0);
        if local.rank() == Some(leader) {
            remote = remote_group.get()?.engine.clone();
            other = remote_leader.below(remote.size())?;
        }
        Ok(block_on(muster_coll::inter_from_groups(local, leader, &remote, other, tag))?)
    };
    deliver(newintercomm, || from_group(&local_group, stringtag, info, errhandler, make))
}
