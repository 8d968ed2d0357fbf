//! What reports of stacks need: threads, their registers, and the loaded objects.

use std::ffi::c_int;
use std::ops::Range;
use std::{mem, ptr};

use itertools::Itertools;
use rustix::mm::MapFlags;

use super::loader;
use crate::os::Object;

/// Whether [`is_fault`] is never wrong.
pub(crate) const TELLS_FAULTS: bool = true;

/// For a signal stack, most of which is never touched.
pub(crate) const STACK_FLAGS: MapFlags = MapFlags::NORESERVE.union(MapFlags::STACK);

/// Whether an instruction has raised the signal.
pub(crate) fn is_fault(info: &libc::siginfo_t) -> bool {
    (1..libc::SI_KERNEL).contains(&info.si_code)
}

/// The kernel's number for this thread.
pub(crate) fn this_thread() -> usize {
    rustix::thread::gettid().as_raw_nonzero().get() as usize
}

pub(crate) fn send_signal(thread: usize, signal: c_int) -> bool {
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signal) == 0 }
}

/// Sends `signal` to this thread after `seconds`, and each second from then on.
pub(crate) fn start_timer(signal: c_int, seconds: u8) -> bool {
    // SAFETY: both structures are plain data, laid out as the kernel's. An older C library would
    // allocate in its own `timer_create`.
    unsafe {
        let (mut event, mut times): (libc::sigevent, libc::itimerspec) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = this_thread() as c_int;
        (times.it_value.tv_sec, times.it_interval.tv_sec) = (seconds.into(), 1);
        let mut timer: c_int = 0;
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0
            && libc::syscall(libc::SYS_timer_settime, timer, 0, &times, ptr::null::<u8>()) == 0
    }
}

/// The timer needs no signal of its own.
pub(crate) fn timer_signal() -> Option<c_int> {
    None
}

/// Signals that programs seldom use.
pub(crate) fn spare_signals() -> impl Iterator<Item = c_int> {
    // Valgrind and qemu keep the highest for themselves.
    (libc::SIGRTMIN()..libc::SIGRTMAX() - 4).rev()
}

/// `/proc` lists all threads anyway.
pub(crate) fn enlist_this_thread() {}

/// The threads that take `signal`, oldest first. The library's own block it.
pub(crate) fn threads_open_to(signal: c_int) -> Vec<usize> {
    let open = |task: std::fs::DirEntry| {
        let status = std::fs::read(task.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let blocked = u128::from_str_radix(field("SigBlk:")?, 16).ok()?;
        (blocked >> (signal - 1) & 1 == 0 && !field("State:")?.starts_with('Z')).then_some(())?;
        task.file_name().to_str()?.parse().ok()
    };
    std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(open).collect()
}

pub(crate) struct Objects(Vec<(Range<usize>, Object)>);

impl Objects {
    pub fn loaded() -> Self {
        let mut all = Vec::new();
        loader::for_each_object(|object| {
            let bias = object.bias;
            let ends = object
                .segments(libc::PT_LOAD)
                .flat_map(|header| [header.p_vaddr, header.p_vaddr + header.p_memsz])
                .map(|address| bias.wrapping_add(address as usize));
            let (start, end) = ends.minmax().into_option().unwrap_or_default();
            let path = match object.path.to_string_lossy() {
                path if !path.is_empty() => path.into_owned().into(),
                _ => std::env::current_exe().unwrap_or_default(),
            };
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            all.push((start..end, Object { name, bias }));
        });
        Self(all)
    }

    pub fn of(&self, address: usize) -> Option<Object> {
        self.0.iter().find(|(range, _)| range.contains(&address)).map(|(_, object)| object.clone())
    }
}

/// `usize::MAX` if it is not known.
#[allow(unused, reason = "some processors have no arm")]
pub(crate) fn stack_pointer(context: &libc::ucontext_t) -> usize {
    let registers = &context.uc_mcontext;
    let top = cfg_select! {
        target_arch = "x86_64" => { registers.gregs[libc::REG_RSP as usize] }
        target_arch = "x86" => { registers.gregs[libc::REG_ESP as usize] }
        target_arch = "aarch64" => { registers.sp }
        _ => { usize::MAX }
    };
    top as usize
}

/// If a call has just jumped to `target`, runs `unwind` with the registers as they were within it.
pub(crate) fn with_call_undone(
    context: &mut libc::ucontext_t,
    target: usize,
    unwind: impl FnOnce(),
) -> bool {
    let saved = context.uc_mcontext;
    let Some(caller) = undo_call(saved, target) else { return false };
    // SAFETY: it is a reference. The unwinder reads the registers without being given it.
    let mut set = |to| unsafe { ptr::write_volatile(&mut context.uc_mcontext, to) };
    set(caller);
    unwind();
    set(saved);
    true
}

/// The registers within the call instruction, if it has just jumped to `target`.
#[allow(unreachable_code, unused, reason = "some processors have no arm")]
fn undo_call(mut registers: libc::mcontext_t, target: usize) -> Option<libc::mcontext_t> {
    cfg_select! {
        any(target_arch = "x86_64", target_arch = "x86") => {
            #[cfg(target_arch = "x86")]
            use libc::{REG_EIP as COUNTER, REG_ESP as STACK};
            #[cfg(target_arch = "x86_64")]
            use libc::{REG_RIP as COUNTER, REG_RSP as STACK};

            let (counter, stack, all) = (COUNTER as usize, STACK as usize, &mut registers.gregs);
            (all[counter] as usize == target).then_some(())?;
            // SAFETY: a call leaves its return address there. After any other jump, a fault here
            // only ends the trace.
            all[counter] = unsafe { (all[stack] as *const libc::greg_t).read_unaligned() };
            all[counter] = all[counter].wrapping_sub(1);
            all[stack] = all[stack].wrapping_add(size_of::<usize>() as _);
        }
        target_arch = "aarch64" => {
            (registers.pc as usize == target).then_some(())?;
            registers.pc = registers.regs[30].wrapping_sub(4);
        }
        _ => { return None; }
    }
    Some(registers)
}
