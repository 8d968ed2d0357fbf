//! Keeps a daemon's descendants from outliving it, as a subreaper and by signals from the kernel.

use std::ffi::CString;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, io};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};

pub struct Descendants {
    /// A pipe that only this process can write to. However this process ends, the pipe closes, and
    /// the kernel then kills each process group that asked for SIGKILL as its `O_ASYNC` signal.
    _writer: OwnedFd,
    path: CString,
}

impl Descendants {
    pub fn new() -> io::Result<Self> {
        // Orphans become children of this process, so that `kill` reaches them.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let writer = OwnedFd::from(io::pipe()?.1);
        let path = CString::new(format!("/proc/self/fd/{}", writer.as_raw_fd()))?;
        Ok(Self { _writer: writer, path })
    }

    /// Puts `command` in a process group that cannot outlive this process. `None`: it leads the group.
    pub fn new_group(&mut self, command: &mut Command) -> io::Result<Option<Pid>> {
        const F_SETSIG: i32 = 10;
        let (path, parent) = (self.path.clone(), rustix::process::getpid());
        let prepare = move || {
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if rustix::process::getppid() != Some(parent) {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            // Opening the pipe anew gives this rank a description, and so an owner, of its own.
            let flags = OFlags::RDONLY | OFlags::NONBLOCK;
            if let Ok(wire) = rustix::fs::open(&*path, flags, Mode::empty()) {
                let wire = wire.into_raw_fd();
                // SAFETY: these commands take an integer and touch no memory.
                unsafe {
                    libc::fcntl(wire, libc::F_SETOWN, -libc::getpid());
                    libc::fcntl(wire, F_SETSIG, libc::SIGKILL);
                    libc::fcntl(wire, libc::F_SETFL, libc::O_ASYNC);
                }
            }
            Ok(())
        };
        // SAFETY: `prepare` only makes system calls: it neither allocates nor locks.
        unsafe { command.process_group(0).pre_exec(prepare) };
        Ok(None)
    }

    /// The rank of this group has ended.
    pub fn release(&mut self, _group: Pid) {}

    /// The caller has reaped this child.
    pub fn forget(&mut self, _child: Pid) {}

    /// Kills the children. Theirs then become children.
    pub fn kill(&self) {
        let me = std::process::id().to_string();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) =
                entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
            // After the name, which may hold anything, come the state and the parent.
            let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
            if after_name.split(|&byte| byte == b' ').nth(2) == Some(me.as_bytes()) {
                let _ = rustix::process::kill_process(pid, Signal::KILL);
            }
        }
    }
}
