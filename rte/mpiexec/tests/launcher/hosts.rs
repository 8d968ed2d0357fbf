//! Other hosts, reached through a script that does what ssh does with its arguments.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::*;

/// mpiexec in a new folder, with `script` as its remote shell.
fn through(script: &str, flags: &str) -> (TempDir, Command) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("agent"), script).unwrap();
    let mut command = mpiexec("");
    command
        .args(["-launcher-exec", "sh agent"])
        .args(flags.split_whitespace())
        .current_dir(&folder);
    (folder, command)
}

const LOGIN: &str = "shift; echo Welcome; cd /; unset GIVEN; exec sh -c \"$*\"";

#[test]
fn arguments_and_variables_arrive_intact() {
    let awkward = OsStr::from_bytes(b"two  words 'single' \"double\" $HOME `id` \\ ; * \n\xff-");
    let (folder, mut command) = through(LOGIN, "-H a");
    command
        .args(["sh", "-c", "printf %s \"$0\" >argument; printf %s \"$GIVEN\" >variable"])
        .arg(awkward);
    assert_eq!(command.env("GIVEN", awkward).finish().success(), "");
    for name in ["argument", "variable"] {
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), awkward.as_bytes());
    }
}

#[test]
fn muster_may_be_installed_under_any_name() {
    let (folder, mut command) = through(LOGIN, "-H a");
    let prefix = folder.path().join("it's $a; folder");
    fs::create_dir_all(prefix.join("bin")).unwrap();
    std::os::unix::fs::symlink(MPIEXEC, prefix.join("bin/mpiexec")).unwrap();
    assert_eq!(
        command.arg("--prefix").arg(prefix).args(["echo", "here"]).finish().success(),
        "here\n"
    );
}

#[test]
fn a_host_file_places_the_ranks() {
    let placed = |flags: &str| {
        let (folder, mut command) = through(LOGIN, flags);
        fs::write(folder.path().join("hosts"), "# rack\r\na:2\r\n\r\nb\tslots=1 # slow\r\na\r\n")
            .unwrap();
        command
            .args(["sh", "-c", "echo $PMI_RANK$PMIX_HOSTNAME"])
            .env("HYDRA_HOST_FILE", "hosts")
            .finish()
            .lines()
    };
    assert_eq!(placed(""), "0a|1a|2a|3b");
    assert_eq!(placed("--hostfile hosts --map-by node -n 3"), "0a|1b|2a");
    assert_eq!(placed("-f hosts -ppn 2"), "0a|1a|2b|3b");
}

#[test]
fn a_slurm_allocation_is_used_without_a_flag() {
    let (_folder, mut command) =
        through("while [ $1 != --nodelist ]; do shift; done; shift 2; exec \"$@\"", "");
    command.envs([
        ("SLURM_JOB_ID", "7"),
        ("SLURM_JOB_NODELIST", "n[09-10]"),
        ("SLURM_TASKS_PER_NODE", "2,1"),
    ]);
    assert_eq!(
        command.args(["sh", "-c", "echo $PMI_RANK$PMIX_HOSTNAME"]).finish().lines(),
        "0n09|1n09|2n10"
    );
}

#[test]
fn a_host_that_cannot_be_reached_is_named() {
    let (_folder, mut command) =
        through(&format!("test $1 = b && exit 255; {LOGIN}"), "-H localhost,a,b sleep 100");
    command.finish().fails_naming(1, "host b: sh could not start");
    let (_folder, mut command) = through("sleep 100", "-H localhost,a --node-timeout 1 sleep 100");
    command.finish().fails(1, "lost host a: it has not answered for 4 s");
    mpiexec("-launcher-exec no-such-shell -H a true").finish().fails_naming(1, "no-such-shell");
}

#[test]
fn a_node_that_starts_after_its_job_has_ended_says_nothing() {
    let script = format!("greeting=$(true | {MPIEXEC} --daemon)");
    let outcome = shell("-n 1", &script).finish();
    assert_eq!((outcome.status, outcome.error.as_str()), (0, ""));
}

#[test]
fn a_lost_node_ends_the_job() {
    for (signal, cause) in
        [(Signal::KILL, "has closed"), (Signal::STOP, "has not answered for 3 s")]
    {
        let job = shell("-launcher fork -H localhost,a --node-timeout 3", "echo ready; sleep 100")
            .start();
        job.await_output("ready", 2);
        job.processes("--daemon").into_iter().for_each(|pid| send(pid, signal));
        let outcome = job.finish();
        outcome.fails_naming(1, "lost host a: ");
        outcome.fails_naming(1, cause);
    }
}

#[test]
fn a_node_that_loses_mpiexec_ends_its_ranks() {
    let job = shell("-launcher fork -H a --node-timeout 3", "echo ready; exec sleep 100").start();
    job.await_output("ready", 1);
    send(job.pid(), Signal::STOP);
    eventually("the node to leave", || job.processes("--daemon").is_empty());
    send(job.pid(), Signal::CONT);
    job.finish().fails_naming(1, "lost host a: ");
}
