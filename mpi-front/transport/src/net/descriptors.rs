//! Room for a socket to each peer, under a soft limit that was meant for the program alone.
//!
//! That limit is usually 1,024 because `select` takes no higher descriptor. So beyond the first
//! few, sockets move above that number, and the limit rises to cover them. A job that needs few
//! leaves the limit as it was.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const SELECT_LIMIT: u64 = libc::FD_SETSIZE as u64;

/// Sockets stay among the lowest quarter of the numbers that the program expects to have.
static FIRST_MOVED: LazyLock<u64> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(SELECT_LIMIT) / 4);

/// Makes a descriptor with `open`, and keeps it out of the program's way as far as the hard limit allows.
pub fn open(open: impl Fn() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<OwnedFd> {
    let first_moved = *FIRST_MOVED;
    let fd = with_room(open)?;
    match fd.as_raw_fd() as u64 {
        // If the program has closed its standard output, what it prints must not reach a peer.
        0..3 => with_room(|| fcntl_dupfd_cloexec(&fd, 3)),
        number if (first_moved..SELECT_LIMIT).contains(&number) => {
            // The kernel refuses a number at or above the limit as invalid.
            let duplicate = || fcntl_dupfd_cloexec(&fd, SELECT_LIMIT as RawFd);
            Ok(with_room(|| duplicate().map_err(|_| Errno::MFILE)).unwrap_or(fd))
        }
        _ => Ok(fd),
    }
}

fn with_room(open: impl Fn() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<OwnedFd> {
    loop {
        match open() {
            Err(Errno::MFILE) if raise_limit(|limit| limit.max(SELECT_LIMIT).saturating_mul(2)) => {
            }
            outcome => return outcome,
        }
    }
}

/// Raises the soft limit towards what `wanted` makes of it. False if it stays as it was.
pub fn raise_limit(wanted: impl FnOnce(u64) -> u64) -> bool {
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return false };
    let raised = wanted(soft).min(maximum.unwrap_or(u64::MAX));
    raised > soft && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok()
}
