//! `--profile` and `--trace`: the page in a browser, the trace in Perfetto, and what they cost.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{
    Trial, fixture,
    programs::{ONE_THREAD, check_melt, lammps_melt},
};
use crate::support::{
    c_tests, packages,
    peers::Peer,
    process::{Outcome, Run},
    read,
};

const SECONDS: u64 = 600;
/// The reduction of `halo.c`, whose file has a name that would be markup.
const REDUCTION: &str = "MPI_Allreduce at script>.c:17";
const MARKUP: &str = "</script><img src=x onerror=alert(1)>";
/// A call that costs more nanoseconds than this has regressed from the figures in docs/profile.md.
const MOST_COST: f64 = 60.0;

struct Suite<'a> {
    trial: &'a Trial,
    python: PathBuf,
    halo: PathBuf,
}

type Check = fn(&Suite, &Path) -> Result<()>;

pub fn run(trial: &Trial) -> Result<()> {
    packages::apt(&["chromium"])?;
    let wanted = ["playwright==1.66.1", "viztracer==1.1.1", "mpi4py==4.1.2"];
    let python = packages::pip("profile", &wanted)?.join("bin/python");
    let halo = trial.folder.path().join("halo");
    let mut mpicc = trial.tree.tool("mpicc");
    mpicc
        .args(["-g", "-I"])
        .arg(c_tests())
        .arg(fixture("profile/halo.c"))
        .arg("-o")
        .arg(&halo)
        .read()?;
    let suite = Suite { trial, python, halo };
    let checks: [(&str, Check); 9] = [
        ("page", page),
        ("1024_ranks", many_ranks),
        ("lammps", lammps),
        ("perfetto", perfetto),
        ("full_disk", full_disk),
        ("python", python_lines),
        ("hydra", hydra),
        ("cost_of_calls", cost_of_calls),
        ("cost_of_lammps", cost_of_lammps),
    ];
    for (name, check) in checks {
        trial.report.check(name, || check(&suite, tempfile::tempdir_in(&trial.folder)?.path()));
    }
    Ok(())
}

impl Suite<'_> {
    fn mpiexec(&self, folder: &Path, flags: &str) -> Command {
        let mut command = self.trial.tree.tool("mpiexec");
        command.args(flags.split_whitespace()).current_dir(folder).envs(ONE_THREAD);
        command
    }

    fn browser(&self, kind: &str, file: PathBuf, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.python);
        command.arg(fixture("profile/browser.py")).arg(kind).arg(file).args(arguments);
        Ok(finish(&mut command)?.stdout)
    }

    /// Tries out `report.html`, which must show the `texts`.
    fn browse(&self, folder: &Path, ranks: &str, texts: &[&str]) -> Result<()> {
        let times =
            self.browser("page", folder.join("report.html"), &[&[ranks], texts].concat())?;
        println!("      {}", times.lines().join("; "));
        Ok(())
    }

    /// Each query of Perfetto's trace processor must give its number, and the trace has no flaw.
    fn query(&self, trace: PathBuf, expected: &[(&str, u32)]) -> Result<()> {
        let flaws = [("select sum(value) from stats where severity != 'info'", 0)];
        let (queries, numbers): (Vec<_>, Vec<u32>) = flaws.iter().chain(expected).copied().unzip();
        let answers = self.browser("trace", trace, &queries)?;
        for ((query, number), answer) in queries.iter().zip(numbers).zip_eq(answers.lines()) {
            ensure!(answer == number.to_string(), "`{query}` gives {answer}, not {number}");
        }
        Ok(())
    }
}

fn finish(command: &mut Command) -> Result<Outcome> {
    command.within(SECONDS)?.success()
}

fn page(suite: &Suite, folder: &Path) -> Result<()> {
    let mut job = suite.mpiexec(folder, "-n 4 --profile report.html");
    finish(job.arg(&suite.halo).args(["20", "2", "50", MARKUP]))?;
    let cause = format!("for rank 2 in {REDUCTION}");
    suite.browse(folder, "4", &[&cause, MARKUP, "shared memory", "The timeline has every call"])
}

fn many_ranks(suite: &Suite, folder: &Path) -> Result<()> {
    let hosts = (0..16).map(|host| format!("h{host}:64")).join(",");
    let flags = "-launcher fork -iface lo --node-timeout 0 -n 1024 --profile report.html -H";
    finish(suite.mpiexec(folder, flags).arg(hosts).arg(&suite.halo).args(["30", "700", "1000"]))?;
    let cause = format!("for rank 700 in {REDUCTION}");
    let thinned = ["The timeline is thinned out", "a row or column sums 4 ranks"];
    suite.browse(
        folder,
        "1024",
        &[&[&cause, "h15", "shared memory and TCP"], &thinned[..]].concat(),
    )
}

fn lammps(suite: &Suite, folder: &Path) -> Result<()> {
    check_melt(&finish(suite.mpiexec(folder, "-n 8 --profile report.html").args(lammps_melt()?))?)?;
    suite.browse(folder, "8", &["LAMMPS_NS::CommBrick::forward_comm"])
}

/// The clock of the second host is an hour ahead.
fn perfetto(suite: &Suite, folder: &Path) -> Result<()> {
    let mut job =
        suite.mpiexec(folder, "-launcher fork -iface lo --trace trace --profile report.json");
    for start in ["-n 2 -host a:2", ": -n 2 -host b:2 unshare --fork --time --monotonic 3600"] {
        job.args(start.split(' ')).arg(&suite.halo).args(["100", "2", "20"]);
    }
    finish(&mut job)?.printed(&format!("for rank 2 in {REDUCTION}"))?;
    let figures = read(folder.join("report.json"))?;
    let error = figures.split("\"clock_error\":").nth(1).and_then(|rest| rest.split(',').next());
    let error = error.context("there is no clock_error")?.parse::<f64>()? * 1e9;
    println!("      the clocks are aligned to within {:.0} us", error / 1e3);
    ensure!(error < 1e6);
    let arrows = "select count(*) from flow join slice a on a.id = slice_out \
        join slice end_ on end_.id = slice_in join slice b on b.id = end_.parent_id \
        where a.name = 'MPI_Isend' and b.name = 'MPI_Waitall' and a.track_id != b.track_id \
        and extract_arg(a.arg_set_id, 'debug.tag') = extract_arg(end_.arg_set_id, 'debug.tag')";
    // No rank can leave a reduction before the last has entered it.
    let early = format!(
        "select count(*) from (select max(ts) - min(ts + dur) as gap from (select ts, dur, \
         row_number() over (partition by track_id order by ts) as step from slice \
         where name = 'MPI_Allreduce') group by step) where gap > {error}"
    );
    let at_line = "select count(*) from slice where name = 'MPI_Allreduce' and dur > 0 \
        and extract_arg(arg_set_id, 'source.line_number') = 17 \
        and extract_arg(arg_set_id, 'debug.bytes') = 8";
    let expected = [
        ("select count(*) from process where name glob 'rank [0-3] on [ab]'", 4),
        ("select count(*) from slice where depth = 0", 4 * (6 * 100 + 4)),
        (at_line, 4 * 100),
        (arrows, 4 * 2 * 100),
        (&early, 0),
    ];
    suite.query(folder.join("trace"), &expected)
}

/// The job's own output still fits, and what there is of the trace is valid.
fn full_disk(suite: &Suite, folder: &Path) -> Result<()> {
    let script = r#"mkdir disk && mount -t tmpfs -o size=2m none disk &&
        "$0" -n 2 --trace disk/trace "$1" 10000 0 0 &&
        head -c 100000 /dev/zero >disk/results && cp disk/trace ."#;
    let mut job = Command::new("unshare");
    job.args(["--mount", "sh", "-c", script]).arg(suite.trial.tree.prefix.join("bin/mpiexec"));
    finish(job.arg(&suite.halo).current_dir(folder))?.printed("the disk is nearly full")?;
    suite.query(folder.join("trace"), &[("select count(*) > 10000 from slice", 1)])
}

fn python_lines(suite: &Suite, folder: &Path) -> Result<()> {
    // mpi4py calls the large-count functions wherever it finds them.
    for abi in ["mpich", "openmpi"] {
        let mut job = suite.mpiexec(folder, "-n 2 --profile report.html");
        job.env("MUSTER_ABI", abi).env("MPI4PY_MPIABI", abi);
        finish(job.arg(&suite.python).arg(fixture("profile/late.py")))?
            .printed("for rank 1 in MPI_Mprobe at late.py:13")?
            .printed("for rank 0 in MPI_Allreduce_c at late.py:15")?;
    }
    Ok(())
}

fn hydra(suite: &Suite, folder: &Path) -> Result<()> {
    let mut job = Peer::Mpich.tool("mpiexec")?;
    job.args(["-launcher", "fork", "-hosts", "127.0.0.1:2,127.0.0.2:2", "-n", "4"]);
    job.envs([("MUSTER_PROFILE", "report.html"), ("MUSTER_INTERFACE", "lo")]).current_dir(folder);
    finish(job.arg(&suite.halo).args(["20", "3", "50"]))?
        .printed(&format!("for rank 3 in {REDUCTION}"))?;
    suite.browse(folder, "4", &["4 ranks"])
}

/// Runs a job without and with the profile in turn. For each of its times, gives the median without,
/// and the median of what the profile has added.
fn compare(
    runs: usize,
    measure: impl Fn(&str) -> Result<Vec<(String, f64)>>,
) -> Result<Vec<(String, f64, f64)>> {
    let pair = |_| {
        Ok((measure("-n 2 --bind-to core")?, measure("-n 2 --bind-to core --profile report.html")?))
    };
    let pairs = (0..runs).map(pair).collect::<Result<Vec<_>>>()?;
    let median = |values: Vec<f64>| {
        values.into_iter().sorted_by(f64::total_cmp).nth(runs / 2).unwrap_or(f64::NAN)
    };
    let summary = |(index, (name, _)): (usize, &(String, f64))| {
        let (plain, added) =
            pairs.iter().map(|(off, on)| (off[index].1, on[index].1 - off[index].1)).unzip();
        (name.clone(), median(plain), median(added))
    };
    Ok(pairs[0].0.iter().enumerate().map(summary).collect())
}

fn cost_of_calls(suite: &Suite, folder: &Path) -> Result<()> {
    let program = suite.trial.tree.compile(&fixture("profile/cost.c"), folder)?;
    let costs = compare(9, |flags| {
        let outcome = finish(suite.mpiexec(folder, flags).arg(&program))?;
        let rows = outcome.stdout.split_whitespace().tuples();
        rows.map(|(name, time): (&str, &str)| Ok((name.to_owned(), time.parse()?))).collect()
    })?;
    for (name, plain, added) in &costs {
        println!("      {name}: {plain:.0} ns a call, and {added:.0} ns more with the profile");
    }
    ensure!(
        costs.iter().all(|&(.., added)| added <= MOST_COST),
        "a call costs over {MOST_COST} ns"
    );
    Ok(())
}

fn cost_of_lammps(suite: &Suite, folder: &Path) -> Result<()> {
    let melt = lammps_melt()?;
    let (_, plain, added) = compare(21, |flags| {
        let outcome = finish(suite.mpiexec(folder, flags).args(&melt))?;
        let time = outcome.stdout.split("Loop time of ").nth(1).and_then(|it| it.split(' ').next());
        Ok(vec![(String::new(), time.context("LAMMPS gave no time")?.parse()?)])
    })?
    .remove(0);
    println!("      {plain:.3} s, and {:.2}% more with the profile", 100.0 * added / plain);
    ensure!(added < 0.02 * plain, "the profile costs 2% or more");
    Ok(())
}
