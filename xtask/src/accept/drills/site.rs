//! A machine for one job: its own working folder, TMPDIR and /dev/shm, so that what it leaves shows.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::support::{
    build::Build,
    os,
    process::{Outcome, Run, Running},
    strays::{processes_in, survivors},
};

pub struct Site {
    folder: TempDir,
    build: Build,
}

impl Site {
    pub fn new() -> Result<Self> {
        Self::for_build(Build::default())
    }

    pub fn for_build(build: Build) -> Result<Self> {
        let site = Self { folder: TempDir::new_in(std::env::temp_dir().canonicalize()?)?, build };
        for folder in ["", "tmp", "shm"].map(|name| site.path().join(name)) {
            fs::create_dir_all(&folder)?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o1777))?;
        }
        Ok(site)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a shell script here, on Linux in namespaces of its own.
    pub fn shell(&self, script: &str) -> Command {
        let words: Vec<_> = os::isolation().into_iter().chain(["sh", "-ec", script]).collect();
        let mut command = self.build.program(words[0]);
        command.args(&words[1..]);
        command.current_dir(self.path()).env("TMPDIR", self.path().join("tmp"));
        command
    }

    /// Starts a job, and waits until it is about to meet its fault.
    pub fn ready(&self, command: &mut Command) -> Result<Running> {
        let job = command.start()?;
        job.await_output("ready", 30)?;
        Ok(job)
    }

    /// The job must end in time and leave nothing.
    pub fn ends(&self, job: Running, seconds: u64) -> Result<Outcome> {
        let outcome = job.finish(Duration::from_secs(seconds))?;
        ensure!(outcome.status.is_some(), "{outcome}");
        let strays = survivors(self.path());
        ensure!(strays.is_empty(), "{} processes are left after {outcome}", strays.len());
        let files = self.files();
        ensure!(files.is_empty(), "{files:?} are left after {outcome}");
        Ok(outcome)
    }

    /// The same, and it must complete without a word on standard error.
    pub fn completes(&self, command: &mut Command) -> Result<Outcome> {
        // On a loaded machine each yield loses a time slice, and a flood through small sockets has many.
        let outcome = self.ends(command.start()?, 300)?.success()?.printed("done ")?;
        ensure!(outcome.stderr.is_empty(), "{outcome}");
        Ok(outcome)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = ["tmp", "shm"]
            .into_iter()
            .flat_map(|name| walkdir::WalkDir::new(self.path().join(name)).min_depth(1));
        entries.flatten().map(|entry| entry.into_path()).collect()
    }

    /// The job's processes that run `program`.
    pub fn running(&self, program: &Path) -> Vec<Pid> {
        processes_in(self.path()).into_iter().filter(|&pid| os::runs(pid, program)).collect()
    }

    /// Stops everything first, so that nothing gets to clean up.
    pub fn kill_all(&self) {
        for signal in [Signal::STOP, Signal::KILL] {
            send(&processes_in(self.path()), signal);
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.kill_all();
    }
}

pub fn send(processes: &[Pid], signal: Signal) {
    processes.iter().for_each(|&pid| _ = kill_process(pid, signal));
}
