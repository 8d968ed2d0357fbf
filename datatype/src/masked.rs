//! Packs small, close items 64 bytes of memory at a time, with AVX-512's masked moves.
//!
//! The mask names exactly the bytes of the type map, so the gaps are neither read nor written.

use core::arch::x86_64::{
    _mm512_mask_storeu_epi8, _mm512_maskz_compress_epi8, _mm512_maskz_expand_epi8,
    _mm512_maskz_loadu_epi8,
};

use crate::cursor::Leaf;
use crate::plan::Run;

cpufeatures::new!(byte_compression, "avx512bw", "avx512vbmi2");

const WINDOW: u64 = 64;
/// Fewer items do not repay working out the mask.
const LEAST_ITEMS: usize = 32;

fn ones(bits: u64) -> u64 {
    u64::MAX >> (WINDOW - bits)
}

/// The bytes of a window that hold data, for windows that start at an item's first byte.
pub(crate) struct Pattern {
    mask: u64,
    /// From an item's origin to its first byte.
    offset: isize,
    items: usize,
}

impl Pattern {
    /// A pattern, if the processor has the instructions and a window holds several ascending runs.
    #[inline]
    pub fn find(leaf: &Leaf, count: usize) -> Option<Self> {
        let stride = u64::try_from(leaf.stride).ok()?;
        if count < LEAST_ITEMS || leaf.item_size >= stride.min(WINDOW) || !byte_compression::get() {
            return None;
        }
        let whole = [Run { offset: 0, packed_end: leaf.item_size }];
        let runs = if leaf.runs.is_empty() { &whole } else { leaf.runs };
        let (mut item, mut end, mut packed) = (0, 0, 0);
        for run in runs {
            let start = u64::try_from(run.offset.wrapping_sub(runs[0].offset))
                .ok()
                .filter(|&start| start >= end)?;
            end = Some(start + run.packed_end - packed).filter(|&end| end <= stride.min(WINDOW))?;
            item |= ones(end - start) << start;
            packed = run.packed_end;
        }
        let items = (WINDOW - end) / stride + 1;
        let mask = (0..items).fold(0, |mask, index| mask | item << (index * stride));
        let pattern = Self { mask, offset: runs[0].offset as isize, items: items as usize };
        (pattern.items * runs.len() > 1).then_some(pattern)
    }

    /// Moves as many of `count` items as make whole windows, and returns their number.
    ///
    /// # Safety
    /// The items must be valid at `memory`, `stride` apart, and at `packed`, end to end.
    #[target_feature(enable = "avx512bw,avx512vbmi2")]
    pub unsafe fn transfer<const PACK: bool>(
        &self,
        memory: *mut u8,
        stride: isize,
        mut packed: *mut u8,
        count: usize,
    ) -> usize {
        let (mask, bytes, windows) = (self.mask, self.mask.count_ones(), count / self.items);
        let (mut memory, front) = (memory.wrapping_offset(self.offset), ones(bytes.into()));
        let step = stride.wrapping_mul(self.items as isize);
        for _ in 0..windows {
            // SAFETY: the masks admit only the bytes of this window's items.
            unsafe {
                if PACK {
                    let spread = _mm512_maskz_loadu_epi8(mask, memory.cast());
                    _mm512_mask_storeu_epi8(
                        packed.cast(),
                        front,
                        _mm512_maskz_compress_epi8(mask, spread),
                    );
                } else {
                    let dense = _mm512_maskz_loadu_epi8(front, packed.cast());
                    _mm512_mask_storeu_epi8(
                        memory.cast(),
                        mask,
                        _mm512_maskz_expand_epi8(mask, dense),
                    );
                }
            }
            memory = memory.wrapping_offset(step);
            packed = packed.wrapping_add(bytes as usize);
        }
        windows * self.items
    }
}
