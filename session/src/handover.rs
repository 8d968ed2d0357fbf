//! Passes a segment's descriptor to other processes of the same user, over a Unix socket.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags,
};

use crate::{Error, Result, Segment, clock, linux};

/// The most connections that may stay silent at once. A taker that loses its place tries again.
const MAX_WAITING: usize = 8;
/// The pause before trying again what the kernel gives no wake-up for.
const RETRY_PAUSE: Duration = Duration::from_millis(1);
const SERVING_NAP: Duration = Duration::from_millis(10);
const MAX_DESCRIPTION: usize = 1024;

/// The socket's name, which everyone can see; its network namespace; and a secret of two words.
#[derive(Debug)]
struct Address([[u8; 8]; 4]);

impl Address {
    fn socket(&self) -> io::Result<net::SocketAddrUnix> {
        linux::abstract_address(u64::from_ne_bytes(self.0[0]))
    }

    fn is_in_another_namespace(&self) -> bool {
        let (theirs, ours) = (u64::from_ne_bytes(self.0[1]), linux::network_namespace());
        theirs != ours && theirs != 0 && ours != 0
    }

    fn secret(&self) -> &[u8] {
        self.0[2..].as_flattened()
    }
}

/// A socket at which other processes [`fetch`](Segment::fetch) a segment.
///
/// It admits only processes of the same user that know its address. Takers can connect as soon
/// as it exists, so publish the address first and make the segment meanwhile.
#[derive(Debug)]
pub struct SegmentServer {
    listener: OwnedFd,
    address: Address,
}

impl SegmentServer {
    /// The length of every [`address`](Self::address).
    pub const ADDRESS_LEN: usize = size_of::<Address>();

    /// Starts to listen, under a random name outside the file system.
    pub fn new() -> Result<Self> {
        let listen = || -> io::Result<Self> {
            let random = linux::random::<24>()?;
            let words = random.as_chunks().0;
            let namespace = linux::network_namespace().to_ne_bytes();
            let address = Address([words[0], namespace, words[1], words[2]]);
            let listener = linux::packet_socket(SocketFlags::NONBLOCK)?;
            net::bind(&listener, &address.socket()?)?;
            net::listen(&listener, i32::MAX)?;
            Ok(Self { listener, address })
        };
        listen().map_err(|cause| Error::new("open a socket to share memory through", cause))
    }

    /// What a taker needs. It holds a secret, so keep it off command lines.
    pub fn address(&self) -> &[u8] {
        self.address.0.as_flattened()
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
            await_readable(waiting.iter().chain([&self.listener]), Some(SERVING_NAP))?;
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
        match net::accept_with(&self.listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            Ok(taker) if linux::peer_is_this_user(&taker) => {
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
        if proof[..len] != *self.address.secret() {
            return Err(Errno::ACCESS);
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [segment.as_fd()];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let description = IoSlice::new(segment.describe().as_bytes());
        net::sendmsg(taker, &[description], &mut control, SendFlags::NOSIGNAL).map(drop)
    }
}

impl Segment {
    /// Maps the segment that the [`SegmentServer`] at `address` serves, or fails after `timeout` on the
    /// [`clock`]. An owner that ends or drops its offer is noticed at once, so `Duration::MAX` is
    /// safe. Both processes must be in one network namespace.
    pub fn fetch(address: &[u8], timeout: Duration) -> Result<Self> {
        let fetch = || {
            let (&[name, namespace, secret, more_secret], []) = address.as_chunks() else {
                return Err(io::Error::new(ErrorKind::InvalidInput, "the address is malformed"));
            };
            let address = Address([name, namespace, secret, more_secret]);
            let deadline = Deadline::after(timeout);
            loop {
                if let Some(segment) = try_fetch(&address, deadline)? {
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
fn try_fetch(address: &Address, deadline: Deadline) -> io::Result<Option<Segment>> {
    let socket = linux::packet_socket(SocketFlags::NONBLOCK)?;
    match net::connect(&socket, &address.socket()?) {
        Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
        Err(Errno::CONNREFUSED) => {
            let cause = match address.is_in_another_namespace() {
                true => "it is in another network namespace",
                false => "it has ended, or no longer offers it",
            };
            return Err(io::Error::new(ErrorKind::ConnectionRefused, cause));
        }
        outcome => outcome?,
    }
    if !linux::peer_is_this_user(&socket) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it runs as another user"));
    }
    if net::send(&socket, address.secret(), SendFlags::NOSIGNAL).is_err() {
        return Ok(None);
    }
    while !await_readable([&socket], deadline.left()?)? {}

    let mut description = [0; MAX_DESCRIPTION];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut description)];
    let Ok(message) = net::recvmsg(&socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) else {
        return Ok(None);
    };
    if message.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE.into());
    }
    let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() else {
        return Ok(None);
    };
    let file = File::from(descriptors.next().ok_or(ErrorKind::InvalidData)?);
    let len = file.metadata()?.len().try_into().map_err(|_| ErrorKind::OutOfMemory)?;
    let description = String::from_utf8_lossy(&description[..message.bytes]);
    Segment::map(file, len, description.into()).map(Some)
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
    sockets: impl IntoIterator<Item = &'a OwnedFd>,
    limit: Option<Duration>,
) -> io::Result<bool> {
    let watch = |socket: &'a OwnedFd| PollFd::from_borrowed_fd(socket.as_fd(), PollFlags::IN);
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
        let connect = || {
            let socket = linux::packet_socket(SocketFlags::empty()).unwrap();
            net::connect(&socket, &server.address.socket().unwrap()).unwrap();
            socket
        };
        let _silent: Vec<_> = (0..3 * MAX_WAITING).map(|_| connect()).collect();
        let noisy = connect();
        net::send(&noisy, &[0x55; 16], SendFlags::empty()).unwrap();

        let timeout = Duration::from_secs(20);
        std::thread::scope(|scope| {
            let taker = scope.spawn(|| Segment::fetch(server.address(), timeout));
            server.serve(&segment, 1, timeout).unwrap();
            assert_eq!(taker.join().unwrap().unwrap().len(), 8);
        });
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
        assert!(await_readable([&server.listener], None).unwrap());
        drop(server);
        assert!(taker.join().unwrap().unwrap_err().to_string().ends_with("no longer offers it"));
    }

    #[test]
    fn an_owner_in_another_network_namespace_is_named_as_the_cause() {
        let mut address = SegmentServer::new().unwrap().address;
        address.0[1] = (linux::network_namespace() + 1).to_ne_bytes();
        let error = Segment::fetch(address.0.as_flattened(), Duration::MAX).unwrap_err();
        assert!(error.to_string().ends_with("it is in another network namespace"), "{error}");
    }
}
