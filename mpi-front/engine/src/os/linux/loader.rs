//! The loader's list of the program and its libraries.

use std::ffi::{CStr, c_int, c_void};
use std::slice;

#[cfg(target_pointer_width = "32")]
use libc::Elf32_Phdr as Header;
#[cfg(target_pointer_width = "64")]
use libc::Elf64_Phdr as Header;

pub(super) struct Loaded<'a> {
    /// Empty for the program.
    pub path: &'a CStr,
    pub bias: usize,
    headers: &'a [Header],
}

impl Loaded<'_> {
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = &Header> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }
}

/// `visit` runs under the loader's lock.
pub(super) fn for_each_object<F: FnMut(Loaded<'_>)>(mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(Loaded<'_>)>(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer below.
        unsafe {
            let info = &*info;
            let headers = match info.dlpi_phnum {
                0 => &[],
                count => slice::from_raw_parts(info.dlpi_phdr, count.into()),
            };
            let (path, bias) = (CStr::from_ptr(info.dlpi_name), info.dlpi_addr as usize);
            (*visit.cast::<F>())(Loaded { path, bias, headers });
        }
        0
    }
    // SAFETY: `call` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(call::<F>), (&raw mut visit).cast()) };
}
