//! Other C libraries.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

type Handler = extern "C" fn(c_int, *mut c_void);

/// The handler of [`on_exit`] always gets the status 0.
pub const TELLS_EXIT_STATUS: bool = false;

/// # Safety
/// The handler stays loaded, and there is no other.
pub unsafe fn on_exit(handler: Handler, argument: *mut c_void) -> c_int {
    static HANDLER: OnceLock<(Handler, usize)> = OnceLock::new();

    extern "C" fn run() {
        HANDLER
            .get()
            .inspect(|(handler, argument)| handler(0, ptr::with_exposed_provenance_mut(*argument)));
    }

    _ = HANDLER.set((handler, argument.expose_provenance()));
    // SAFETY: the caller's promise.
    unsafe { libc::atexit(run) }
}

/// No call tells what the program has chosen. Under a launcher, the first time is before `main`.
pub fn may_change_buffering() -> bool {
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    IS_FIRST.swap(false, Ordering::Relaxed)
}
