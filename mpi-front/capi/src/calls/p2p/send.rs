//! Sends: four modes, each blocking, nonblocking and persistent.

use std::borrow::Borrow;

use engine::{Buffer, Mode};

use super::{Outgoing, channel, standard_mode};
use crate::{objects::send_buffer, prelude::*};

/// Copies the message into the communicator's buffer, else its session's, else the process's.
fn send_buffered(message: &Outgoing<impl Borrow<Buffer>>, comm: &Communicator) -> Result<()> {
    let Some(to) = message.to else { return Ok(channel(comm).check_open()?) };
    // Earlier messages may leave now, and make room.
    engine::progress();
    channel(comm).check_destination(to)?;
    let session = comm.session.as_ref().map(|session| &session.send_buffer);
    [Some(&comm.send_buffer), session, Some(&send_buffer::PROCESS)]
        .into_iter()
        .find_map(|buffer| buffer?.send(channel(comm), message.data.borrow(), to, message.tag))
        .unwrap_or_else(|| Err(Error::new(ErrorClass::Buffer, "no buffer is attached")))
}

/// How a send behaves. A ready send is a standard one.
#[derive(Clone, Copy)]
enum Style {
    Plain(Mode),
    Buffered,
}

const SYNCHRONOUS: Style = Style::Plain(Mode::Synchronous);

impl Style {
    #[inline(always)]
    fn start(
        self,
        message: &Outgoing<impl Borrow<Buffer>>,
        comm: &Communicator,
    ) -> Result<engine::Request> {
        match self {
            Self::Plain(mode) => Ok(message.start(comm, mode)),
            Self::Buffered => send_buffered(message, comm).map(|()| engine::Request::done()),
        }
    }

    #[inline(always)]
    fn blocking(self, data: &Buffer, dest: Int, tag: Int, comm: &Communicator) -> Result<()> {
        let message = Outgoing::new(data, dest, tag, comm)?;
        match (self, message.to) {
            (Self::Plain(mode), Some(to)) => {
                channel(comm).send(data, to, message.tag, mode).wait().result()?;
            }
            (Self::Plain(_), None) => channel(comm).check_open()?,
            (Self::Buffered, _) => send_buffered(&message, comm)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn nonblocking(
        self,
        data: &Buffer,
        dest: Int,
        tag: Int,
        comm: &Obj<Communicator>,
        request: OutHandle<Request>,
    ) -> Result<()> {
        request.start_direct(self.start(&Outgoing::new(data, dest, tag, comm)?, comm)?, comm);
        Ok(())
    }

    fn persistent(
        self,
        data: Buffer,
        dest: Int,
        tag: Int,
        comm: Obj<Communicator>,
        request: OutHandle<Request>,
    ) -> Result<()> {
        let message = Outgoing::new(data, dest, tag, &comm)?;
        request.start(Request::persistent(comm.clone(), move || self.start(&message, &comm)))
    }
}

#[inline(always)]
pub fn send<const BUFFERS: bool>(
    buf: Address,
    count: u64,
    datatype: Lent<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
) -> Result<()> {
    Style::Plain(standard_mode(BUFFERS)).blocking(&buf.buffer(count, &datatype)?, dest, tag, &comm)
}

#[inline(always)]
pub fn isend<const BUFFERS: bool>(
    buf: Address,
    count: u64,
    datatype: Lent<Type>,
    dest: Int,
    tag: Int,
    comm: Lent<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    Style::Plain(standard_mode(BUFFERS)).nonblocking(
        &buf.buffer(count, &datatype)?,
        dest,
        tag,
        &comm,
        request,
    )
}

pub fn send_init<const BUFFERS: bool>(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    Style::Plain(standard_mode(BUFFERS)).persistent(
        buf.buffer(count, &datatype)?,
        dest,
        tag,
        comm,
        request,
    )
}

pub fn ssend(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
) -> Result<()> {
    SYNCHRONOUS.blocking(&buf.buffer(count, &datatype)?, dest, tag, &comm)
}

pub fn issend(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    SYNCHRONOUS.nonblocking(&buf.buffer(count, &datatype)?, dest, tag, &comm, request)
}

pub fn ssend_init(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    SYNCHRONOUS.persistent(buf.buffer(count, &datatype)?, dest, tag, comm, request)
}

pub fn bsend(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
) -> Result<()> {
    Style::Buffered.blocking(&buf.buffer(count, &datatype)?, dest, tag, &comm)
}

pub fn ibsend(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    Style::Buffered.nonblocking(&buf.buffer(count, &datatype)?, dest, tag, &comm, request)
}

pub fn bsend_init(
    buf: Address,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    request: OutHandle<Request>,
) -> Result<()> {
    Style::Buffered.persistent(buf.buffer(count, &datatype)?, dest, tag, comm, request)
}
