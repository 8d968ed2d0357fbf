//! Looks at the program's memory: whether it is there, and what it holds.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use crate::footprint::Footprint;
use crate::os;

fn page_size() -> usize {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn is_mapped(range: &Range<usize>) -> bool {
    let start = range.start & !(page_size() - 1);
    // SAFETY: with `MS_ASYNC`, it changes no memory, and fails if any of the range is not mapped.
    let code = unsafe { libc::msync(start as *mut _, range.end - start, libc::MS_ASYNC) };
    code == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM)
}

/// Memory of the program that was mapped a moment ago.
#[derive(Clone, Copy)]
pub struct Mapped<'a>(&'a Footprint);

impl<'a> Mapped<'a> {
    pub fn new(footprint: &'a Footprint) -> Option<Self> {
        /// A datatype may join a few far regions, so halving finds them in few system calls.
        fn are_mapped(runs: &[Range<usize>]) -> bool {
            let ([first, ..], [.., last]) = (runs, runs) else { return true };
            let (low, high) = runs.split_at(runs.len() / 2);
            is_mapped(&(first.start..last.end))
                || !low.is_empty() && are_mapped(low) && are_mapped(high)
        }

        are_mapped(footprint.runs()).then_some(Self(footprint))
    }

    fn pieces(self) -> impl Iterator<Item = &'a [u8]> {
        // SAFETY: the program has lent this memory to MPI, and it is mapped.
        let piece =
            |run: &Range<usize>| unsafe { std::slice::from_raw_parts(run.start as _, run.len()) };
        self.0.runs().iter().map(piece)
    }

    pub fn checksum(self) -> u64 {
        static HASHER: LazyLock<hashbrown::DefaultHashBuilder> = LazyLock::new(Default::default);
        let mut hasher = HASHER.build_hasher();
        self.pieces().for_each(|piece| hasher.write(piece));
        hasher.finish()
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.pieces().for_each(|piece| bytes.extend_from_slice(piece));
        bytes
    }
}

/// This thread's stack.
pub fn stack() -> Option<Range<usize>> {
    thread_local!(static STACK: Option<Range<usize>> = os::stack());
    STACK.with(Clone::clone)
}

const WORD: usize = size_of::<usize>();

fn word_at(address: usize) -> Option<usize> {
    is_mapped(&(address..address.checked_add(WORD)?)).then(|| {
        // SAFETY: it is mapped, and lies in or beside a block of the program's.
        unsafe { muster_hook::peek(address) }
    })
}

/// What looks like a block from glibc's `malloc`, in which `free` leaves traces.
#[derive(Clone, Copy)]
pub struct HeapBlock {
    start: usize,
    /// With its header.
    size: usize,
}

impl HeapBlock {
    const ALIGNMENT: usize = 16;
    /// Set in a block's header while the block before it is in use.
    const PREVIOUS_IN_USE: usize = 1;
    const FLAGS: usize = 7;

    /// The block in use at `start`, if the header there says that `len` bytes have been asked for.
    pub fn at(start: usize, len: usize) -> Option<Self> {
        // Another page may be a guard page.
        let is_candidate =
            start.is_multiple_of(Self::ALIGNMENT) && !start.is_multiple_of(page_size());
        (os::HAS_GLIBC_HEAP && is_candidate && len >= 2 * WORD).then_some(())?;
        let size = len.checked_add(WORD)?.checked_next_multiple_of(Self::ALIGNMENT)?;
        let block = Self { start, size };
        (word_at(start - WORD)? & !Self::FLAGS == size && !block.is_freed()).then_some(block)
    }

    pub fn is_freed(self) -> bool {
        // A short block goes to a cache, and is marked with a random word.
        let is_cached = cache_mark().is_some_and(|mark| word_at(self.start + WORD) == Some(mark));
        // Any other leaves its size at its end, and tells the next.
        let end = self.start + self.size;
        is_cached
            || word_at(end - 2 * WORD) == Some(self.size)
                && word_at(end - WORD)
                    .is_some_and(|next| next != 0 && next & Self::PREVIOUS_IN_USE == 0)
    }
}

/// The word with which `free` marks the blocks that it caches, as seen in two of them.
fn cache_mark() -> Option<usize> {
    static MARK: LazyLock<Option<usize>> = LazyLock::new(|| {
        let marks = [200, 328].map(|len| {
            // SAFETY: the block is freed once, and `word_at` takes any address.
            unsafe {
                let block = std::hint::black_box(libc::calloc(1, len));
                let address = block.addr();
                libc::free(block);
                word_at(address + WORD)
            }
        });
        marks[0].filter(|&mark| marks[1] == Some(mark) && mark.count_ones() >= 8)
    });
    *MARK
}
