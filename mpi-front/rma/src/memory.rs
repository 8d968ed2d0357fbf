//! The memory behind a window.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use muster_engine::{Error, ErrorClass, Result};
use muster_shm_core::FairLock;

use crate::control::Control;
use crate::spare::Shared;

/// Keeps an allocation off its neighbours' cache lines.
const LEAST_ALIGNMENT: usize = 64;

/// Finding out how much memory is free takes about as long as touching this much.
pub const CHECKED_SIZE: u64 = 1 << 20;

/// From the C library: what the kernel says of this process is wrong under Valgrind.
pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer, and this question cannot fail.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cold]
pub fn no_memory(size: u64, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::NoMem, format!("cannot allocate {size} bytes: {cause}"))
}

/// `size` as a length, unless an address space is too small for it.
pub fn addressable(size: u64) -> Result<usize> {
    isize::try_from(size).map(isize::cast_unsigned).map_err(|_| no_memory(size, "it is too large"))
}

/// Fails if the node, or the control group, cannot back `size` more bytes. The kernel may promise
/// them all the same, and then ends the process that uses them.
pub fn expect_room(size: u64) -> Result<()> {
    match (size >= CHECKED_SIZE).then(muster_session::limits::available_memory).flatten() {
        Some(free) if free < size => Err(no_memory(size, format_args!("{free} are available"))),
        _ => Ok(()),
    }
}

/// Memory that only this process sees.
pub struct Allocation {
    block: NonNull<u8>,
    layout: Layout,
    /// From the block's start to the first aligned byte.
    padding: usize,
}

// SAFETY: it owns the allocation, and hands out only its address.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// `size` bytes, not initialised, at a multiple of `alignment`: zero or a power of two.
    pub fn new(size: u64, alignment: u32) -> Result<Self> {
        Self::with(alloc::alloc, size, alignment)
    }

    /// As [`new`](Self::new), all zero. Large blocks take no pages until they are touched.
    pub(crate) fn zeroed(size: u64, alignment: u32) -> Result<Self> {
        Self::with(alloc::alloc_zeroed, size, alignment)
    }

    fn with(allocate: unsafe fn(Layout) -> *mut u8, size: u64, alignment: u32) -> Result<Self> {
        let alignment = LEAST_ALIGNMENT.max(alignment as usize);
        expect_room(size)?;
        // Aligned by hand, because the allocator would zero an aligned block by writing to it.
        let len = addressable(size.saturating_add(alignment as u64))?;
        let layout = Layout::array::<u8>(len).map_err(|error| no_memory(size, error))?;
        // SAFETY: the size is not zero.
        let block = NonNull::new(unsafe { allocate(layout) });
        let block = block.ok_or_else(|| no_memory(size, "the system refused"))?;
        Ok(Self { block, layout, padding: block.addr().get().wrapping_neg() % alignment })
    }

    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.block.as_ptr().wrapping_add(self.padding)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: allocated in `with`, with this layout.
        unsafe { alloc::dealloc(self.block.as_ptr(), self.layout) }
    }
}

/// A segment that starts with a [`Control`] for each rank, and one for the whole window.
pub struct Mapping {
    segment: ManuallyDrop<Shared>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::take(&mut self.segment) }.release();
    }
}

impl Mapping {
    /// The bytes that the controls take.
    pub fn header_len(ranks: usize) -> usize {
        (ranks + 1) * size_of::<Control>()
    }

    pub fn new(segment: Shared) -> Self {
        assert!(segment.mapping.len() >= Self::header_len(segment.ranks));
        Self { segment: ManuallyDrop::new(segment) }
    }

    #[inline]
    pub fn controls(&self) -> &[Control] {
        // SAFETY: the segment is page-aligned and long enough, and starts out zeroed. Every process
        // uses these bytes as controls, which consist of atomics.
        unsafe { std::slice::from_raw_parts(self.at(0).cast(), self.segment.ranks + 1) }
    }

    pub fn window_lock(&self) -> &FairLock {
        &self.controls()[self.segment.ranks].lock
    }

    #[inline]
    pub fn at(&self, offset: u64) -> *mut u8 {
        self.segment.mapping.as_ptr().wrapping_add(offset as usize)
    }
}

/// What holds this rank's part of an active-message window.
pub enum Backing {
    Application,
    Private(#[expect(dead_code, reason = "it keeps the part alive")] Allocation),
    /// A segment with the parts of these ranks, in ascending order.
    Node(Mapping, Box<[u32]>),
}

impl Backing {
    /// The control of `rank`, if this process has mapped its part.
    #[inline]
    pub fn control(&self, rank: u32) -> Option<&Control> {
        let Self::Node(mapping, ranks) = self else { return None };
        Some(&mapping.controls()[ranks.binary_search(&rank).ok()?])
    }
}
