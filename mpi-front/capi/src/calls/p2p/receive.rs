//! Receives.

use super::{FROM_NOBODY, Incoming};
use crate::{objects::request::report, prelude::*};

#[inline(always)]
pub fn recv(
    buf: Address,
    count: u64,
    datatype: Lent<Type>,
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    status: OutStatus,
) -> Result<()> {
    Incoming::new(&buf.buffer(count, &datatype)?, source, tag, &comm)?.wait(&comm, status)
}

#[inline(always)]
pub fn irecv(
    buf: Address,
    count: u64,
    datatype: Lent<Type>,
    source: Int,
    tag: Int,
    comm: Lent<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    let space = buf.buffer(count, &datatype)?;
    request.start_direct(Incoming::new(&space, source, tag, &comm)?.start_alone(&comm), &comm);
    Ok(())
}

pub fn recv_init(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    let incoming = Incoming::new(buf.buffer(count, &datatype)?, source, tag, &comm)?;
    request.start(Request::persistent(comm.clone(), move || Ok(incoming.start_alone(&comm))))
}

/// Starts to receive a claimed message, and gives its communicator, if it has one.
fn start_claimed(
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    handle: InOutHandle<Message>,
) -> Result<(engine::Request, Option<Obj<Communicator>>)> {
    if handle.handle().id() == handles::MESSAGE_NO_PROC {
        handle.set_null();
        return Ok((engine::Request::finished(FROM_NOBODY), None));
    }
    let comm = handle.get()?.comm.clone();
    let space = || buf.buffer(count.to()?, &*datatype.get()?);
    let space = space().map_err(|error| error.on(&comm))?;
    let operation = handle.free()?.receive(space);
    Ok((operation.ok_or_else(|| handle.invalid("was received already"))?, Some(comm)))
}

pub fn mrecv(
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    message: InOutHandle<Message>,
    status: OutStatus,
) -> Result<()> {
    let (operation, comm) = start_claimed(buf, count, datatype, message)?;
    report(operation.wait(), comm, status)
}

pub fn imrecv(
    buf: Address,
    count: Int,
    datatype: Handle<Type>,
    message: InOutHandle<Message>,
    request: OutHandle<Request>,
) -> Result<()> {
    match start_claimed(buf, count, datatype, message)? {
        (operation, Some(comm)) => request.start_direct(operation, &comm),
        (operation, None) => request.start(Request::new(operation, Owner::None))?,
    }
    Ok(())
}
