//! The C library's output streams, which belong to the program.

use std::ptr;

use crate::os::{may_change_buffering, stdout};

crate::os::run_at_load!(at_load);

/// For a rank that dies before `MPI_Init`.
extern "C" fn at_load() {
    if ["PMIX_RANK", "PMI_RANK"].iter().any(|name| std::env::var_os(name).is_some()) {
        buffer_by_line();
    }
}

/// A launcher's pipe would make `stdout` hold lines back, and lose them if the rank dies.
pub fn buffer_by_line() {
    if may_change_buffering() {
        // SAFETY: `stdout` is a stream, whose mode these C libraries let change after a flush.
        unsafe {
            libc::fflush(stdout);
            libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}
