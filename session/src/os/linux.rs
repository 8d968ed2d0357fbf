//! Linux: memfds, and sockets outside the file system.

mod cgroups;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{FallocateFlags, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

pub(crate) use self::cgroups::{available_memory, cpu_quota};

pub(crate) const MEMORY_NAME: &str = "memfd";
pub(crate) const MEMORY_FOLDER: Option<&str> = Some("/dev/shm");
/// For receiving a descriptor.
pub(crate) const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
const SOCKET_FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(crate) fn memory_file(len: u64) -> io::Result<File> {
    let file = rustix::fs::memfd_create("muster", MemfdFlags::CLOEXEC)?.into();
    extend(&file, len).map(|()| file)
}

/// Gives an empty file its length. It stays sparse.
pub(crate) fn extend(file: &File, len: u64) -> io::Result<()> {
    file.set_len(len)
}

/// A file in `folder` that never has a name, or `None` if its file system has no such files.
pub(crate) fn nameless_file(folder: &Path) -> io::Result<Option<File>> {
    let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
    match rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => Ok(Some(file.into())),
        Err(Errno::OPNOTSUPP | Errno::ISDIR) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Gives a range of a mapped file real pages, and keeps what it holds.
pub(crate) fn allocate(file: &File, map: &MmapRaw, range: Range<usize>) -> io::Result<()> {
    // A signal undoes the whole call on tmpfs, so a profiler's timer would starve a large one.
    const STEP: usize = 1 << 20;
    for start in range.clone().step_by(STEP) {
        let len = STEP.min(range.end - start);
        let flags = FallocateFlags::empty();
        match retry_on_intr(|| rustix::fs::fallocate(file, flags, start as u64, len as u64)) {
            Err(Errno::OPNOTSUPP) => map.advise_range(Advice::PopulateWrite, start, len)?,
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Reading maps the neighbouring pages too, and shared ones are then writable.
pub(crate) fn prefault(map: &MmapRaw, range: Range<usize>) {
    _ = map.advise_range(Advice::PopulateRead, range.start, range.len());
}

/// Whether a fault on `file` always gets its page. A tmpfs refuses one when it has a size and is
/// full, which a memfd's never is, or when strict overcommit has no more to promise.
pub(crate) fn never_refuses_pages(file: &File) -> bool {
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    rustix::fs::fstatfs(file).is_ok_and(|it| it.f_type == TMPFS_MAGIC && it.f_blocks == 0)
        && !fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"))
}

/// What stands for this host in the name of a directory.
pub(crate) fn host_label(host: &[u8]) -> String {
    String::from_utf8_lossy(host).replace('/', "_")
}

/// An abstract name, which everyone can see, and its network namespace.
pub(crate) type SocketName = [u8; 16];

/// A nonblocking socket whose name ends with it.
#[derive(Debug)]
pub(crate) struct Listener(OwnedFd);

impl Listener {
    pub fn new() -> io::Result<(Self, SocketName)> {
        let name = u128::from(network_namespace()) << 64 | u128::from(getrandom::u64()?);
        let socket = packet_socket()?;
        net::bind(&socket, &abstract_address(name as u64)?)?;
        net::listen(&socket, i32::MAX)?;
        Ok((Self(socket), name.to_ne_bytes()))
    }

    pub fn accept(&self) -> rustix::io::Result<OwnedFd> {
        net::accept_with(&self.0, SOCKET_FLAGS)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A nonblocking connection, or `None` if the listener has no room just now.
pub(crate) fn connect(name: &SocketName) -> io::Result<Option<OwnedFd>> {
    let (socket, name) = (packet_socket()?, u128::from_ne_bytes(*name));
    match net::connect(&socket, &abstract_address(name as u64)?) {
        Ok(()) => Ok(Some(socket)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        Err(Errno::CONNREFUSED) => match ((name >> 64) as u64, network_namespace()) {
            (theirs @ 1.., ours @ 1..) if theirs != ours => Err(io::Error::new(
                ErrorKind::ConnectionRefused,
                "it is in another network namespace",
            )),
            _ => Err(crate::handover::withdrawn()),
        },
        Err(errno) => Err(errno.into()),
    }
}

fn packet_socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SOCKET_FLAGS, None)?)
}

fn abstract_address(id: u64) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("muster-{id:016x}").as_bytes())?)
}

pub(crate) fn peer_is_this_user(socket: impl AsFd) -> bool {
    // Rustix's credentials cannot hold the pid 0 that stands for a peer in another pid namespace.
    let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let fd = std::os::fd::AsRawFd::as_raw_fd(&socket.as_fd());
    // SAFETY: `peer` is writable for `len` bytes, and any bytes are a valid `ucred`.
    let status = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len)
    };
    status == 0 && peer.uid == rustix::process::geteuid().as_raw()
}

/// Identifies the space in which abstract addresses are visible; 0 if it cannot be told.
fn network_namespace() -> u64 {
    use std::os::unix::fs::MetadataExt;
    fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino())
}

#[test]
fn an_owner_in_another_network_namespace_is_named_as_the_cause() {
    let name = u128::from_ne_bytes(Listener::new().unwrap().1) + (1 << 64);
    let error = connect(&name.to_ne_bytes()).unwrap_err();
    assert_eq!(error.to_string(), "it is in another network namespace");
}
