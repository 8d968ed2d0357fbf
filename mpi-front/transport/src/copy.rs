//! Copies of chunks that another core is about to read, or has just written.
//!
//! On Zen 5, `rep movsb` is the fastest way, and between chiplets three times as fast as a vector
//! loop. On Zen 3 it is a tenth slower than the loop, and half as fast where the two addresses are
//! close modulo the page size. So AMD's processors before Zen 5 use loops. `memcpy` is no
//! substitute, since it is tuned for data in one core's cache.

/// Copies between places that are probably in this core's cache.
#[inline]
pub fn cached(from: &[u8], to: &mut [u8]) {
    copy(from, to, Way::Cached);
}

/// Copies what another core has just written.
#[inline]
pub fn fetching(from: &[u8], to: &mut [u8]) {
    copy(from, to, Way::Fetching);
}

/// Copies to lines that another core has read, and may still hold.
#[inline]
pub fn reclaiming(from: &[u8], to: &mut [u8]) {
    copy(from, to, Way::Reclaiming);
}

/// Copies with non-temporal stores, which bypass the cache and need no read for ownership.
#[inline]
pub fn past_cache(from: &[u8], to: &mut [u8]) {
    copy(from, to, Way::NonTemporal);
}

#[derive(Clone, Copy)]
enum Way {
    Cached,
    Fetching,
    Reclaiming,
    NonTemporal,
}

/// Whether [`reclaiming`] must fetch each line before it writes it. `rep movsb` need not, because
/// it writes whole lines.
#[inline]
pub fn reads_for_ownership() -> bool {
    #[cfg(target_arch = "x86_64")]
    return *x86::PREFERS_LOOPS;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[cfg(not(target_arch = "x86_64"))]
fn copy(from: &[u8], to: &mut [u8], _: Way) {
    to.copy_from_slice(from);
}

#[cfg(target_arch = "x86_64")]
fn copy(from: &[u8], to: &mut [u8], way: Way) {
    /// Up to here, the start-up cost of `rep movsb` outweighs its speed for a reader.
    const SHORT_BYTES: usize = 4 << 10;
    let wants_loop = match way {
        Way::NonTemporal => true,
        Way::Fetching if to.len() <= SHORT_BYTES => true,
        _ => *x86::PREFERS_LOOPS,
    };
    if wants_loop && is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the feature.
        unsafe { x86::copy_in_loop(from, to, way) }
    } else {
        x86::copy_string(from, to);
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::{
        __cpuid, __m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256,
    };
    use std::iter::zip;
    use std::sync::LazyLock;

    use super::Way;

    /// Whether this is one of AMD's processors before Zen 5.
    pub(super) static PREFERS_LOOPS: LazyLock<bool> = LazyLock::new(|| {
        const ZEN_5: u32 = 0x1a;
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        __cpuid(0).ebx.to_le_bytes() == *b"Auth" && family < ZEN_5
    });

    /// About two pages.
    const TWO_STREAMS_LINES: usize = 120;
    /// How far ahead of its stores a copy prefetches.
    const LINES_AHEAD: usize = 32;

    #[repr(align(64))]
    struct Line([__m256i; 2]);

    pub(super) fn copy_string(from: &[u8], to: &mut [u8]) {
        assert_eq!(from.len(), to.len());
        // SAFETY: both hold that many bytes, and Rust keeps the direction flag clear.
        unsafe {
            asm!(
                "rep movsb",
                inout("rsi") from.as_ptr() => _,
                inout("rdi") to.as_mut_ptr() => _,
                inout("rcx") to.len() => _,
                options(nostack, preserves_flags),
            );
        }
    }

    #[target_feature(enable = "avx")]
    pub(super) fn copy_in_loop(from: &[u8], to: &mut [u8], way: Way) {
        // SAFETY: any bytes are a valid line.
        let (head, lines, tail) = unsafe { to.align_to_mut::<Line>() };
        let (from_head, rest) = from.split_at(head.len());
        let (from, from_tail) = rest.split_at(size_of_val(lines));
        let from = from.as_chunks().0;
        head.copy_from_slice(from_head);
        let store = |(line, from): (&mut Line, &[u8; 64])| {
            // A plain store would let the compiler turn the loop back into `memcpy`.
            // SAFETY: a reference is valid for a write.
            zip(&mut line.0, load(from))
                .for_each(|(to, half)| unsafe { (&raw mut *to).write_volatile(half) });
        };
        match way {
            // The processor prefetches within each page, so two streams keep more lines in
            // flight. Between chiplets that saves a seventh of the time.
            Way::Fetching if lines.len() >= TWO_STREAMS_LINES => {
                let half = lines.len() / 2;
                let (front, back) = lines.split_at_mut(half);
                for (front, back) in zip(zip(front, from), zip(&mut *back, &from[half..])) {
                    store(front);
                    store(back);
                }
                zip(&mut back[half..], &from[2 * half..]).for_each(store);
            }
            Way::Reclaiming => zip(lines, from).for_each(|(line, from)| {
                let ahead = (&raw const *line).wrapping_add(LINES_AHEAD);
                // SAFETY: it is only a hint, and does nothing on a processor that does not know it.
                unsafe { asm!("prefetchw [{}]", in(reg) ahead, options(nostack, preserves_flags, readonly)) };
                store((line, from));
            }),
            Way::Cached | Way::Fetching => zip(lines, from).for_each(store),
            Way::NonTemporal => {
                for (line, from) in zip(lines, from) {
                    // SAFETY: `to` is aligned, and the fence below follows.
                    zip(&mut line.0, load(from)).for_each(|(to, half)| unsafe { _mm256_stream_si256(to, half) });
                }
                _mm_sfence();
            }
        }
        tail.copy_from_slice(from_tail);
    }

    #[inline]
    #[target_feature(enable = "avx")]
    fn load(line: &[u8; 64]) -> [__m256i; 2] {
        // SAFETY: the line holds both halves.
        unsafe {
            [
                _mm256_loadu_si256(line.as_ptr().cast()),
                _mm256_loadu_si256(line[32..].as_ptr().cast()),
            ]
        }
    }
}

#[test]
fn every_length_and_alignment_is_copied_exactly() {
    let source: Vec<u8> = (1..=251).cycle().take(8000).collect();
    let lengths = || (0..250).chain((7600..8000).step_by(37));
    for method in [cached, fetching, reclaiming, past_cache] {
        for (start, len) in (0..70).flat_map(|start| lengths().map(move |len| (start, len))) {
            let mut memory = vec![0; start + len + 70];
            method(&source[..len], &mut memory[start..start + len]);
            let expected = [&[0; 70][..start], &source[..len], &[0; 70]].concat();
            assert!(memory == expected, "{len} bytes at {start}");
        }
    }
}
