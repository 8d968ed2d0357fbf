//! The calls of the system that are unsafe, or that differ between Linux and other systems.

#[cfg(any(all(target_os = "linux", not(muster_portable)), target_os = "freebsd"))]
mod affinity;
mod process;
#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux/mod.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix/mod.rs")]
mod side;

pub(crate) use process::*;
pub(crate) use side::*;

/// rustix lacks the name on macOS, which has the flag.
pub(crate) const NO_SIGNAL: rustix::net::SendFlags =
    rustix::net::SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);
