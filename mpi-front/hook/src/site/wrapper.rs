//! Finds the program behind the Fortran library, which thus does nothing for the hook.
//!
//! Unwinding takes microseconds. But a wrapper's frame has a fixed size, so one unwinding shows where
//! its own return address lies. A word from there is trusted only if an unwinding has given it before.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Site;
use super::source::{file_name, module_of};

/// No wrapper's frame is larger.
const LARGEST_FRAME: usize = 16 << 10;

/// The Fortran libraries of all three ABIs are named like this, and so are most PMPI tools.
pub(super) fn is_wrapper(path: &str) -> bool {
    file_name(path).starts_with("libmpi")
}

/// A call in a wrapper.
#[derive(Default)]
pub(super) struct Wrapper {
    /// From the hook's place on the stack to the program's return address.
    distance: AtomicUsize,
}

impl Wrapper {
    /// The site that has called the wrapper, whose own call returns to `address`.
    pub(super) fn caller(&self, address: usize, stack: usize) -> Option<Site> {
        // SAFETY: the place is within the frames of this call's callers, or just above them.
        let guess = unsafe { peek(stack + self.distance.load(Relaxed)) };
        Site::find([guess, address]).or_else(|| self.unwind(address, stack))
    }

    #[cold]
    fn unwind(&self, address: usize, stack: usize) -> Option<Site> {
        let (mut is_inside, mut found) = (false, None);
        backtrace::trace(|frame| {
            let ip = frame.ip().addr();
            is_inside |= ip == address;
            if is_inside && !module_of(ip).is_some_and(|(path, _)| is_wrapper(&path)) {
                found = Some((ip, frame.sp().addr()));
            }
            found.is_none()
        });
        let (caller, top) = found?;
        let distances =
            (0..top.saturating_sub(stack).min(LARGEST_FRAME)).step_by(size_of::<usize>());
        // SAFETY: the place is within the wrapper's frame.
        let holds_it = |&distance: &usize| unsafe { peek(stack + distance) } == caller;
        self.distance.store(distances.rev().find(holds_it).unwrap_or(0), Relaxed);
        Some(Site::at([caller, address]))
    }
}

/// Reads a word that is not the caller's, which Rust may not do and a sanitizer would report.
///
/// # Safety
/// `place` is mapped.
pub unsafe fn peek(place: usize) -> usize {
    let word;
    // SAFETY: the caller's promise.
    unsafe {
        cfg_select! {
            any(target_arch = "x86_64", target_arch = "x86") => {
                std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) place, options(nostack, readonly, preserves_flags));
            }
            target_arch = "aarch64" => {
                std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) place, options(nostack, readonly, preserves_flags));
            }
            _ => {
                word = (place as *const usize).read_volatile();
            }
        }
    }
    word
}
