//! The groups of cases, and how each is timed.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::contestant::Contestant;
use crate::{
    accept::programs,
    support::{
        cores,
        peers::Peer,
        process::{Outcome, Run},
        variants::Named,
    },
};

const SECONDS: u64 = 600;

/// Cases, and their nanoseconds.
type Times = Vec<(String, f64)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Start,
    /// A group of `bench.c`, by its name there.
    Micro(&'static str),
    /// Ping-pong over a range of sizes, for the plot.
    Sizes,
    Imb,
    Applications,
}

impl Named for Group {
    const ALL: &[Self] = &[
        Self::Start,
        Self::Micro("p2p"),
        Self::Micro("coll"),
        Self::Micro("threads"),
        Self::Micro("rma"),
        Self::Micro("io"),
        Self::Micro("crowd"),
        Self::Micro("tcp"),
        Self::Sizes,
        Self::Imb,
        Self::Applications,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Micro(name) => name,
            Self::Sizes => "sizes",
            Self::Imb => "imb",
            Self::Applications => "applications",
        }
    }
}

impl Group {
    /// Those that need no programs of other people's.
    pub const USUAL: &[Self] = Self::ALL.split_at(Self::ALL.len() - 2).0;

    pub fn rivals(self) -> Vec<Contestant> {
        match self {
            Self::Imb => vec![Contestant::Peer(Peer::Intel)],
            Self::Applications => vec![Contestant::DebianOpenMpi],
            _ => Peer::ALL.map(Contestant::Peer).to_vec(),
        }
    }

    pub fn measure(self, contestant: &Contestant, folder: &Path) -> Result<Times> {
        match self {
            Self::Start => start(contestant, folder),
            Self::Micro(_) | Self::Sizes => micro(self.name(), contestant, folder),
            Self::Imb => Ok([imb(2, contestant, folder)?, imb(8, contestant, folder)?].concat()),
            Self::Applications => {
                Ok([applications(2, contestant, folder)?, applications(8, contestant, folder)?]
                    .concat())
            }
        }
    }
}

fn finish(job: &mut Command, folder: &Path) -> Result<Outcome> {
    job.current_dir(folder).envs(programs::ONE_THREAD).within(SECONDS)?.success()
}

fn whole_time(case: impl Into<String>, outcome: &Outcome) -> (String, f64) {
    (case.into(), outcome.elapsed.as_secs_f64() * 1e9)
}

fn start(contestant: &Contestant, folder: &Path) -> Result<Times> {
    let hello = contestant.program("hello", folder)?;
    let jobs = [
        ("start_singleton", contestant.command(&hello)?),
        ("start_2", contestant.launch(2, &hello)?),
        ("start_16", contestant.launch(16, &hello)?),
    ];
    jobs.into_iter()
        .map(|(case, mut job)| Ok(whole_time(case, &finish(&mut job, folder)?)))
        .collect()
}

fn micro(group: &str, contestant: &Contestant, folder: &Path) -> Result<Times> {
    let ranks = if group == "crowd" { 4 * cores() as u32 } else { 2 };
    let mut job = contestant.launch(ranks, contestant.program("bench", folder)?)?;
    if group == "tcp" {
        contestant.use_tcp(&mut job);
    }
    let outcome = finish(job.arg(group), folder)?;
    let rows = outcome.stdout.lines().filter_map(|line| line.split_once(' '));
    Ok(rows.filter_map(|(case, time)| Some((case.to_owned(), time.parse().ok()?))).collect())
}

fn imb(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Times> {
    let mut job = contestant.launch(ranks, Peer::Intel.prefix()?.join("bin/IMB-MPI1"))?;
    crate::support::write(folder.join("lengths"), "8\n4096\n1048576\n")?;
    job.args(["PingPong", "Sendrecv", "Allreduce", "Alltoall", "-msglen", "lengths", "-time", "1"]);
    let outcome = finish(job.args(["-npmin", &ranks.to_string()]), folder)?;
    let times = imb_times(&outcome.stdout, ranks);
    ensure!(times.len() == 12, "expected three sizes of four benchmarks: {outcome}");
    Ok(times)
}

/// A table's rows have bytes, repetitions and times: one for `PingPong`, else the least, the most and the mean.
fn imb_times(output: &str, ranks: u32) -> Times {
    let rows = |section: &str| -> Times {
        let benchmark = section.split_whitespace().next().unwrap_or_default();
        let column = if benchmark == "PingPong" { 2 } else { 3 };
        let row = |line: &str| {
            let cells: Vec<f64> =
                line.split_whitespace().map(str::parse).collect::<Result<_, _>>().ok()?;
            Some((format!("{benchmark}_{}B_on_{ranks}", cells.first()?), cells.get(column)? * 1e3))
        };
        section.lines().filter_map(row).collect()
    };
    output.split("# Benchmarking ").skip(1).flat_map(rows).collect()
}

fn applications(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Times> {
    let [lammps, arguments @ ..] = programs::lammps_melt()?;
    let melt = finish(contestant.launch(ranks, lammps)?.args(arguments), folder)?;
    programs::check_melt(&melt)?;
    programs::prepare_hpcc(folder, ranks)?;
    let hpcc = finish(&mut contestant.launch(ranks, "hpcc")?, folder)?;
    programs::check_hpcc(folder)?;
    Ok(vec![
        whole_time(format!("lammps_on_{ranks}"), &melt),
        whole_time(format!("hpcc_on_{ranks}"), &hpcc),
    ])
}
