//! Sockets and readiness: every Linux-only call of the TCP transport.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown, SocketFlags,
    SocketType, sockopt,
};

use crate::Peer;
use crate::net::descriptors;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
const EVENTS_AT_ONCE: usize = 64;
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

impl From<Token> for EventData {
    fn from(token: Token) -> Self {
        Self::new_u64(match token {
            Token::Listener => 0,
            Token::PendingConnection(number) => 1 << 32 | u64::from(number),
            Token::Connection(peer) => 2 << 32 | u64::from(peer.0),
            Token::Lookups => 3 << 32,
        })
    }
}

impl From<EventData> for Token {
    fn from(data: EventData) -> Self {
        let index = data.u64() as u32;
        match data.u64() >> 32 {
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

/// A level-triggered set of sockets. Its descriptor is readable while any of them is ready.
///
/// mio is edge-triggered only. Under it each message would cost one more read, to see `EAGAIN`.
#[derive(Clone)]
pub struct Poller(Arc<OwnedFd>);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?)))
    }

    /// The sockets that are ready now.
    pub fn ready(&self) -> io::Result<heapless::Vec<Event, EVENTS_AT_ONCE>> {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); EVENTS_AT_ONCE];
        // Not through rustix, which leaves an unused argument undefined: Valgrind reports that.
        // SAFETY: the array has that many entries, and the kernel fills as many as it counts.
        let events = unsafe {
            let room = events.as_mut_ptr().cast();
            let count = libc::epoll_wait(self.0.as_raw_fd(), room, EVENTS_AT_ONCE as _, 0);
            events[..count.try_into().map_err(|_| io::Error::last_os_error())?].assume_init_ref()
        };
        let translate = |&libc::epoll_event { events: flags, u64: data }| Event {
            token: Token::from(EventData::new_u64(data)),
            readable: flags != EventFlags::OUT.bits(),
            writable: flags & EventFlags::OUT.bits() != 0,
        };
        Ok(events.iter().map(translate).collect())
    }

    /// Blocks until a socket is ready, a signal comes, or `timeout` is over.
    pub fn wait(&self, timeout: Duration) {
        let limit = Timespec::try_from(timeout).ok();
        _ = rustix::event::poll(&mut [PollFd::new(&self.0, PollFlags::IN)], limit.as_ref());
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
        Ok(epoll::add(&self.0, fd, token.into(), EventFlags::IN)?)
    }

    fn watch(&self, fd: OwnedFd, token: Token) -> io::Result<Socket> {
        self.add(&fd, token)?;
        Ok(Socket { fd, poller: self.clone() })
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn stream_socket(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let fd = descriptors::open(|| net::socket_with(family, SocketType::STREAM, FLAGS, None))?;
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
        match descriptors::open(|| net::accept_with(&self.fd, FLAGS)) {
            Ok(fd) => self.poller.watch(fd, token).map(Some),
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)) => {
                Err(error.into())
            }
            Err(_) => Ok(None),
        }
    }

    pub fn set_interest(&self, token: Token, writable: bool) -> io::Result<()> {
        let flags = if writable { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        Ok(epoll::modify(&self.poller, &self.fd, token.into(), flags)?)
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        unless_blocked(net::send(&self.fd, bytes, SendFlags::NOSIGNAL))
    }

    pub fn write_both(&self, first: &[u8], second: &[u8]) -> io::Result<Option<usize>> {
        let parts = [IoSlice::new(first), IoSlice::new(second)];
        let mut control = SendAncillaryBuffer::default();
        unless_blocked(net::sendmsg(&self.fd, &parts, &mut control, SendFlags::NOSIGNAL))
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
        let info = self.info()?;
        (info.tcpi_retransmits > 0 || info.tcpi_probes > 1)
            .then(|| Duration::from_millis(info.tcpi_last_ack_recv.into()))
    }

    /// Whether the peer's kernel has everything up to [`stop_writing`](Self::stop_writing).
    pub fn is_delivered(&self) -> bool {
        const FIN_WAIT2: u8 = 5;
        self.info().is_some_and(|info| info.tcpi_state == FIN_WAIT2)
    }

    /// The bytes that were written, and that the peer's kernel is not known to have.
    pub fn unacknowledged(&self) -> libc::c_int {
        let mut bytes = 0;
        // SAFETY: this request, which tcp(7) calls SIOCOUTQ, writes one `int`.
        unsafe { libc::ioctl(self.fd.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes
    }

    fn info(&self) -> Option<libc::tcp_info> {
        let mut info = MaybeUninit::<libc::tcp_info>::zeroed();
        let mut len = size_of_val(&info) as libc::socklen_t;
        let (fd, out) = (self.fd.as_raw_fd(), info.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `len` bytes, and any bytes are a valid `tcp_info`.
        unsafe {
            (libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut len) == 0)
                .then(|| info.assume_init())
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy.
        _ = epoll::delete(&self.poller, &self.fd);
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
