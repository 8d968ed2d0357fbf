//! Other systems than Linux, where global variables stay private and are reached by messages.

use std::io;
use std::ops::Range;

use memmap2::MmapRaw;
use muster_session::Segment;

/// Whether a forked child can be given its own copy of variables that lie in a segment.
pub const CAN_SHARE_VARIABLES: bool = false;

/// # Safety
/// As on Linux.
pub unsafe fn move_over(_: usize, _: MmapRaw) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn snapshot(_: &Segment, _: Range<usize>) -> io::Result<MmapRaw> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_os = "macos")]
impl super::Program {
    pub fn find() -> Self {
        use std::ffi::{CStr, c_char, c_ulong, c_void};

        // From crt_externs.h and mach-o/getsect.h.
        unsafe extern "C" {
            safe fn _NSGetMachExecuteHeader() -> *const c_void;
            fn getsegmentdata(
                header: *const c_void,
                name: *const c_char,
                len: *mut c_ulong,
            ) -> *mut u8;
        }

        let segment = |name: &CStr| {
            let mut len = 0;
            // SAFETY: the header is the program's, and the name a string.
            let start =
                unsafe { getsegmentdata(_NSGetMachExecuteHeader(), name.as_ptr(), &mut len) };
            (!start.is_null()).then(|| start.addr()..start.addr() + len as usize)
        };
        let constants = [c"__TEXT", c"__DATA_CONST"].into_iter().filter_map(segment).collect();
        Self { variables: segment(c"__DATA").into_iter().collect(), constants }
    }
}
