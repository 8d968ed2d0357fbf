//! The C library's output streams, which belong to the program.

use std::ptr;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// A launcher's pipe would make `stdout` hold lines back, and lose them if the rank dies.
pub fn buffer_by_line() {
    // SAFETY: `stdout` is a stream, and glibc lets its mode change after a flush.
    unsafe {
        let is_unbuffered = __fbufsize(stdout) == 1;
        if !is_unbuffered {
            libc::fflush(stdout);
            libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}
