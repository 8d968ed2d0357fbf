//! Linux.

mod descendants;
mod numa;
mod poller;
mod socket_owner;

use std::net::SocketAddrV4;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{Rlimit, Signal};
use rustix::pty::OpenptFlags;

pub use self::descendants::Descendants;
pub use self::numa::bind_memory;
pub use self::poller::{Poller, Waker, rearm};
pub use super::affinity::{CAN_BIND, allowed_cpus, bind_to_cpus};
use crate::cpus::Part;

pub const LIBRARY_FILE: &str = "libmpi_abi.so.1";
pub const LIBRARY_PATH_VARIABLE: &str = "LD_LIBRARY_PATH";
/// Whether there are libraries with MPICH's and Open MPI's ABIs.
pub const HAS_PEER_ABIS: bool = true;
/// Whether [`may_be_this_user`] knows.
pub const TELLS_SOCKET_OWNERS: bool = true;

/// For the TCP socket on this host that is connected from `source` to `destination`.
pub fn may_be_this_user(source: SocketAddrV4, destination: SocketAddrV4) -> io::Result<bool> {
    Ok(socket_owner::socket_owner(source, destination)?
        == Some(rustix::process::geteuid().as_raw()))
}

pub(super) fn most_descriptors(limit: Rlimit) -> Option<u64> {
    limit.maximum
}

pub(super) fn tie_agent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
}

pub(super) fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&ours)?;
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, theirs))
}

/// The words of a process's command, or none.
pub fn command_of(pid: u32) -> Vec<String> {
    let command = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    command.split_terminator('\0').map(String::from).collect()
}

pub fn part_of(cpu: usize, part: Part) -> Option<u32> {
    let folder = PathBuf::from(format!("/sys/devices/system/cpu/cpu{cpu}"));
    let first_number = |file: PathBuf| {
        let text = fs::read_to_string(file).ok()?;
        text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    match part {
        Part::Package => first_number(folder.join("topology/core_siblings_list")),
        Part::Numa => entries(folder)
            .find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()),
        Part::Cache(level) => entries(folder.join("cache"))
            .map(|entry| entry.path())
            .filter(|cache| first_number(cache.join("level")) == Some(level.into()))
            .find(|cache| fs::read(cache.join("type")).is_ok_and(|kind| kind != b"Instruction\n"))
            .and_then(|cache| first_number(cache.join("shared_cpu_list"))),
        Part::Core => first_number(folder.join("topology/thread_siblings_list")),
        Part::Machine | Part::Thread => None,
    }
}
