//! Keeps the library out of the reports of ThreadSanitizer, if the program was built with that.
//!
//! The sanitizer sees the library's calls of `memcpy` and `malloc`, but not the atomics that order
//! them. So it is told to ignore a thread while that is in MPI.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);
type Ordering = unsafe extern "C" fn(address: *const u8);

struct Runtime {
    begin_ignoring: Annotation,
    end_ignoring: Annotation,
    release: Ordering,
    acquire: Ordering,
}

static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
/// What all calls synchronise on.
static LIBRARY: u8 = 0;

thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
}

fn find() -> Option<Runtime> {
    // SAFETY: the name is a string.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    // SAFETY: the sanitizer declares them with these types. The C library runs the exit handler
    // before it unloads this one.
    unsafe {
        let annotation = |name| std::mem::transmute::<*mut c_void, Option<Annotation>>(find(name));
        let ordering = |name| std::mem::transmute::<*mut c_void, Option<Ordering>>(find(name));
        let runtime = Runtime {
            release: ordering(c"__tsan_release")?,
            acquire: ordering(c"__tsan_acquire")?,
            // This covers writes too.
            begin_ignoring: annotation(c"AnnotateIgnoreReadsBegin")?,
            end_ignoring: annotation(c"AnnotateIgnoreReadsEnd")?,
        };
        libc::atexit(stop_ignoring);
        Some(runtime)
    }
}

/// Must precede the library's threads.
pub(crate) fn detect() {
    RUNTIME.get_or_init(find);
}

/// Whether the program has it. The engine has started.
pub fn is_present() -> bool {
    matches!(RUNTIME.get(), Some(Some(_)))
}

/// Hides `work` from it. A message may order two threads, so each earlier call counts as doing so.
pub fn ignore<T>(work: impl FnOnce() -> T) -> T {
    /// A callback may throw a C++ exception.
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            stop_ignoring();
        }
    }

    let Some(Some(runtime)) = RUNTIME.get().filter(|_| !IS_IGNORED.get()) else { return work() };
    // SAFETY: the sanitizer reads neither pointer.
    unsafe {
        (runtime.release)(&LIBRARY);
        (runtime.begin_ignoring)(c"".as_ptr(), 0);
    }
    IS_IGNORED.set(true);
    let _guard = Guard;
    work()
}

/// Must also precede an exit, which the sanitizer refuses to a thread that it ignores.
pub(crate) extern "C" fn stop_ignoring() {
    if let Some(Some(runtime)) = RUNTIME.get().filter(|_| IS_IGNORED.replace(false)) {
        // SAFETY: the sanitizer reads neither pointer.
        unsafe {
            (runtime.end_ignoring)(c"".as_ptr(), 0);
            (runtime.acquire)(&LIBRARY);
        }
    }
}
