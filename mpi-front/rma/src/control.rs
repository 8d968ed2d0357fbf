//! The locks of one rank's part, in memory that every process with direct access to it shares.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::Lock;

/// How long to spin on a guard before letting its holder have the core.
const GUARD_SPINS: u32 = 200;

const EXCLUSIVE: u32 = u32::MAX;

/// Valid when zeroed. Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// Held during an accumulate.
    guard: AtomicBool,
    /// The number of shared holders of the epoch lock, or [`EXCLUSIVE`].
    holders: AtomicU32,
    /// The number of ranks that wait for the epoch lock.
    waiters: AtomicU32,
}

static_assertions::assert_eq_size!(Control, [u8; 128]);

impl Control {
    /// Runs `update`, which must be short, while no other accumulate touches this part.
    #[inline(always)]
    pub fn atomically<T>(&self, update: impl FnOnce() -> T) -> T {
        // Acquire pairs with the Release below.
        while self.guard.swap(true, Acquire) {
            self.await_guard();
        }
        let result = update();
        self.guard.store(false, Release);
        result
    }

    #[cold]
    fn await_guard(&self) {
        let mut spins = 0;
        while self.guard.load(Relaxed) {
            if spins < GUARD_SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }

    /// Takes the epoch lock unless a holder conflicts. Waiters do not count: a shared holder may
    /// be waiting for the caller.
    pub fn try_lock(&self, lock: Lock) -> bool {
        let after = |holders| match (lock, holders) {
            (Lock::Exclusive, 0) => Some(EXCLUSIVE),
            (Lock::Exclusive, _) | (_, EXCLUSIVE) => None,
            (Lock::Shared, _) => Some(holders + 1),
        };
        // Acquire pairs with the Release in `unlock`.
        self.holders.fetch_update(Acquire, Relaxed, after).is_ok()
    }

    pub fn unlock(&self, lock: Lock) {
        match lock {
            Lock::Exclusive => self.holders.store(0, Release),
            Lock::Shared => _ = self.holders.fetch_sub(1, Release),
        }
    }

    pub fn has_waiters(&self) -> bool {
        self.waiters.load(Relaxed) > 0
    }

    /// Runs `wait`, and meanwhile tells newcomers that somebody was here first.
    pub fn queue(&self, wait: impl FnOnce()) {
        self.waiters.fetch_add(1, Relaxed);
        wait();
        self.waiters.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_locks_exclude_only_exclusive_ones() {
        let control = Control::default();
        assert!(control.try_lock(Lock::Shared) && control.try_lock(Lock::Shared));
        control.unlock(Lock::Shared);
        assert!(!control.try_lock(Lock::Exclusive));
        control.unlock(Lock::Shared);
        assert!(control.try_lock(Lock::Exclusive));
        assert!(!control.try_lock(Lock::Shared) && !control.try_lock(Lock::Exclusive));
    }
}
