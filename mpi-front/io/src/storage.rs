//! One process's access to the file itself.
//!
//! A write touches only its own bytes. It never reads, changes and rewrites the gaps between them,
//! so writers need no locks.

use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use muster_engine::{Error, ErrorClass, Result};

use crate::mapping::{self, GRAIN, Mapping};
use crate::view::Piece;
use crate::{Hints, Mode, lock};

/// Copying this much costs about as much as one more system call.
const SYSTEM_CALL_BYTES: u64 = 4 << 10;
/// Using a mapping takes three system calls and some page faults, so it must save this many.
const LEAST_MAPPED_CALLS: u64 = 16;
/// The most that one read takes in for the sake of the pieces inside it.
const SIEVE_BYTES: u64 = 1 << 20;

/// An error of the system, in the standard's class for its cause.
pub(crate) fn failure(action: &str, path: &Path, error: io::Error) -> Error {
    let class = match error.raw_os_error() {
        Some(libc::ENOENT) => ErrorClass::NoSuchFile,
        Some(libc::EEXIST) => ErrorClass::FileExists,
        Some(libc::EACCES | libc::EPERM) => ErrorClass::Access,
        Some(libc::EROFS) => ErrorClass::ReadOnly,
        Some(libc::ENOSPC) => ErrorClass::NoSpace,
        Some(libc::EDQUOT) => ErrorClass::Quota,
        Some(libc::EBUSY | libc::ETXTBSY) => ErrorClass::FileInUse,
        Some(libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP) => {
            ErrorClass::BadFile
        }
        _ => ErrorClass::Io,
    };
    Error::new(class, format!("cannot {action} {}: {error}", path.display()))
}

pub(crate) struct Storage {
    file: fs::File,
    pub path: PathBuf,
    writable: bool,
    coherent: bool,
    mapping_allowed: AtomicBool,
    unsynced: AtomicBool,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// The latest accesses, as far as they touch one another. Their pages are likely in memory.
    recent: Range<u64>,
    mapping: Option<Arc<Mapping>>,
}

impl Cache {
    fn is_recent(&self, span: &Range<u64>) -> bool {
        self.recent.start <= span.start && span.end <= self.recent.end
    }

    fn remember(&mut self, span: &Range<u64>) {
        let joined = self.recent.start.min(span.start)..self.recent.end.max(span.end);
        let near = span.start <= self.recent.end + SYSTEM_CALL_BYTES
            && self.recent.start <= span.end + SYSTEM_CALL_BYTES;
        self.recent =
            if near && joined.end - joined.start <= GRAIN { joined } else { span.clone() };
    }
}

fn span_of(pieces: &[Piece]) -> Range<u64> {
    let start = pieces.iter().map(|piece| piece.offset).min().unwrap_or(0);
    start..pieces.iter().map(|piece| piece.end()).max().unwrap_or(0)
}

/// Whether there are many pieces, so close together that a system call for each would dominate.
pub(crate) fn is_dense(pieces: &[Piece]) -> bool {
    let (span, count) = (span_of(pieces), pieces.len() as u64);
    count >= LEAST_MAPPED_CALLS && span.end - span.start <= count * SYSTEM_CALL_BYTES
}

impl Storage {
    /// Only the rank that goes `first` creates the file.
    pub fn open(path: &Path, mode: Mode, hints: Hints, first: bool) -> Result<Self> {
        let create = first && mode.create;
        let open = |read| {
            let mut options = OpenOptions::new();
            options.read(read).write(mode.write).mode(hints.permissions);
            options.create(create).create_new(create && mode.exclusive).open(path)
        };
        let attempt = || {
            // Even writing through a mapping needs the right to read.
            let file =
                open(true).or_else(|error| if mode.read { Err(error) } else { open(false) })?;
            let kind = file.metadata()?.file_type();
            if kind.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            Ok(Self {
                coherent: kind.is_file() && mapping::is_coherent(&file),
                file,
                path: std::path::absolute(path)?,
                writable: mode.write,
                mapping_allowed: hints.mapping.into(),
                unsynced: false.into(),
                cache: Mutex::default(),
            })
        };
        attempt().map_err(|error| failure("open", path, error))
    }

    fn named<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| failure(action, &self.path, error))
    }

    pub fn size(&self) -> Result<u64> {
        self.named("measure", self.file.metadata().map(|metadata| metadata.len()))
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        self.unsynced.store(true, Relaxed);
        self.named("resize", self.file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        self.unsynced.store(true, Relaxed);
        let length = size.try_into().unwrap_or(i64::MAX);
        if length == 0 {
            return Ok(());
        }
        loop {
            // SAFETY: the call takes no pointers.
            match unsafe { libc::posix_fallocate64(self.file.as_raw_fd(), 0, length) } {
                0 => return Ok(()),
                libc::EINTR => {}
                code => return self.named("preallocate", Err(io::Error::from_raw_os_error(code))),
            }
        }
    }

    pub fn sync(&self) -> Result<()> {
        if !self.unsynced.swap(false, Relaxed) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to flush.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => self.named("flush", result),
        }
    }

    pub fn allow_mapping(&self, allowed: bool) {
        self.mapping_allowed.store(allowed, Relaxed);
    }

    pub fn can_map(&self) -> bool {
        self.coherent && self.mapping_allowed.load(Relaxed)
    }

    pub fn is_recent(&self, span: &Range<u64>) -> bool {
        lock(&self.cache).is_recent(span)
    }

    /// A mapping, if it beats system calls: for dense pieces, or for a large range that is in memory.
    /// There it spares ranks the lock on the whole file that each `write` takes.
    fn mapping_for(&self, pieces: &[Piece], span: &Range<u64>) -> Option<Arc<Mapping>> {
        if !self.can_map() {
            return None;
        }
        let mut cache = lock(&self.cache);
        let large = matches!(pieces, [only] if only.length as u64 >= LEAST_MAPPED_CALLS * SYSTEM_CALL_BYTES);
        let (repeated, dense) = (large && cache.is_recent(span), is_dense(pieces));
        if large || dense {
            cache.remember(span);
        }
        if !repeated && !dense {
            return None;
        }
        if !cache.mapping.as_ref().is_some_and(|mapping| mapping.covers(span)) {
            cache.mapping = Mapping::new(&self.file, span, self.writable).map(Arc::new);
        }
        cache.mapping.clone()
    }

    /// Writes `data` to `pieces`, whose total length it has.
    pub fn write(&self, pieces: &[Piece], mut data: &[u8]) -> Result<()> {
        let span = span_of(pieces);
        let mapped = self.mapping_for(pieces, &span).and_then(|mapping| {
            if self.size().ok()? < span.end {
                // Unlike setting the size, writing the last byte cannot undo another rank's growth.
                pieces.last().filter(|last| pieces.len() > 1 && last.end() == span.end)?;
                self.file.write_all_at(&data[data.len() - 1..], span.end - 1).ok()?;
            }
            mapping.write(&self.file, &span, pieces, data)
        });
        let result = pieces.iter().take_while(|_| mapped.is_none()).try_for_each(|piece| {
            let part;
            (part, data) = data.split_at(piece.length);
            self.file.write_all_at(part, piece.offset)
        });
        self.unsynced.store(true, Relaxed);
        self.named("write", result)
    }

    /// Reads `pieces` into `out`, which has their total length, until one meets the end of the file.
    pub fn read(&self, mut pieces: &[Piece], out: &mut [u8]) -> Result<usize> {
        let span = span_of(pieces);
        if let Some(mapping) = self.mapping_for(pieces, &span)
            && span.end <= self.size()?
            && mapping.read(&span, pieces, out).is_some()
        {
            return Ok(out.len());
        }
        let (mut done, mut sieve) = (0, Vec::new());
        while let Some(&first) = pieces.first() {
            let near = |pair: &&[Piece]| {
                pair[1]
                    .offset
                    .checked_sub(pair[0].end())
                    .is_some_and(|gap| gap <= SYSTEM_CALL_BYTES)
                    && pair[1].end() - first.offset <= SIEVE_BYTES
            };
            let group;
            (group, pieces) = pieces.split_at(1 + pieces.windows(2).take_while(near).count());
            let wanted = done + group.iter().map(|piece| piece.length).sum::<usize>();
            if let [_, .., last] = group {
                sieve.resize((last.end() - first.offset) as usize, 0);
                let found = self.read_at(&mut sieve, first.offset)?;
                for piece in group {
                    let start = found.min((piece.offset - first.offset) as usize);
                    let part = &sieve[start..found.min(start + piece.length)];
                    out[done..][..part.len()].copy_from_slice(part);
                    done += part.len();
                }
            } else {
                done += self.read_at(&mut out[done..wanted], first.offset)?;
            }
            if done < wanted {
                break;
            }
        }
        Ok(done)
    }

    /// Resumes short reads until `out` is full or the file ends.
    fn read_at(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        while done < out.len() {
            match self.file.read_at(&mut out[done..], offset + done as u64) {
                Ok(0) => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => done += self.named("read", result)?,
            }
        }
        Ok(done)
    }
}
