//! Running commands: tools to completion, programs under test against a deadline.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek},
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

/// How long an overdue command has to end its own children before it is killed.
const GRACE: Duration = Duration::from_secs(3);
/// How many lines of each stream a failure shows.
const SHOWN_LINES: usize = 40;

/// Ways to run a [`Command`] whose errors name it.
pub trait Run {
    /// Runs a tool on our own terminal, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;
    /// Runs a tool and returns its standard output. The error carries what it printed.
    fn read(&mut self) -> Result<String>;
    /// Starts a program with empty input in a process group of its own, and captures its output.
    fn start(&mut self) -> Result<Running>;
    /// Runs a program to its end or to the deadline. Its status is for the caller to judge.
    fn within(&mut self, seconds: u64) -> Result<Outcome> {
        self.start()?.finish(Duration::from_secs(seconds))
    }
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let status = output.status;
        ensure!(
            status.success(),
            "`{}` failed ({status})\n{}{}",
            describe(self),
            tail(&stdout),
            tail(&stderr)
        );
        Ok(stdout.into_owned())
    }

    fn start(&mut self) -> Result<Running> {
        // Files, not pipes: a stray descendant that holds one open cannot block the reader.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .process_group(0);
        let started = Instant::now();
        let child = self.spawn().with_context(|| cannot_start(self))?;
        Ok(Running { child, reaped: false, command: describe(self), started, stdout, stderr })
    }
}

/// A started program. Dropping it kills its process group.
pub struct Running {
    child: Child,
    reaped: bool,
    command: String,
    started: Instant,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits until the program has written `text` to its standard output.
    pub fn await_output(&self, text: &str, seconds: u64) -> Result<()> {
        let read = |file: &File| {
            // The program shares the file's offset, so that must not move.
            let mut bytes = vec![0; file.metadata().map_or(0, |it| it.len() as usize)];
            _ = file.read_exact_at(&mut bytes, 0);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        ensure!(
            holds_within(seconds, || read(&self.stdout).contains(text)),
            "`{}` never printed {text:?}\n{}",
            self.command,
            tail(&read(&self.stderr))
        );
        Ok(())
    }

    /// Waits for at most `timeout`, then ends the process group.
    pub fn finish(mut self, timeout: Duration) -> Result<Outcome> {
        let pid = self.pid();
        let (sender, ended) = mpsc::channel();
        // The child stays a zombie meanwhile, so its id cannot come to mean another process.
        thread::spawn(move || {
            sender.send(
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).is_ok(),
            )
        });
        let overdue = ended.recv_timeout(timeout).is_err();
        let elapsed = self.started.elapsed();
        if overdue {
            _ = kill_process_group(pid, Signal::TERM);
            _ = ended.recv_timeout(GRACE);
            _ = kill_process_group(pid, Signal::KILL);
        }
        let status = self.child.wait()?;
        self.reaped = true;
        Ok(Outcome {
            command: self.command.clone(),
            status: (!overdue).then_some(status),
            elapsed,
            stdout: text_of(&mut self.stdout)?,
            stderr: text_of(&mut self.stderr)?,
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            _ = kill_process_group(self.pid(), Signal::KILL);
            _ = self.child.wait();
        }
    }
}

/// How a program ended. Displays as its command, its status and the end of its output.
pub struct Outcome {
    pub command: String,
    /// `None` if it ran past its deadline.
    pub status: Option<ExitStatus>,
    pub elapsed: Duration,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// Fails unless the program exited with status 0.
    pub fn success(self) -> Result<Self> {
        ensure!(self.code() == Some(0), "{self}");
        Ok(self)
    }

    /// Fails unless the program ended unsuccessfully, with all these words on its standard error.
    pub fn failure(self, words: &[&str]) -> Result<Self> {
        let is_explained = words.iter().all(|word| self.stderr.contains(word));
        let has_failed = self.status.is_some_and(|status| !status.success());
        ensure!(has_failed && is_explained, "expected a failure with {words:?}, but {self}");
        Ok(self)
    }

    /// Fails unless the program printed `text`, on either stream.
    pub fn printed(self, text: &str) -> Result<Self> {
        ensure!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected {text:?}, but {self}"
        );
        Ok(self)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => writeln!(out, "`{}` ended with {status}", self.command)?,
            None => writeln!(out, "`{}` still ran after {:.0?}", self.command, self.elapsed)?,
        }
        write!(out, "{}{}", tail(&self.stdout), tail(&self.stderr))
    }
}

/// Whether a condition comes to hold before the time is up.
pub fn holds_within(seconds: u64, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

fn text_of(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn tail(text: &str) -> String {
    let skipped = text.lines().count().saturating_sub(SHOWN_LINES);
    text.lines().skip(skipped).flat_map(|line| ["    | ", line, "\n"]).collect()
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start `{}`", command.get_program().display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overdue_program_is_ended_and_keeps_its_output() {
        let outcome = Command::new("sh").args(["-c", "echo begun; sleep 60"]).within(1).unwrap();
        assert_eq!((outcome.status, outcome.stdout.as_str()), (None, "begun\n"));
        assert!(outcome.success().is_err());
    }

    #[test]
    fn a_status_is_left_to_the_caller() {
        assert_eq!(Command::new("sh").args(["-c", "exit 3"]).within(10).unwrap().code(), Some(3));
    }
}
