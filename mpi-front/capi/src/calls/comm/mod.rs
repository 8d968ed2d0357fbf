//! Communicators: what they are, and their end.

pub mod construct;
pub mod hardware;
pub mod hints;

use engine::{Group, Similarity};

use crate::{objects::group::comparison, prelude::*};

fn remote_group(comm: &Communicator) -> Result<&Group> {
    let not_inter = || Error::new(ErrorClass::Comm, "comm must be an intercommunicator");
    comm.engine.remote_group().ok_or_else(not_inter)
}

pub fn comm_rank(LocalComm(comm): LocalComm, rank: Out) -> Result<()> {
    rank.set(comm.engine.rank())
}

pub fn comm_size(LocalComm(comm): LocalComm, size: Out) -> Result<()> {
    size.set(comm.engine.size())
}

pub fn comm_remote_size(LocalComm(comm): LocalComm, size: Out) -> Result<()> {
    size.set(remote_group(&comm)?.size())
}

pub fn comm_test_inter(LocalComm(comm): LocalComm, flag: Out) -> Result<()> {
    flag.set(comm.engine.is_inter())
}

pub fn comm_group(LocalComm(comm): LocalComm, group: OutHandle<ProcessGroup>) -> Result<()> {
    group.set(ProcessGroup::share(comm.engine.group().clone(), comm.session.clone())?);
    Ok(())
}

pub fn comm_remote_group(LocalComm(comm): LocalComm, group: OutHandle<ProcessGroup>) -> Result<()> {
    group.set(ProcessGroup::share(remote_group(&comm)?.clone(), comm.session.clone())?);
    Ok(())
}

pub fn comm_compare(
    LocalComm(comm1): LocalComm,
    LocalComm(comm2): LocalComm,
    result: Out,
) -> Result<()> {
    let local = comm1.engine.group().compare(comm2.engine.group());
    let remote = match (comm1.engine.remote_group(), comm2.engine.remote_group()) {
        (None, None) => Similarity::Identical,
        (Some(first), Some(second)) => first.compare(second),
        _ => Similarity::Unequal,
    };
    let worse = match (local, remote) {
        (Similarity::Identical, _) | (_, Similarity::Unequal) => remote,
        _ => local,
    };
    let at_best = if comm1 == comm2 { constants::IDENT } else { constants::CONGRUENT };
    result.set(comparison(worse, at_best))
}

/// Operations that are under way keep the communicator until they end.
pub fn comm_free(comm: InOutHandle<Communicator>) -> Result<()> {
    let object = comm.handle().get()?;
    if !object.is_predefined() {
        Communicator::retire(&object)?;
    }
    comm.free().map(drop)
}
