//! A send and a receive in one call.

use std::borrow::Borrow;

use muster_engine::Buffer;

use super::{Incoming, Outgoing, standard_mode};
use crate::prelude::*;

#[inline(always)]
fn finish(
    sending: engine::Request,
    incoming: Incoming<impl Borrow<Buffer>>,
    comm: &Communicator,
    status: OutStatus,
) -> Result<()> {
    let received = incoming.wait(comm, status);
    match received {
        Ok(()) => drop(sending.wait().result()?),
        // The send may never match, which must not hide the error.
        Err(_) => sending.release_buffer(),
    }
    received
}

fn detach(
    sending: engine::Request,
    incoming: Incoming,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) {
    let both =
        engine::Request::exchange(sending, incoming.start(&comm), incoming.pattern.is_none());
    request.start_direct(both, &comm);
}

#[inline(always)]
pub fn sendrecv<const BUFFERS: bool>(
    sendbuf: Address,
    sendcount: u64,
    sendtype: Lent<Type>,
    dest: Int,
    sendtag: Int,
    recvbuf: Address,
    recvcount: u64,
    recvtype: Lent<Type>,
    source: Int,
    recvtag: Int,
    comm: Obj<Communicator>,
    status: OutStatus,
) -> Result<()> {
    let data = sendbuf.buffer(sendcount, &sendtype)?;
    let outgoing = Outgoing::new(&data, dest, sendtag, &comm)?;
    let room = recvbuf.buffer(recvcount, &recvtype)?;
    let incoming = Incoming::new(&room, source, recvtag, &comm)?;
    finish(outgoing.start(&comm, standard_mode(BUFFERS)), incoming, &comm, status)
}

pub fn isendrecv<const BUFFERS: bool>(
    sendbuf: Address,
    sendcount: u64,
    sendtype: Obj<Type>,
    dest: Int,
    sendtag: Int,
    recvbuf: Address,
    recvcount: u64,
    recvtype: Obj<Type>,
    source: Int,
    recvtag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    let outgoing = Outgoing::new(sendbuf.buffer(sendcount, &sendtype)?, dest, sendtag, &comm)?;
    let incoming = Incoming::new(recvbuf.buffer(recvcount, &recvtype)?, source, recvtag, &comm)?;
    detach(outgoing.start(&comm, standard_mode(BUFFERS)), incoming, comm, request);
    Ok(())
}

pub fn sendrecv_replace<const BUFFERS: bool>(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    sendtag: Int,
    source: Int,
    recvtag: Int,
    comm: Obj<Communicator>,
    status: OutStatus,
) -> Result<()> {
    let outgoing = Outgoing::new(buf.buffer(count, &datatype)?, dest, sendtag, &comm)?;
    let incoming = Incoming::new(outgoing.data.clone(), source, recvtag, &comm)?;
    finish(
        outgoing.start_replaced(&incoming, &comm, standard_mode(BUFFERS))?,
        incoming,
        &comm,
        status,
    )
}

pub fn isendrecv_replace<const BUFFERS: bool>(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    sendtag: Int,
    source: Int,
    recvtag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    let outgoing = Outgoing::new(buf.buffer(count, &datatype)?, dest, sendtag, &comm)?;
    let incoming = Incoming::new(outgoing.data.clone(), source, recvtag, &comm)?;
    detach(
        outgoing.start_replaced(&incoming, &comm, standard_mode(BUFFERS))?,
        incoming,
        comm,
        request,
    );
    Ok(())
}
