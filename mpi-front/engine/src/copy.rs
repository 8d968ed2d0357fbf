//! Copies for the two ends of the scale, where `memmove` is not the fastest.

use std::ptr;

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

/// Copies into memory that is too large to stay in the cache, without first reading it in.
#[cfg(target_arch = "x86_64")]
pub(crate) fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};

    #[repr(align(64))]
    struct Line([__m128i; 4]);

    // SAFETY: any bytes are a valid line.
    let (head, lines, tail) = unsafe { to.align_to_mut::<Line>() };
    let (from_head, rest) = from.split_at(head.len());
    let (from_lines, from_tail) = rest.split_at(size_of_val(lines));
    head.copy_from_slice(from_head);
    for (line, from) in lines.iter_mut().zip(from_lines.as_chunks::<64>().0) {
        for (to, from) in line.0.iter_mut().zip(from.as_chunks::<16>().0) {
            // SAFETY: both hold 16 bytes, `to` is aligned, and the fence below follows.
            unsafe { _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast())) };
        }
    }
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _mm_sfence() };
    tail.copy_from_slice(from_tail);
}

/// Other processors' `memcpy` is left to do its best.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_and_alignment_is_copied_exactly() {
        let source: Vec<u8> = (1..=250).collect();
        for method in [copy_slice, copy_past_cache] {
            for (start, len) in (0..70).flat_map(|start| (0..250).map(move |len| (start, len))) {
                let mut memory = [0; 330];
                method(&source[..len], &mut memory[start..start + len]);
                let expected = [&[0; 70][..start], &source[..len], &[0; 330][start + len..]];
                assert_eq!(memory[..], expected.concat(), "{len} bytes at {start}");
            }
        }
    }

    fn copy_slice(from: &[u8], to: &mut [u8]) {
        // SAFETY: the test passes slices of one length.
        unsafe { copy(from.as_ptr(), to.as_mut_ptr(), from.len()) }
    }
}
