//! The memory behind a window.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ptr::NonNull;

use muster_datatype::Datatype;
use muster_engine::{Error, ErrorClass, Result};
use muster_session::Segment;

use crate::control::Control;

/// Keeps an allocation off its neighbours' cache lines.
const LEAST_ALIGNMENT: usize = 64;

/// Finding out how much memory is free takes about as long as touching this much.
const CHECKED_SIZE: u64 = 1 << 20;

/// From the C library: what the kernel says of this process is wrong under Valgrind.
pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer, and this question cannot fail.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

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
    base: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns the allocation, and hands out only its address.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    /// `size` bytes, not initialised, at a multiple of `alignment`: zero or a power of two.
    pub fn new(size: u64, alignment: u32) -> Result<Self> {
        let alignment = LEAST_ALIGNMENT.max(alignment as usize);
        expect_room(size)?;
        let layout = Layout::from_size_align(addressable(size)?.max(1), alignment)
            .map_err(|error| no_memory(size, error))?;
        // SAFETY: the size is not zero.
        let base = NonNull::new(unsafe { alloc::alloc(layout) });
        Ok(Self { base: base.ok_or_else(|| no_memory(size, "the system refused"))?, layout })
    }

    /// The first byte.
    pub fn base(&self) -> *mut u8 {
        self.base.as_ptr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout.
        unsafe { alloc::dealloc(self.base(), self.layout) }
    }
}

/// A segment that starts with a [`Control`] for each rank.
pub struct Mapping {
    segment: muster_session::Mapping,
    ranks: usize,
}

impl Mapping {
    pub fn new(segment: Segment, ranks: usize) -> Self {
        assert!(segment.len() >= ranks * size_of::<Control>());
        Self { segment: segment.into_mapping(), ranks }
    }

    #[inline]
    pub fn controls(&self) -> &[Control] {
        // SAFETY: the segment is page-aligned and long enough, and starts out zeroed. Every process
        // uses these bytes as controls, which consist of atomics.
        unsafe { std::slice::from_raw_parts(self.segment.as_ptr().cast(), self.ranks) }
    }

    pub fn at(&self, offset: u64) -> *mut u8 {
        self.segment.as_ptr().wrapping_add(offset as usize)
    }
}

/// The regions attached to a dynamic window.
#[derive(Default)]
pub struct Attachments {
    /// From start to end.
    regions: BTreeMap<usize, usize>,
}

impl Attachments {
    pub fn attach(&mut self, start: usize, len: u64) -> Result<()> {
        let refuse =
            |why| Error::new(ErrorClass::RmaAttach, format!("the {len} bytes at {start:#x} {why}"));
        let end = usize::try_from(len).ok().and_then(|len| start.checked_add(len));
        let end = end.ok_or_else(|| refuse("pass the end of the address space"))?;
        let mut before = self.regions.range(..end).rev().filter(|(start, end)| start < end);
        if start < end && before.next().is_some_and(|(_, &other_end)| other_end > start) {
            return Err(refuse("overlap memory that is already attached"));
        }
        let known_end = self.regions.entry(start).or_insert(end);
        *known_end = end.max(*known_end);
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<()> {
        self.regions.remove(&start).map(drop).ok_or_else(|| {
            Error::new(ErrorClass::RmaRange, format!("no memory is attached at {start:#x}"))
        })
    }

    /// Whether `count` elements at `address` lie in attached memory, of one region or several.
    pub fn hold(&self, address: i64, count: u64, datatype: &Datatype) -> bool {
        let holds = |offset: i64, len| self.hold_bytes(address.wrapping_add(offset), len);
        datatype.span(count).is_some_and(|span| {
            holds(span.start, span.end.abs_diff(span.start))
                || datatype.runs(count, 0).all(|(offset, len)| holds(offset, len))
        })
    }

    pub fn hold_bytes(&self, address: i64, len: u64) -> bool {
        // On 32 bits, a high address arrives as a negative number.
        let mut at = address as usize;
        let Some(end) = usize::try_from(len).ok().and_then(|len| at.checked_add(len)) else {
            return false;
        };
        while at < end {
            match self.regions.range(..=at).rfind(|(start, end)| start < end) {
                Some((_, &region_end)) if region_end > at => at = region_end,
                _ => return false,
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use muster_datatype::Primitive;

    use super::*;

    #[test]
    fn accesses_may_cross_regions_but_not_gaps() {
        let mut attached = Attachments::default();
        for (start, len) in [(100, 8), (108, 8), (104, 0), (124, 4)] {
            attached.attach(start, len).unwrap();
        }
        assert!(attached.hold_bytes(100, 16) && attached.hold_bytes(105, 1));
        assert!(!attached.hold_bytes(100, 17) && !attached.hold_bytes(99, 2));
        let strided = Datatype::from(Primitive::I32).vector(3, 1, 3).unwrap();
        assert!(attached.hold(100, 1, &strided) && !attached.hold(104, 1, &strided));

        assert_eq!(attached.attach(115, 2).unwrap_err().class(), ErrorClass::RmaAttach);
        attached.detach(108).unwrap();
        assert!(!attached.hold_bytes(108, 1) && attached.detach(108).is_err());
    }
}
