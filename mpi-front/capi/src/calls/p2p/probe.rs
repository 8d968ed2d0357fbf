//! Probes.

use engine::Status;

use super::{FROM_NOBODY, Pattern, channel};
use crate::prelude::*;

pub fn probe(source: Int, tag: Int, comm: Obj<Communicator>, status: OutStatus) -> Result<()> {
    status.set(&match Pattern::new(source, tag, &comm)? {
        Some(Pattern { from, tag }) => channel(&comm).probe_blocking(from, tag).result()?,
        None => FROM_NOBODY,
    });
    Ok(())
}

#[inline(always)]
pub fn iprobe(
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    flag: Out,
    status: OutStatus,
) -> Result<()> {
    let found = match Pattern::new(source, tag, &comm)? {
        Some(Pattern { from, tag }) => {
            channel(&comm).probe(from, tag).map(Status::result).transpose()?
        }
        None => Some(FROM_NOBODY),
    };
    flag.set(found.inspect(|found| status.set(found)).is_some())
}

/// Hands over what a matched probe found; `None` comes from `MPI_PROC_NULL`.
fn hand_over(
    claimed: Option<engine::Message>,
    comm: Obj<Communicator>,
    message: OutHandle<Message>,
    status: OutStatus,
) -> Result<()> {
    let Some(claimed) = claimed else {
        status.set(&FROM_NOBODY);
        message.set_id(handles::MESSAGE_NO_PROC);
        return Ok(());
    };
    status.set(&claimed.status());
    message.set(Obj::new(Message::new(claimed, comm))?);
    Ok(())
}

pub fn mprobe(
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    message: OutHandle<Message>,
    status: OutStatus,
) -> Result<()> {
    let claim = |Pattern { from, tag }| channel(&comm).claim_blocking(from, tag);
    hand_over(Pattern::new(source, tag, &comm)?.map(claim).transpose()?, comm, message, status)
}

pub fn improbe(
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    flag: Out,
    message: OutHandle<Message>,
    status: OutStatus,
) -> Result<()> {
    let claim = |Pattern { from, tag }| channel(&comm).claim(from, tag).transpose();
    let claimed = Pattern::new(source, tag, &comm)?.map(claim).transpose()?;
    if let Some(None) = claimed {
        message.set_null();
        return flag.set(false);
    }
    flag.set(true)?;
    hand_over(claimed.flatten(), comm, message, status)
}
