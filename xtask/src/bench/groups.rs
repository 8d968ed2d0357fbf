//! The groups of cases, and how each is timed.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::{applications, contestant::Contestant};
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
pub type Times = Vec<(String, f64)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Start,
    Micro(Micro),
    Imb,
    Applications,
}

/// A group of cases in `xtask/suites/bench`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Micro {
    name: &'static str,
    program: &'static str,
    /// The program's name for them.
    cases: &'static str,
    /// What precedes each case's name. `tcp_` also chooses that transport.
    prefix: &'static str,
    ranks: Ranks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ranks {
    Exactly(u32),
    /// Up to the 64 that the programs have room for.
    PerCore(u32),
}

impl Micro {
    fn ranks(self) -> u32 {
        match self.ranks {
            Ranks::Exactly(ranks) => ranks,
            Ranks::PerCore(each) => (each * cores() as u32).clamp(2, 64),
        }
    }
}

const fn pair(name: &'static str, program: &'static str) -> Micro {
    Micro { name, program, cases: name, prefix: "", ranks: Ranks::Exactly(2) }
}

const COLLECTIVES: Micro = pair("collectives", "collectives");

impl Named for Group {
    const ALL: &[Self] = &[
        Self::Start,
        Self::Micro(pair("p2p", "messages")),
        Self::Micro(pair("messages", "messages")),
        Self::Micro(pair("types", "types")),
        Self::Micro(pair("coll", "collectives")),
        Self::Micro(Micro { ranks: Ranks::PerCore(1), ..COLLECTIVES }),
        Self::Micro(Micro {
            name: "eight",
            prefix: "eight_",
            ranks: Ranks::Exactly(8),
            ..COLLECTIVES
        }),
        Self::Micro(Micro {
            name: "many",
            prefix: "many_",
            ranks: Ranks::Exactly(32),
            ..COLLECTIVES
        }),
        Self::Micro(Micro {
            prefix: "crowd_",
            ranks: Ranks::PerCore(4),
            ..pair("crowd", "collectives")
        }),
        Self::Micro(pair("rma", "windows")),
        Self::Micro(pair("windows", "windows")),
        Self::Micro(pair("thread-level", "threads")),
        Self::Micro(pair("threaded", "threads")),
        Self::Micro(pair("io", "files")),
        Self::Micro(pair("files", "files")),
        Self::Micro(Micro { prefix: "tcp_", ..pair("tcp", "messages") }),
        Self::Micro(Micro { name: "network", prefix: "tcp_", ..COLLECTIVES }),
        Self::SIZES,
        Self::Imb,
        Self::Applications,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Micro(micro) => micro.name,
            Self::Imb => "imb",
            Self::Applications => "applications",
        }
    }
}

impl Group {
    /// Ping-pong over a range of sizes, for its plot.
    pub const SIZES: Self = Self::Micro(pair("sizes", "messages"));
    /// Those that need no programs of other people's.
    pub const USUAL: &[Self] = Self::ALL.split_at(Self::ALL.len() - 2).0;

    pub fn rivals(self) -> Vec<Contestant> {
        match self {
            Self::Imb => vec![Contestant::Peer(Peer::Intel)],
            Self::Applications => vec![Contestant::DebianOpenMpi],
            // MPICH spins, and so takes milliseconds for each operation.
            Self::Micro(micro) if micro.ranks() as usize > cores().max(2) => {
                [Peer::OpenMpi, Peer::Intel].map(Contestant::Peer).to_vec()
            }
            _ => Peer::ALL.map(Contestant::Peer).to_vec(),
        }
    }

    pub fn measure(self, contestant: &Contestant, folder: &Path) -> Result<Times> {
        match self {
            Self::Start => start(contestant, folder),
            Self::Micro(group) => micro(group, contestant, folder),
            Self::Imb => Ok([imb(2, contestant, folder)?, imb(8, contestant, folder)?].concat()),
            Self::Applications => {
                Ok([applications::all(2, contestant)?, applications::all(8, contestant)?].concat())
            }
        }
    }
}

pub fn finish(job: &mut Command, folder: &Path) -> Result<Outcome> {
    job.current_dir(folder).envs(programs::ONE_THREAD).within(SECONDS)?.success()
}

pub fn whole_time(case: impl Into<String>, outcome: &Outcome) -> (String, f64) {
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

fn micro(group: Micro, contestant: &Contestant, folder: &Path) -> Result<Times> {
    let mut job = contestant.launch(group.ranks(), contestant.program(group.program, folder)?)?;
    if group.prefix == "tcp_" {
        contestant.use_tcp(&mut job);
    }
    let outcome =
        finish(job.arg(group.cases).args(Some(group.prefix).filter(|it| !it.is_empty())), folder)?;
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
