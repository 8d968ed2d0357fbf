//! Processes, signals and terminals, as all systems have them.

use std::ffi::CStr;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::{Pid, Resource, Rlimit};
use rustix::termios;

use super::side;

/// Runs `body` in a forked child, which exits with the status that it returns.
pub fn fork(body: impl FnOnce() -> u8) -> io::Result<Pid> {
    // SAFETY: the launcher has started no thread yet, so the child inherits no held lock.
    match unsafe { libc::fork() } {
        0 => {
            let status = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or(1);
            // SAFETY: `_exit` is always sound, and skips the exit handlers, which are the parent's.
            unsafe { libc::_exit(status.into()) }
        }
        pid if pid > 0 => Ok(Pid::from_raw(pid).expect("a positive process id")),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Empties the signal mask, which is inherited from whatever started this process.
pub fn unblock_signals() {
    // SAFETY: a signal set is plain data.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// Such as "signal 9 (SIGKILL, Killed)".
pub fn describe_signal(signal: i32) -> String {
    let Some(name) = signal_hook::low_level::signal_name(signal) else {
        return format!("signal {signal}");
    };
    // SAFETY: for a known signal, `strsignal` returns a constant C string.
    let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("signal {signal} ({name}, {})", meaning.to_string_lossy())
}

/// Raises the soft limit on descriptors to the hard one, and returns the limit that was inherited.
pub fn raise_descriptor_limit() -> Rlimit {
    static INHERITED: OnceLock<Rlimit> = OnceLock::new();
    *INHERITED.get_or_init(|| {
        let limit = rustix::process::getrlimit(Resource::Nofile);
        let raised = Rlimit { current: side::most_descriptors(limit), ..limit };
        let _ = rustix::process::setrlimit(Resource::Nofile, raised);
        limit
    })
}

/// Gives ssh or srun the inherited descriptor limit, which srun passes on to the ranks, and a
/// process group of its own, so that Ctrl-C leaves it to carry the signal to them. If `tied`, it
/// gets SIGTERM when this thread ends, where the system can do that.
pub fn prepare_agent(command: &mut Command, tied: bool) {
    let limit = raise_descriptor_limit();
    let prepare = move || {
        tied.then(side::tie_agent).transpose()?;
        Ok(rustix::process::setrlimit(Resource::Nofile, limit)?)
    };
    // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(prepare) };
}

/// Gives a rank the limit on descriptors, and one `descriptor` that stays open.
pub fn prepare_rank(command: &mut Command, limit: Rlimit, descriptor: Option<RawFd>) {
    let prepare = move || {
        if let Some(descriptor) = descriptor {
            // SAFETY: the command takes an integer and touches no memory.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
        }
        Ok(rustix::process::setrlimit(Resource::Nofile, limit)?)
    };
    // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// Our end and the rank's end of a terminal that passes bytes unchanged.
pub fn pseudo_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = side::open_terminal()?;
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.make_raw();
    termios::tcsetattr(&theirs, termios::OptionalActions::Now, &modes)?;
    Ok((ours, theirs))
}
