//! Locks for a few instructions' work.

use crate::sync::{AtomicBool, AtomicU64, Ordering, const_unless_loom};

/// A test-and-set lock that holds no data. How to wait is up to the caller. Zeroed memory is a
/// free lock.
#[derive(Default)]
#[repr(transparent)]
pub struct SpinLock(AtomicBool);

impl SpinLock {
    const_unless_loom! {
        /// A free lock.
        pub fn new() -> Self {
            Self(AtomicBool::new(false))
        }
    }

    /// Takes the lock if it is free.
    #[inline(always)]
    pub fn try_lock(&self) -> bool {
        // Acquire: pairs with the Release in `unlock`.
        self.0.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// Frees the lock, which the caller holds.
    #[inline(always)]
    pub fn unlock(&self) {
        self.0.store(false, Ordering::Release);
    }

    /// Only a hint. Waiting on it keeps the line shared.
    #[inline(always)]
    pub fn is_locked(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A [`SpinLock`] that names its holder, so that it can be taken from one that has died. Parties are
/// numbered from 1. Zeroed memory is a free lock.
#[derive(Default)]
#[repr(transparent)]
pub struct RobustLock(AtomicU64);

impl RobustLock {
    /// Takes the lock for `party` if it is free.
    #[inline(always)]
    pub fn try_lock(&self, party: u64) -> bool {
        self.take_over(0, party)
    }

    /// Takes the lock for `party` if `dead` holds it. What that did under it may be half done.
    #[inline(always)]
    pub fn take_over(&self, dead: u64, party: u64) -> bool {
        // Acquire: pairs with the Release in `unlock`.
        self.0.compare_exchange(dead, party, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    /// Frees the lock, which the caller holds.
    #[inline(always)]
    pub fn unlock(&self) {
        self.0.store(0, Ordering::Release);
    }

    /// Only a hint. Waiting on it keeps the line shared.
    #[inline(always)]
    pub fn holder(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&party| party != 0)
    }
}
