//! Other systems: plain reads and writes, under a lock where the file system is not local.
//!
//! FreeBSD's NFS client flushes and drops what it caches of a file when it is locked. That of macOS
//! is assumed to.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapRaw;

use super::Coherence;
use crate::Direction;

/// Whether [`current_size`] is right without a lock on the file.
pub(crate) const ASKS_FOR_SIZES: bool = false;

impl Coherence {
    pub fn of(file: &File) -> Self {
        if is_local(file) { Self::Posix } else { Self::Unknown }
    }
}

#[cfg(not(target_os = "linux"))]
fn is_local(file: &File) -> bool {
    let local = libc::MNT_LOCAL as i128;
    rustix::fs::fstatfs(file).is_ok_and(|system| i128::from(system.f_flags) & local != 0)
}

/// Linux has no such flag. The hint `muster_file_coherent` still chooses the locks.
#[cfg(target_os = "linux")]
fn is_local(_: &File) -> bool {
    true
}

pub(crate) fn current_size(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len())
}

/// Opening a folder makes a client ask whether it has changed. Failures are left for the lookup.
pub(crate) fn revalidate_path(path: &Path) {
    _ = std::path::absolute(path).map(|path| path.parent().map(Path::read_dir));
}

pub(crate) fn preallocate(_: &File, _size: u64) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn set_direct(_: &File, _direct: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn drop_cache(_: &File) -> io::Result<()> {
    Ok(())
}

/// No call can turn a `SIGBUS` into an error.
pub(crate) fn populate(_: &MmapRaw, _: Range<usize>, _: Direction) -> Option<()> {
    None
}

pub(crate) fn populate_by_page(_: &MmapRaw, _: Range<usize>) -> Option<()> {
    None
}
