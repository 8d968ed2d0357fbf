//! Other systems than Linux.

mod descendants;
mod poller;

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::Rlimit;
use rustix::pty::{self, OpenptFlags};

pub use self::descendants::Descendants;
pub use self::poller::{Poller, Waker, rearm};
#[cfg(not(target_os = "freebsd"))]
pub use self::unbound::*;
#[cfg(target_os = "freebsd")]
pub use super::affinity::{CAN_BIND, allowed_cpus, bind_to_cpus};
use crate::cpus::Part;

const IS_MACOS: bool = cfg!(target_os = "macos");

pub const LIBRARY_FILE: &str = if IS_MACOS { "libmpi_abi.1.dylib" } else { "libmpi_abi.so.1" };
/// `DYLD_LIBRARY_PATH` would also replace the libraries that a program names by their whole paths.
pub const LIBRARY_PATH_VARIABLE: &str =
    if IS_MACOS { "DYLD_FALLBACK_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
/// Whether there are libraries with MPICH's and Open MPI's ABIs.
pub const HAS_PEER_ABIS: bool = false;
/// Whether [`may_be_this_user`] knows.
pub const TELLS_SOCKET_OWNERS: bool = false;

pub fn may_be_this_user(_: SocketAddrV4, _: SocketAddrV4) -> io::Result<bool> {
    Ok(true)
}

/// macOS has no hard limit, yet refuses a soft one above its `OPEN_MAX`.
pub(super) fn most_descriptors(limit: Rlimit) -> Option<u64> {
    const OPEN_MAX: u64 = 10240;
    limit.maximum.or(limit.current.map(|current| current.max(OPEN_MAX)))
}

/// An agent still ends once the daemon behind it has found its link closed.
pub(super) fn tie_agent() -> io::Result<()> {
    Ok(())
}

pub(super) fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    pty::grantpt(&ours).and_then(|()| pty::unlockpt(&ours))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    Ok((ours, theirs))
}

/// The words of a process's command, or none.
pub fn command_of(pid: u32) -> Vec<String> {
    let listing = Command::new("ps").args(["-o", "args=", "-p", &pid.to_string()]).output();
    let command = listing.map(|it| it.stdout).unwrap_or_default();
    String::from_utf8_lossy(&command).split_whitespace().map(String::from).collect()
}

pub fn part_of(_cpu: usize, _: Part) -> Option<u32> {
    None
}

pub fn bind_memory(
    _: &mut Command,
    domains: impl Iterator<Item = usize>,
    _: bool,
) -> io::Result<()> {
    let domain = domains.min().unwrap_or(0);
    Err(io::Error::other(format!("cannot use NUMA domain {domain}: only Linux can choose one")))
}

/// macOS cannot bind.
#[cfg(not(target_os = "freebsd"))]
mod unbound {
    pub const CAN_BIND: bool = false;

    pub fn allowed_cpus() -> Vec<usize> {
        // SAFETY: it takes no pointer.
        (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize).collect()
    }

    pub fn bind_to_cpus(_: &mut std::process::Command, _: &[usize]) {}
}
