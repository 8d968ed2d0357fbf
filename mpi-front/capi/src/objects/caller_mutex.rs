//! A mutex for what only MPI calls use, which costs nothing unless threads may make them at once.
//!
//! A locked instruction waits for the stores of the last send to reach the other core. That made
//! persistent requests slower than ordinary ones.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use crate::lifetime;

pub struct CallerMutex<T> {
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: below `MPI_THREAD_MULTIPLE` the program orders its calls, and otherwise the mutex does.
unsafe impl<T: Send> Sync for CallerMutex<T> {}

pub struct Guard<'a, T> {
    value: &'a mut T,
    _locked: Option<MutexGuard<'a, ()>>,
}

impl<T> CallerMutex<T> {
    pub fn new(value: T) -> Self {
        Self { mutex: Mutex::new(()), value: value.into() }
    }

    /// A thread must not have the guard already.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        let _locked = lifetime::has_threads().then(|| lifetime::lock(&self.mutex));
        // SAFETY: see `Sync`, and the thread has no other guard.
        Guard { value: unsafe { &mut *self.value.get() }, _locked }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.value
    }
}
