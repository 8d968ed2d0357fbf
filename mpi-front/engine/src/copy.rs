//! Copies of the sizes for which `memmove` is not the fastest.

use std::ops::RangeInclusive;
use std::{ptr, slice};

use muster_transport::Payload;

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
            17..=32 => ends::<u128>(from, to, len),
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
pub(crate) unsafe fn copy_payload(
    from: *const u8,
    to: *mut u8,
    len: usize,
    copy_chunk: impl Fn(&[u8], &mut [u8]),
) {
    // SAFETY: the caller's promise.
    unsafe {
        if CHUNK_BYTES.contains(&len) {
            copy_chunk(slice::from_raw_parts(from, len), slice::from_raw_parts_mut(to, len));
        } else {
            copy(from, to, len);
        }
    }
}

/// A payload that probably fits a cell.
pub(crate) struct Short<'a>(pub(crate) &'a [u8]);

impl Payload for Short<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn write_to(&self, out: &mut [u8]) {
        // SAFETY: both hold that many bytes.
        unsafe { copy(self.0.as_ptr(), out.as_mut_ptr(), self.0.len().min(out.len())) }
    }

    fn as_slice(&self) -> Option<&[u8]> {
        Some(self.0)
    }
}

#[test]
fn every_length_and_alignment_is_copied_exactly() {
    let source: Vec<u8> = (1..=250).cycle().take(2100).collect();
    let lengths = (0..250).chain(2040..2060);
    for (len, start) in lengths.flat_map(|len| (0..70).map(move |start| (len, start))) {
        let mut memory = vec![0; start + len + 70];
        // SAFETY: both are long enough, and apart.
        unsafe {
            copy_payload(
                source.as_ptr(),
                memory[start..].as_mut_ptr(),
                len,
                muster_transport::copy::fetching,
            )
        };
        let expected = [&[0; 70][..start], &source[..len], &[0; 70]].concat();
        assert_eq!(memory, expected, "{len} bytes at {start}");
    }
}
