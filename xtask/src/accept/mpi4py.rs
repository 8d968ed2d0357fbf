//! mpi4py's own tests: its wheel for MPICH and for Open MPI, and a source build for the standard ABI.
//!
//! A filter that begins with `test_` picks files of the suite; any other picks runs, such as `mpich-3-shm`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use super::{Trial, entries, fixture};
use crate::support::{
    cache, packages,
    peers::Peer,
    process::Run,
    read,
    report::Report,
    tree::Tree,
    variants::{Abi, Named, Transport},
};

const VERSION: &str = "4.1.2";
const TESTS: usize = 2127;

/// A Python environment with the wheel, and the source package unpacked in `source`.
fn install() -> Result<PathBuf> {
    cache::entry(&format!("mpi4py-{VERSION}"), |prefix| {
        let requirement = format!("mpi4py=={VERSION}");
        packages::virtual_environment(prefix, &[&requirement, "numpy", "cffi", "setuptools"])?;
        pip(prefix)
            .args(["download", "--no-deps", "--no-binary", "mpi4py", &requirement])
            .read()?;
        packages::unpack(&archive(prefix), "*/*", &prefix.join("source"))
    })
}

/// The source package, built for the standard ABI and the extensions that `tree` declares.
fn standard_build(prefix: &Path, tree: &Tree) -> Result<PathBuf> {
    cache::entry(&format!("mpi4py-{VERSION}-standard-ulfm"), |folder| {
        let mut build = pip(prefix);
        build.args(["install", "--target"]).arg(folder).arg(archive(prefix));
        // MPICH's copy of the standard header is independent of ours, and gives the build no run path.
        build.env("MPICC", Peer::Mpich.prefix()?.join("bin/mpicc_abi"));
        let flags = format!("-O0 -g0 -include {}", tree.prefix.join("include/mpi-ext.h").display());
        build.envs([("MPICH_CC", "cc"), ("CFLAGS", &flags)]).read().map(drop)
    })
}

fn pip(prefix: &Path) -> Command {
    let mut command = Command::new(prefix.join("bin/pip"));
    command.current_dir(prefix);
    command
}

fn archive(prefix: &Path) -> PathBuf {
    prefix.join(format!("mpi4py-{VERSION}.tar.gz"))
}

pub fn run(trial: &Trial) -> Result<()> {
    let prefix = install()?;
    let (files, mut runs): (Vec<_>, Vec<_>) =
        trial.filters.iter().cloned().partition(|word| word.starts_with("test_"));
    if runs.is_empty() && !files.is_empty() {
        runs.push("standard-2-shm".to_owned());
    }
    let wanted = Report::new(runs);
    let on_one_node = Abi::ALL
        .iter()
        .flat_map(|&abi| [1, 2, 3].map(|ranks| (abi, ranks, Transport::SharedMemory)));
    for (abi, ranks, transport) in on_one_node.chain([(Abi::Standard, 2, Transport::Tcp)]) {
        let name = format!("{}-{ranks}-{}", abi.name(), transport.name());
        if !wanted.selects(&name) {
            continue;
        }
        trial.report.check([name, files.join(" ")].join(" ").trim_end(), || {
            let mut job = trial.tree.mpiexec(ranks, prefix.join("bin/python"));
            job.arg(fixture("mpi4py/driver.py"))
                .arg(prefix.join("source/test/main.py"))
                .args(["-v", "--no-builddir"]);
            job.args(files.iter().flat_map(|file| ["-i", file])).env("PATH", trial.tree.path());
            match abi {
                Abi::Standard => job.env("PYTHONPATH", standard_build(&prefix, &trial.tree)?),
                _ => job.env("MPI4PY_MPIABI", abi.name()),
            };
            run_job(transport.select(&mut job), (abi, ranks), files.is_empty(), trial.folder.path())
        });
    }
    Ok(())
}

fn run_job(
    job: &mut Command,
    (abi, ranks): (Abi, u32),
    is_whole: bool,
    scratch: &Path,
) -> Result<()> {
    let folder = tempfile::tempdir_in(scratch)?;
    let outcome = job.current_dir(&folder).within(if is_whole { 1800 } else { 300 })?;
    let logs: Vec<String> =
        (0..ranks).flat_map(|rank| read(folder.path().join(format!("{rank}.log")))).collect();
    if outcome.code() != Some(0) {
        let failed = logs.iter().find(|log| log.contains("\nFAILED (")).or(logs.first());
        bail!("{outcome}{}", failed.map_or("", |log| failures(log)));
    }
    ensure!(logs.len() == ranks as usize, "a rank left no report: {outcome}");
    let (allowed, prefix) = (entries("mpi4py/skips.txt")?, format!("{}: ", abi.name()));
    for log in &logs {
        let ran = log
            .lines()
            .find_map(|line| line.strip_prefix("Ran ")?.split(' ').next()?.parse::<usize>().ok());
        let ran = ran.context("the report has no total")?;
        ensure!(if is_whole { ran == TESTS } else { ran > 0 }, "only {ran} tests ran");
        let unlisted: BTreeSet<_> = skip_reasons(log)
            .filter(|reason| !allowed.iter().any(|ok| ok.trim_start_matches(&prefix) == *reason))
            .collect();
        ensure!(
            unlisted.is_empty(),
            "tests were skipped for reasons that skips.txt does not list: {unlisted:#?}"
        );
    }
    println!("      {} tests skipped on rank 0", skip_reasons(&logs[0]).count());
    Ok(())
}

fn skip_reasons(log: &str) -> impl Iterator<Item = &str> {
    log.lines()
        .filter_map(|line| Some(line.split_once(" ... skipped ")?.1.trim_matches(['\'', '"'])))
}

/// The tracebacks at the end of a report, or the test that was running when it broke off.
fn failures(log: &str) -> &str {
    let last_lines = || log.rmatch_indices('\n').nth(8).map_or(0, |(at, _)| at);
    &log[log.find("\n======").unwrap_or_else(last_lines)..]
}
