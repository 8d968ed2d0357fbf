//! The C library's output streams, which belong to the program.

use std::ptr;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Runs when the library is loaded, for a rank that dies before `MPI_Init`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        if ["PMIX_RANK", "PMI_RANK"].iter().any(|name| std::env::var_os(name).is_some()) {
            buffer_by_line();
        }
    }
    at_load
};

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
