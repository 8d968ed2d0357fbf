//! Copies of the sizes for which `memmove` is not the fastest.

use std::ops::RangeInclusive;
use std::{ptr, slice};

use muster_transport::copy::cached;

/// What is probably a chunk in a ring.
const CHUNK_BYTES: RangeInclusive<usize> = 2 << 10..=32 << 10;

/// `memmove`, without the call for the sizes that fit a cell.
///
/// # Safety
/// Both pointers are valid for `len` bytes, or `len` is zero.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// Copies the first and the last `T`, which between them cover all `len` bytes.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both `T`s lie within the `len` bytes.
        unsafe {
            let (head, tail) =
                (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
            to.cast::<T>().write_unaligned(head);
            to.add(last).cast::<T>().write_unaligned(tail);
        }
    }
    // SAFETY: the caller vouches for `len` bytes, and each arm stays within them.
    unsafe {
        match len {
            8..=16 => ends::<u64>(from, to, len),
            4..8 => ends::<u32>(from, to, len),
            0 => {}
            _ => ptr::copy(from, to, len),
        }
    }
}

/// As [`copy`], for a packet's payload.
///
/// # Safety
/// As for [`copy`], and the two do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_payload(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        if CHUNK_BYTES.contains(&len) {
            cached(slice::from_raw_parts(from, len), slice::from_raw_parts_mut(to, len));
        } else {
            copy(from, to, len);
        }
    }
}

#[test]
fn every_length_is_copied_exactly() {
    let source: Vec<u8> = (1..=250).cycle().take(3000).collect();
    for len in (0..40).chain(2040..2060) {
        let mut memory = [0; 3000];
        // SAFETY: both are long enough, and apart.
        unsafe { copy_payload(source.as_ptr(), memory[1..].as_mut_ptr(), len) };
        assert_eq!(memory[..], [&[0], &source[..len], &[0; 3000][1 + len..]].concat());
    }
}
