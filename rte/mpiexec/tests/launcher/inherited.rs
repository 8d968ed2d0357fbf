//! What mpiexec inherits, and what is done to it from outside.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

fn under(setting: &str, flags: &str, script: &str) -> Command {
    let mut command = Command::new("env");
    command.args([setting, MPIEXEC]).args(flags.split_whitespace()).args(["sh", "-c", script]);
    command.stdin(Stdio::null()).env_remove("SLURM_JOB_ID");
    command
}

#[test]
fn ranks_are_reaped_whatever_is_done_with_sigchld() {
    for setting in ["--block-signal=CHLD", "--ignore-signal=CHLD", "--block-signal"] {
        for flags in ["-n 2", TWO_NODES] {
            assert_eq!(under(setting, flags, "exit 3").finish().status, 3, "{setting} {flags}");
        }
    }
}

#[test]
fn a_signal_that_was_blocked_reaches_the_ranks_and_ends_the_job() {
    let script = "trap 'echo told; exit' TERM; echo ready; sleep 100 & wait";
    let job = under("--block-signal", "-n 2", script).start();
    job.await_output("ready", 2);
    send(job.pid(), Signal::TERM);
    let outcome = job.finish();
    outcome.fails_naming(143, "SIGTERM");
    assert_eq!(outcome.out.matches("told").count(), 2);
}

#[test]
fn no_time_limit_runs_while_the_job_is_stopped() {
    let flags = format!("{TWO_NODES} --timeout 5 --node-timeout 3");
    let mut job = shell(&flags, "echo ready; cat").stdin(Stdio::piped()).start();
    job.await_output("ready", 4);
    let everyone = job.processes("");
    everyone.iter().for_each(|&pid| send(pid, Signal::STOP));
    std::thread::sleep(Duration::from_millis(5500));
    everyone.iter().for_each(|&pid| send(pid, Signal::CONT));
    job.child.stdin = None;
    job.finish().success();
}
