//! Other systems than Linux.

mod stacks;

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{mem, thread};

use rustix::fs::OFlags;
use rustix::time::Timespec;
pub(crate) use stacks::*;

/// For a descriptor of a folder, which can be neither read nor written.
pub(super) const FILLER_FLAGS: OFlags = OFlags::RDONLY;

/// macOS's `CLOCK_MONOTONIC` has only microseconds.
const CLOCK: libc::clockid_t = cfg_select! {
    target_os = "macos" => { libc::CLOCK_UPTIME_RAW }
    _ => { libc::CLOCK_MONOTONIC }
};

/// The library's threads that never call MPI.
static UNCOUNTED: AtomicUsize = AtomicUsize::new(0);
static CHANGES: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

/// A clock that all processes of a host share, and that never steps.
pub fn monotonic_time() -> Timespec {
    ask_clock(libc::clock_gettime)
}

/// The resolution of [`monotonic_time`].
pub fn clock_tick() -> Timespec {
    ask_clock(libc::clock_getres)
}

fn ask_clock(call: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> i32) -> Timespec {
    // SAFETY: a timespec is plain data, and both calls fill it.
    unsafe {
        let mut time = mem::zeroed();
        call(CLOCK, &mut time);
        Timespec { tv_sec: time.tv_sec as _, tv_nsec: time.tv_nsec as _ }
    }
}

/// Not zero, and different for all live threads.
#[inline(always)]
pub(crate) fn thread_id() -> usize {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

/// No call fences other threads, so each thread fences itself.
pub(crate) fn register_fences() -> bool {
    true
}

pub(super) fn fences_fail() -> bool {
    false
}

#[inline(always)]
pub(crate) fn fence_this_thread() {
    fence(Ordering::SeqCst);
}

pub(crate) fn fence_all_threads() {
    fence_this_thread();
}

/// Keeps its thread out of [`thread_count`].
pub(super) struct Uncounted;

impl Uncounted {
    pub(super) fn new() -> Self {
        UNCOUNTED.fetch_add(1, Ordering::SeqCst);
        Self
    }
}

impl Drop for Uncounted {
    fn drop(&mut self) {
        UNCOUNTED.fetch_sub(1, Ordering::SeqCst);
    }
}

/// At least the number of threads in this process that could call MPI, and the helper.
pub(crate) fn thread_count() -> Option<usize> {
    let (before, all, after) =
        (UNCOUNTED.load(Ordering::SeqCst), all_threads(), UNCOUNTED.load(Ordering::SeqCst));
    all?.checked_sub(before.min(after))
}

#[cfg(target_os = "macos")]
fn all_threads() -> Option<usize> {
    let len = size_of::<libc::proc_taskinfo>() as i32;
    // SAFETY: the structure is plain data, and the call writes at most `len` bytes.
    unsafe {
        let mut task: libc::proc_taskinfo = mem::zeroed();
        let out = (&raw mut task).cast();
        (libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDTASKINFO, 0, out, len) == len)
            .then_some(task.pti_threadnum as usize)
    }
}

#[cfg(target_os = "freebsd")]
fn all_threads() -> Option<usize> {
    let mut len = size_of::<libc::kinfo_proc>();
    // SAFETY: the structure is plain data, and the call writes at most `len` bytes.
    unsafe {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, libc::getpid()];
        let mut process: libc::kinfo_proc = mem::zeroed();
        let out = (&raw mut process).cast();
        (libc::sysctl(name.as_ptr(), 4, out, &mut len, std::ptr::null(), 0) == 0)
            .then_some(process.ki_numthreads as usize)
    }
}

/// Only `/proc` would tell, so the library that imitates those systems in tests counts them.
#[cfg(not(any(target_os = "macos", target_os = "freebsd")))]
fn all_threads() -> Option<usize> {
    // SAFETY: the name is a string, and that of an atomic `size_t`.
    let count = unsafe {
        libc::dlsym(libc::RTLD_DEFAULT, c"muster_live_threads".as_ptr())
            .cast::<AtomicUsize>()
            .as_ref()
    };
    count.map(|count| count.load(Ordering::SeqCst))
}

/// A library's threads count as the application's, which can only hide a deadlock.
pub(crate) fn with_own_threads<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(crate) fn current_cpu() -> Option<usize> {
    None
}

pub(crate) fn yield_towards(_cpu: usize) {
    thread::yield_now();
}

/// These systems keep thread-local data out of the stack.
pub(super) fn thread_local_bytes() -> usize {
    0
}

/// Sleeps while `word` is `seen`, until [`announce_change`].
pub(crate) fn await_change(word: &AtomicU32, seen: u32, limit: Duration) {
    let guard = CHANGES.0.lock().unwrap_or_else(PoisonError::into_inner);
    drop(CHANGES.1.wait_timeout_while(guard, limit, |()| word.load(Ordering::Relaxed) == seen));
}

pub(crate) fn announce_change(word: &AtomicU32) {
    word.fetch_add(1, Ordering::Relaxed);
    // A sleeper that has seen the old value is waiting by the time that the lock is free.
    drop(CHANGES.0.lock());
    CHANGES.1.notify_all();
}
