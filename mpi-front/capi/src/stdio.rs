//! The C library's output streams, which belong to the program.

use std::{ptr, sync::mpsc, thread, time::Duration};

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

/// Flushes every stream, from another thread, because a stream may be locked or its pipe full.
pub fn flush_within(patience: Duration) {
    let (done, flushed) = mpsc::channel();
    // SAFETY: null asks for every stream.
    _ = thread::Builder::new().spawn(move || done.send(unsafe { libc::fflush(ptr::null_mut()) }));
    _ = flushed.recv_timeout(patience);
}
