//! Signal actions, masks and stacks. All of it may be used in a signal handler.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use crate::os;

pub(super) type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub(super) const FLAGS: c_int = libc::SA_SIGINFO | libc::SA_ONSTACK;

/// Enough for several handlers, one within another. Only the pages that are used take memory.
const STACK_BYTES: usize = 256 << 10;
/// A whole number of pages on every processor.
const GUARD_BYTES: usize = 64 << 10;

pub(super) fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: an action is plain data, and without a new one the call only reads.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

pub(super) fn is_default(signal: c_int) -> bool {
    action(signal).sa_sigaction == libc::SIG_DFL
}

/// The handler runs with all signals blocked. `None` is the default action.
pub(super) fn handle(signal: c_int, handler: Option<Handler>) {
    // SAFETY: an action is plain data, and the handler has the type that the flags promise.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler.map_or(libc::SIG_DFL, |handler| handler as usize);
        action.sa_flags = FLAGS;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// `how` is `SIG_BLOCK` or `SIG_UNBLOCK`.
pub(super) fn mask(how: c_int, signals: impl IntoIterator<Item = c_int>) {
    // SAFETY: a signal set is plain data.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

pub(super) fn sleep_for_ever() -> ! {
    loop {
        // SAFETY: the call has no preconditions.
        unsafe { libc::pause() };
    }
}

/// The size of this thread's stack for signal handlers, or 0.
pub(super) fn alternate_stack_bytes() -> usize {
    // SAFETY: the structure is plain data, and without a new stack the call only reads.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut stack);
        if stack.ss_flags & libc::SS_DISABLE == 0 { stack.ss_size } else { 0 }
    }
}

/// Gives this thread's handlers a stack for when its own has overflowed.
pub(super) fn make_alternate_stack() -> rustix::io::Result<()> {
    let flags = MapFlags::PRIVATE | os::STACK_FLAGS;
    // SAFETY: the mapping is new, and is never unmapped.
    unsafe {
        let bytes = GUARD_BYTES + STACK_BYTES;
        let guard = mmap_anonymous(ptr::null_mut(), bytes, ProtFlags::empty(), flags)?;
        let start = guard.byte_add(GUARD_BYTES);
        mprotect(start, STACK_BYTES, MprotectFlags::READ | MprotectFlags::WRITE)?;
        let stack = libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: STACK_BYTES };
        libc::sigaltstack(&stack, ptr::null_mut());
    }
    Ok(())
}
