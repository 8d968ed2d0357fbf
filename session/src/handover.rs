//! Passes a segment's descriptor to other processes of the same user, over a Unix socket.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::{Error, Result, Segment, clock, os};

/// The most connections that may stay silent at once. A taker that loses its place tries again.
const MAX_WAITING: usize = 8;
/// The pause before trying again what the kernel gives no wake-up for.
const RETRY_PAUSE: Duration = Duration::from_millis(1);
const SERVING_NAP: Duration = Duration::from_millis(10);
const MAX_REPLY: usize = 1024;
const SECRET_LEN: usize = 16;
/// rustix lacks the name on macOS, which has the flag.
const NO_SIGNAL: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);

/// A socket at which other processes [`fetch`](Segment::fetch) a segment.
///
/// It admits only processes of the same user that know its address. Takers can connect as soon
/// as it exists, so publish the address first and make the segment meanwhile.
#[derive(Debug)]
pub struct SegmentServer {
    listener: os::Listener,
    /// A secret, and then the socket's name.
    address: Vec<u8>,
}

impl SegmentServer {
    /// The length of every [`address`](Self::address).
    pub const ADDRESS_LEN: usize = SECRET_LEN + size_of::<os::SocketName>();

    /// Starts to listen, under a random name: on Linux outside the file system, and elsewhere in a
    /// [`Directory`](crate::Directory).
    pub fn new() -> Result<Self> {
        let listen = || -> io::Result<Self> {
            let ((listener, name), mut secret) = (os::Listener::new()?, [0; SECRET_LEN]);
            getrandom::fill(&mut secret)?;
            Ok(Self { listener, address: [&secret[..], &name].concat() })
        };
        listen().map_err(|cause| Error::new("open a socket to share memory through", cause))
    }

    /// What a taker needs. It holds a secret, so keep it off command lines.
    pub fn address(&self) -> &[u8] {
        &self.address
    }

    /// Hands `segment` to `takers` processes, or fails after `timeout` on the [`clock`].
    pub fn serve(&self, segment: &Segment, takers: usize, timeout: Duration) -> Result<()> {
        let deadline = Deadline::after(timeout);
        self.serve_takers(segment, takers, || deadline.left().map(|_| true))
    }

    /// Hands `segment` to `takers` processes, however long they are stopped. Ends early, and
    /// without an error, once `is_wanted` says no, which it is asked every few milliseconds.
    pub fn serve_while(
        &self,
        segment: &Segment,
        takers: usize,
        mut is_wanted: impl FnMut() -> bool,
    ) -> Result<()> {
        self.serve_takers(segment, takers, || Ok(is_wanted()))
    }

    fn serve_takers(
        &self,
        segment: &Segment,
        takers: usize,
        is_wanted: impl FnMut() -> io::Result<bool>,
    ) -> Result<()> {
        let mut missing = takers;
        self.serve_until(segment, &mut missing, is_wanted).map_err(|cause| {
            Error::new(format!("hand shared memory to {missing} of {takers} processes"), cause)
        })
    }

    fn serve_until(
        &self,
        segment: &Segment,
        missing: &mut usize,
        mut is_wanted: impl FnMut() -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut waiting = VecDeque::new();
        while *missing > 0 && is_wanted()? {
            let sockets = waiting.iter().map(OwnedFd::as_fd).chain([self.listener.as_fd()]);
            await_readable(sockets, Some(SERVING_NAP))?;
            self.accept(&mut waiting)?;
            waiting.retain(|taker| match self.answer(taker, segment) {
                Ok(()) => {
                    *missing = missing.saturating_sub(1);
                    false
                }
                Err(errno) => errno == Errno::AGAIN,
            });
        }
        Ok(())
    }

    fn accept(&self, waiting: &mut VecDeque<OwnedFd>) -> io::Result<()> {
        match self.listener.accept() {
            Ok(taker) if os::peer_is_this_user(&taker) => {
                if waiting.len() == MAX_WAITING {
                    waiting.pop_front();
                }
                waiting.push_back(taker);
            }
            Ok(_) | Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => {}
            Err(Errno::MFILE) if !waiting.is_empty() => {
                std::thread::sleep(RETRY_PAUSE);
                waiting.pop_front();
            }
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }

    /// Any failure but `AGAIN` ends the connection, and a true taker then comes back. That covers
    /// `TOOMANYREFS`, when more descriptors are in flight than this process may open.
    fn answer(&self, taker: &OwnedFd, segment: &Segment) -> rustix::io::Result<()> {
        let mut proof = [0; Self::ADDRESS_LEN];
        let (len, _) = net::recv(taker, &mut proof, RecvFlags::empty())?;
        if proof[..len] != self.address[..SECRET_LEN] {
            return Err(Errno::ACCESS);
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [segment.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        // macOS rounds the file's own length up to whole pages.
        let (len, description) = (segment.len() as u64, segment.describe().as_bytes());
        let reply = [&len.to_ne_bytes(), description].concat();
        let reply = IoSlice::new(&reply[..reply.len().min(MAX_REPLY)]);
        net::sendmsg(taker, &[reply], &mut control, NO_SIGNAL).map(drop)
    }
}

impl Segment {
    /// Maps the segment that the [`SegmentServer`] at `address` serves, or fails after `timeout` on the
    /// [`clock`]. An owner that ends or drops its offer is noticed at once, so `Duration::MAX` is
    /// safe. Both processes must be in one network namespace.
    pub fn fetch(address: &[u8], timeout: Duration) -> Result<Self> {
        let fetch = || {
            let parts = address.split_first_chunk();
            let Some((secret, Ok(name))) = parts.map(|(secret, name)| (secret, name.try_into()))
            else {
                return Err(io::Error::new(ErrorKind::InvalidInput, "the address is malformed"));
            };
            let deadline = Deadline::after(timeout);
            loop {
                if let Some(segment) = try_fetch(name, secret, deadline)? {
                    return Ok(segment);
                }
                std::thread::sleep(RETRY_PAUSE);
                deadline.left()?;
            }
        };
        fetch().map_err(|cause| Error::new("fetch shared memory from its owner", cause))
    }
}

/// `None` if the owner had no room for this taker just now.
fn try_fetch(
    name: &os::SocketName,
    secret: &[u8; SECRET_LEN],
    deadline: Deadline,
) -> io::Result<Option<Segment>> {
    let Some(socket) = os::connect(name)? else { return Ok(None) };
    if !os::peer_is_this_user(&socket) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it runs as another user"));
    }
    if net::send(&socket, secret, NO_SIGNAL).is_err() {
        return Ok(None);
    }
    while !await_readable([socket.as_fd()], deadline.left()?)? {}

    let mut reply = [0; MAX_REPLY];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut reply)];
    // Systems differ in how they say that there is no room for the descriptor.
    let received = match net::recvmsg(&socket, buffers, &mut control, os::RECEIVE_FLAGS) {
        Ok(message) if !message.flags.contains(ReturnFlags::CTRUNC) => message.bytes,
        Ok(_) | Err(Errno::MFILE | Errno::MSGSIZE) => return Err(Errno::MFILE.into()),
        Err(_) => return Ok(None),
    };
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
        return Ok(None);
    };
    let file = File::from(descriptors.next().ok_or(ErrorKind::InvalidData)?);
    fcntl_setfd(&file, FdFlags::CLOEXEC)?;
    let (len, description) = reply[..received].split_first_chunk().ok_or(ErrorKind::InvalidData)?;
    let len = u64::from_ne_bytes(*len).try_into().map_err(|_| ErrorKind::OutOfMemory)?;
    Segment::map(file, len, String::from_utf8_lossy(description).into()).map(Some)
}

pub(crate) fn withdrawn() -> io::Error {
    io::Error::new(ErrorKind::ConnectionRefused, "it has ended, or no longer offers it")
}

/// `None` is a timeout too long for the clock.
#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    fn after(timeout: Duration) -> Self {
        Self(clock::now().checked_add(timeout))
    }

    fn left(self) -> io::Result<Option<Duration>> {
        Ok(self.0.map(|end| clock::nap(end).ok_or(ErrorKind::TimedOut)).transpose()?)
    }
}

/// False if `limit` or a signal came first.
fn await_readable<'a>(
    sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let watch = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
    let mut watched: Vec<_> = sockets.into_iter().map(watch).collect();
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    match rustix::event::poll(&mut watched, limit.as_ref()) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_take_no_place_and_get_nothing() {
        let (server, segment) = (SegmentServer::new().unwrap(), Segment::create(8, None).unwrap());
        let name = server.address[SECRET_LEN..].try_into().unwrap();
        let connect = || os::connect(name).unwrap().unwrap();
        let _silent: Vec<_> = (0..3 * MAX_WAITING).map(|_| connect()).collect();
        let noisy = connect();
        net::send(&noisy, &[0x55; 16], SendFlags::empty()).unwrap();

        let timeout = Duration::from_secs(20);
        std::thread::scope(|scope| {
            let taker = scope.spawn(|| Segment::fetch(server.address(), timeout));
            server.serve(&segment, 1, timeout).unwrap();
            assert_eq!(taker.join().unwrap().unwrap().len(), 8);
        });
        assert!(await_readable([noisy.as_fd()], Some(timeout)).unwrap());
        assert_eq!(net::recv(&noisy, &mut [0; 8], RecvFlags::empty()).unwrap().0, 0);
    }

    #[test]
    fn neither_side_needs_a_deadline_to_outlive_the_other() {
        let (server, segment) = (SegmentServer::new().unwrap(), Segment::create(8, None).unwrap());
        let mut answers = [true, true, false].into_iter();
        server.serve_while(&segment, 1, || answers.next().unwrap()).unwrap();
        assert_eq!(answers.len(), 0);

        let address = server.address().to_vec();
        let taker = std::thread::spawn(move || Segment::fetch(&address, Duration::MAX));
        assert!(await_readable([server.listener.as_fd()], None).unwrap());
        drop(server);
        assert!(taker.join().unwrap().unwrap_err().to_string().ends_with("no longer offers it"));
    }
}
