//! A spin lock that costs its usual holder two plain stores.
//!
//! A locked instruction waits for all earlier stores, so it would stall each send until the last
//! one's cache line had crossed between cores. Instead the owner only announces itself and looks
//! for visitors. A visitor announces itself, has the kernel fence the owner, and looks for the
//! owner. Once a second thread of the application turns up, everyone uses the spin lock.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, compiler_fence};

use spin::mutex::SpinMutex;

use super::os;

/// Stays in `visitors` once the owner has lost its privilege.
const REVOKED: u32 = 1 << 31;
const NOBODY: usize = 0;
/// Attempts before a waiting thread offers its core to the holder.
const SPINS: u32 = 100;

pub(crate) struct Lock<T> {
    owner: AtomicUsize,
    owner_inside: AtomicBool,
    /// Threads that wait for `mutex`, or hold it while there is an owner.
    visitors: AtomicU32,
    mutex: SpinMutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: only the holder of a guard reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Owner,
    Mutex,
    /// The mutex, and a place among the visitors.
    Visit,
}

pub(crate) struct Guard<'a, T> {
    lock: &'a Lock<T>,
    hold: Hold,
}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self {
            owner: AtomicUsize::new(NOBODY),
            owner_inside: AtomicBool::new(false),
            visitors: AtomicU32::new(0),
            mutex: SpinMutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    /// Makes the lock cheap for this thread, if it has never had an owner and the kernel helps.
    pub(crate) fn favour_this_thread(&self) {
        let _guard = self.lock();
        if !self.is_shared()
            && self.owner.load(Ordering::Relaxed) == NOBODY
            && os::register_fences()
        {
            self.owner.store(os::thread_id(), Ordering::Relaxed);
        }
    }

    /// Whether a thread other than the owner has called [`lock`](Self::lock).
    pub(crate) fn is_shared(&self) -> bool {
        self.visitors.load(Ordering::Relaxed) & REVOKED != 0
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if self.owner.load(Ordering::Relaxed) == os::thread_id() {
            self.owner_inside.store(true, Ordering::Relaxed);
            // Stands in for a full fence, which `os::fence_all_threads` supplies when it matters.
            compiler_fence(Ordering::SeqCst);
            // Acquire: pairs with the Release of a departing visitor.
            if self.visitors.load(Ordering::Acquire) == 0 {
                return Guard { lock: self, hold: Hold::Owner };
            }
            self.owner_inside.store(false, Ordering::Release);
        }
        Guard { lock: self, hold: self.lock_slowly() }
    }

    #[inline(never)]
    fn lock_slowly(&self) -> Hold {
        if !self.try_mutex() {
            self.visitors.fetch_add(1, Ordering::Relaxed);
            wait_until(|| !self.mutex.is_locked() && self.try_mutex());
            self.visitors.fetch_sub(1, Ordering::Relaxed);
        }
        let owner = self.owner.load(Ordering::Relaxed);
        if owner != NOBODY && owner != os::thread_id() {
            if os::is_helper_thread() {
                self.visitors.fetch_add(1, Ordering::SeqCst);
                self.wait_for_owner();
                return Hold::Visit;
            }
            self.visitors.fetch_or(REVOKED, Ordering::SeqCst);
            self.wait_for_owner();
            self.owner.store(NOBODY, Ordering::Relaxed);
        }
        Hold::Mutex
    }

    fn try_mutex(&self) -> bool {
        self.mutex.try_lock().map(std::mem::forget).is_some()
    }

    fn wait_for_owner(&self) {
        os::fence_all_threads();
        // Acquire: pairs with the Release of the departing owner.
        wait_until(|| !self.owner_inside.load(Ordering::Acquire));
    }

    /// Whether somebody is inside. Only a hint.
    pub(crate) fn is_held(&self) -> bool {
        self.owner_inside.load(Ordering::Relaxed) || self.mutex.is_locked()
    }

    /// Whether a thread other than the visitor that holds the lock wants it. Only a hint.
    pub(crate) fn is_awaited(&self) -> bool {
        let own = u32::from(self.owner.load(Ordering::Relaxed) != NOBODY);
        self.visitors.load(Ordering::Relaxed) & !REVOKED > own
    }

    /// Whether another thread wants the lock. Only a hint.
    #[inline(always)]
    pub(crate) fn is_wanted(&self) -> bool {
        self.visitors.load(Ordering::Relaxed) & !REVOKED != 0
    }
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

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.hold == Hold::Owner {
            return self.lock.owner_inside.store(false, Ordering::Release);
        }
        if self.hold == Hold::Visit {
            self.lock.visitors.fetch_sub(1, Ordering::Release);
        }
        // SAFETY: this guard stands for the mutex guard that `try_mutex` forgot.
        unsafe { self.lock.mutex.force_unlock() };
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard excludes every other thread, and the engine never locks twice.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}

#[test]
fn no_update_is_lost_to_visits_or_to_revocation() {
    const EACH: u64 = 5000;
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
    let mut own = 0;
    for is_helper in [true, false] {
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
        assert!(!is_helper || !lock.is_shared());
    }
    assert_eq!(*lock.lock(), own + 2 * EACH);
}
