//! One process's access to the file itself.
//!
//! A write touches only its own bytes. It never reads, changes and rewrites the gaps between them,
//! so writers need no locks.

use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use muster_engine::{Error, ErrorClass, Result};
use rustix::process::{Resource, getrlimit};

use crate::mapping::{GRAIN, Mapping};
use crate::memory::scratch;
use crate::os::{self, Coherence};
use crate::uncached::Uncached;
use crate::view::Piece;
use crate::{Direction, Hints, Mode, lock};

/// Copying this much costs about as much as one more system call.
const SYSTEM_CALL_BYTES: u64 = 4 << 10;
/// Using a mapping takes three system calls and some page faults, so it must save this many.
const LEAST_MAPPED_CALLS: u64 = 16;
/// The most that one read takes in for the sake of the pieces inside it.
const SIEVE_BYTES: u64 = 1 << 20;
/// One more system call does not show in a write of this size.
const SHORT_WRITE_BYTES: u64 = 64 << 10;
/// The smallest unit in which a file can have holes.
const SECTOR_BYTES: usize = 512;

/// An error of the system, in the standard's class for its cause.
pub(crate) fn failure(action: &str, path: &Path, error: io::Error) -> Error {
    let class = match error.raw_os_error() {
        Some(libc::ENOENT) => ErrorClass::NoSuchFile,
        Some(libc::EEXIST) => ErrorClass::FileExists,
        Some(libc::EACCES | libc::EPERM) => ErrorClass::Access,
        Some(libc::EROFS) => ErrorClass::ReadOnly,
        Some(libc::ENOSPC) => ErrorClass::NoSpace,
        Some(libc::EDQUOT) => ErrorClass::Quota,
        Some(libc::ENOMEM) => ErrorClass::NoMem,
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
    is_regular: bool,
    mappable: bool,
    /// `None` if the page cache is coherent.
    uncached: Option<Uncached>,
    mapping_allowed: AtomicBool,
    unsynced: AtomicBool,
    /// How far short writes may reach without asking for the file size limit.
    checked_end: AtomicU64,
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
    /// The rank that goes `first` creates the file before the others open it.
    pub fn open(path: &Path, mode: Mode, hints: Hints, first: bool) -> Result<Self> {
        os::revalidate_path(path);
        let open = |read| {
            let mut options = OpenOptions::new();
            options.read(read).write(mode.write).mode(hints.permissions);
            // The others pass `O_CREAT` too, with which a client never trusts that a name is absent.
            options
                .create(mode.create)
                .create_new(first && mode.create && mode.exclusive)
                .open(path)
        };
        let attempt = || {
            // Even writing through a mapping needs the right to read.
            let file =
                open(true).or_else(|error| if mode.read { Err(error) } else { open(false) })?;
            let kind = file.metadata()?.file_type();
            if kind.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            let coherence = if kind.is_file() { Coherence::of(&file) } else { Coherence::Posix };
            let coherent =
                !kind.is_file() || hints.coherent.unwrap_or(coherence != Coherence::Unknown);
            Ok(Self {
                is_regular: kind.is_file(),
                mappable: coherent && coherence == Coherence::Mappable,
                uncached: (!coherent).then(|| Uncached::new(&file)),
                file,
                path: std::path::absolute(path)?,
                writable: mode.write,
                mapping_allowed: hints.mapping.into(),
                unsynced: false.into(),
                checked_end: 0.into(),
                cache: Mutex::default(),
            })
        };
        attempt().map_err(|error| failure("open", path, error))
    }

    fn named<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| failure(action, &self.path, error))
    }

    pub fn is_coherent(&self) -> bool {
        self.uncached.is_none()
    }

    /// Runs the system calls that move data, past the page cache if that cannot be trusted.
    fn access<T>(
        &self,
        direction: Direction,
        mut calls: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        match &self.uncached {
            None => calls(),
            Some(uncached) => uncached.run(&self.file, direction, calls),
        }
    }

    pub fn size(&self) -> Result<u64> {
        let size = match self.uncached {
            None => self.file.metadata().map(|metadata| metadata.len()),
            Some(_) if os::ASKS_FOR_SIZES => os::current_size(&self.file),
            Some(_) => self.access(Direction::Read, || os::current_size(&self.file)),
        };
        self.named("measure", size)
    }

    /// Refuses to reach past `RLIMIT_FSIZE`, where the kernel would kill the process with `SIGXFSZ`.
    /// Returns the limit.
    fn check_limit(&self, action: &str, end: u64) -> Result<u64> {
        self.checked_end.store(0, Relaxed);
        let limit = getrlimit(Resource::Fsize).current.filter(|_| self.is_regular);
        match limit.unwrap_or(u64::MAX) {
            limit if end <= limit => Ok(limit),
            limit => {
                let cause = format!("{end} bytes pass the file size limit (ulimit -f) of {limit}");
                self.named(action, Err(io::Error::other(cause)))
            }
        }
    }

    /// The program may change the limit at any time, but asking costs half as much as a short write.
    /// So those ask only once they reach an eighth further than the last write that did.
    fn check_limit_of_write(&self, span: &Range<u64>) -> Result<()> {
        let is_short = span.end - span.start < SHORT_WRITE_BYTES;
        if !is_short || span.end > self.checked_end.load(Relaxed) {
            let limit = self.check_limit("write", span.end)?;
            self.checked_end.store(limit.min(span.end + span.end / 8), Relaxed);
        }
        Ok(())
    }

    pub fn set_size(&self, size: u64) -> Result<()> {
        // Measuring also updates the size that NFS has cached, to which it would not resize.
        if size > self.size()? {
            self.check_limit("resize", size)?;
        }
        self.unsynced.store(true, Relaxed);
        self.named("resize", self.file.set_len(size))
    }

    pub fn preallocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.check_limit("preallocate", size)?;
        self.unsynced.store(true, Relaxed);
        match self.named("preallocate", os::preallocate(&self.file, size))? {
            true => Ok(()),
            false => self.fill_holes(size),
        }
    }

    /// Preallocates by writing back whatever may be a hole, as on NFS before version 4.2.
    fn fill_holes(&self, size: u64) -> Result<()> {
        let (present, mut room) = (self.size()?, Vec::new());
        for offset in (0..size).step_by(SIEVE_BYTES as usize) {
            let data = scratch(&mut room, SIEVE_BYTES.min(size - offset))?;
            let found = if offset < present { self.read_at(data, offset)? } else { 0 };
            data[found..].fill(0);
            let may_be_hole = |sector: &[u8]| sector.iter().all(|&byte| byte == 0);
            if found < data.len() || data.chunks(SECTOR_BYTES).any(may_be_hole) {
                self.write(&[Piece { offset, length: data.len() }], data)?;
            }
        }
        Ok(())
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
        self.mappable && self.mapping_allowed.load(Relaxed)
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
    pub fn write(&self, pieces: &[Piece], data: &[u8]) -> Result<()> {
        let span = span_of(pieces);
        self.check_limit_of_write(&span)?;
        let mapped = self.mapping_for(pieces, &span).and_then(|mapping| {
            if self.size().ok()? < span.end {
                // Unlike setting the size, writing the last byte cannot undo another rank's growth.
                pieces.last().filter(|last| pieces.len() > 1 && last.end() == span.end)?;
                self.file.write_all_at(&data[data.len() - 1..], span.end - 1).ok()?;
            }
            mapping.write(&self.file, &span, pieces, data)
        });
        let write_each = || {
            let mut rest = data;
            pieces.iter().try_for_each(|piece| {
                let part;
                (part, rest) = rest.split_at(piece.length);
                self.file.write_all_at(part, piece.offset)
            })
        };
        let result =
            if mapped.is_some() { Ok(()) } else { self.access(Direction::Write, write_each) };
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
                let sieve = scratch(&mut sieve, last.end() - first.offset)?;
                let found = self.read_at(sieve, first.offset)?;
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
        let read = || {
            let mut length = out.len();
            if !self.is_coherent() {
                // A direct read may clear the buffer past the end of the file, and FUSE ends one at
                // the size that it has cached.
                let left = os::current_size(&self.file)?.saturating_sub(offset);
                length = left.min(length as u64) as usize;
            }
            let mut done = 0;
            while done < length {
                match self.file.read_at(&mut out[done..length], offset + done as u64) {
                    Ok(0) => break,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    result => done += result?,
                }
            }
            Ok(done)
        };
        self.named("read", self.access(Direction::Read, read))
    }
}
