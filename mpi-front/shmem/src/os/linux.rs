//! Linux can move pages, and tells which of a segment's are untouched.

use std::ops::Range;
use std::{io, mem, ptr};

use memmap2::MmapRaw;
use muster_session::Segment;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{MremapFlags, mremap_fixed};

use super::private_memory;

/// Whether a forked child can be given its own copy of variables that lie in a segment.
pub const CAN_SHARE_VARIABLES: bool = true;

/// Puts `memory` in place of the pages from `start` on.
///
/// # Safety
/// As for [`map_over`](super::map_over).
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
