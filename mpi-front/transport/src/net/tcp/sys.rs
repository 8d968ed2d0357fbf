//! Nonblocking sockets, and which of them are ready.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendAncillaryBuffer, Shutdown, sockopt};

use crate::Peer;
use crate::net::descriptors;
use crate::os::{self, Descriptors, EVENTS_AT_ONCE, NO_SIGNAL, Readiness};

/// The keepalive times during a handshake.
const HANDSHAKE_IDLE: Duration = Duration::from_secs(1);
const HANDSHAKE_PROBE_INTERVAL: Duration = Duration::from_secs(5);

/// Whose socket is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Listener,
    Lookups,
    PendingConnection(u32),
    Connection(Peer),
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        match token {
            Token::Listener => 0,
            Token::PendingConnection(number) => 1 << 32 | u64::from(number),
            Token::Connection(peer) => 2 << 32 | u64::from(peer.0),
            Token::Lookups => 3 << 32,
        }
    }
}

impl From<u64> for Token {
    fn from(data: u64) -> Self {
        let index = data as u32;
        match data >> 32 {
            0 => Self::Listener,
            1 => Self::PendingConnection(index),
            2 => Self::Connection(Peer(index)),
            _ => Self::Lookups,
        }
    }
}

/// A socket is ready.
pub struct Event {
    pub token: Token,
    /// Data, the end of the stream, or an error.
    pub readable: bool,
    pub writable: bool,
}

/// A level-triggered set of sockets.
///
/// mio is edge-triggered only. Under it each message would cost one more read, to see `EAGAIN`.
#[derive(Clone)]
pub struct Poller(Arc<os::Poller>);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(os::Poller::new()?)))
    }

    /// The sockets that are ready now.
    pub fn ready(&self) -> io::Result<heapless::Vec<Event, EVENTS_AT_ONCE>> {
        let mut events = heapless::Vec::new();
        self.0.for_each_ready(|Readiness { token, readable, writable }| {
            _ = events.push(Event { token: token.into(), readable, writable });
        })?;
        Ok(events)
    }

    /// Adds what is ready while any of the sockets is.
    pub fn add_to(&self, descriptors: &mut Descriptors) {
        self.0.add_to(descriptors);
    }

    /// Blocks until a socket is ready, a signal comes, or `timeout` is over.
    pub fn wait(&self, timeout: Duration) {
        let mut descriptors = Descriptors::default();
        self.add_to(&mut descriptors);
        descriptors.sleep([], timeout);
    }

    /// Listens on `address`. The unspecified IPv6 address takes IPv4 connections too.
    pub fn listen(&self, address: SocketAddr) -> io::Result<Socket> {
        let fd = stream_socket(address)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&fd, false)?;
        }
        net::bind(&fd, &address)?;
        // The kernel cuts this to its own limit.
        net::listen(&fd, i32::MAX)?;
        self.watch(fd, Token::Listener)
    }

    /// Starts to connect. A failure shows when the socket is read.
    pub fn connect(&self, address: SocketAddr, token: Token) -> io::Result<Socket> {
        let fd = stream_socket(address)?;
        match net::connect(&fd, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        // A socket that is given the unused port that it connects to is connected to itself.
        if net::getsockname(&fd)? == address.into() {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let socket = self.watch(fd, token)?;
        // A listener that closes during the handshake sends no reset, and this end waits for its greeting.
        socket.keep_alive(HANDSHAKE_IDLE, HANDSHAKE_PROBE_INTERVAL)?;
        Ok(socket)
    }

    /// Reports `token` while `fd` is readable.
    pub fn add(&self, fd: impl AsFd, token: Token) -> io::Result<()> {
        self.0.add(fd.as_fd(), token.into())
    }

    fn watch(&self, fd: OwnedFd, token: Token) -> io::Result<Socket> {
        self.add(&fd, token)?;
        Ok(Socket { fd, poller: self.clone() })
    }
}

fn stream_socket(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let fd = descriptors::open(|| os::stream_socket(family))?;
    // Accepted sockets inherit this.
    sockopt::set_tcp_nodelay(&fd, true)?;
    Ok(fd)
}

/// A nonblocking socket in a [`Poller`]. Transfers give `None` where they would block.
pub struct Socket {
    fd: OwnedFd,
    poller: Poller,
}

impl Socket {
    pub fn port(&self) -> io::Result<u16> {
        Ok(SocketAddr::try_from(net::getsockname(&self.fd)?)?.port())
    }

    /// The other end, if connected.
    pub fn remote(&self) -> Option<SocketAddr> {
        net::getpeername(&self.fd).ok()??.try_into().ok()
    }

    /// The next connection. One that failed while it waited counts as none.
    pub fn accept(&self, token: Token) -> io::Result<Option<Socket>> {
        match descriptors::open(|| os::accept(&self.fd)) {
            Ok(fd) => self.poller.watch(fd, token).map(Some),
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)) => {
                Err(error.into())
            }
            Err(_) => Ok(None),
        }
    }

    pub fn set_interest(&self, token: Token, writable: bool) -> io::Result<()> {
        self.poller.0.modify(self.fd.as_fd(), token.into(), writable)
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        unless_blocked(net::send(&self.fd, bytes, NO_SIGNAL))
    }

    pub fn write_both(&self, first: &[u8], second: &[u8]) -> io::Result<Option<usize>> {
        let parts = [IoSlice::new(first), IoSlice::new(second)];
        let mut control = SendAncillaryBuffer::default();
        unless_blocked(net::sendmsg(&self.fd, &parts, &mut control, NO_SIGNAL))
    }

    /// Fills `first`, which may be empty, and then `second`. The end of the stream is an error.
    #[inline]
    pub fn read_both(&self, first: &mut [u8], second: &mut [u8]) -> io::Result<Option<usize>> {
        let result = if first.is_empty() {
            net::recv(&self.fd, second, RecvFlags::empty()).map(|(len, _)| len)
        } else {
            rustix::io::readv(&self.fd, &mut [IoSliceMut::new(first), IoSliceMut::new(second)])
        };
        match unless_blocked(result)? {
            Some(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed")),
            read => Ok(read),
        }
    }

    pub fn stop_writing(&self) {
        _ = net::shutdown(&self.fd, Shutdown::Write);
    }

    /// Makes the kernel probe an idle peer, so that [`silence`](Self::silence) covers idle links.
    pub fn keep_alive(&self, idle: Duration, interval: Duration) -> io::Result<()> {
        sockopt::set_tcp_keepidle(&self.fd, idle)?;
        sockopt::set_tcp_keepintvl(&self.fd, interval)?;
        Ok(sockopt::set_socket_keepalive(&self.fd, true)?)
    }

    /// How long the peer's kernel has not answered, if it was asked repeatedly.
    ///
    /// `TCP_USER_TIMEOUT` would also end a healthy link whose reader is merely stopped.
    pub fn silence(&self) -> Option<Duration> {
        os::silence(&self.fd)
    }

    /// Whether the peer's kernel has everything up to [`stop_writing`](Self::stop_writing).
    pub fn is_delivered(&self) -> bool {
        os::is_shut_down(&self.fd)
    }

    /// The bytes that were written, and that the peer's kernel is not known to have.
    pub fn unacknowledged(&self) -> libc::c_int {
        os::unacknowledged(&self.fd)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy.
        self.poller.0.remove(self.fd.as_fd());
        _ = net::shutdown(&self.fd, Shutdown::Both);
    }
}

#[inline]
fn unless_blocked(result: rustix::io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Ok(len) => Ok(Some(len)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
