//! The engine's lock: a [`BiasedLock`] on the system's fences.

use std::ops::Deref;
use std::sync::LazyLock;

use muster_shm_core::{BiasedGuard, BiasedLock, Threads};

use crate::os;

/// Attempts before a waiting thread offers its core to the holder.
const SPINS: u32 = 100;

/// The threads of this process.
pub struct SystemThreads;

// SAFETY: a thread's pointer is its own, and either `membarrier` fences all running threads or the
// owner fences itself.
unsafe impl Threads for SystemThreads {
    #[inline(always)]
    fn id() -> usize {
        os::thread_id()
    }

    fn is_helper() -> bool {
        os::is_helper_thread()
    }

    fn register_fences() -> bool {
        // Each window asks, and once is enough.
        static ARE_REGISTERED: LazyLock<bool> = LazyLock::new(os::register_fences);
        *ARE_REGISTERED
    }

    fn fence_all() {
        os::fence_all_threads();
    }

    #[inline(always)]
    fn fence_owner() {
        os::fence_this_thread();
    }

    fn wait_until(mut condition: impl FnMut() -> bool) {
        let mut spins = 0;
        while !condition() {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::yield_now();
            }
        }
    }
}

pub(crate) struct Lock<T>(BiasedLock<T, SystemThreads>);
pub(crate) type Guard<'a, T> = BiasedGuard<'a, T, SystemThreads>;

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(BiasedLock::new(value))
    }

    pub(crate) fn favour_this_thread(&self) {
        // SAFETY: the engine never locks twice, as no outside code runs under its lock.
        unsafe { self.0.favour_this_thread() }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        // SAFETY: as above.
        unsafe { self.0.lock() }
    }
}

impl<T> Deref for Lock<T> {
    type Target = BiasedLock<T, SystemThreads>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[test]
fn no_update_is_lost_to_visits_or_to_revocation() {
    const EACH: u64 = 3 * SystemThreads::STREAK as u64;
    let lock = Lock::new(0);
    let add = |times| {
        for _ in 0..times {
            let mut count = lock.lock();
            let before = std::hint::black_box(*count);
            std::hint::spin_loop();
            *count = before + 1;
        }
    };
    lock.favour_this_thread();
    let (mut own, mut was_shared) = (0, false);
    for is_helper in [true, false, false, true] {
        // Once the owner has lost the bias, this wins it back.
        add(EACH);
        own += EACH;
        std::thread::scope(|scope| {
            let other = scope.spawn(|| {
                if is_helper {
                    os::become_helper_thread();
                }
                add(EACH);
            });
            while !other.is_finished() {
                add(100);
                own += 100;
            }
        });
        was_shared |= !is_helper;
        assert!(was_shared || !lock.is_shared());
    }
    assert_eq!(*lock.lock(), own + 4 * EACH);
}
