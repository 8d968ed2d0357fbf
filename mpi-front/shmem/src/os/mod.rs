//! What symmetric memory asks of the system.

#[cfg(not(target_os = "macos"))]
mod elf;
#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix.rs")]
mod side;

use std::ops::Range;
use std::{io, ptr};

use memmap2::{MmapOptions, MmapRaw};
use muster_session::Segment;
use rustix::mm::{MapFlags, ProtFlags, mmap};
pub use side::*;

/// Where the program's own variables lie. Those of shared libraries are not symmetric.
#[derive(Default)]
pub struct Program {
    /// In whole pages, where they can be shared.
    pub variables: Vec<Range<usize>>,
    pub constants: Vec<Range<usize>>,
}

/// Zeroed private memory that takes pages only as it is touched.
pub fn private_memory(len: usize) -> io::Result<MmapRaw> {
    MmapOptions::new().len(len).map_anon().map(MmapRaw::from)
}

/// Puts the bytes of `segment` from `offset` on in place of `pages`.
///
/// # Safety
/// The pages are the caller's, and nothing relies on what they hold unless the segment holds it too.
pub unsafe fn map_over(pages: Range<usize>, segment: &Segment, offset: usize) -> io::Result<()> {
    let address = ptr::with_exposed_provenance_mut(pages.start);
    let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
    // SAFETY: the caller's promise.
    unsafe { mmap(address, pages.len(), access, flags, segment, offset as u64) }?;
    Ok(())
}

/// Copies the words of `pages` that are not zero, so that untouched pages stay free at `to`.
/// AddressSanitizer must not see this, since it reads the gaps between variables.
///
/// # Safety
/// The pages can be read, and as many at `to` written.
#[cfg_attr(asan, sanitize(address = "off"))]
#[inline(never)]
pub unsafe fn copy_nonzero(pages: Range<usize>, to: *mut u8) {
    let from = ptr::with_exposed_provenance::<usize>(pages.start);
    for index in 0..pages.len() / size_of::<usize>() {
        // SAFETY: the caller's promise.
        unsafe {
            let word = *from.add(index);
            if word != 0 {
                *to.cast::<usize>().add(index) = word;
            }
        }
    }
}
