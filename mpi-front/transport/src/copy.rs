//! Copies of chunks that another core is about to read, or has just written.

/// Copies through the cache.
#[inline]
pub fn cached(from: &[u8], to: &mut [u8]) {
    copy::<false>(from, to);
}

/// Copies straight to memory, without first fetching the lines from wherever they are.
#[inline]
pub fn past_cache(from: &[u8], to: &mut [u8]) {
    copy::<true>(from, to);
}

fn copy<const PAST_CACHE: bool>(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the feature.
        return unsafe { copy_lines::<PAST_CACHE>(from, to) };
    }
    to.copy_from_slice(from);
}

/// Unlike `memcpy`, this never uses `rep movsb`. On Zen 3 that is a tenth slower between cores,
/// and half as fast where the two addresses are close modulo the page size.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn copy_lines<const PAST_CACHE: bool>(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};

    #[repr(align(64))]
    struct Line([__m256i; 2]);

    // SAFETY: any bytes are a valid line.
    let (head, lines, tail) = unsafe { to.align_to_mut::<Line>() };
    let (from_head, rest) = from.split_at(head.len());
    let (from_lines, from_tail) = rest.split_at(size_of_val(lines));
    head.copy_from_slice(from_head);
    for (line, from) in lines.iter_mut().zip(from_lines.as_chunks::<64>().0) {
        for (to, from) in line.0.iter_mut().zip(from.as_chunks::<32>().0) {
            // SAFETY: both hold 32 bytes, `to` is aligned, and the fence below follows.
            unsafe {
                let half = _mm256_loadu_si256(from.as_ptr().cast());
                // A plain store would let the compiler turn the loop back into `memcpy`.
                if PAST_CACHE {
                    _mm256_stream_si256(to, half)
                } else {
                    std::ptr::write_volatile(to, half)
                }
            }
        }
    }
    if PAST_CACHE {
        _mm_sfence();
    }
    tail.copy_from_slice(from_tail);
}

#[test]
fn every_length_and_alignment_is_copied_exactly() {
    let source: Vec<u8> = (1..=250).collect();
    for method in [cached, past_cache] {
        for (start, len) in (0..70).flat_map(|start| (0..250).map(move |len| (start, len))) {
            let mut memory = [0; 330];
            method(&source[..len], &mut memory[start..start + len]);
            let expected = [&[0; 70][..start], &source[..len], &[0; 330][start + len..]];
            assert_eq!(memory[..], expected.concat(), "{len} bytes at {start}");
        }
    }
}
