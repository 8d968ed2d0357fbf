//! glibc.

use std::ffi::{c_int, c_void};

pub const TELLS_EXIT_STATUS: bool = true;

unsafe extern "C" {
    pub fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// False if the program has turned the buffering of `stdout` off.
pub fn may_change_buffering() -> bool {
    // SAFETY: it is a stream.
    unsafe { __fbufsize(super::stdout) != 1 }
}
