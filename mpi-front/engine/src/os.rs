//! What the engine asks of Linux itself.

use std::cell::Cell;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;
use std::{io, mem, ptr, thread};

use rustix::fs::{Mode, OFlags};
use rustix::thread::{MembarrierCommand, futex, membarrier};

use crate::thread_sanitizer;

const STACK_BYTES: usize = 2 << 20;

/// The name of the threads that libraries start on the engine's behalf.
pub(crate) const BORROWED_NAME: &CStr = c"muster-network";

/// The signals that a thread's own instructions raise. If one is blocked, no handler sees the crash.
pub(crate) const FAULT_SIGNALS: [libc::c_int; 4] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];

static FENCES_FAIL: AtomicBool = AtomicBool::new(false);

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
    IS_HELPER.get() && !FENCES_FAIL.load(Ordering::Relaxed)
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
    if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        // A sandbox has closed since. A store leaves its core within microseconds, and within this
        // time each running thread has also had two timer interrupts.
        FENCES_FAIL.store(true, Ordering::Relaxed);
        thread::sleep(Duration::from_millis(20));
    }
}

/// The number of threads in this process that could call MPI, and the helper, if `/proc` tells.
pub(crate) fn thread_count() -> Option<usize> {
    let mut count = 0;
    for task in std::fs::read_dir("/proc/self/task").ok()? {
        let stat = std::fs::read(task.ok()?.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, state) = stat.split_once('(')?.1.rsplit_once(") ")?;
        // A main thread that has called `pthread_exit` stays as a zombie.
        let is_idle = state.starts_with('Z') || name.starts_with("iou-");
        count += usize::from(!is_idle && name.as_bytes() != BORROWED_NAME.to_bytes());
    }
    Some(count)
}

/// Keeps the threads that `work` starts out of [`thread_count`], by the name that they inherit.
pub(crate) fn with_own_threads<T>(work: impl FnOnce() -> T) -> T {
    let Ok(name) = rustix::thread::name() else { return work() };
    _ = rustix::thread::set_name(BORROWED_NAME);
    let output = work();
    _ = rustix::thread::set_name(&name);
    output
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

/// The thread-local data of the program and its libraries, which glibc takes out of a new stack.
fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        total: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer below.
        unsafe {
            let headers = (0..(*object).dlpi_phnum).map(|it| &*(*object).dlpi_phdr.add(it.into()));
            for header in headers.filter(|header| header.p_type == libc::PT_TLS) {
                // Both the stack's size and its end are rounded to the alignment.
                *total.cast::<usize>() += (header.p_memsz + 3 * header.p_align) as usize;
            }
        }
        0
    }
    let mut total = 0usize;
    // SAFETY: `add` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
    total
}

/// Keeps the library's descriptors off the numbers of closed standard streams, where whatever the
/// program prints would go into them. Reads and writes there fail as before.
pub(crate) fn fill_standard_descriptors() {
    while let Ok(filler) = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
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
    without_signals(|| {
        builder.name(name.into()).spawn(|| {
            become_helper_thread();
            thread_sanitizer::ignore(body);
        })
    })
}

/// Runs `work` while this thread takes no signal but a fault.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a signal set is plain data, and this thread's mask is restored before returning.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        FAULT_SIGNALS.into_iter().for_each(|signal| _ = libc::sigdelset(&mut all, signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let output = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        output
    }
}

/// Sleeps until one of the descriptors has something to read or has closed, and says which may.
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
    let ready = unsafe { libc::ppoll(entries.as_mut_ptr(), N as _, &timeout, ptr::null()) };
    if ready < 0 && io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
        // A sandbox or a limit of descriptors forbids the call, so the caller has to look itself.
        thread::sleep(limit.min(Duration::from_millis(2)));
        return descriptors.map(|fd| fd.is_some());
    }
    entries.map(|entry| entry.revents != 0)
}

/// Makes an eventfd readable. A sandbox may deny that, so its reader also has a time limit.
pub(crate) fn signal(eventfd: &OwnedFd) {
    _ = rustix::io::write(eventfd, &1u64.to_ne_bytes());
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
