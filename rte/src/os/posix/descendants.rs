//! Keeps a daemon's descendants from outliving it, by a guard in each rank's process group.
//!
//! A guard is a shell that reads a pipe to which only the daemon could write, and kills its own group
//! once that closes. It also keeps the group's id from being used again. `pkill mpiexec` does not
//! hit it. A process that leaves its group is out of reach.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};

pub struct Descendants {
    pipe: (PipeReader, PipeWriter),
    /// Each group's guard, until that is reaped.
    guards: HashMap<Pid, Pid>,
}

impl Descendants {
    pub fn new() -> io::Result<Self> {
        Ok(Self { pipe: io::pipe()?, guards: HashMap::new() })
    }

    /// Puts `command` in a process group that cannot outlive this process, and gives the group.
    pub fn new_group(&mut self, command: &mut Command) -> io::Result<Option<Pid>> {
        let group = self.guard(None)?;
        command.process_group(group.as_raw_pid());
        Ok(Some(group))
    }

    fn guard(&mut self, group: Option<Pid>) -> io::Result<Pid> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read line; kill -s KILL 0"]).process_group(Pid::as_raw(group));
        shell.stdin(self.pipe.0.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        let ignore_signals = || {
            // SAFETY: ignoring a signal has no preconditions.
            (1..32).for_each(|signal| _ = unsafe { libc::signal(signal, libc::SIG_IGN) });
            Ok(())
        };
        // SAFETY: it only makes system calls.
        let guard = Pid::from_child(&unsafe { shell.pre_exec(ignore_signals) }.spawn()?);
        let group = group.unwrap_or(guard);
        self.guards.insert(group, guard);
        Ok(group)
    }

    /// The rank of this group has ended. Only without its guard can one tell whether others remain.
    pub fn release(&mut self, group: Pid) {
        let Some(guard) = self.guards.remove(&group) else { return };
        _ = process::kill_process(guard, Signal::KILL);
        _ = retry_on_intr(|| process::waitpid(Some(guard), WaitOptions::empty()));
        if process::test_kill_process_group(group).is_ok() {
            _ = self.guard(Some(group));
        }
    }

    /// The caller has reaped this child.
    pub fn forget(&mut self, child: Pid) {
        self.guards.retain(|_, guard| *guard != child);
    }

    /// Kills every group.
    pub fn kill(&self) {
        self.guards.keys().for_each(|&group| _ = process::kill_process_group(group, Signal::KILL));
    }
}
