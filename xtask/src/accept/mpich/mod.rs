//! MPICH's test suite. Filters pick by name, as `pt2pt/` or `rma/lock`.
//!
//! The filter `known-failures` picks those of that list. `MPITEST_TIMEOUT` replaces the deadline, in seconds.

mod build;
mod known;
mod list;

use std::{collections::BTreeMap, env, fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result, anyhow, ensure};

use self::{known::Manner, list::Entry};
use super::{Trial, entries};
use crate::support::{in_parallel, process::Run, tree::run_on_muster};

/// Tests that need this much memory run one at a time.
const LARGE_GIGABYTES: f64 = 2.0;
const C_WITNESS: &str = "attr/attrt";
/// The deadline of a program that is known to hang.
const HANG_SECONDS: u64 = 10;
const DEFAULT_SECONDS: u64 = 180;
/// A test of spawning passes without a try if `MPI_UNIVERSE_SIZE` leaves no room beside its ranks.
const UNIVERSE: &str = "1024";

pub fn c(trial: &Trial) -> Result<()> {
    run_c(trial, "testlist", false)
}

pub fn datatypes(trial: &Trial) -> Result<()> {
    run_c(trial, "testlist.dtp", false)
}

pub fn large(trial: &Trial) -> Result<()> {
    run_c(trial, "testlist", true)
}

pub fn fortran(trial: &Trial) -> Result<()> {
    let top = build::fortran(&trial.tree)?;
    let tests = select(trial, &top, &build::FORTRAN_FOLDERS, "testlist")?;
    build_and_witness(trial, &top, &tests, "f77/attr/baseattrf", true)?;
    run(trial, &top, &tests)
}

fn run_c(trial: &Trial, list: &str, large: bool) -> Result<()> {
    let (top, exceptions) = (build::c()?, entries("mpich/mpich-handles.txt")?);
    let (for_mpich, tests): (Vec<_>, Vec<_>) = select(trial, &top, &[""], list)?
        .into_iter()
        .filter(|test| is_large(test) == large)
        .partition(|test| exceptions.contains(&test.program));
    build_and_witness(trial, &top, &tests, C_WITNESS, true)?;
    run(trial, &top, &tests)?;
    if for_mpich.is_empty() {
        return Ok(());
    }
    let top = build::c_for_mpich()?;
    build_and_witness(trial, &top, &for_mpich, C_WITNESS, false)?;
    run(trial, &top, &for_mpich)
}

fn is_large(test: &Entry) -> bool {
    test.gigabytes >= LARGE_GIGABYTES
}

fn select(trial: &Trial, top: &Path, folders: &[&str], list: &str) -> Result<Vec<Entry>> {
    let mut tests = Vec::new();
    for folder in folders {
        tests.extend(list::entries(top, &build::source()?, Path::new(folder), list)?);
    }
    let known = known::failures()?;
    let is_wanted = |test: &Entry| {
        trial.report.selects(&test.name())
            || (known.contains_key(&test.program) && trial.report.selects("known-failures"))
    };
    tests.retain(|test| !test.is_extension && is_wanted(test));
    Ok(tests)
}

/// All programs are linked alike, and a log would spoil their output, so one shows which library they load.
fn build_and_witness(
    trial: &Trial,
    top: &Path,
    tests: &[Entry],
    witness: &str,
    neighbours: bool,
) -> Result<()> {
    let witness = top.join(witness);
    let programs: Vec<_> =
        tests.iter().map(|test| top.join(&test.program)).chain([witness.clone()]).collect();
    let mut homes = BTreeMap::<_, Vec<_>>::new();
    for program in &programs {
        homes.entry(program.with_file_name("")).or_default().extend(program.file_name());
    }
    homes.iter().try_for_each(|(home, listed)| {
        build::programs(home, listed, neighbours && home.ends_with("spawn"))
    })?;
    run_on_muster(&mut trial.tree.mpiexec(2, witness), 2, 60).map(drop)
}

fn run(trial: &Trial, top: &Path, tests: &[Entry]) -> Result<()> {
    let known = known::failures()?;
    // SAFETY: it takes no pointer.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let gigabytes = pages as f64 * rustix::param::page_size() as f64 / 1e9;
    let judge = |test: &Entry| {
        let seconds = test.seconds.unwrap_or(DEFAULT_SECONDS);
        match known.get(&test.program) {
            _ if test.gigabytes > 0.75 * gigabytes => {
                trial.report.skip(&test.name(), "it does not fit in memory")
            }
            Some(failure) => trial.report.known_failure(&test.name(), &failure.reason, || {
                let seconds = if failure.manner == Manner::Hang { HANG_SECONDS } else { seconds };
                failure.confirm(run_test(trial, top, test, seconds))
            }),
            None => trial.report.check(&test.name(), || run_test(trial, top, test, seconds)),
        }
    };
    if tests.iter().any(is_large) {
        tests.iter().for_each(judge)
    } else {
        in_parallel(tests, judge)
    }
    Ok(())
}

fn run_test(trial: &Trial, top: &Path, test: &Entry, seconds: u64) -> Result<()> {
    let program = top.join(&test.program);
    if !program.exists() {
        let log = program.with_file_name("make.log");
        return Err(anyhow!("see {}", log.display()).context(Manner::Build));
    }
    // Tests write files where they run, and spawn their neighbours by relative names.
    let folder = tempfile::tempdir_in(&trial.folder)?;
    for neighbour in fs::read_dir(program.with_file_name(""))? {
        let path = neighbour?.path();
        if let (None, Some(name)) = (path.extension(), path.file_name()) {
            symlink(&path, folder.path().join(name))?;
        }
    }
    let seconds = match env::var("MPITEST_TIMEOUT") {
        Ok(seconds) => seconds.parse().context("MPITEST_TIMEOUT")?,
        Err(_) => seconds,
    };
    let mut job = trial.tree.tool("mpiexec");
    job.args(["-usize", UNIVERSE, "-n", &test.ranks.to_string()]);
    job.arg(Path::new(".").join(program.file_name().unwrap_or_default()));
    job.args(&test.arguments).envs(test.environment.iter().cloned()).current_dir(&folder);
    let outcome = job.env("MPIEXEC_TIMEOUT", seconds.to_string()).within(seconds + 10)?;
    if test.must_fail {
        let gave_up = test.seconds.is_none() && outcome.elapsed.as_secs() >= seconds;
        ensure!(
            outcome.code().is_some_and(|code| code != 0) && !gave_up,
            "the job must fail, but {outcome}"
        );
        return Ok(());
    }
    if outcome.elapsed.as_secs() >= seconds {
        return Err(anyhow!("{outcome}").context(Manner::Hang));
    }
    let outcome = outcome.success().context(Manner::Status)?;
    let printed: Vec<_> =
        outcome.stdout.lines().chain(outcome.stderr.lines()).map(str::trim).collect();
    let is_clean = |line: &&str| line.eq_ignore_ascii_case("No Errors") || *line == "Test Passed";
    if printed.is_empty() || !printed.iter().all(is_clean) {
        return Err(anyhow!("{outcome}").context(Manner::Output));
    }
    Ok(())
}
