//! Access to a file whose pages the node must not keep.
//!
//! Linux's NFS client widens a buffered write to the whole page, which undoes what another node
//! wrote beside it. `O_DIRECT` sends just the given bytes, at any alignment, and needs no lock
//! service. Where a system lacks it, or a file system refuses it, or wants it aligned, each access instead locks the
//! file, drops its cached pages, and flushes what it wrote.

use std::fs::File;
use std::io;
use std::sync::{Mutex, PoisonError, RwLock};

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::retry_on_intr;

use crate::os::{drop_cache, set_direct};
use crate::{Direction, lock};

pub(crate) struct Uncached {
    /// Whether the descriptor has `O_DIRECT`. Held for reading during a direct access.
    is_direct: RwLock<bool>,
}

impl Uncached {
    pub fn new(file: &File) -> Self {
        Self { is_direct: set_direct(file, true).is_ok().into() }
    }

    /// Runs `access` against the server's copy of the file. It may have to run twice.
    pub fn run<T>(
        &self,
        file: &File,
        direction: Direction,
        mut access: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let is_direct = self.is_direct.read().unwrap_or_else(PoisonError::into_inner);
        if *is_direct {
            match access() {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {}
                result => return result,
            }
            drop(is_direct);
            let mut is_direct = self.is_direct.write().unwrap_or_else(PoisonError::into_inner);
            set_direct(file, false)?;
            *is_direct = false;
        }
        locked(file, direction, access)
    }
}

/// The lock covers the whole file, because the unit that a client writes back is unknown.
fn locked<T>(
    file: &File,
    direction: Direction,
    mut access: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    /// A POSIX lock belongs to the process, so it does not keep threads or handles apart.
    static HOLDER: Mutex<()> = Mutex::new(());
    let _holder = lock(&HOLDER);
    let is_write = direction == Direction::Write;
    let kind = if is_write { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
    // A reader that gets no lock can harm nothing.
    if let (Err(error), true) = (retry_on_intr(|| fcntl_lock(file, kind)), is_write) {
        return Err(io::Error::other(format!(
            "its file system is not known to be coherent, and has neither unaligned direct I/O \
             nor locks ({error}); if one node alone uses the file, set the hint \
             muster_file_coherent to true"
        )));
    }
    let mut attempt = || {
        drop_cache(file)?;
        let result = access();
        let flushed = if is_write { file.sync_data() } else { Ok(()) };
        result.and_then(|value| flushed.map(|()| value))
    };
    let result = attempt();
    // If this fails, the lock is gone already or goes with the descriptor.
    let _ = fcntl_lock(file, FlockOperation::Unlock);
    result
}
