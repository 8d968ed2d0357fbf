//! Everything in this crate that only Linux has.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{FallocateFlags, MemfdFlags, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

pub(crate) fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("muster", MemfdFlags::CLOEXEC)?.into())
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

pub(crate) fn packet_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

/// A socket address outside the file system, which ends with its socket.
pub(crate) fn abstract_address(id: u64) -> io::Result<SocketAddrUnix> {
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
pub(crate) fn network_namespace() -> u64 {
    use std::os::unix::fs::MetadataExt;
    fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino())
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    // Requests of up to 256 bytes are never cut short.
    retry_on_intr(|| rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()))?;
    Ok(bytes)
}
