//! Other systems: `poll`, pipes, and datagrams on the loopback interface.

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use libc::{POLLIN, POLLOUT};
use rustix::io::{Errno, FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::net::{self, AddressFamily, SocketType};

use super::{Descriptors, EVENTS_AT_ONCE, NO_SIGNAL, Readiness};

pub(crate) const LIBFABRIC: &str =
    if cfg!(target_os = "macos") { "libfabric.1.dylib" } else { "libfabric.so.1" };
/// The folder that lists network cards.
pub(crate) const DEVICE_CLASSES: Option<&str> = None;
pub(crate) const HAS_SINGLE_COPY: bool = false;

/// Nothing here tells.
pub(crate) fn may_have_numa_nodes() -> bool {
    true
}

/// A descriptor that is readable from [`notify`](Self::notify) until [`take`](Self::take).
pub struct Notifier(PipeReader, PipeWriter);

impl Notifier {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&reader, true).and(ioctl_fionbio(&writer, true))?;
        Ok(Self(reader, writer))
    }

    /// A signal handler may call it. A sandbox may deny it, so the reader also has a time limit.
    pub fn notify(&self) -> bool {
        matches!(rustix::io::write(&self.1, &[0]), Ok(_) | Err(Errno::AGAIN))
    }

    /// Whether it was readable.
    pub fn take(&self) -> bool {
        let mut bytes = [0; 256];
        let first = rustix::io::read(&self.0, &mut bytes);
        while first == Ok(bytes.len()) && rustix::io::read(&self.0, &mut bytes) == first {}
        first.is_ok()
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn poll(entries: &mut [libc::pollfd], limit: Duration) -> io::Result<usize> {
    let millis = limit.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX);
    // SAFETY: there are that many entries. The call only watches, so stale descriptors do no harm.
    let ready = unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, millis) };
    ready.try_into().map_err(|_| io::Error::last_os_error())
}

/// A level-triggered set of descriptors. Each look costs time in proportion to their number.
pub(crate) struct Poller {
    set: Mutex<Set>,
    /// Wakes a thread that sleeps on a copy of the set, once that is out of date.
    changes: Notifier,
}

#[derive(Default)]
struct Set {
    /// Each descriptor's token and events.
    members: BTreeMap<RawFd, (u64, i16)>,
    is_copied: bool,
    /// Where the next look begins, so that low numbers cannot starve high ones.
    next: RawFd,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self { set: Mutex::default(), changes: Notifier::new()? })
    }

    fn set(&self) -> MutexGuard<'_, Set> {
        self.set.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<RawFd, (u64, i16)>)) {
        let mut set = self.set();
        change(&mut set.members);
        if std::mem::take(&mut set.is_copied) {
            self.changes.notify();
        }
    }

    pub fn add(&self, fd: BorrowedFd, token: u64) -> io::Result<()> {
        self.modify(fd, token, false)
    }

    pub fn modify(&self, fd: BorrowedFd, token: u64, writable: bool) -> io::Result<()> {
        let events = if writable { POLLIN | POLLOUT } else { POLLIN };
        self.change(|members| _ = members.insert(fd.as_raw_fd(), (token, events)));
        Ok(())
    }

    pub fn remove(&self, fd: BorrowedFd) {
        self.change(|members| _ = members.remove(&fd.as_raw_fd()));
    }

    pub fn for_each_ready(&self, mut each: impl FnMut(Readiness)) -> io::Result<()> {
        let mut set = self.set();
        let members = set.members.range(set.next..).chain(set.members.range(..set.next));
        let mut entries: Vec<_> =
            members.map(|(&fd, &(_, events))| libc::pollfd { fd, events, revents: 0 }).collect();
        if poll(&mut entries, Duration::ZERO).is_err() {
            // The program has lowered its limit of descriptors below their number.
            for entry in &mut entries {
                let mut bytes = 0;
                // SAFETY: the request writes one `int`.
                unsafe { libc::ioctl(entry.fd, libc::FIONREAD, &mut bytes) };
                entry.revents = entry.events & if bytes > 0 { POLLIN | POLLOUT } else { POLLOUT };
            }
        }
        for entry in entries.iter().filter(|entry| entry.revents != 0).take(EVENTS_AT_ONCE) {
            set.next = entry.fd + 1;
            let (readable, writable) = (entry.revents != POLLOUT, entry.revents & POLLOUT != 0);
            each(Readiness { token: set.members[&entry.fd].0, readable, writable });
        }
        Ok(())
    }

    pub fn add_to(&self, descriptors: &mut Descriptors) {
        let mut set = self.set();
        if !std::mem::replace(&mut set.is_copied, true) {
            self.changes.take();
        }
        descriptors.add(&self.changes);
        set.members.iter().for_each(|(&fd, &(_, events))| descriptors.push(fd, events));
    }
}

/// Nonblocking, like the next.
pub(crate) fn stream_socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    net::socket(family, SocketType::STREAM, None).and_then(prepare)
}

pub(crate) fn accept(listener: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    net::accept(listener).and_then(prepare)
}

fn prepare(socket: OwnedFd) -> rustix::io::Result<OwnedFd> {
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    ioctl_fionbio(&socket, true).map(|()| socket)
}

/// The kernel's own limits on retransmissions and keepalives end the connection instead.
pub(crate) fn silence(_: &OwnedFd) -> Option<Duration> {
    None
}

/// The peer needs no more than the goodbye, which is data.
pub(crate) fn is_shut_down(socket: &OwnedFd) -> bool {
    unacknowledged(socket) == 0
}

pub(crate) fn unacknowledged(socket: &OwnedFd) -> libc::c_int {
    let (fd, mut bytes) = (socket.as_raw_fd(), 0);
    // SAFETY: each of these writes one `int`.
    unsafe {
        cfg_select! {
            target_os = "macos" => { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NWRITE, (&raw mut bytes).cast(), &mut 4); }
            target_os = "freebsd" => { libc::ioctl(fd, libc::FIONWRITE, &mut bytes); }
            _ => { libc::ioctl(fd, libc::TIOCOUTQ, &mut bytes); }
        }
    }
    bytes
}

/// A nonblocking socket, and its port. A socket in the file system would outlive a killed rank.
pub(crate) fn datagram_socket() -> io::Result<(OwnedFd, u64)> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.set_nonblocking(true)?;
    let port = socket.local_addr()?.port();
    Ok((socket.into(), port.into()))
}

pub(crate) fn send_datagram(socket: &OwnedFd, port: u64) {
    _ = net::sendto(socket, &[0], NO_SIGNAL, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port as u16));
}

/// It is not known, so every rank seems to share one.
pub(crate) fn current_cpu() -> u32 {
    0
}

pub(crate) fn admit_siblings() {}

/// # Safety
/// As on Linux.
pub(crate) unsafe fn read_process(
    _: libc::pid_t,
    _: &[libc::iovec; 2],
    _: &[libc::iovec; 2],
) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn write_process(_: libc::pid_t, _: libc::iovec, _: libc::iovec) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

#[test]
fn a_sleeper_hears_of_a_descriptor_that_is_added_later() {
    let (poller, member) = (Poller::new().unwrap(), Notifier::new().unwrap());
    let copy = || {
        let mut descriptors = Descriptors::default();
        poller.add_to(&mut descriptors);
        descriptors
    };
    let earlier = copy();
    assert!(!earlier.clone().sleep([], Duration::ZERO).0);
    poller.add(member.as_fd(), 7).unwrap();
    assert!(earlier.sleep([], Duration::ZERO).0);
    assert!(!copy().sleep([], Duration::ZERO).0);
}
