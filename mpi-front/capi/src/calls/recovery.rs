//! Fault tolerance: the calls of User Level Failure Mitigation (ULFM).

use engine::{Comm, Context, Group, block_on};

use super::comm::construct::deliver;
use crate::prelude::*;

pub fn mpix_comm_revoke(comm: Obj<Communicator>) -> Result<()> {
    comm.engine.revoke();
    Ok(())
}

pub fn mpix_comm_is_revoked(comm: Obj<Communicator>, flag: Out) -> Result<()> {
    engine::progress();
    flag.set(comm.engine.is_revoked())
}

fn give(group: Group, comm: &Communicator, out: OutHandle<ProcessGroup>) -> Result<()> {
    out.set(ProcessGroup::share(group, comm.session.clone())?);
    Ok(())
}

pub fn mpix_comm_get_failed(
    comm: Obj<Communicator>,
    failed: OutHandle<ProcessGroup>,
) -> Result<()> {
    give(comm.engine.failed().0, &comm, failed)
}

pub fn mpix_comm_ack_failed(
    comm: Obj<Communicator>,
    num_to_ack: usize,
    num_acked: Out,
) -> Result<()> {
    num_acked.set(comm.engine.acknowledge(num_to_ack))
}

pub fn mpix_comm_failure_ack(comm: Obj<Communicator>) -> Result<()> {
    comm.engine.acknowledge(usize::MAX);
    Ok(())
}

pub fn mpix_comm_failure_get_acked(
    comm: Obj<Communicator>,
    failed: OutHandle<ProcessGroup>,
) -> Result<()> {
    let (all, acknowledged) = comm.engine.failed();
    give(Group::from_peers(all.peers().take(acknowledged).collect()), &comm, failed)
}

pub fn mpix_comm_shrink(comm: Obj<Communicator>, newcomm: OutHandle<Communicator>) -> Result<()> {
    deliver(newcomm, || Ok(Some(Communicator::derived(&comm, block_on(comm.engine.shrink())?))))
}

pub fn mpix_comm_ishrink(
    comm: Obj<Communicator>,
    newcomm: OutHandle<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    // Fortran and Python take the handle now, before anybody knows the group.
    let unready = Comm::intra(comm.engine.group().clone(), Context::reserve(), Vec::new());
    let (made, shrinking) =
        (Obj::new(Communicator::derived(&comm, unready))?, comm.engine.shrink());
    newcomm.set(made.clone());
    let operation = engine::spawn_foreground(async move {
        // SAFETY: a program may not use the communicator before this request has ended.
        shrinking.await.map(|survivors| unsafe { made.engine.replace(survivors) })
    });
    request.start(Request::new(operation, comm))
}

/// Replaces `flag` with the agreed one, even if that comes with an error.
fn agree(
    comm: &Communicator,
    flag: Address,
) -> Result<impl Future<Output = engine::Result<()>> + use<>> {
    let (flag, mut own) =
        (flag.buffer(1, &*Obj::predefined(handles::INT)?)?, [0; size_of::<i32>()]);
    flag.read(0, &mut own);
    let agreeing = comm.engine.agree(i32::from_ne_bytes(own));
    Ok(async move {
        let (agreed, outcome) = agreeing.await;
        flag.write(0, &agreed.to_ne_bytes());
        outcome
    })
}

pub fn mpix_comm_agree(comm: Obj<Communicator>, flag: Address) -> Result<()> {
    Ok(block_on(agree(&comm, flag)?)?)
}

pub fn mpix_comm_iagree(
    comm: Obj<Communicator>,
    flag: Address,
    request: OutHandle<Request>,
) -> Result<()> {
    request.start(Request::new(engine::spawn(agree(&comm, flag)?), comm))
}
