//! Many short jobs of random traffic. Each runs twice: undisturbed, then with a fault at a random moment.
//! Then fault-tolerant jobs, and many random programs.

pub mod deaths;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use lexopt::{Parser, prelude::*};
use rustix::process::{Signal, kill_process};

use crate::{
    accept::fixture,
    install::Subject,
    random,
    support::{
        in_parallel,
        process::{Outcome, Run},
        strays::{processes_in, survivors},
        tree::Tree,
        variants::{Named, Transport},
    },
};

/// A job that takes longer hangs.
const TIMEOUT: Duration = Duration::from_secs(30);
/// What `traffic.c` aborts or exits with.
const ABORT_CODE: i32 = 42;

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// A thread of one rank calls `MPI_Abort`.
    Abort,
    /// A thread of one rank calls `_exit`.
    Exit,
    /// One of the job's processes, perhaps the launcher, gets this signal.
    Signal(Signal),
}

struct Job<'a> {
    tree: &'a Tree,
    program: &'a Path,
    seed: u64,
    ranks: u32,
    transport: Transport,
}

pub fn main(arguments: &mut Parser) -> Result<()> {
    let mut subject = Subject::default();
    let (mut jobs, mut deaths, mut programs, mut first_seed) = (2000, 10_000, 100_000, 0);
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("jobs") => jobs = arguments.value()?.parse()?,
            Long("deaths") => deaths = arguments.value()?.parse()?,
            Long("programs") => programs = arguments.value()?.parse()?,
            Long("seed") => first_seed = arguments.value()?.parse()?,
            Long(name) => subject.option(name.to_owned(), arguments)?,
            _ => return Err(argument.unexpected().into()),
        }
    }
    let tree = subject.tree()?;
    let folder = tempfile::tempdir()?;
    let program = tree.compile(&fixture("soak/traffic.c"), folder.path())?;
    let seeds: Vec<u64> = (first_seed..).take(usize::div_ceil(jobs, 2)).collect();
    let shared_before = shared_memory_files();
    let (failed, struck) = (AtomicUsize::new(0), AtomicUsize::new(0));
    in_parallel(&seeds, |&seed| match run_pair(&tree, &program, seed) {
        Ok(was_struck) => _ = struck.fetch_add(was_struck.into(), Ordering::Relaxed),
        Err(error) => {
            println!("FAIL  --jobs 2 --programs 0 --deaths 0 --seed {seed}: {error:#}");
            failed.fetch_add(1, Ordering::Relaxed);
        }
    });
    let (failed, struck) = (failed.into_inner(), struck.into_inner());
    println!(
        "{} jobs; {struck} of {} faults struck before the job ended; {failed} failures",
        2 * seeds.len(),
        seeds.len()
    );
    deaths::run(&tree, first_seed, deaths)?;
    let left: Vec<_> = shared_memory_files().difference(&shared_before).cloned().collect();
    ensure!(left.is_empty(), "left behind: {left:?}");
    ensure!(failed == 0, "{failed} seeds failed");
    random::long(&tree, first_seed, programs)
}

/// Returns whether the fault came early enough to end the second job.
fn run_pair(tree: &Tree, program: &Path, seed: u64) -> Result<bool> {
    let mut random = Rng::with_seed(seed);
    let transport = if random.bool() { Transport::SharedMemory } else { Transport::Tcp };
    let job = Job { tree, program, seed, ranks: random.u32(2..=6), transport };
    let setting = format!("{} ranks over {}", job.ranks, transport.name());

    let calm = job.run(None, &mut random).and_then(Outcome::success).context(setting.clone())?;
    ensure!(job.finished(&calm) && calm.stderr.is_empty(), "{setting}: {calm}");

    let faults =
        [Fault::Abort, Fault::Exit, Fault::Signal(Signal::KILL), Fault::Signal(Signal::TERM)];
    let fault = faults[random.usize(..faults.len())];
    // Squaring favours start-up, which is short and has the most states.
    let moment = calm.elapsed.mul_f64(random.f64().powi(2));
    let setting = format!("{setting}, {fault:?} after {moment:.1?}");
    let outcome = job.run(Some((fault, moment)), &mut random).context(setting.clone())?;
    let is_right = match (outcome.code(), fault) {
        (Some(0), _) => job.finished(&outcome),
        (code, Fault::Abort | Fault::Exit) => code == Some(ABORT_CODE),
        (_, Fault::Signal(_)) => true,
    };
    ensure!(is_right, "{setting}: wrong status: {outcome}");
    Ok(outcome.code() != Some(0))
}

impl Job<'_> {
    /// Runs the job, and checks what must hold with or without a fault.
    fn run(&self, fault: Option<(Fault, Duration)>, random: &mut Rng) -> Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path().canonicalize()?;
        let mut command = self.tree.mpiexec(self.ranks, self.program);
        self.transport
            .select(&mut command)
            .arg(self.seed.to_string())
            .current_dir(&folder)
            .env("TMPDIR", &folder);
        if let Some((kind @ (Fault::Abort | Fault::Exit), moment)) = fault {
            let victim = random.u32(..self.ranks);
            command.args([
                format!("{kind:?}").to_lowercase(),
                victim.to_string(),
                moment.as_micros().to_string(),
            ]);
        }
        let running = command.start()?;
        if let Some((Fault::Signal(signal), moment)) = fault {
            thread::sleep(moment);
            if let Some(victim) = random.choice(processes_in(&folder)) {
                _ = kill_process(victim, signal);
            }
        }
        let outcome = running.finish(TIMEOUT)?;
        check_aftermath(&outcome, &folder)?;
        Ok(outcome)
    }

    fn finished(&self, outcome: &Outcome) -> bool {
        outcome.stdout == "finished\n".repeat(self.ranks as usize)
    }
}

/// Checks what must hold of any job that ran in `folder`.
fn check_aftermath(outcome: &Outcome, folder: &Path) -> Result<()> {
    let survivors = survivors(folder);
    survivors.iter().for_each(|&survivor| _ = kill_process(survivor, Signal::KILL));

    ensure!(outcome.status.is_some(), "a hang: {outcome}");
    ensure!(!outcome.stderr.contains(".c:"), "a wrong result: {outcome}");
    for symptom in ["deadlock", "panicked"] {
        ensure!(!outcome.stderr.to_lowercase().contains(symptom), "it says {symptom:?}: {outcome}");
    }
    ensure!(survivors.is_empty(), "{} processes outlived the launcher: {outcome}", survivors.len());
    if let Some(file) = fs::read_dir(folder)?.next() {
        bail!("{} was left behind: {outcome}", file?.path().display());
    }
    Ok(())
}

fn shared_memory_files() -> BTreeSet<PathBuf> {
    let files = fs::read_dir("/dev/shm").into_iter().flatten().flatten().map(|file| file.path());
    files.filter(|file| file.to_string_lossy().contains("muster")).collect()
}
