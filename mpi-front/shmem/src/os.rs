//! What symmetric memory asks of the system.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{io, mem, ptr, slice};

use memmap2::{MmapOptions, MmapRaw};
use muster_rma::page_size;
use muster_session::Segment;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap, mremap_fixed};

/// Where the program's own variables lie. Those of shared libraries are not symmetric.
#[derive(Default)]
pub struct Program {
    /// In whole pages.
    pub variables: Vec<Range<usize>>,
    pub constants: Vec<Range<usize>>,
}

impl Program {
    pub fn find() -> Self {
        unsafe extern "C" fn first(
            object: *mut libc::dl_phdr_info,
            _: usize,
            out: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes the program first, and passes on the pointer below.
            let (object, program) = unsafe { (&*object, &mut *out.cast::<Program>()) };
            // SAFETY: it has that many headers.
            let headers =
                unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
            let (page, mut loaded, mut relocated) = (page_size(), Vec::new(), 0..0);
            for header in headers {
                let start = (object.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
                let range = start..start + header.p_memsz as usize;
                match header.p_type {
                    libc::PT_LOAD if header.p_flags & libc::PF_W == 0 => {
                        program.constants.push(range)
                    }
                    libc::PT_LOAD => loaded.push(range),
                    libc::PT_GNU_RELRO => relocated = range,
                    _ => {}
                }
            }
            for Range { start, end } in loaded {
                // The loader has made the whole pages of the relocated constants read-only.
                let start = if relocated.contains(&start) { relocated.end } else { start };
                program.variables.extend(
                    (start < end).then(|| start - start % page..end.next_multiple_of(page)),
                );
            }
            1
        }
        let mut program = Self::default();
        // SAFETY: `first` takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut program).cast()) };
        program
    }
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

/// Puts `memory` in place of the pages from `start` on.
///
/// # Safety
/// As for [`map_over`].
pub unsafe fn move_over(start: usize, memory: MmapRaw) -> io::Result<()> {
    let (from, len) = (memory.as_mut_ptr().cast(), memory.len());
    mem::forget(memory);
    let to = ptr::with_exposed_provenance_mut(start);
    // SAFETY: the caller's promise.
    unsafe { mremap_fixed(from, len, len, MremapFlags::MAYMOVE, to) }?;
    Ok(())
}

/// A private copy of some `bytes` of `segment`. Reading its holes would fill them.
pub fn snapshot(segment: &Segment, bytes: Range<usize>) -> io::Result<MmapRaw> {
    let (copy, mut next) = (private_memory(bytes.len())?, bytes.start);
    while next < bytes.end {
        let start = match seek(segment, SeekFrom::Data(next as u64)) {
            Err(Errno::NXIO) => break,
            found => bytes.end.min(found? as usize),
        };
        if start == bytes.end {
            break;
        }
        next = bytes.end.min(seek(segment, SeekFrom::Hole(start as u64))? as usize);
        // SAFETY: the run lies within `bytes`, for all of which the copy has room.
        unsafe {
            let to = copy.as_mut_ptr().add(start - bytes.start);
            ptr::copy_nonoverlapping(segment.as_ptr().add(start), to, next - start);
        }
    }
    Ok(copy)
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
