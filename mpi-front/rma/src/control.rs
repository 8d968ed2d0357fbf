//! The locks of one rank's part, in memory that every process with direct access to it shares.

use muster_shm_core::{FairLock, SpinLock};

/// How long to spin on a guard before letting its holder have the core.
const GUARD_SPINS: u32 = 200;

/// Valid when zeroed. Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// Held during an accumulate.
    guard: SpinLock,
    /// The lock of passive-target epochs, in a shared-memory window.
    pub lock: FairLock,
}

static_assertions::assert_eq_size!(Control, [u8; 128]);

impl Control {
    /// Runs `update`, which must be short, while no other accumulate touches this part.
    #[inline(always)]
    pub fn atomically<T>(&self, update: impl FnOnce() -> T) -> T {
        while !self.guard.try_lock() {
            self.await_guard();
        }
        let result = update();
        self.guard.unlock();
        result
    }

    #[cold]
    fn await_guard(&self) {
        let mut spins = 0;
        while self.guard.is_locked() {
            if spins < GUARD_SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }
}
