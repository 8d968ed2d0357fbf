//! A spin lock that costs its usual holder two plain stores.
//!
//! A locked instruction waits for all earlier stores, so it would stall each send until the last
//! one's cache line had crossed between cores. Instead the owner only announces itself and looks
//! for contenders. A contender announces itself, has the kernel fence the owner, and looks for the
//! owner. Once a second thread of the application turns up, everyone uses the spin lock.
//!
//! After that, a thread that takes the lock many times in a row becomes its heir, and enters as
//! the owner did until another thread comes. A former heir may still announce itself long after
//! it has lost the privilege, so each has a flag of its own for good.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::SpinLock;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, Ordering, const_unless_loom, light_fence};

/// Stays in `contenders` once the owner has lost its privilege.
const REVOKED: u32 = 1 << 31;
const NOBODY: usize = 0;
/// So many different threads can be heirs in the life of a lock.
const HEIRS: usize = if cfg!(loom) { 2 } else { 16 };

/// What a [`BiasedLock`] needs of the operating system.
///
/// # Safety
/// [`id`](Self::id) and [`fence_all`](Self::fence_all) do as they say, and
/// [`wait_until`](Self::wait_until) returns only once its condition has held.
pub unsafe trait Threads {
    /// A thread becomes the heir by taking the lock so many times in a row. That should take far
    /// longer than [`fence_all`](Self::fence_all), which the next thread pays for.
    const STREAK: u32 = 4096;

    /// Not zero, and different for all live threads.
    fn id() -> usize;
    /// Whether this thread comes so rarely that the owner should keep its privilege.
    fn is_helper() -> bool;
    /// Whether [`fence_all`](Self::fence_all) works from now on.
    fn register_fences() -> bool;
    /// Makes every running thread of the process execute a full fence, as `membarrier` does.
    fn fence_all();
    /// The owner's part of that fence. Where no call can fence other threads, this one is a full
    /// fence, and [`fence_all`](Self::fence_all) need only fence its caller.
    #[inline(always)]
    fn fence_owner() {
        light_fence();
    }
    /// Calls `condition` until it is true, and not again.
    fn wait_until(condition: impl FnMut() -> bool);
}

/// A lock between the threads of one process, which is biased towards one of them.
pub struct BiasedLock<T, Os> {
    owner: AtomicUsize,
    owner_inside: AtomicBool,
    /// Threads that wait for `mutex`, or hold it while there is an owner.
    contenders: AtomicU32,
    mutex: SpinLock,
    /// The index of the heir, or [`HEIRS`]. Only the holder of `mutex` changes it.
    heir: AtomicUsize,
    /// The thread that last took `mutex`, and how many times in a row.
    streak: (AtomicUsize, AtomicU32),
    heirs: [Heir; HEIRS],
    value: UnsafeCell<T>,
    os: PhantomData<fn() -> Os>,
}

// SAFETY: only the holder of a guard reaches the value.
unsafe impl<T: Send, Os> Sync for BiasedLock<T, Os> {}

struct Heir {
    thread: AtomicUsize,
    is_inside: AtomicBool,
}

impl Heir {
    const_unless_loom! {
        pub fn none() -> [Self; HEIRS] {
            #[cfg(loom)]
            return core::array::from_fn(|_| Self { thread: NOBODY.into(), is_inside: false.into() });
            #[cfg(not(loom))]
            [const { Self { thread: AtomicUsize::new(NOBODY), is_inside: AtomicBool::new(false) } }; HEIRS]
        }
    }
}

/// The index of an heir, or one of the constants. As one byte, it lets a guard fit two registers.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Hold(u8);

impl Hold {
    const OWNER: Self = Self(u8::MAX);
    const MUTEX: Self = Self(u8::MAX - 1);
    /// The mutex, and a place among the contenders.
    const CONTENDER: Self = Self(u8::MAX - 2);
}

/// A hold on a [`BiasedLock`].
pub struct BiasedGuard<'a, T, Os> {
    lock: &'a BiasedLock<T, Os>,
    hold: Hold,
    /// Neither `Send` nor `Sync`: the owner's hold is its thread's.
    thread: PhantomData<*mut T>,
}

impl<T, Os: Threads> BiasedLock<T, Os> {
    const_unless_loom! {
        /// A free lock with no owner.
        pub fn new(value: T) -> Self {
            Self {
                owner: AtomicUsize::new(NOBODY),
                owner_inside: AtomicBool::new(false),
                contenders: AtomicU32::new(0),
                mutex: SpinLock::new(),
                heir: AtomicUsize::new(HEIRS),
                streak: (AtomicUsize::new(NOBODY), AtomicU32::new(0)),
                heirs: Heir::none(),
                value: UnsafeCell::new(value),
                os: PhantomData,
            }
        }
    }

    /// Makes the lock cheap for this thread, if it has never had an owner and the kernel helps.
    ///
    /// # Safety
    /// As for [`lock`](Self::lock).
    pub unsafe fn favour_this_thread(&self) {
        // SAFETY: the caller vouches for it.
        let _guard = unsafe { self.lock() };
        if !self.is_shared()
            && self.owner.load(Ordering::Relaxed) == NOBODY
            && Os::register_fences()
        {
            self.owner.store(Os::id(), Ordering::Relaxed);
        }
    }

    /// Whether a thread other than the owner has called [`lock`](Self::lock).
    pub fn is_shared(&self) -> bool {
        self.contenders.load(Ordering::Relaxed) & REVOKED != 0
    }

    /// Waits for the lock.
    ///
    /// # Safety
    /// This thread does not hold it. The owner would get it twice.
    #[inline(always)]
    pub unsafe fn lock(&self) -> BiasedGuard<'_, T, Os> {
        if self.owner.load(Ordering::Relaxed) == Os::id() {
            self.owner_inside.store(true, Ordering::Relaxed);
            // Stands in for a full fence, which `Os::fence_all` supplies when it matters.
            Os::fence_owner();
            // Acquire: pairs with the Release of a departing contender.
            if self.contenders.load(Ordering::Acquire) == 0 {
                return BiasedGuard { lock: self, hold: Hold::OWNER, thread: PhantomData };
            }
            self.owner_inside.store(false, Ordering::Release);
        }
        BiasedGuard { lock: self, hold: self.lock_slowly(), thread: PhantomData }
    }

    #[inline(never)]
    fn lock_slowly(&self) -> Hold {
        let index = self.heir.load(Ordering::Relaxed);
        if let Some(heir) = self.heirs.get(index)
            && heir.thread.load(Ordering::Relaxed) == Os::id()
        {
            heir.is_inside.store(true, Ordering::Relaxed);
            Os::fence_owner();
            // This thread has held the mutex since any other was inside, so nothing need be acquired.
            if self.heir.load(Ordering::Relaxed) == index {
                return Hold(index as u8);
            }
            heir.is_inside.store(false, Ordering::Release);
        }
        self.lock_mutex()
    }

    #[inline(never)]
    fn lock_mutex(&self) -> Hold {
        if !self.mutex.try_lock() {
            self.contenders.fetch_add(1, Ordering::Relaxed);
            Os::wait_until(|| !self.mutex.is_locked() && self.mutex.try_lock());
            self.contenders.fetch_sub(1, Ordering::Relaxed);
        }
        let owner = self.owner.load(Ordering::Relaxed);
        if owner != NOBODY && owner != Os::id() {
            if Os::is_helper() {
                self.contenders.fetch_add(1, Ordering::SeqCst);
                Self::wait_until_outside(&self.owner_inside);
                return Hold::CONTENDER;
            }
            self.contenders.fetch_or(REVOKED, Ordering::SeqCst);
            Self::wait_until_outside(&self.owner_inside);
            self.owner.store(NOBODY, Ordering::Relaxed);
        }
        if let Some(heir) = self.heirs.get(self.heir.load(Ordering::Relaxed)) {
            self.heir.store(HEIRS, Ordering::Relaxed);
            // The heir may be spinning inside, until somebody wants the lock.
            self.contenders.fetch_add(1, Ordering::SeqCst);
            Self::wait_until_outside(&heir.is_inside);
            self.contenders.fetch_sub(1, Ordering::Relaxed);
        }
        self.count_streak();
        Hold::MUTEX
    }

    /// The caller holds the mutex, and there is no heir.
    fn count_streak(&self) {
        let ((last, count), own) = (&self.streak, Os::id());
        let before = match last.load(Ordering::Relaxed) == own {
            true => count.load(Ordering::Relaxed),
            false => 0,
        };
        last.store(own, Ordering::Relaxed);
        count.store((before + 1) % Os::STREAK, Ordering::Relaxed);
        // Only a lock that has lost its owner is known to have the system's fences.
        if before + 1 == Os::STREAK && self.is_shared() && !Os::is_helper() {
            let suits = |heir: &Heir| [own, NOBODY].contains(&heir.thread.load(Ordering::Relaxed));
            if let Some(index) = self.heirs.iter().position(suits) {
                self.heirs[index].thread.store(own, Ordering::Relaxed);
                self.heir.store(index, Ordering::Relaxed);
            }
        }
    }

    fn wait_until_outside(is_inside: &AtomicBool) {
        Os::fence_all();
        // Acquire: pairs with the Release of the departing owner or heir.
        Os::wait_until(|| !is_inside.load(Ordering::Acquire));
    }

    /// Whether somebody is inside. Only a hint.
    pub fn is_held(&self) -> bool {
        let heir = self.heirs.get(self.heir.load(Ordering::Relaxed));
        self.owner_inside.load(Ordering::Relaxed)
            || heir.is_some_and(|heir| heir.is_inside.load(Ordering::Relaxed))
            || self.mutex.is_locked()
    }

    /// Whether a thread other than the contender that holds the lock wants it. Only a hint.
    pub fn is_awaited(&self) -> bool {
        let own = u32::from(self.owner.load(Ordering::Relaxed) != NOBODY);
        self.contenders.load(Ordering::Relaxed) & !REVOKED > own
    }

    /// Whether another thread wants the lock. Only a hint.
    #[inline(always)]
    pub fn is_wanted(&self) -> bool {
        self.contenders.load(Ordering::Relaxed) & !REVOKED != 0
    }
}

impl<T, Os> BiasedLock<T, Os> {
    #[inline(never)]
    fn unlock_slowly(&self, hold: Hold) {
        if let Some(heir) = self.heirs.get(usize::from(hold.0)) {
            return heir.is_inside.store(false, Ordering::Release);
        }
        if hold == Hold::CONTENDER {
            self.contenders.fetch_sub(1, Ordering::Release);
        }
        self.mutex.unlock();
    }
}

impl<T, Os> Drop for BiasedGuard<'_, T, Os> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.hold {
            Hold::OWNER => self.lock.owner_inside.store(false, Ordering::Release),
            hold => self.lock.unlock_slowly(hold),
        }
    }
}

impl<T, Os> Deref for BiasedGuard<'_, T, Os> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard excludes every other thread, and no thread locks twice.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T, Os> DerefMut for BiasedGuard<'_, T, Os> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}
