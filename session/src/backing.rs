//! Finds a file without a name to hold a segment.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, fmt, io};

use crate::{Directory, os};

/// A place where a segment can live.
#[derive(Debug, PartialEq)]
pub(crate) enum Backing {
    Memory,
    /// A folder that is tried because nothing better works, so it must have room for everything.
    Fallback(PathBuf),
    /// The folder that the user chose.
    Chosen(PathBuf),
}

impl Backing {
    /// The places to try, best first.
    pub fn candidates(chosen: Option<&Path>) -> Vec<Self> {
        if let Some(folder) = chosen {
            return vec![Self::Chosen(folder.into())];
        }
        let mut candidates = vec![Self::Memory];
        let temporary = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
        for folder in os::MEMORY_FOLDER.map(PathBuf::from).into_iter().chain(temporary) {
            let candidate = Self::Fallback(folder);
            if !candidates.contains(&candidate) {
                candidates.push(candidate);
            }
        }
        candidates
    }

    /// A file of `len` bytes.
    pub fn create(&self, len: u64) -> io::Result<File> {
        let (Self::Fallback(folder) | Self::Chosen(folder)) = self else {
            return os::memory_file(len);
        };
        let file = os::nameless_file(folder)?.map_or_else(|| unlinked_file(folder), Ok)?;
        if let Self::Fallback(_) = self {
            expect_room(&file, len)?;
        }
        os::extend(&file, len).map(|()| file)
    }
}

/// Fails if the file's file system is known to have less than `len` bytes free.
pub(crate) fn expect_room(file: &File, len: u64) -> io::Result<()> {
    // File systems without a size, such as ramfs, report no blocks at all.
    let space = rustix::fs::fstatvfs(file).ok().filter(|space| space.f_blocks > 0);
    match space.map(|space| space.f_bavail.saturating_mul(space.f_frsize)) {
        Some(free) if free < len => Err(io::Error::other(format!("only {free} bytes are free"))),
        _ => Ok(()),
    }
}

/// The file has a name for a moment, inside a directory that the next job reaps if we die in it.
fn unlinked_file(folder: &Path) -> io::Result<File> {
    let directory = Directory::make(folder)?;
    let path = directory.path().join("segment");
    let file = File::create_new(&path)?;
    fs::remove_file(path)?;
    Ok(file)
}

impl fmt::Display for Backing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str(os::MEMORY_NAME),
            Self::Fallback(folder) | Self::Chosen(folder) => {
                write!(f, "a file in {}", folder.display())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn an_unlinked_file_works_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = unlinked_file(folder.path()).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
        file.write_all_at(b"kept", 0).unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "kept");
    }
}
