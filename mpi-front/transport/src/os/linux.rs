//! Linux: epoll, eventfds, abstract sockets and copies between processes.

use std::io;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{PTracer, getppid, set_ptracer};

use super::{Descriptors, EVENTS_AT_ONCE, NO_SIGNAL, Readiness};

pub(crate) const LIBFABRIC: &str = "libfabric.so.1";
/// The folder that lists network cards.
pub(crate) const DEVICE_CLASSES: Option<&str> = Some("/sys/class");
pub(crate) const HAS_SINGLE_COPY: bool = true;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The length of a name that the kernel picks; see "Autobind feature" in unix(7).
const NAME_BYTES: usize = 5;

/// False only if the kernel says that all memory is in one NUMA node.
pub(crate) fn may_have_numa_nodes() -> bool {
    !std::fs::read("/sys/devices/system/node/online").is_ok_and(|list| list == b"0\n")
}

/// A descriptor that is readable from [`notify`](Self::notify) until [`take`](Self::take).
pub struct Notifier(OwnedFd);

impl Notifier {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// A signal handler may call it. A sandbox may deny it, so the reader also has a time limit.
    pub fn notify(&self) -> bool {
        rustix::io::write(&self.0, &1u64.to_ne_bytes()).is_ok()
    }

    /// Whether it was readable.
    pub fn take(&self) -> bool {
        rustix::io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn poll(entries: &mut [libc::pollfd], limit: Duration) -> io::Result<usize> {
    // SAFETY: a timespec is plain data, which may have private padding.
    let mut timeout: libc::timespec = unsafe { mem::zeroed() };
    (timeout.tv_sec, timeout.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
    // SAFETY: there are that many entries. The call only watches, so stale descriptors do no harm.
    count(unsafe {
        libc::ppoll(entries.as_mut_ptr(), entries.len() as _, &timeout, std::ptr::null())
    })
}

fn count(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

/// A level-triggered set of descriptors.
pub(crate) struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: BorrowedFd, token: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, EventData::new_u64(token), EventFlags::IN)?)
    }

    pub fn modify(&self, fd: BorrowedFd, token: u64, writable: bool) -> io::Result<()> {
        let flags = if writable { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        Ok(epoll::modify(&self.0, fd, EventData::new_u64(token), flags)?)
    }

    pub fn remove(&self, fd: BorrowedFd) {
        _ = epoll::delete(&self.0, fd);
    }

    #[inline]
    pub fn for_each_ready(&self, each: impl FnMut(Readiness)) -> io::Result<()> {
        let mut events = [MaybeUninit::<libc::epoll_event>::uninit(); EVENTS_AT_ONCE];
        // Not through rustix, which leaves an unused argument undefined: Valgrind reports that.
        // SAFETY: the array has that many entries, and the kernel fills as many as it counts.
        let events = unsafe {
            let room = events.as_mut_ptr().cast();
            let filled = count(libc::epoll_wait(self.0.as_raw_fd(), room, EVENTS_AT_ONCE as _, 0))?;
            events[..filled].assume_init_ref()
        };
        let translate = |&libc::epoll_event { events: flags, u64: token }| Readiness {
            token,
            readable: flags != EventFlags::OUT.bits(),
            writable: flags & EventFlags::OUT.bits() != 0,
        };
        events.iter().map(translate).for_each(each);
        Ok(())
    }

    pub fn add_to(&self, descriptors: &mut Descriptors) {
        descriptors.add(&self.0);
    }
}

/// Nonblocking, like the next.
pub(crate) fn stream_socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    net::socket_with(family, SocketType::STREAM, FLAGS, None)
}

pub(crate) fn accept(listener: &OwnedFd) -> rustix::io::Result<OwnedFd> {
    net::accept_with(listener, FLAGS)
}

pub(crate) fn silence(socket: &OwnedFd) -> Option<Duration> {
    let info = tcp_info(socket)?;
    (info.tcpi_retransmits > 0 || info.tcpi_probes > 1)
        .then(|| Duration::from_millis(info.tcpi_last_ack_recv.into()))
}

pub(crate) fn is_shut_down(socket: &OwnedFd) -> bool {
    const FIN_WAIT2: u8 = 5;
    tcp_info(socket).is_some_and(|info| info.tcpi_state == FIN_WAIT2)
}

pub(crate) fn unacknowledged(socket: &OwnedFd) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: this request, which tcp(7) calls SIOCOUTQ, writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
    bytes
}

fn tcp_info(socket: &OwnedFd) -> Option<libc::tcp_info> {
    let mut info = MaybeUninit::<libc::tcp_info>::zeroed();
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (fd, out) = (socket.as_raw_fd(), info.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `len` bytes, and any bytes are a valid `tcp_info`.
    unsafe {
        (libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, out, &mut len) == 0)
            .then(|| info.assume_init())
    }
}

/// A nonblocking socket, and its name in the abstract namespace, which is not zero.
pub(crate) fn datagram_socket() -> io::Result<(OwnedFd, u64)> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, FLAGS, None)?;
    net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
    let address = SocketAddrUnix::try_from(net::getsockname(&socket)?)?;
    let picked = address.abstract_name().filter(|name| name.len() == NAME_BYTES);
    let mut name = [0; 8];
    name[..NAME_BYTES].copy_from_slice(picked.ok_or(io::ErrorKind::AddrNotAvailable)?);
    Ok((socket, u64::from_le_bytes(name)))
}

pub(crate) fn send_datagram(socket: &OwnedFd, name: u64) {
    if let Ok(address) = SocketAddrUnix::new_abstract_name(&name.to_le_bytes()[..NAME_BYTES]) {
        _ = net::sendto(socket, &[0], NO_SIGNAL, &address);
    }
}

pub(crate) fn current_cpu() -> u32 {
    rustix::thread::sched_getcpu() as u32
}

/// Under Yama, the launcher's other descendants may then reach this process, and nobody else.
pub(crate) fn admit_siblings() {
    if let Some(launcher) = getppid().filter(|it| !it.is_init()) {
        _ = set_ptracer(PTracer::ProcessID(launcher));
    }
}

/// # Safety
/// The memory `here` may be written.
pub(crate) unsafe fn read_process(
    process: libc::pid_t,
    here: &[libc::iovec; 2],
    there: &[libc::iovec; 2],
) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    count(unsafe { libc::process_vm_readv(process, here.as_ptr(), 2, there.as_ptr(), 2, 0) })
}

pub(crate) fn write_process(
    process: libc::pid_t,
    here: libc::iovec,
    there: libc::iovec,
) -> io::Result<usize> {
    // SAFETY: it only reads this process's memory.
    count(unsafe { libc::process_vm_writev(process, &here, 1, &there, 1, 0) })
}
