//! Records the stack that a signal has interrupted, without allocating.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os;

pub(super) const MOST_FRAMES: usize = 64;

const CONTINUE: c_int = 0;
const STOP: c_int = 5;

// The `backtrace` crate does not tell which frame a signal has interrupted.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// Within the instruction that was running.
    pub(super) address: usize,
    /// How many frames in a row are the same.
    pub(super) times: usize,
}

/// It is valid after each frame, because unwinding a damaged stack may itself crash.
pub(super) struct Trace {
    frames: [(AtomicUsize, AtomicUsize); MOST_FRAMES],
    len: AtomicUsize,
    /// The stack pointers of the innermost frame and of its caller.
    bounds: [AtomicUsize; 2],
}

impl Trace {
    pub(super) const fn new() -> Self {
        Self {
            frames: [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; MOST_FRAMES],
            len: AtomicUsize::new(0),
            bounds: [const { AtomicUsize::new(0) }; 2],
        }
    }

    /// For a signal handler. Its own frames are left out, if the unwinder tells where they end.
    pub(super) fn record(&self) {
        extern "C" fn visit(frame: *mut c_void, trace: *mut c_void) -> c_int {
            let mut is_interrupted = 0;
            // SAFETY: the unwinder passes its frame, and the pointer below.
            let (trace, address, stack_pointer) = unsafe {
                let address = _Unwind_GetIPInfo(frame, &mut is_interrupted);
                (&*trace.cast::<Trace>(), address, _Unwind_GetCFA(frame))
            };
            match (is_interrupted != 0, trace.len.load(Relaxed)) {
                (true, _) => trace.push(address, stack_pointer),
                (false, 0) => CONTINUE,
                (false, _) if address == 0 => STOP,
                (false, _) => trace.push(address - 1, stack_pointer),
            }
        }
        // SAFETY: `visit` takes the pointer for what it is.
        let unwind = || unsafe { _Unwind_Backtrace(visit, ptr::from_ref(self).cast_mut().cast()) };
        unwind();
        if self.len.load(Relaxed) == 0 {
            self.push(visit as *const () as usize, 0);
            unwind();
        }
    }

    /// For the handler of a fault at `address`. False unless that is the instruction's own: the
    /// program has called an address with no code, so unwinding has to begin with the caller.
    pub(super) fn record_bad_call(&self, context: &mut libc::ucontext_t, address: usize) -> bool {
        os::with_call_undone(context, address, || self.record())
    }

    /// Prepares for [`is_at_top`](Self::is_at_top). Not every unwinder knows this stack pointer.
    pub(super) fn note_top(&self, context: &libc::ucontext_t) {
        self.bounds[0].store(os::stack_pointer(context), Relaxed);
    }

    fn push(&self, address: usize, stack_pointer: usize) -> c_int {
        let len = self.len.load(Relaxed);
        if len > 0 {
            _ = self.bounds[1].compare_exchange(0, stack_pointer, Relaxed, Relaxed);
        }
        match (self.frames[..len].last(), self.frames.get(len)) {
            (Some((last, times)), _) if last.load(Relaxed) == address => {
                times.fetch_add(1, Relaxed);
            }
            (_, Some((next, times))) => {
                next.store(address, Relaxed);
                times.store(1, Relaxed);
                self.len.store(len + 1, Relaxed);
            }
            (_, None) => return STOP,
        }
        CONTINUE
    }

    /// From the innermost outwards.
    pub(super) fn frames(&self) -> impl Iterator<Item = Frame> {
        let frames = self.frames[..self.len.load(Relaxed)].iter();
        frames.map(|it| Frame { address: it.0.load(Relaxed), times: it.1.load(Relaxed) })
    }

    /// Whether `address` lies in the innermost frame, or in what a push would add to it.
    pub(super) fn is_at_top(&self, address: usize) -> bool {
        let [inner, outer] = self.bounds.each_ref().map(|bound| bound.load(Relaxed));
        (inner.saturating_sub(4096)..outer).contains(&address)
    }
}

#[test]
fn a_stack_with_no_interrupted_frame_is_recorded_whole() {
    let trace = Trace::new();
    trace.record();
    assert!(trace.frames().count() > 3);
}
