//! Linux.

mod loader;
mod stacks;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering, compiler_fence};
use std::time::Duration;
use std::{mem, thread};

use rustix::fs::OFlags;
use rustix::thread::{
    CpuSet, MembarrierCommand, futex, membarrier, sched_getaffinity, sched_setaffinity,
};
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
pub(crate) use stacks::*;

use super::BORROWED_NAME;

/// For a descriptor that can be neither read nor written.
pub(super) const FILLER_FLAGS: OFlags = OFlags::PATH;

static FENCES_FAIL: AtomicBool = AtomicBool::new(false);

/// A clock that all processes of a host share, and that never steps.
#[inline]
pub fn monotonic_time() -> Timespec {
    clock_gettime(ClockId::Monotonic)
}

/// The resolution of [`monotonic_time`].
pub fn clock_tick() -> Timespec {
    clock_getres(ClockId::Monotonic)
}

/// A borrowed thread's name already keeps it out of [`thread_count`].
pub(super) struct Uncounted;

impl Uncounted {
    pub(super) fn new() -> Self {
        Self
    }
}

pub(super) fn fences_fail() -> bool {
    FENCES_FAIL.load(Ordering::Relaxed)
}

/// [`fence_all_threads`] makes this a full fence when that matters.
#[inline(always)]
pub(crate) fn fence_this_thread() {
    compiler_fence(Ordering::SeqCst);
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

pub(crate) fn current_cpu() -> Option<usize> {
    Some(rustix::thread::sched_getcpu())
}

/// Yields, and moves this thread to `cpu` if another one took the core. Its affinity ends unchanged.
#[cold]
pub(crate) fn yield_towards(cpu: usize) {
    let switches = involuntary_switches();
    std::thread::yield_now();
    if involuntary_switches() != switches
        && let Ok(mask) = sched_getaffinity(None)
        && mask.is_set(cpu)
    {
        let mut home_cpu = CpuSet::new();
        home_cpu.set(cpu);
        _ = sched_setaffinity(None, &home_cpu).and_then(|()| sched_setaffinity(None, &mask));
    }
}

/// How often this thread has given way to another while it could have run on.
fn involuntary_switches() -> libc::c_long {
    // SAFETY: the structure is plain data, and the call fills it.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

/// The thread-local data of the program and its libraries, which glibc takes out of a new stack.
pub(super) fn thread_local_bytes() -> usize {
    let mut total = 0;
    loader::for_each_object(|object| {
        for header in object.segments(libc::PT_TLS) {
            // Both the stack's size and its end are rounded to the alignment.
            total += (header.p_memsz + 3 * header.p_align) as usize;
        }
    });
    total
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
