use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use crate::{Error, Result, os};

/// A job's private directory, for what must have a name. Dropping it removes it and its content.
///
/// Its owner holds a lock on it. If the owner is killed the lock goes too, and the next job to
/// make a directory in the same folder removes this one.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    /// Reaps `parent`, then makes a new directory of mode 0700 in it.
    pub fn create(parent: &Path) -> Result<Self> {
        Self::make(parent)
            .map_err(|cause| Error::new(format!("make a directory in {}", parent.display()), cause))
    }

    pub(crate) fn make(parent: &Path) -> io::Result<Self> {
        Self::reap(parent);
        loop {
            let id = getrandom::u64()?;
            let path = std::path::absolute(parent.join(format!("{}{id:016x}", prefix())))?;
            DirBuilder::new().mode(0o700).create(&path)?;
            // Until it is locked, another job may take it for abandoned and remove it.
            match Self::claim(path.clone()) {
                Ok(Some(directory)) => return Ok(directory),
                Ok(None) => {}
                Err(cause) => {
                    let _ = fs::remove_dir(path);
                    return Err(cause);
                }
            }
        }
    }

    /// The folders in which a job keeps a directory, best first: `TMPDIR`, `/tmp`, and on Linux `/dev/shm`.
    pub fn places() -> Vec<PathBuf> {
        let first = std::env::temp_dir();
        let others = ["/tmp"].into_iter().chain(os::MEMORY_FOLDER).map(PathBuf::from);
        [first.clone()].into_iter().chain(others.filter(|other| *other != first)).collect()
    }

    /// Removes the directories in `parent` that this user's dead jobs on this host left there.
    pub fn reap(parent: &Path) {
        let prefix = prefix();
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let id = name.to_str().and_then(|name| name.strip_prefix(&prefix));
            if id.is_some_and(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok()) {
                drop(Self::claim(entry.path()));
            }
        }
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if someone holds the directory, or has removed it.
    fn claim(path: PathBuf) -> io::Result<Option<Self>> {
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let lock = match File::options().read(true).custom_flags(flags).open(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        let opened = lock.metadata()?;
        if opened.uid() != geteuid().as_raw() {
            return Err(io::Error::other("its file system gives it to another user"));
        }
        match lock.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(None),
            outcome => outcome?,
        }
        let is_there = fs::symlink_metadata(&path).is_ok_and(|named| named.ino() == opened.ino());
        Ok(is_there.then(|| Self { path, _lock: lock }))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // This follows no symbolic link. If it fails, the next job tries again.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// Holds the host's name, because a lock on a shared file system may be visible on one host only.
fn prefix() -> String {
    let host = os::host_label(rustix::system::uname().nodename().to_bytes());
    format!("muster-{host}-{}-", geteuid().as_raw())
}
