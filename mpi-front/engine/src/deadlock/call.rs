//! The call that each thread is in.
//!
//! Thread-local data in a shared library is reached through a function, which would slow every
//! MPI call. So the thread that started MPI keeps its call in a static.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::os;

/// The name of a call, in one word.
pub(crate) type Call = &'static &'static str;

static UNKNOWN: &str = "an MPI call";

struct SharedCall(AtomicPtr<&'static str>);

impl SharedCall {
    const fn new() -> Self {
        Self(AtomicPtr::new(ptr::from_ref(&UNKNOWN).cast_mut()))
    }

    #[inline(always)]
    fn set(&self, call: Call) {
        self.0.store(ptr::from_ref(call).cast_mut(), Relaxed);
    }

    #[inline(always)]
    fn get(&self) -> Call {
        // SAFETY: only references to statics are ever stored.
        unsafe { &*self.0.load(Relaxed) }
    }
}

/// In one static, whose address every call then finds only once.
struct Calls {
    favoured_thread: AtomicUsize,
    favoured: SharedCall,
    latest: SharedCall,
}

static CALLS: Calls = Calls {
    favoured_thread: AtomicUsize::new(0),
    favoured: SharedCall::new(),
    latest: SharedCall::new(),
};

/// Words that follow the name of a call in reports. They are made only for a report, under the
/// engine's lock, so `spell` must not use the engine.
#[derive(Clone, Copy, Debug)]
pub struct Annotation {
    /// Makes the words from `data`.
    pub spell: fn([u32; 2]) -> String,
    /// Whatever `spell` needs.
    pub data: [u32; 2],
}

/// Sets the annotation of this thread's calls, and gives the one that it had.
pub fn annotate(annotation: Option<Annotation>) -> Option<Annotation> {
    ANNOTATION.replace(annotation)
}

pub(super) fn current_annotation() -> Option<Annotation> {
    ANNOTATION.get()
}

thread_local! {
    static ANNOTATION: Cell<Option<Annotation>> = const { Cell::new(None) };
    static OWN: Cell<Call> = const { Cell::new(&UNKNOWN) };
}

/// Only one thread may ever call this.
pub(crate) fn favour_this_thread() {
    CALLS.favoured.set(current_call());
    CALLS.favoured_thread.store(os::thread_id(), Relaxed);
}

#[inline(always)]
fn is_favoured() -> bool {
    CALLS.favoured_thread.load(Relaxed) == os::thread_id()
}

/// Names the call that this thread is in, for reports.
#[inline(always)]
pub fn enter(call: &'static &'static str) {
    #[cold]
    #[inline(never)]
    fn set_own(call: Call) {
        OWN.set(call);
    }

    CALLS.latest.set(call);
    if is_favoured() { CALLS.favoured.set(call) } else { set_own(call) }
}

/// What this thread last passed to [`enter`].
#[inline(always)]
pub fn current_call() -> &'static &'static str {
    #[cold]
    #[inline(never)]
    fn own() -> Call {
        OWN.get()
    }

    if is_favoured() { CALLS.favoured.get() } else { own() }
}

/// What any thread last passed to [`enter`].
pub(super) fn latest_call() -> Call {
    CALLS.latest.get()
}
