//! Client requests to Valgrind, as in its `valgrind.h` and `memcheck.h`. Without it they do nothing.

use muster_session::Segment;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const MEMCHECK: usize = 0x4d43_0000;
const MAKE_MEM_NOACCESS: usize = MEMCHECK;
const MAKE_MEM_DEFINED: usize = MEMCHECK + 2;
const ENABLE_ADDR_ERROR_REPORTING: usize = MEMCHECK + 13;
const DISABLE_ADDR_ERROR_REPORTING: usize = MEMCHECK + 14;

pub(crate) fn is_present() -> bool {
    request(&[RUNNING_ON_VALGRIND, 0, 0, 0, 0, 0]) != 0
}

/// Memcheck does not see other ranks' writes, so bytes that this rank once sent uninitialised would
/// taint what they put in the same place. It keeps no such state for memory that it may not access.
pub(crate) fn stop_tracking(segment: &Segment) {
    request_for(segment, [DISABLE_ADDR_ERROR_REPORTING, MAKE_MEM_NOACCESS]);
}

/// Memcheck warns of a range that it still ignores at the exit.
pub(crate) fn resume_tracking(segment: &Segment) {
    request_for(segment, [MAKE_MEM_DEFINED, ENABLE_ADDR_ERROR_REPORTING]);
}

fn request_for(segment: &Segment, codes: [usize; 2]) {
    for code in codes {
        request(&[code, segment.as_ptr().addr(), segment.len(), 0, 0, 0]);
    }
}

#[allow(unused, reason = "some processors have no arm")]
fn request(words: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: the rotations add up to whole turns, and the last instruction changes nothing.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => {
                std::arch::asm!(
                    "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
                    in("rax") words, inout("rdx") answer,
                );
            }
            target_arch = "x86" => {
                std::arch::asm!(
                    "rol edi, 3; rol edi, 13; rol edi, 29; rol edi, 19; xchg ebx, ebx",
                    in("eax") words, inout("edx") answer,
                );
            }
            target_arch = "aarch64" => {
                std::arch::asm!(
                    "ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61",
                    "orr x10, x10, x10",
                    in("x4") words, inout("x3") answer,
                );
            }
            _ => {}
        }
    }
    answer
}
