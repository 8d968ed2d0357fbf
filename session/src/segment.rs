use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use memmap2::{MmapOptions, MmapRaw};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, getrlimit};

use crate::backing::Backing;
use crate::{Error, Result, limits, os};

/// Smaller reservations skip the check of free memory, which costs more than they do.
const CHECKED_RESERVATION: usize = 16 << 20;

/// Shared memory that has no name, and so ends with the last process that maps it.
///
/// It starts zeroed and takes no space until it is used. Call [`reserve`](Self::reserve) on a range
/// before touching it, and a lack of space is an error rather than a `SIGBUS`.
#[derive(Debug)]
pub struct Segment {
    mapping: Mapping,
    file: File,
    description: String,
}

/// The memory of a [`Segment`], without its descriptor.
#[derive(Debug)]
pub struct Mapping {
    map: MmapRaw,
    len: usize,
}

impl Segment {
    /// Makes a segment in `folder`. With none, takes the first that works of a memfd, `/dev/shm`,
    /// `TMPDIR`, `/tmp` and `/var/tmp`; other systems than Linux have POSIX shared memory in place
    /// of the first two. The error lists all that was tried.
    pub fn create(len: usize, folder: Option<&Path>) -> Result<Self> {
        Self::create_in(len, &Backing::candidates(folder))
    }

    fn create_in(len: usize, candidates: &[Backing]) -> Result<Self> {
        let failure = |cause| Error::new(format!("make {len} bytes of shared memory"), cause);
        // Growing a file past this limit would raise SIGXFSZ.
        if let Some(limit) = getrlimit(Resource::Fsize).current.filter(|&it| it < len as u64) {
            let cause = format!("`ulimit -f` allows files of {limit} bytes");
            return Err(failure(io::Error::new(ErrorKind::FileTooLarge, cause)));
        }
        let mut tried = Vec::new();
        for backing in candidates {
            let description = || match tried.as_slice() {
                [] => backing.to_string(),
                tried => format!("{backing}, after {}", tried.join("; ")),
            };
            match backing.create(len as u64).and_then(|file| Self::map(file, len, description())) {
                Ok(segment) => return Ok(segment),
                // No other place can do without a descriptor either.
                Err(cause) if cause.raw_os_error() == Some(libc::EMFILE) => {
                    return Err(failure(cause));
                }
                Err(cause) => tried.push(format!("{backing}: {cause}")),
            }
        }
        Err(failure(io::Error::other(format!("tried {}", tried.join("; ")))))
    }

    pub(crate) fn map(file: File, len: usize, description: String) -> io::Result<Self> {
        // In place of a closed stdout, it would take what the program prints.
        let file = match file.as_raw_fd() {
            ..=libc::STDERR_FILENO => fcntl_dupfd_cloexec(&file, libc::STDERR_FILENO + 1)?.into(),
            _ => file,
        };
        let map = MmapOptions::new().len(len).map_raw(&file)?;
        Ok(Self { mapping: Mapping { map, len }, file, description })
    }

    /// The first byte, which is aligned to a page. Other processes map it at other addresses.
    pub fn as_ptr(&self) -> *mut u8 {
        self.mapping.as_ptr()
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.mapping.len
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.mapping.is_empty()
    }

    /// What holds the segment and, if that is not the first choice, why.
    pub fn describe(&self) -> &str {
        &self.description
    }

    /// Makes sure that `range` can be written, in every process. Its content does not change.
    pub fn reserve(&self, range: Range<usize>) -> Result<()> {
        let len = range.len();
        let outcome = if range.end > self.len() {
            Err(io::Error::new(ErrorKind::InvalidInput, "the range passes the segment's end"))
        } else {
            check_free_memory(len).and_then(|()| os::allocate(&self.file, &self.mapping.map, range))
        };
        outcome.map_err(|cause| self.refusal(len, cause))
    }

    /// As [`reserve`](Self::reserve), but over 16 KiB it takes no pages where touching them later cannot raise
    /// `SIGBUS`: in a memfd, unless the kernel is set never to overcommit. Like `malloc`'s, such
    /// pages count against the machine and the control group only once they are touched.
    pub fn reserve_lazily(&self, range: Range<usize>) -> Result<()> {
        // Asking the kernel takes longer than reserving so much.
        const SHORT: usize = 16 << 10;
        if range.end > self.len() || range.len() <= SHORT || !os::never_refuses_pages(&self.file) {
            return self.reserve(range);
        }
        check_free_memory(range.len()).map_err(|cause| self.refusal(range.len(), cause))
    }

    /// Enters a reserved `range` in this process's page tables, if the kernel can. That is several
    /// times quicker than a fault on each page.
    pub fn prefault(&self, range: Range<usize>) {
        if range.end <= self.len() {
            os::prefault(&self.mapping.map, range);
        }
    }

    fn refusal(&self, len: usize, cause: io::Error) -> Error {
        Error::new(format!("reserve {len} bytes of shared memory in {}", self.description), cause)
    }

    /// Closes the descriptor, for a program that keeps more segments than it may open files.
    /// Reserve and share the segment first.
    pub fn into_mapping(self) -> Mapping {
        self.mapping
    }
}

/// For mapping parts of the segment at other addresses.
impl AsFd for Segment {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A memfd has no size limit: asked for too much, the kernel kills a process instead of refusing.
fn check_free_memory(len: usize) -> io::Result<()> {
    match (len >= CHECKED_RESERVATION).then(limits::available_memory).flatten() {
        Some(free) if free < len as u64 => {
            Err(io::Error::new(ErrorKind::OutOfMemory, format!("only {free} bytes are available")))
        }
        _ => Ok(()),
    }
}

impl Mapping {
    /// The first byte, which is aligned to a page.
    pub fn as_ptr(&self) -> *mut u8 {
        self.map.as_mut_ptr()
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the length is zero.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_place_that_works_is_used_and_the_others_are_explained() {
        let folder = tempfile::tempdir().unwrap();
        let places = ["/missing/folder".into(), folder.path().into()].map(Backing::Fallback);
        let segment = Segment::create_in(4096, &places).unwrap();
        let expected = format!(
            "a file in {}, after a file in /missing/folder: No such file or directory (os error 2)",
            folder.path().display()
        );
        assert_eq!(segment.describe(), expected);
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn one_message_lists_all_that_was_tried() {
        let folder = tempfile::tempdir().unwrap();
        let places = ["/missing/folder".into(), folder.path().into()].map(Backing::Fallback);
        let message = Segment::create_in(1 << 60, &places).unwrap_err().to_string();
        assert!(message.contains("tried a file in /missing/folder: No such file"), "{message}");
        assert!(message.contains(&format!("{}: only ", folder.path().display())), "{message}");
    }
}
