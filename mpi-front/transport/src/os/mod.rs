//! What differs between Linux and other systems.

#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix.rs")]
mod side;
mod sleep;

use rustix::net::SendFlags;
pub use side::Notifier;
pub(crate) use side::*;
pub use sleep::Descriptors;

/// rustix lacks the name on macOS, which has the flag.
pub const NO_SIGNAL: SendFlags = SendFlags::from_bits_retain(libc::MSG_NOSIGNAL as u32);

/// What a [`Poller`] has found.
pub(crate) struct Readiness {
    pub token: u64,
    /// Data, the end of the stream, or an error.
    pub readable: bool,
    pub writable: bool,
}

/// The most that a poller reports at once.
pub(crate) const EVENTS_AT_ONCE: usize = 64;
