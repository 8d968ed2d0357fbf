//! The layout of an ELF program.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;

use muster_rma::page_size;

use super::Program;

/// `PF_W`
const WRITABLE: u32 = 2;

impl Program {
    pub fn find() -> Self {
        unsafe extern "C" fn first(
            object: *mut libc::dl_phdr_info,
            _: usize,
            out: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes the program first, and passes on the pointer below.
            let (object, program) = unsafe { (&*object, &mut *out.cast::<Program>()) };
            // SAFETY: it has that many headers.
            let headers =
                unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
            let page = if super::CAN_SHARE_VARIABLES { page_size() } else { 1 };
            let (mut loaded, mut relocated) = (Vec::new(), 0..0);
            for header in headers {
                let start = (object.dlpi_addr as usize).wrapping_add(header.p_vaddr as usize);
                let range = start..start + header.p_memsz as usize;
                match header.p_type {
                    libc::PT_LOAD if header.p_flags & WRITABLE == 0 => {
                        program.constants.push(range)
                    }
                    libc::PT_LOAD => loaded.push(range),
                    libc::PT_GNU_RELRO => relocated = range,
                    _ => {}
                }
            }
            for Range { start, end } in loaded {
                // The loader has made the whole pages of the relocated constants read-only.
                let start = if relocated.contains(&start) { relocated.end } else { start };
                program.variables.extend(
                    (start < end).then(|| start - start % page..end.next_multiple_of(page)),
                );
            }
            1
        }
        let mut program = Self::default();
        // SAFETY: `first` takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut program).cast()) };
        program
    }
}
