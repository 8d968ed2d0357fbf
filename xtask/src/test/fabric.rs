//! The strict provider, and the choice between a fabric and TCP on hosts with a made-up RDMA device.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{
    accept::fixture,
    support::{
        build::{Build, target_folder},
        c_tests, is_stale,
        process::{Outcome, Run},
        report::Report,
        tree::Tree,
    },
};

const ACTIVE: &str = "4: ACTIVE";
const SECONDS: u64 = 120;

fn strict_folder() -> PathBuf {
    target_folder().join("strict-provider")
}

/// Builds `strict.c`, which needs libfabric's headers.
pub fn build_strict_provider() -> Result<()> {
    let (source, library) = (fixture("fabric/strict.c"), strict_folder().join("libfabric.so.1"));
    if !is_stale(&library, &[&source]) {
        return Ok(());
    }
    fs::create_dir_all(strict_folder())?;
    let real = Build::default().cc().arg("-print-file-name=libfabric.so.1").read()?;
    let mut cc = Build::default().cc();
    cc.args(["-shared", "-fPIC", "-g", "-Wall", "-Wextra", "-Werror"]).arg(source);
    cc.arg(format!("-DREAL_LIBRARY={:?}", real.trim())).arg("-o").arg(library).read().map(drop)
}

pub fn use_strict_provider(job: &mut Command) -> &mut Command {
    job.env("LD_LIBRARY_PATH", strict_folder()).env("FI_TCP_IFACE", "lo")
}

fn with_device(state: &str) -> Command {
    let mut command = Command::new("bash");
    command.arg(fixture("fabric/with_device.sh")).arg(state);
    use_strict_provider(&mut command);
    command
}

/// What `auto` makes of each host's device.
pub fn check_choices(tree: &Tree, report: &Report) -> Result<()> {
    const GROUP: &str = "fabric";
    if !report.selects(GROUP) {
        return Ok(());
    }
    if build_strict_provider().and_then(|()| with_device(ACTIVE).arg("true").read()).is_err() {
        report.skip_all(GROUP, "it needs libfabric's headers and user namespaces");
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let compile = |name| tree.compile(&c_tests().join(name), folder.path());
    let (messages, spawn) = (compile("p2p/modes.c")?, compile("process/spawn.c")?);
    let mpiexec = tree.prefix.join("bin/mpiexec");
    let on_hosts = |state, program: &Path| {
        let mut job = with_device(state);
        job.arg(&mpiexec).args("-launcher fork -iface lo -H a:2,b:1,c:1 -n 4".split(' '));
        job.arg(program).env("MUSTER_LOG", "info").current_dir(&folder);
        job
    };
    let check = |name: &str, job: &mut Command, network: &str, reason: Option<&str>| {
        report.check(&format!("{GROUP}: {name}"), || judge(job.within(SECONDS)?, network, reason));
    };
    check("all hosts have a device", &mut on_hosts(ACTIVE, &messages), "ofi", None);
    check("a job on it spawns another", &mut on_hosts(ACTIVE, &spawn), "ofi", None);
    check("the devices are down", &mut on_hosts("1: DOWN", &messages), "tcp", None);
    let with = |name, value| {
        let mut job = on_hosts(ACTIVE, &messages);
        job.env(name, value);
        job
    };
    check("only sockets", &mut with("LD_LIBRARY_PATH", ""), "tcp", Some("no RDMA provider works"));
    check("nothing can be pinned", &mut with("STRICT_PINNABLE", "0"), "tcp", Some("fi_mr_reg"));
    check("no answer", &mut with("STRICT_SILENT", "1"), "tcp", Some("does not answer"));
    for (states, reason) in [
        ([ACTIVE, "1: DOWN", ACTIVE], "on b, there is no active RDMA device"),
        (["1: DOWN", ACTIVE, ACTIVE], "rank 0 has no active RDMA device, although b has"),
    ] {
        let mut job = tree.tool("mpiexec");
        job.args("-launcher fork -iface lo -H a,b,c".split(' ')).env("MUSTER_LOG", "info");
        for (host, state) in states.into_iter().enumerate() {
            job.args((host > 0).then_some(":")).args(["-n", "1", "bash"]);
            job.args(with_device(state).get_args()).arg(&messages);
        }
        check(reason, use_strict_provider(&mut job), "tcp", Some(reason));
    }
    report.check(&format!("{GROUP}: --doctor"), || {
        let mut doctor = with_device(ACTIVE);
        doctor.arg(&mpiexec).arg("--doctor").env("MUSTER_INTERFACE", "lo");
        let outcome = doctor.within(SECONDS)?.success()?.printed("device card0 is active")?;
        outcome.printed("provider is strict;tcp")?.printed("locked memory")
    });
    Ok(())
}

/// The job succeeds over `network`, and says `reason` once, or else nothing.
fn judge(outcome: Outcome, network: &str, reason: Option<&str>) -> Result<()> {
    let outcome = outcome.success()?;
    let used = format!("and {network} for the rest");
    let alone = format!("transport: {network}, because no other");
    ensure!(outcome.stderr.contains(&used) || outcome.stderr.contains(&alone), "{outcome}");
    let notes: Vec<_> = outcome.stderr.lines().filter(|line| line.contains("not RDMA")).collect();
    let is_right = match (reason, &notes[..]) {
        (Some(reason), [note]) => note.contains(reason),
        (reason, notes) => reason.is_none() && notes.is_empty(),
    };
    ensure!(is_right, "expected the reason {reason:?}, but {outcome}");
    Ok(())
}
