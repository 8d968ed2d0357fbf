//! 1,024 ranks on 128 forked hosts, under a soft limit of 1,024 descriptors. The head's work must
//! follow its children, so it is compared with that of a job with one rank on each child.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use rustix::process::{WaitId, WaitIdOptions, waitid};

use super::{Trial, drills::Site, fixture};
use crate::support::{
    process::{Run, holds_within},
    write,
};

/// mpiexec's default `--tree-width`.
const WIDTH: usize = 32;

#[derive(Debug)]
struct Work {
    children: usize,
    descriptors: usize,
    address_messages: usize,
    other_messages: usize,
}

fn measure(trial: &Trial, program: &Path, hosts: usize, each: usize) -> Result<Work> {
    let site = Site::new()?;
    let names: Vec<_> = (0..hosts).map(|host| format!("h{host}")).collect();
    // So many ranks on a few cores can keep a daemon from its heartbeat.
    let flags = "-launcher fork -iface lo --node-timeout 0 --stdin none --report-launch";
    let mut job = site.shell(&format!(
        "ulimit -Sn 1024; exec \"$MPIEXEC\" {flags} -H {} -N {each} \"$PROGRAM\"",
        names.join(",")
    ));
    job.env("MPIEXEC", trial.tree.prefix.join("bin/mpiexec")).env("PROGRAM", program);
    let job = job.start()?;
    let pid = job.pid();
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let has_ended = || matches!(waitid(WaitId::Pid(pid), peek), Ok(Some(_)));
    holds_within(600, || has_ended() || job.await_output("ready", 0).is_ok());
    job.await_output("ready", 0)?;
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd"))?.count();
    let parent_line = format!("\nPPid:\t{pid}\n");
    let statuses = fs::read_dir("/proc")?
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("status")).ok());
    let children = statuses.filter(|status| status.contains(&parent_line)).count();
    write(site.path().join("stop"), "")?;

    let outcome = site.ends(job, 120)?.success()?.printed(&format!("done {}", hosts * each))?;
    let numbers: Vec<_> = outcome.stderr.split(' ').filter_map(|word| word.parse().ok()).collect();
    let [_, address_messages, other_messages] =
        numbers.try_into().ok().with_context(|| format!("no report of the launch: {outcome}"))?;
    let work = Work { children, descriptors, address_messages, other_messages };
    println!("      {} ranks on {hosts} hosts: {work:?}", hosts * each);
    Ok(work)
}

pub fn run(trial: &Trial) -> Result<()> {
    let program = trial.tree.compile(&fixture("drills/many_hosts.c"), trial.folder.path())?;
    trial.report.check("1024_ranks", || {
        let (hosts, flat) = (128, measure(trial, &program, WIDTH, 1)?);
        let tree = measure(trial, &program, hosts, 8)?;
        // One more child serves the head's own host.
        ensure!(tree.children == WIDTH + 1, "the head has started too many daemons");
        ensure!(tree.descriptors <= flat.descriptors, "the head's descriptors follow the job");
        ensure!(tree.other_messages < 2 * flat.other_messages, "its messages follow the job");
        // A question and an answer for each child and host, and again for the job's number.
        let most = 2 * WIDTH * (hosts + 1);
        ensure!(tree.address_messages <= most, "an address was fetched twice");
        Ok(())
    });
    Ok(())
}
