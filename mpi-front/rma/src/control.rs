//! The locks of one rank's part, in memory that every process with direct access to it shares.

use muster_engine::{has_signer_died, own_signature};
use muster_shm_core::{FairLock, RobustLock};

/// How long to spin on a guard before letting its holder have the core.
const GUARD_SPINS: u32 = 200;
/// How often to yield between looks at whether the holder has died.
const GUARD_YIELDS: u32 = 64;

/// Valid when zeroed. Two cache lines, since processors fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Control {
    /// Held during an accumulate.
    guard: RobustLock,
    /// The lock of passive-target epochs, in a shared-memory window.
    pub lock: FairLock,
}

static_assertions::assert_eq_size!(Control, [u8; 128]);

impl Control {
    /// Runs `update`, which must be short, while no other accumulate touches this part.
    #[inline(always)]
    pub fn atomically<T>(&self, update: impl FnOnce() -> T) -> T {
        if !self.guard.try_lock(own_signature()) {
            self.await_guard();
        }
        let result = update();
        self.guard.unlock();
        result
    }

    /// Takes the guard, if need be from the dead. The window's next synchronisation then fails.
    #[cold]
    fn await_guard(&self) {
        for attempt in (0..=u32::MAX).cycle() {
            let is_taken = match self.guard.holder() {
                None => self.guard.try_lock(own_signature()),
                Some(_) if attempt < GUARD_SPINS => {
                    std::hint::spin_loop();
                    false
                }
                Some(holder) => {
                    std::thread::yield_now();
                    attempt.is_multiple_of(GUARD_YIELDS)
                        && has_signer_died(holder)
                        && self.guard.take_over(holder, own_signature())
                }
            };
            if is_taken {
                return;
            }
        }
    }
}
