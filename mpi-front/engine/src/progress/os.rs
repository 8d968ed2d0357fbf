//! What the engine asks of Linux itself.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use rustix::thread::{MembarrierCommand, futex, membarrier};

thread_local! {
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as the library's own.
pub(crate) fn become_helper_thread() {
    IS_HELPER.set(true);
}

pub(crate) fn is_helper_thread() -> bool {
    IS_HELPER.get()
}

/// Not zero, and different for all live threads.
#[inline(always)]
pub(crate) fn thread_id() -> usize {
    cfg_select! {
        target_arch = "x86_64" => {
            let id;
            // SAFETY: the ELF thread-local storage ABI keeps the thread pointer there. A call
            // instead would cost every message its scratch registers.
            unsafe { std::arch::asm!("mov {}, fs:0", out(reg) id, options(pure, nomem, nostack, preserves_flags)) };
            id
        }
        _ => {
            // SAFETY: the call has no preconditions.
            unsafe { libc::pthread_self() as usize }
        }
    }
}

/// Whether [`fence_all_threads`] works. Instant while the process has one thread.
pub(crate) fn register_fences() -> bool {
    membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
}

/// Makes every running thread of this process execute a memory fence.
pub(crate) fn fence_all_threads() {
    // Once registered, this fails only while the kernel is short of memory.
    while membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        thread::sleep(Duration::from_millis(1));
    }
}

/// The number of threads in this process, if `/proc` tells.
pub(crate) fn thread_count() -> Option<usize> {
    std::fs::read_dir("/proc/self/task").ok().map(Iterator::count)
}

/// How often this thread has given way to another while it could have run on.
pub(crate) fn involuntary_switches() -> libc::c_long {
    // SAFETY: the structure is plain data, and the call fills it.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

/// Starts a thread that never takes a signal meant for the application.
pub(crate) fn spawn_thread(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    // SAFETY: a signal set is plain data, and this thread's mask is restored before returning.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = thread::Builder::new().name(name.into()).spawn(|| {
            become_helper_thread();
            body();
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        spawned
    }
}

/// Sleeps until one of the descriptors has something to read or has closed, and says which.
pub(crate) fn await_readable<const N: usize>(
    descriptors: [Option<RawFd>; N],
    limit: Duration,
) -> [bool; N] {
    let entry =
        |fd: Option<RawFd>| libc::pollfd { fd: fd.unwrap_or(-1), events: libc::POLLIN, revents: 0 };
    let mut entries = descriptors.map(entry);
    // SAFETY: a timespec is plain data, which may have private padding.
    let mut timeout: libc::timespec = unsafe { mem::zeroed() };
    (timeout.tv_sec, timeout.tv_nsec) = (limit.as_secs() as _, limit.subsec_nanos() as _);
    // SAFETY: the array has `N` entries. The call only watches descriptors, so stale ones do no harm.
    unsafe { libc::ppoll(entries.as_mut_ptr(), N as _, &timeout, ptr::null()) };
    entries.map(|entry| entry.revents != 0)
}

/// Sleeps while `word` is `seen`, until [`announce_change`].
pub(crate) fn await_change(word: &AtomicU32, seen: u32, limit: Duration) {
    _ = futex::wait(
        word,
        futex::Flags::PRIVATE,
        seen,
        futex::Timespec::try_from(limit).ok().as_ref(),
    );
}

pub(crate) fn announce_change(word: &AtomicU32) {
    word.fetch_add(1, Ordering::Relaxed);
    _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}

/// Writes out the C library's buffered output.
pub(crate) fn flush_c_streams() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Ends the process without running exit handlers, which could block or call MPI.
pub(crate) fn exit_now(code: i32) -> ! {
    // A status has eight bits, and a failure must not look like success.
    let status = if code != 0 && code as u8 == 0 { 1 } else { code };
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(status) }
}
