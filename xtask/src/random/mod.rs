//! Random programs against a serial model. `xtask/suites/random` makes, runs and checks them; this picks
//! their jobs, and shrinks those that fail.

mod setting;
mod shrink;

use std::{
    ops::Range,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use lexopt::{Parser, prelude::*};
use tempfile::TempDir;

use self::{setting::Setting, shrink::Case};
use crate::{
    accept::fixture,
    install::Subject,
    support::{
        build::Build,
        files_under, in_parallel,
        process::{Outcome, Run},
        read,
        tree::Tree,
        variants::{Named, Transport},
    },
    test::{c_runner::Job, c_test},
};

/// The seeds in a row that share a job, and in `generate.c` a flood.
const SEEDS_PER_JOB: u64 = 125;
/// The quick run has this many jobs, each of its first few seeds.
const QUICK_JOBS: u64 = 20;
const QUICK_SEEDS: u64 = 25;
/// The interpreter ends a program that hangs. This is for a job that hangs outside of one.
const JOB_SECONDS: u64 = 1800;
const SHRINKING_TIME: Duration = Duration::from_secs(180);
/// How often a program runs alone before it is said to pass so.
const TRIES: usize = 3;
/// A run stops after so many failures, most of which would be the same.
const MOST_FAILURES: u64 = 5;
/// The interpreter's status for a text that is no correct program.
const NOT_CORRECT: i32 = 64;

struct Interpreter<'a> {
    tree: &'a Tree,
    program: PathBuf,
    _folder: TempDir,
    /// Replaces the setting that the seeds pick.
    setting: Option<Setting>,
    /// Words that a step must have, or must not.
    only: Option<String>,
}

/// `cargo xtask random`
pub fn main(arguments: &mut Parser) -> Result<()> {
    let mut subject = Subject::default();
    let (mut programs, mut first_seed, mut is_quick) = (10_000, 0, false);
    let (mut setting, mut only, mut text) = (None::<Setting>, None, None);
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("programs") => programs = arguments.value()?.parse()?,
            Long("seed") => first_seed = arguments.value()?.parse()?,
            Long("quick") => is_quick = true,
            Long("only") => only = Some(arguments.value()?.string()?),
            Long("run") => text = Some(arguments.value()?.string()?),
            Long("ranks") => setting.get_or_insert_default().ranks = arguments.value()?.parse()?,
            Long("hosts") => setting.get_or_insert_default().hosts = arguments.value()?.parse()?,
            Long("transport") => {
                let transport = Transport::named(&arguments.value()?.string()?)?;
                setting.get_or_insert_default().transport = transport;
            }
            Long("env") => {
                let pair = arguments.value()?.string()?;
                let (name, value) = pair.split_once('=').context("--env takes NAME=value")?;
                setting.get_or_insert_default().environment.push((name.into(), value.into()));
            }
            Long(name) => subject.option(name.to_owned(), arguments)?,
            _ => return Err(argument.unexpected().into()),
        }
    }
    let tree = subject.tree()?;
    if is_quick {
        let is_plain = setting.is_none() && only.is_none() && text.is_none();
        ensure!(is_plain, "--quick picks its own programs and jobs");
        return quick(&tree);
    }
    let interpreter = Interpreter { setting: setting.clone(), only, ..Interpreter::new(&tree)? };
    let Some(text) = text else {
        return interpreter.run_jobs(&jobs(first_seed, programs));
    };
    let outcome =
        interpreter.run_case(&Case::new(setting.unwrap_or_default(), &text), JOB_SECONDS)?;
    ensure!(has_passed(&outcome), "{outcome}");
    println!("The program passed.");
    Ok(())
}

/// A few programs in each of many kinds of job, for a development build.
pub fn quick(tree: &Tree) -> Result<()> {
    Interpreter::new(tree)?.run_jobs(&quick_jobs())
}

/// Jobs of [`QUICK_SEEDS`] programs each over libfabric, on one host and on two. They need the folder.
pub fn over_libfabric(tree: &Tree, jobs: u64) -> Result<(Vec<Job>, TempDir)> {
    let Interpreter { program, _folder: folder, .. } = Interpreter::new(tree)?;
    let job = |index: u64| {
        let (ranks, hosts) = [(2, 1), (3, 2), (3, 1), (4, 2)][index as usize % 4];
        let setting =
            Setting { ranks, hosts, transport: Transport::Libfabric, ..Setting::default() };
        let (mut command, first) = (setting.command(tree, &program), index * SEEDS_PER_JOB);
        command.args(["seeds", &first.to_string(), &QUICK_SEEDS.to_string()]);
        let name = format!("random {setting} --seed {first} --programs {QUICK_SEEDS}");
        let case = c_test::Case { stdout: vec!["finished".into()], ..c_test::Case::default() };
        Job { name, command, case, seconds: JOB_SECONDS }
    };
    Ok(((0..jobs).map(job).collect(), folder))
}

fn quick_jobs() -> Vec<Range<u64>> {
    (0..QUICK_JOBS).map(|job| job * SEEDS_PER_JOB).map(|first| first..first + QUICK_SEEDS).collect()
}

/// The part of `cargo xtask soak`.
pub fn long(tree: &Tree, first_seed: u64, programs: u64) -> Result<()> {
    if programs == 0 {
        return Ok(());
    }
    Interpreter::new(tree)?.run_jobs(&jobs(first_seed, programs))
}

/// A seed has the same kind of job wherever the run begins.
fn jobs(first_seed: u64, programs: u64) -> Vec<Range<u64>> {
    let end = first_seed.saturating_add(programs);
    let firsts = (first_seed - first_seed % SEEDS_PER_JOB..end).step_by(SEEDS_PER_JOB as usize);
    firsts
        .map(|first| first.max(first_seed)..end.min(first.saturating_add(SEEDS_PER_JOB)))
        .collect()
}

fn has_passed(outcome: &Outcome) -> bool {
    outcome.code() == Some(0) && outcome.stdout == "finished\n" && outcome.stderr.is_empty()
}

impl<'a> Interpreter<'a> {
    fn new(tree: &'a Tree) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let program = folder.path().join("random");
        let sources = files_under(&fixture("random"), "c");
        tree.tool("oshcc").args(["-O2", "-o"]).arg(&program).args(sources).read()?;
        Ok(Self { tree, program, _folder: folder, setting: None, only: None })
    }

    fn run_jobs(&self, jobs: &[Range<u64>]) -> Result<()> {
        let has_libfabric = Transport::Libfabric.is_available(&Build::default());
        let (passed, failed) = (AtomicU64::new(0), AtomicU64::new(0));
        in_parallel(jobs, |seeds| {
            let picked = || Setting::pick(seeds.start / SEEDS_PER_JOB, has_libfabric);
            let setting = self.setting.clone().unwrap_or_else(picked);
            let mut next = seeds.start;
            while next < seeds.end && failed.load(Ordering::Relaxed) < MOST_FAILURES {
                let (count, failure) = self
                    .run_seeds(&setting, next..seeds.end)
                    .unwrap_or_else(|error| (0, Some(format!("seed {next}: {error:#}"))));
                passed.fetch_add(count, Ordering::Relaxed);
                next += count + 1;
                if let Some(failure) = failure {
                    println!("FAIL  {failure}");
                    failed.fetch_add(1, Ordering::Relaxed);
                }
            }
        });
        let (passed, failed) = (passed.into_inner(), failed.into_inner());
        println!("{passed} random programs passed, and {failed} failed");
        ensure!(failed == 0, "{failed} random programs failed");
        Ok(())
    }

    /// Returns how many programs passed, and a report on the next if it failed.
    fn run_seeds(&self, setting: &Setting, seeds: Range<u64>) -> Result<(u64, Option<String>)> {
        let folder = tempfile::tempdir()?;
        let count = seeds.end - seeds.start;
        let mut command = setting.command(self.tree, &self.program);
        command.args(["seeds", &seeds.start.to_string(), &count.to_string()]);
        let outcome = self.filter(&mut command).current_dir(&folder).within(JOB_SECONDS)?;
        if has_passed(&outcome) {
            return Ok((count, None));
        }
        let seed = read(folder.path().join("seed")).ok().and_then(|seed| seed.parse().ok());
        let seed: u64 = seed.with_context(|| format!("{setting}: no program began: {outcome}"))?;
        let mut print = Command::new(&self.program);
        print.args(["print", &seed.to_string(), &setting.ranks.to_string()]);
        let case = Case::new(setting.clone(), &self.filter(&mut print).read()?);
        let report = self.shrink(&case).unwrap_or_else(|| {
            let only = self.only.iter().map(|words| format!(" --only '{words}'")).join("");
            format!(
                "{}\n  It passes when it runs alone. With those before it:\n  \
                 cargo xtask random {setting}{only} --seed {} --programs {}\n{outcome}",
                case.text(),
                seeds.start,
                seed - seeds.start + 1
            )
        });
        Ok((seed - seeds.start, Some(format!("seed {seed}: {report}"))))
    }

    fn filter<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env_remove("RANDOM_ONLY").envs(self.only.iter().map(|words| ("RANDOM_ONLY", words)))
    }

    fn run_case(&self, case: &Case, seconds: u64) -> Result<Outcome> {
        let folder = tempfile::tempdir()?;
        let mut command = case.setting.command(self.tree, &self.program);
        command.args(["run", &case.text()]).current_dir(&folder).within(seconds)
    }

    /// Reports on the smallest form of a case, unless it does not fail by itself.
    fn shrink(&self, case: &Case) -> Option<String> {
        let started = Instant::now();
        let failure_of = |case: &Case| {
            let outcome = self.run_case(case, SHRINKING_TIME.as_secs() / 6).ok()?;
            (!has_passed(&outcome) && outcome.code() != Some(NOT_CORRECT)).then_some(outcome)
        };
        // After earlier programs, the world's collectives are past their first method.
        let text = case.text();
        let (flood, rest) =
            text.split_once(';').filter(|_| text.starts_with("flood")).unwrap_or(("", &text));
        let warm = Case::new(case.setting.clone(), &format!("{flood}; barrier repeat=10; {rest}"));
        let (case, mut outcome) = [case, &warm]
            .repeat(TRIES)
            .into_iter()
            .find_map(|case| Some((case.clone(), failure_of(case)?)))?;
        let case = case.shrink(|simpler| {
            let failure = (started.elapsed() < SHRINKING_TIME).then(|| failure_of(simpler));
            failure.flatten().map(|failure| outcome = failure).is_some()
        });
        Some(format!("cargo xtask random {} --run '{}'\n{outcome}", case.setting, case.text()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_begin_at_multiples_of_their_length() {
        assert_eq!(jobs(120, 140), [120..125, 125..250, 250..260]);
    }
}
