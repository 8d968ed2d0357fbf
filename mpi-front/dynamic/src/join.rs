//! Joining two processes through a socket that the program has connected.

use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;

use muster_coll::Collective;
use muster_engine::{Comm, Error, ErrorClass, Result, block_on};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::SockRef;

use crate::connect::join_groups;
use crate::poll_for;

/// Starts each letter, so that a peer of another kind is told from one of ours.
const MAGIC: [u8; 6] = *b"Muster";

/// An intercommunicator with the process that calls this on the other end of `socket`.
///
/// The socket is left as it was found: open, and with nothing of Muster's in it.
pub fn join(socket: BorrowedFd) -> Result<Comm> {
    let failure =
        |cause| Error::new(ErrorClass::Other, format!("cannot join through the socket: {cause}"));
    muster_engine::process_address(leaves_this_host(socket).map_err(failure)?)?;
    let swap = async |letter: Vec<u8>| swap(socket, &letter).map_err(failure);
    block_on(join_groups(Collective::new(muster_engine::alone()), 0, swap))
}

fn leaves_this_host(socket: BorrowedFd) -> io::Result<bool> {
    let socket = SockRef::from(&socket);
    let ends = socket.local_addr()?.as_socket().zip(socket.peer_addr()?.as_socket());
    Ok(ends
        .is_some_and(|(near, far)| near.ip() != far.ip() && !far.ip().to_canonical().is_loopback()))
}

/// One process's letter is far smaller than a socket's buffer, so both ends can write first.
fn swap(socket: BorrowedFd, letter: &[u8]) -> io::Result<Vec<u8>> {
    let len = u16::try_from(letter.len()).map_err(io::Error::other)?;
    let message = [&MAGIC[..], &len.to_le_bytes(), letter].concat();
    let flags = SendFlags::DONTWAIT | muster_engine::NO_SIGNAL;
    transfer(message.len(), |done| send(socket, &message[done..], flags))?;

    let read = |bytes: &mut [u8]| {
        transfer(bytes.len(), |done| Ok(recv(socket, &mut bytes[done..], RecvFlags::DONTWAIT)?.0))
    };
    let mut header = [0; MAGIC.len() + 2];
    read(&mut header)?;
    let [magic @ .., low, high] = header;
    if magic != MAGIC {
        return Err(io::Error::other("the other end is not Muster's MPI_Comm_join"));
    }
    let mut answer = vec![0; u16::from_le_bytes([low, high]).into()];
    read(&mut answer).map(|()| answer)
}

/// Repeats `step`, which is told how many bytes are done, while the engine makes progress.
fn transfer(
    len: usize,
    mut step: impl FnMut(usize) -> rustix::io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        let is_ready = |moved: &_| !matches!(moved, Err(Errno::AGAIN | Errno::INTR));
        match poll_for(|| Some(step(done)).filter(is_ready))? {
            0 => {
                return Err(io::Error::new(
                    ErrorKind::UnexpectedEof,
                    "the other end has closed it",
                ));
            }
            moved => done += moved,
        }
    }
    Ok(())
}
