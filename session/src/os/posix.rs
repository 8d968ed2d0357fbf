//! Other systems: POSIX shared memory, and sockets in a [`Directory`].

use std::ffi::{CStr, OsStr};
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use memmap2::MmapRaw;
use rustix::io::{Errno, FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketType};
use rustix::process::geteuid;
use rustix::shm::{self, Mode, OFlags};

use crate::Directory;
use crate::backing::expect_room;

pub(crate) const MEMORY_NAME: &str = "POSIX shared memory";
pub(crate) const MEMORY_FOLDER: Option<&str> = None;
/// For receiving a descriptor. macOS has no `MSG_CMSG_CLOEXEC`.
pub(crate) const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();
/// Each attempt is lost only to another process that got its own object.
const NAME_ATTEMPTS: u32 = 1000;

/// All of a user's objects have the same name, each for a moment. macOS cannot list such names, but
/// this way the next segment removes one that a killed process has left.
pub(crate) fn memory_file(len: u64) -> io::Result<File> {
    let name = format!("/muster-{}", geteuid().as_raw());
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
    let attempt = |_| {
        let opened = shm::open(&name, flags, Mode::RUSR | Mode::WUSR);
        _ = shm::unlink(&name);
        Some(opened).filter(|opened| !matches!(opened, Err(Errno::EXIST)))
    };
    let file = (0..NAME_ATTEMPTS).find_map(attempt).unwrap_or(Err(Errno::EXIST))?.into();
    expect_room(&file, len)?;
    // macOS cannot map an empty object.
    file.set_len(len.max(1)).map(|()| file)
}

/// Gives an empty file its length, and all its blocks: no portable call allocates them later.
pub(crate) fn extend(mut file: &File, len: u64) -> io::Result<()> {
    expect_room(file, len)?;
    io::copy(&mut io::repeat(0).take(len), &mut file).map(drop)
}

pub(crate) fn nameless_file(_folder: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

/// A file has its blocks already, and an object takes its pages as `malloc` does.
pub(crate) fn allocate(_: &File, _: &MmapRaw, _: Range<usize>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn prefault(_: &MmapRaw, _: Range<usize>) {}

pub(crate) fn never_refuses_pages(_: &File) -> bool {
    true
}

pub(crate) fn available_memory() -> Option<u64> {
    // SAFETY: it takes no pointer.
    let pages = u64::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok()?;
    pages.checked_mul(rustix::param::page_size() as u64)
}

pub(crate) fn cpu_quota() -> Option<usize> {
    None
}

/// What stands for this host in the name of a directory: its FNV-1a hash, since a socket's path is short.
pub(crate) fn host_label(host: &[u8]) -> String {
    let mix = |hash: u32, &byte: &u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("{:08x}", host.iter().fold(0x811c_9dc5, mix))
}

/// A path and at least one zero, as in `sun_path`.
pub(crate) type SocketName = [u8; 104];

/// A nonblocking socket in a directory of its own.
#[derive(Debug)]
pub(crate) struct Listener {
    socket: UnixListener,
    _directory: Directory,
}

impl Listener {
    pub fn new() -> io::Result<(Self, SocketName)> {
        let mut tried = Vec::new();
        for folder in Directory::places() {
            match Self::bind(&folder) {
                Err(cause) if cause.raw_os_error() != Some(libc::EMFILE) => {
                    tried.push(format!("{}: {cause}", folder.display()));
                }
                outcome => return outcome,
            }
        }
        Err(io::Error::other(format!("tried {}", tried.join("; "))))
    }

    fn bind(folder: &Path) -> io::Result<(Self, SocketName)> {
        let (directory, mut name): (_, SocketName) = (Directory::make(folder)?, [0; _]);
        let path = directory.path().join("socket");
        let bytes = path.as_os_str().as_bytes();
        if bytes.len() >= name.len() {
            return Err(io::Error::other("its path is too long for a socket"));
        }
        name[..bytes.len()].copy_from_slice(bytes);
        let socket = UnixListener::bind(&path)?;
        socket.set_nonblocking(true)?;
        Ok((Self { socket, _directory: directory }, name))
    }

    pub fn accept(&self) -> rustix::io::Result<OwnedFd> {
        net::accept(&self.socket).and_then(prepare)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn prepare(socket: OwnedFd) -> rustix::io::Result<OwnedFd> {
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    ioctl_fionbio(&socket, true).map(|()| socket)
}

/// A nonblocking connection, or `None` if the listener has no room just now.
pub(crate) fn connect(name: &SocketName) -> io::Result<Option<OwnedFd>> {
    let name = CStr::from_bytes_until_nul(name).map_err(|_| ErrorKind::InvalidInput)?;
    let path = PathBuf::from(OsStr::from_bytes(name.to_bytes()));
    let socket = net::socket(AddressFamily::UNIX, SocketType::STREAM, None).and_then(prepare)?;
    match net::connect(&socket, &SocketAddrUnix::new(name)?) {
        Ok(()) => Ok(Some(socket)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(None),
        // A full queue is refused just as a dead listener is.
        Err(Errno::CONNREFUSED) if path.parent().is_some_and(is_held) => Ok(None),
        Err(Errno::CONNREFUSED | Errno::NOENT) => Err(crate::handover::withdrawn()),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether the owner of a [`Directory`] lives.
fn is_held(directory: &Path) -> bool {
    File::open(directory)
        .is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn peer_is_this_user(socket: impl AsFd) -> bool {
    use std::os::fd::AsRawFd;
    let (mut user, mut group) = (0, 0);
    // SAFETY: the call fills both.
    let status = unsafe { libc::getpeereid(socket.as_fd().as_raw_fd(), &mut user, &mut group) };
    status == 0 && user == geteuid().as_raw()
}

/// Linux has no `getpeereid`. The directory's mode still keeps other users out.
#[cfg(target_os = "linux")]
pub(crate) fn peer_is_this_user(_: impl AsFd) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_segment_removes_a_name_that_was_left() {
        let name = format!("/muster-{}", geteuid().as_raw());
        let left = shm::open(&name, OFlags::CREATE | OFlags::RDWR, Mode::RUSR | Mode::WUSR);
        let left = File::from(left.unwrap());
        memory_file(123 << 14).unwrap();
        assert_ne!(left.metadata().unwrap().len(), 123 << 14);
        assert_eq!(rustix::fs::fstat(&left).unwrap().st_nlink, 0);
    }

    #[test]
    fn a_socket_needs_a_short_path_and_leaves_nothing() {
        let top = tempfile::tempdir_in("/tmp").unwrap();
        let long = top.path().join("a".repeat(80));
        std::fs::create_dir(&long).unwrap();
        assert_eq!(
            Listener::bind(&long).unwrap_err().to_string(),
            "its path is too long for a socket"
        );
        std::fs::remove_dir(long).unwrap();
        let (listener, name) = Listener::bind(top.path()).unwrap();
        assert!(connect(&name).unwrap().is_some());
        drop(listener);
        assert_eq!(top.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_full_queue_is_told_from_a_dead_listener() {
        let top = tempfile::tempdir_in("/tmp").unwrap();
        let (Listener { socket, _directory: directory }, name) =
            Listener::bind(top.path()).unwrap();
        net::listen(&socket, 1).unwrap();
        let queued: Vec<_> = (0..20).map(|_| connect(&name).unwrap()).collect();
        assert!(queued[0].is_some() && queued[19].is_none());
        drop(socket);
        // As after `kill -9`, the socket has a name, and nobody holds its directory.
        let (path, aside) = (directory.path().to_owned(), directory.path().with_extension("old"));
        std::fs::rename(&path, &aside).unwrap();
        drop(directory);
        std::fs::rename(aside, &path).unwrap();
        assert_eq!(connect(&name).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        Directory::reap(top.path());
        assert!(!path.exists());
    }
}
