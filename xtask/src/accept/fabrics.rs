//! The C suite and random programs over libfabric 2, and over verbs in the guest.

use std::{ffi::OsStr, fs, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use super::{Trial, guest::machine::Guest};
use crate::{
    random,
    support::{c_tests, in_parallel, packages, process::Run, variants::Transport},
    test::{
        PLAIN,
        c_runner::{self, Job, Plan, Variant},
        c_test::Case,
        mode::Mode,
    },
};

const ONE_HOST: Variant = Variant { transport: Transport::Libfabric, ..PLAIN };
const VARIANTS: [Variant; 2] = [ONE_HOST, Variant { mode: Mode::Nodes, ..ONE_HOST }];
const GUEST_SECONDS: u64 = 900;

/// The jobs need the folder.
fn jobs(trial: &Trial, in_guest: bool, random_jobs: u64) -> Result<(Vec<Job>, TempDir)> {
    let Trial { tree, report, build, .. } = trial;
    let plan =
        Plan { build: build.clone(), variants: VARIANTS.into(), in_guest, ..Plan::default() };
    let (mut jobs, folder) = random::over_libfabric(tree, random_jobs)?;
    jobs.retain(|job| report.selects(&job.name));
    jobs.extend(c_runner::jobs(&plan, tree, report)?);
    jobs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((jobs, folder))
}

/// A copy of `command`, which runs in a new folder of the trial's.
fn copy(trial: &Trial, command: &Command, word: impl Fn(&OsStr) -> &OsStr) -> Result<Command> {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args().map(word));
    copy.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    copy.current_dir(TempDir::new_in(&trial.folder)?.keep());
    Ok(copy)
}

pub fn libfabric_2(trial: &Trial) -> Result<()> {
    let libraries = packages::conda("libfabric-2", &["libfabric1>=2"])?.join("lib");
    anyhow::ensure!(fs::exists(libraries.join("libfabric.so.1"))?, "libfabric is missing");
    let (jobs, _folder) = jobs(trial, false, 40)?;
    in_parallel(&jobs, |Job { name, command, case, seconds }| {
        trial.report.check(name, || {
            let mut job = copy(trial, command, |word| word)?;
            case.judge(&job.env("LD_LIBRARY_PATH", &libraries).within(*seconds)?)
        });
    });
    Ok(())
}

pub fn verbs(trial: &Trial) -> Result<()> {
    let (mut jobs, _folder) = jobs(trial, true, 8)?;
    for Job { command, .. } in &mut jobs {
        *command = copy(trial, command, |word| if word == "lo" { "rdma0".as_ref() } else { word })?;
        command.env("FI_PROVIDER", "verbs;ofi_rxm");
    }
    jobs.extend(own_jobs(trial)?.into_iter().filter(|job| trial.report.selects(&job.name)));
    let commands: Vec<_> = jobs.iter().map(|job| &job.command).collect();
    for (job, outcome) in jobs.iter().zip(Guest::prepare()?.run(&commands, GUEST_SECONDS)?) {
        trial
            .report
            .check(&format!("{} in {:?}", job.name, outcome.elapsed), || job.case.judge(&outcome));
    }
    Ok(())
}

/// What needs a card, with no setting unless one is named.
fn own_jobs(trial: &Trial) -> Result<Vec<Job>> {
    const TWO_HOSTS: &str = r#""$0" -launcher fork -H a,b "$1""#;
    /// Root may pin any amount.
    const LOW_LIMIT: &str = "ulimit -l 8192; setpriv --bounding-set -ipc_lock";
    let program = trial.tree.compile(&c_tests().join("p2p/rdma.c"), trial.folder.path())?;
    let job = |name: &str, script: String, status, stdout: &[&str], stderr: &[&str]| {
        let mut command = Command::new("bash");
        command.args(["-c", &script]).arg(trial.tree.prefix.join("bin/mpiexec")).arg(&program);
        let texts = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
        let case = Case { status, stdout: texts(stdout), stderr: texts(stderr), ..Case::default() };
        Job { name: format!("card: {name}"), command, case, seconds: GUEST_SECONDS }
    };
    let named = r#"MUSTER_TRANSPORT=ofi MUSTER_INTERFACE=rxe0 "$0" -n 2 "$1""#;
    let limit = "allows only 8192 KiB of locked memory";
    Ok(vec![
        job("a stopped target is read", format!("{TWO_HOSTS} stopped"), 0, &[], &[]),
        job("a named device on one host", named.into(), 0, &[], &[]),
        job("--doctor", r#""$0" --doctor"#.into(), 0, &["rxe0 is active", "verbs;ofi_rxm"], &[]),
        job("a low limit leaves TCP", format!("{LOW_LIMIT} {TWO_HOSTS} copies"), 0, &[], &[limit]),
        job("a low limit is named", format!("{LOW_LIMIT} env {named}"), 16, &[], &[limit]),
    ])
}
