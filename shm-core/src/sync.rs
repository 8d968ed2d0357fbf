//! The one place that knows where atomics come from: the hardware, a polyfill, or loom.

use core::cell::UnsafeCell;
use core::ops::Range;

#[cfg(not(loom))]
pub(crate) use atomic_polyfill::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
#[cfg(loom)]
pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence,
};

// The polyfill's fallback takes a lock that other processes cannot see.
#[cfg(all(not(loom), not(target_os = "none")))]
mod hosted_atomics_are_native {
    static_assertions::assert_type_eq_all!(super::AtomicU32, core::sync::atomic::AtomicU32);
    static_assertions::assert_type_eq_all!(super::AtomicU64, core::sync::atomic::AtomicU64);
}

/// Loom's atomics cannot be made in a constant.
macro_rules! const_unless_loom {
    ($(#[$attribute:meta])* pub fn $($rest:tt)*) => {
        #[cfg(not(loom))]
        $(#[$attribute])*
        pub const fn $($rest)*
        #[cfg(loom)]
        $(#[$attribute])*
        pub fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// A full fence when another thread has the kernel interrupt this one, and otherwise free. Loom
/// knows no interrupts, so there it is always a fence.
#[inline(always)]
pub(crate) fn light_fence() {
    #[cfg(not(loom))]
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
    #[cfg(loom)]
    fence(Ordering::SeqCst);
}

/// Plain shared memory, whose accesses some atomic orders. Loom watches each item.
#[repr(C)]
pub(crate) struct Plain<T, const N: usize> {
    items: UnsafeCell<[T; N]>,
    #[cfg(loom)]
    witnesses: [loom::cell::UnsafeCell<()>; N],
}

impl<T: Copy, const N: usize> Plain<T, N> {
    pub(crate) fn new(item: T) -> Self {
        Self {
            items: UnsafeCell::new([item; N]),
            #[cfg(loom)]
            witnesses: core::array::from_fn(|_| loom::cell::UnsafeCell::new(())),
        }
    }

    /// # Safety
    /// `range` is in bounds, and nobody writes to it while the slice is in use.
    #[inline(always)]
    pub(crate) unsafe fn read(&self, range: Range<usize>) -> &[T] {
        #[cfg(loom)]
        self.witnesses[range.clone()].iter().for_each(|witness| witness.with(|_| ()));
        // SAFETY: the caller vouches for the range.
        unsafe { &*self.part(range) }
    }

    /// # Safety
    /// `range` is in bounds, and nobody else touches it while the slice is in use.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the items are in an `UnsafeCell`")]
    pub(crate) unsafe fn write(&self, range: Range<usize>) -> &mut [T] {
        #[cfg(loom)]
        self.witnesses[range.clone()].iter().for_each(|witness| witness.with_mut(|_| ()));
        // SAFETY: the caller vouches for the range.
        unsafe { &mut *self.part(range) }
    }

    #[inline(always)]
    pub(crate) fn prefetch_for_writing(&self, index: usize) {
        prefetch_for_writing(self.part(index..index + 1).cast::<T>());
    }

    #[inline(always)]
    fn part(&self, range: Range<usize>) -> *mut [T] {
        debug_assert!(range.start <= range.end && range.end <= N);
        let first = self.items.get().cast::<T>().wrapping_add(range.start);
        core::ptr::slice_from_raw_parts_mut(first, range.end - range.start)
    }
}

/// Asks for a line that is about to be written, so that the store need not wait for it.
#[inline(always)]
pub(crate) fn prefetch_for_writing<T>(_place: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: it is only a hint, and does nothing on a processor that does not know it.
    unsafe {
        core::arch::asm!("prefetchw [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
}
