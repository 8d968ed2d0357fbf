//! Fault-tolerant jobs in which ranks and nodes die at random, while a solver recovers and checks its answer.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use itertools::Itertools;

use super::{TIMEOUT, check_aftermath};
use crate::{
    accept::fixture,
    support::{
        build::Build,
        in_parallel,
        process::Run,
        tree::Tree,
        variants::{Named, Transport},
    },
};

/// How many jobs have seen each of these, by what mpiexec says.
const EVENTS: [(&str, &str); 2] =
    [("a death", "mpiexec: rank "), ("a lost host", "mpiexec: lost host ")];

pub fn run(tree: &Tree, first_seed: u64, jobs: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let program = tree.compile(&fixture("soak/solver.c"), folder.path())?;
    let seeds: Vec<u64> = (first_seed..).take(jobs).collect();
    let (failed, counts) = (AtomicUsize::new(0), EVENTS.map(|_| AtomicUsize::new(0)));
    in_parallel(&seeds, |&seed| match run_job(tree, &program, seed) {
        Ok(report) => {
            let seen = EVENTS.iter().zip(&counts).filter(|((_, words), _)| report.contains(words));
            seen.for_each(|(_, count)| _ = count.fetch_add(1, Relaxed));
        }
        Err(error) => {
            println!("FAIL  --jobs 0 --programs 0 --deaths 1 --seed {seed}: {error:#}");
            failed.fetch_add(1, Relaxed);
        }
    });
    let seen = EVENTS
        .iter()
        .zip(counts)
        .map(|((event, _), count)| format!("{} with {event}", count.into_inner()));
    let failed = failed.into_inner();
    println!("{jobs} fault-tolerant jobs; {}; {failed} failures", seen.format(", "));
    ensure!(failed == 0, "{failed} seeds failed");
    Ok(())
}

/// Gives what mpiexec has said.
fn run_job(tree: &Tree, program: &Path, seed: u64) -> Result<String> {
    let mut random = Rng::with_seed(seed);
    let (ranks, hosts) = (random.u32(3..=8), [1, 1, 2, 4][random.usize(..4)]);
    // Each rank takes a fifth of a second to load libfabric.
    let transport = match random.u8(..40) {
        0 if Transport::Libfabric.is_available(&Build::default()) => Transport::Libfabric,
        0..=8 => Transport::Tcp,
        _ => Transport::SharedMemory,
    };
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path().canonicalize()?;
    let mut command = tree.tool("mpiexec");
    command.args(["--with-ft", "ulfm", "-n", &ranks.to_string()]);
    if hosts > 1 {
        let list = ('a'..)
            .take(hosts)
            .map(|host| format!("{host}:{}", ranks.div_ceil(hosts as u32)))
            .join(",");
        command.args(["-launcher", "fork", "-iface", "lo", "--tree-width", "2", "-H", &list]);
    }
    transport.select(&mut command).arg(program).arg(seed.to_string());
    command.env("MUSTER_OVERSUBSCRIBED", if random.u8(..4) == 0 { "no" } else { "auto" });
    let outcome = command.current_dir(&folder).env("TMPDIR", &folder).start()?.finish(TIMEOUT)?;
    // Nobody deletes the solver's file if a rank dies while it is open.
    let files = fs::read_dir(&folder)?
        .flatten()
        .filter(|it| it.file_name().to_string_lossy().starts_with("cells-"));
    files.map(|file| file.path()).try_for_each(fs::remove_file)?;
    let judge = || {
        check_aftermath(&outcome, &folder)?;
        ensure!(outcome.code() == Some(0) && outcome.stdout.contains("finished"), "{outcome}");
        let reports = outcome.stderr.lines().filter(|line| line.starts_with("mpiexec: "));
        ensure!(reports.into_iter().all_unique(), "a death is reported twice: {outcome}");
        Ok(outcome.stderr.clone())
    };
    judge().with_context(|| format!("{ranks} ranks on {hosts} hosts over {}", transport.name()))
}
