//! What the engine asks of the system. The two sides hold what differs between Linux and others.

#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux/mod.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix/mod.rs")]
mod side;

use std::cell::Cell;
use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr, thread};

use rustix::fs::{Mode, OFlags};
pub(crate) use side::*;
pub use side::{clock_tick, monotonic_time};

use crate::thread_sanitizer;

const STACK_BYTES: usize = 2 << 20;

/// The name of the threads that libraries start on the engine's behalf.
pub(crate) const BORROWED_NAME: &CStr = c"muster-network";

/// The signals that a thread's own instructions raise. If one is blocked, no handler sees the crash.
pub(crate) const FAULT_SIGNALS: [libc::c_int; 4] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

/// The program or a shared library.
#[derive(Clone)]
pub(crate) struct Object {
    /// Of its file.
    pub name: String,
    /// What was added to the addresses in that file.
    pub bias: usize,
}

thread_local! {
    static IS_HELPER: Cell<bool> = const { Cell::new(false) };
}

/// Marks this thread as the library's own.
pub(crate) fn become_helper_thread() {
    IS_HELPER.set(true);
}

pub(crate) fn is_library_thread() -> bool {
    IS_HELPER.get()
}

/// Whether this is the library's thread, and can take the biased lock by fencing its owner. Where
/// fences fail, it revokes the bias as any other thread does.
pub(crate) fn is_helper_thread() -> bool {
    IS_HELPER.get() && !fences_fail()
}

/// Keeps the library's descriptors off the numbers of closed standard streams, where whatever the
/// program prints would go into them. Reads and writes there fail as before.
pub(crate) fn fill_standard_descriptors() {
    while let Ok(filler) = rustix::fs::open("/", FILLER_FLAGS | OFlags::CLOEXEC, Mode::empty())
        && filler.as_raw_fd() <= libc::STDERR_FILENO
    {
        mem::forget(filler);
    }
}

/// Starts a thread that never takes a signal meant for the application.
pub(crate) fn spawn_thread(
    name: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    let builder = thread::Builder::new().stack_size(STACK_BYTES + thread_local_bytes());
    let is_borrowed = name.as_bytes() == BORROWED_NAME.to_bytes();
    without_signals(|| {
        builder.name(name.into()).spawn(move || {
            become_helper_thread();
            let _uncounted = is_borrowed.then(Uncounted::new);
            thread_sanitizer::ignore(body);
        })
    })
}

/// The signals of faults, and that of a running [`start_timer`].
pub(crate) fn crash_signals() -> impl Iterator<Item = libc::c_int> {
    FAULT_SIGNALS.into_iter().chain(timer_signal())
}

/// Runs `work` while this thread takes no signal but a fault.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set is plain data, and this thread's mask is restored before returning.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        crash_signals().for_each(|signal| _ = libc::sigdelset(&mut all, signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let output = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        output
    }
}

/// Writes out the C library's buffered output.
pub(crate) fn flush_c_streams() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Has the kernel end the process, whatever it is stuck in by then.
pub(crate) fn die_in_a_second() {
    // SAFETY: a signal set is plain data, and the calls have no other preconditions.
    unsafe {
        let mut alarm = mem::zeroed();
        libc::sigaddset(&mut alarm, libc::SIGALRM);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &alarm, ptr::null_mut());
        libc::alarm(1);
    }
}

/// Ends the process without running exit handlers, which could block or call MPI.
pub(crate) fn exit_now(code: i32) -> ! {
    // A status has eight bits, and a failure must not look like success.
    let status = if code != 0 && code as u8 == 0 { 1 } else { code };
    thread_sanitizer::stop_ignoring();
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit(status) }
}
