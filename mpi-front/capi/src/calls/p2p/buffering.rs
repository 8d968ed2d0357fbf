//! Attaching, detaching and flushing the buffer of the process, a communicator or a session.

use crate::{objects::send_buffer::PROCESS, prelude::*};

fn attach(to: &SendBuffer, buffer: Address, size: Int) -> Result<()> {
    to.attach(buffer, if buffer.is_automatic() { 0 } else { size.to()? })
}

/// Gives null and 0 if nothing is attached, as libraries that swap buffers expect.
fn detach(from: &SendBuffer, buffer_addr: OutAddress, size: Out) -> Result<()> {
    let attached = from.detach();
    buffer_addr.set(attached.map_or(std::ptr::null_mut(), |(address, _)| address.ptr()));
    size.set_or_undefined(attached.map_or(0, |(_, size)| size));
    Ok(())
}

fn flush(buffer: &SendBuffer) -> Result<()> {
    buffer.flush().wait().result()?;
    Ok(())
}

pub fn buffer_attach(buffer: Address, size: Int) -> Result<()> {
    attach(&PROCESS, buffer, size)
}

pub fn buffer_detach(buffer_addr: OutAddress, size: Out) -> Result<()> {
    detach(&PROCESS, buffer_addr, size)
}

pub fn buffer_flush() -> Result<()> {
    flush(&PROCESS)
}

pub fn buffer_iflush(request: OutHandle<Request>) -> Result<()> {
    request.start(Request::new(PROCESS.flush(), Owner::None))
}

pub fn comm_attach_buffer(comm: Obj<Communicator>, buffer: Address, size: Int) -> Result<()> {
    attach(&comm.send_buffer, buffer, size)
}

pub fn comm_detach_buffer(
    comm: Obj<Communicator>,
    buffer_addr: OutAddress,
    size: Out,
) -> Result<()> {
    detach(&comm.send_buffer, buffer_addr, size)
}

pub fn comm_flush_buffer(comm: Obj<Communicator>) -> Result<()> {
    flush(&comm.send_buffer)
}

pub fn comm_iflush_buffer(comm: Obj<Communicator>, request: OutHandle<Request>) -> Result<()> {
    request.start(Request::new(comm.send_buffer.flush(), comm))
}

pub fn session_attach_buffer(session: Obj<Session>, buffer: Address, size: Int) -> Result<()> {
    attach(&session.send_buffer, buffer, size)
}

pub fn session_detach_buffer(
    session: Obj<Session>,
    buffer_addr: OutAddress,
    size: Out,
) -> Result<()> {
    detach(&session.send_buffer, buffer_addr, size)
}

pub fn session_flush_buffer(session: Obj<Session>) -> Result<()> {
    flush(&session.send_buffer)
}

pub fn session_iflush_buffer(session: Obj<Session>, request: OutHandle<Request>) -> Result<()> {
    request.start(Request::new(session.send_buffer.flush(), session))
}
