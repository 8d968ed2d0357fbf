//! What reports of stacks need. Nothing here reads a thread's registers, or lists threads.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use rustix::mm::MapFlags;

use crate::os::Object;

/// Whether [`is_fault`] is never wrong. macOS gives a signal that was sent the code of a fault.
pub(crate) const TELLS_FAULTS: bool = false;

/// POSIX has no flags for a signal stack.
pub(crate) const STACK_FLAGS: MapFlags = MapFlags::empty();

/// The thread that has started MPI, while it lives.
static ENLISTED: AtomicUsize = AtomicUsize::new(0);
/// The thread and the signal of [`start_timer`], or zeros.
static TIMER: (AtomicUsize, AtomicI32) = (AtomicUsize::new(0), AtomicI32::new(0));

/// Whether an instruction has raised the signal.
pub(crate) fn is_fault(info: &libc::siginfo_t) -> bool {
    (1..128).contains(&info.si_code)
}

pub(crate) fn this_thread() -> usize {
    super::thread_id()
}

pub(crate) fn send_signal(thread: usize, signal: c_int) -> bool {
    // SAFETY: callers name a thread that was alive a moment ago, in a process that is about to end.
    unsafe { libc::pthread_kill(thread as libc::pthread_t, signal) == 0 }
}

/// Sends `signal` to this thread after `seconds`, and each second from then on.
pub(crate) fn start_timer(signal: c_int, seconds: u8) -> bool {
    extern "C" fn pass_on(_: c_int) {
        // SAFETY: the call has no preconditions.
        unsafe { libc::alarm(1) };
        send_signal(TIMER.0.load(SeqCst), TIMER.1.load(SeqCst));
    }
    TIMER.0.store(this_thread(), SeqCst);
    TIMER.1.store(signal, SeqCst);
    // SAFETY: the handler makes only calls that are allowed in one.
    unsafe {
        libc::signal(libc::SIGALRM, pass_on as *const () as usize);
        libc::alarm(seconds.into());
    }
    true
}

/// What must stay unblocked for the timer to work.
pub(crate) fn timer_signal() -> Option<c_int> {
    (TIMER.0.load(SeqCst) != 0).then_some(libc::SIGALRM)
}

/// Signals that programs seldom use. macOS has no real-time signals.
pub(crate) fn spare_signals() -> impl Iterator<Item = c_int> {
    [libc::SIGURG, libc::SIGVTALRM, libc::SIGUSR2].into_iter()
}

/// Makes this the thread of [`threads_open_to`].
pub(crate) fn enlist_this_thread() {
    struct Enlisted;

    impl Drop for Enlisted {
        fn drop(&mut self) {
            ENLISTED.store(0, SeqCst);
        }
    }

    thread_local!(static THIS: Enlisted = const { Enlisted });
    _ = THIS.try_with(|_| ENLISTED.store(this_thread(), SeqCst));
}

pub(crate) fn threads_open_to(_signal: c_int) -> Vec<usize> {
    Some(ENLISTED.load(SeqCst)).into_iter().filter(|&thread| thread != 0).collect()
}

pub(crate) struct Objects;

impl Objects {
    pub fn loaded() -> Self {
        Self
    }

    pub fn of(&self, address: usize) -> Option<Object> {
        // SAFETY: `dladdr` takes any address. The structure is plain data, and its name null or a string.
        let (path, bias) = unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            libc::dladdr(ptr::without_provenance::<c_void>(address), &mut info);
            (CStr::from_ptr(info.dli_fname.as_ref()?).to_string_lossy(), info.dli_fbase.addr())
        };
        Some(Object { name: path.rsplit('/').next()?.into(), bias })
    }
}

pub(crate) fn stack_pointer(_: &libc::ucontext_t) -> usize {
    usize::MAX
}

pub(crate) fn with_call_undone(_: &mut libc::ucontext_t, _: usize, _: impl FnOnce()) -> bool {
    false
}
