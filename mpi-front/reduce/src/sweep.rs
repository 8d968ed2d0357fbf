//! The one loop behind every kernel, compiled once for each instruction set.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use crate::element::{Combine, Element};

/// Combines `bytes` of two inputs into an output, which is one of them or overlaps neither.
pub(crate) type Sweep = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

/// Vector instructions that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSet(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    /// What every processor of the target has: SSE2 on x86, NEON on aarch64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl InstructionSet {
    /// The sets that this processor has, fastest first.
    #[inline]
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            #[cfg(target_arch = "x86_64")]
            (
                Level::Avx512,
                is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512dq"),
            ),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2")),
            (Level::Baseline, true),
        ];
        levels.into_iter().filter_map(|(level, present)| present.then_some(Self(level)))
    }

    pub(crate) fn best() -> Self {
        Self::available().next().unwrap_or(Self(Level::Baseline))
    }

    pub(crate) fn vectorised<T: Element, C: Combine<T>>(self) -> Sweep {
        match self.0 {
            Level::Baseline => by_lines::<T, C>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => avx2::<T, C>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => avx512::<T, C>,
        }
    }

    pub(crate) fn scalar<T: Element, C: Combine<T>>(self) -> Sweep {
        by_elements::<T, C>
    }
}

macro_rules! with_features {
    ($name:ident, $features:literal) => {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = $features)]
        unsafe fn $name<T: Element, C: Combine<T>>(
            left: *const u8,
            right: *const u8,
            out: *mut u8,
            bytes: usize,
        ) {
            // SAFETY: the contract is the same.
            unsafe { by_lines::<T, C>(left, right, out, bytes) }
        }
    };
}
with_features!(avx2, "avx2");
with_features!(avx512, "avx512bw,avx512dq");

const LINE: usize = 64;

/// Loading a whole line before storing it lets the compiler vectorise although `out` may alias.
#[inline(always)]
unsafe fn by_lines<T: Element, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    const { assert!(LINE.is_multiple_of(size_of::<T>())) };
    let whole = bytes - bytes % LINE;
    let mut at = 0;
    // SAFETY: the caller vouches for `bytes` behind each pointer, and `by_elements` fills `line`.
    unsafe {
        while at < whole {
            let mut line = MaybeUninit::<[u8; LINE]>::uninit();
            by_elements::<T, C>(left.add(at), right.add(at), line.as_mut_ptr().cast(), LINE);
            out.add(at).cast::<[u8; LINE]>().write(line.assume_init());
            at += LINE;
            // Or the compiler may vectorise across lines, with gathers that take ten times as long.
            compiler_fence(Ordering::SeqCst);
        }
        by_elements::<T, C>(left.add(at), right.add(at), out.add(at), bytes % LINE);
    }
}

#[inline(always)]
unsafe fn by_elements<T: Element, C: Combine<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the caller vouches for `bytes` behind each pointer, and any bits are an `Element`.
        unsafe {
            let result =
                C::combine(left.add(index).read_unaligned(), right.add(index).read_unaligned());
            out.add(index).write_unaligned(result);
        }
    }
}

pub(crate) unsafe fn keep_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for `bytes` behind each pointer.
    unsafe { out.copy_from(left, bytes) }
}

pub(crate) unsafe fn keep_right(_: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for `bytes` behind each pointer.
    unsafe { out.copy_from(right, bytes) }
}
