//! What file systems promise, and the calls for them that differ between Linux and other systems.

#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix.rs")]
mod side;

pub(crate) use side::*;

/// How far a process can trust its node's page cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coherence {
    /// As `Posix`, and mappings share their pages with every other access.
    #[allow(dead_code, reason = "only Linux maps files")]
    Mappable,
    /// A read sees every write that has returned, on any node, and a write changes only its bytes.
    Posix,
    /// Each node may keep stale pages, sizes and names, and write whole pages back, as NFS does.
    Unknown,
}
