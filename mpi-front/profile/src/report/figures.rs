//! The job's figures. They are the JSON file, which docs/profile.md describes: within a version,
//! fields are only added. Times are in seconds, and are summed over ranks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;
use itertools::Itertools;
use miniserde::Serialize;

use super::causes::{self, Cause};
use super::{Outline, Records, words};
use crate::clock::Nanos;
use crate::record::{CallSite, Cost, Pair, Record, Run, SIZE_CLASSES, Volume};

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Figures {
    version: u32,
    pub command: String,
    pub size: u32,
    pub duration: f64,
    pub failure: Option<String>,
    pub notes: Vec<String>,
    pub split: Split,
    pub clock_error: f64,
    pub causes: Vec<Cause>,
    pub sites: Vec<Site>,
    pub ranks: Vec<Rank>,
    message_sizes: Vec<SizeClass>,
    collective_sizes: Vec<SizeClass>,
    pub traffic: Vec<Pair>,
}

#[derive(Serialize, Clone, Copy)]
pub struct Split {
    pub computing: f64,
    pub waiting: f64,
    pub transfer: f64,
}

#[derive(Serialize)]
pub struct Rank {
    rank: u32,
    pub host: String,
    cpus: String,
    transport: String,
    start: f64,
    end: f64,
    split: Split,
}

#[derive(Serialize, Default)]
pub struct Site {
    call: String,
    place: String,
    address: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    function: Option<String>,
    pub calls: u64,
    pub bytes: u64,
    pub waiting: f64,
    pub transfer: f64,
    /// How many ranks call it, and the one that has spent the longest there.
    pub ranks: u32,
    longest_rank: u32,
    longest: f64,
}

#[derive(Serialize)]
struct SizeClass {
    least: u64,
    count: u64,
    bytes: u64,
}

/// For each rank, where each of its sites is among the job's.
pub type SiteNumbers = BTreeMap<u32, Vec<u32>>;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}

impl Split {
    fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let (mut computing, mut waiting, mut transfer) = (0, 0, 0);
        for record in records {
            let sum =
                |part: fn(&Cost) -> Nanos| record.sites.iter().map(|it| part(&it.1)).sum::<Nanos>();
            let (in_mpi, waited) = (sum(|it| it.time), sum(|it| it.waiting));
            computing += (record.run.end - record.run.start).saturating_sub(in_mpi);
            waiting += waited;
            transfer += in_mpi.saturating_sub(waited);
        }
        let [computing, waiting, transfer] = [computing, waiting, transfer].map(seconds);
        Self { computing, waiting, transfer }
    }

    pub fn total(self) -> f64 {
        self.computing + self.waiting + self.transfer
    }
}

impl Site {
    fn new(CallSite { call, place, address, file, line, function }: CallSite) -> Self {
        Self { call, place, address, file, line, function, ..Self::default() }
    }

    pub fn time(&self) -> f64 {
        self.waiting + self.transfer
    }

    /// Such as "MPI_Allreduce at solver.c:12".
    pub fn label(&self) -> String {
        let Self { call, place, line, .. } = self;
        format!("{call} {} {place}", if line.is_some() { "at" } else { "from" })
    }
}

impl Figures {
    pub fn new(outline: Outline, records: &Records) -> (Self, SiteNumbers) {
        let (sites, numbers) = sites(records);
        let split = Split::of(records.values());
        let latest =
            |time: fn(&Record) -> Nanos| seconds(records.values().map(time).max().unwrap_or(0));
        let figures = Self {
            version: VERSION,
            duration: latest(|record| record.run.end),
            clock_error: latest(|record| record.run.clock_error),
            notes: notes(outline.size, records, split),
            command: outline.command,
            size: outline.size,
            failure: outline.failure,
            split,
            causes: causes::find(records, &sites, &numbers, split.total()),
            sites,
            ranks: records.iter().map(|(&rank, record)| Rank::new(rank, record)).collect(),
            message_sizes: sizes(records, |record| &record.message_sizes),
            collective_sizes: sizes(records, |record| &record.collective_sizes),
            traffic: traffic(records),
        };
        (figures, numbers)
    }
}

impl Rank {
    fn new(rank: u32, record: &Record) -> Self {
        let run = record.run.clone();
        let (start, end, split) = (seconds(run.start), seconds(run.end), Split::of([record]));
        Self { rank, host: run.host, cpus: run.cpus, transport: run.transport, start, end, split }
    }
}

/// The costliest comes first.
fn sites(records: &Records) -> (Vec<Site>, SiteNumbers) {
    let mut times = HashMap::<&CallSite, Nanos>::new();
    for (name, cost) in records.values().flat_map(|record| &record.sites) {
        *times.entry(name).or_default() += cost.time;
    }
    let order = times
        .into_iter()
        .sorted_by_key(|&(name, time)| (Reverse(time), &name.place, &name.call, &name.address));
    let names: Vec<_> = order.map(|(name, _)| name).collect();
    let places: HashMap<_, u32> = names.iter().copied().zip(0..).collect();
    let mut sites: Vec<_> = names.iter().map(|&name| Site::new(name.clone())).collect();
    let mut numbers = SiteNumbers::new();
    for (&rank, record) in records {
        // A compiler may make several calls of one line.
        let by_line = record.sites.iter().map(|(name, cost)| (places[name], cost)).into_group_map();
        for (place, costs) in by_line {
            let sum = |part: fn(&Cost) -> u64| {
                costs.iter().map(|it| part(it)).fold(0, u64::saturating_add)
            };
            let (site, time, waiting) =
                (&mut sites[place as usize], sum(|it| it.time), sum(|it| it.waiting));
            site.calls += sum(|it| it.calls);
            site.bytes = site.bytes.saturating_add(sum(|it| it.bytes));
            site.waiting += seconds(waiting);
            site.transfer += seconds(time.saturating_sub(waiting));
            site.ranks += 1;
            if seconds(time) >= site.longest {
                (site.longest_rank, site.longest) = (rank, seconds(time));
            }
        }
        numbers.insert(rank, record.sites.iter().map(|(name, _)| places[name]).collect());
    }
    (sites, numbers)
}

fn sizes(records: &Records, of: impl Fn(&Record) -> &[Volume]) -> Vec<SizeClass> {
    let mut sums = [Volume::default(); SIZE_CLASSES];
    for record in records.values() {
        sums.iter_mut().zip(of(record)).for_each(|(sum, it)| sum.add(it.count, it.bytes));
    }
    let used = sums.into_iter().enumerate().filter(|(_, volume)| volume.count > 0);
    let least = |class: usize| class.checked_sub(1).map_or(0, |power| 1 << power);
    used.map(|(class, Volume { count, bytes })| SizeClass { least: least(class), count, bytes })
        .collect()
}

fn traffic(records: &Records) -> Vec<Pair> {
    let pairs = records.values().flat_map(|record| record.traffic.iter().copied());
    let add = |one: Pair, next: Pair| match (one.from, one.to) == (next.from, next.to) {
        true => Ok(Pair {
            messages: one.messages + next.messages,
            bytes: one.bytes + next.bytes,
            ..one
        }),
        false => Err((one, next)),
    };
    pairs.sorted_by_key(|pair| (pair.from, pair.to)).coalesce(add).collect()
}

/// Whether ranks have waited for a core for more than a tenth of their time.
pub fn is_short_of_cores(records: &Records) -> bool {
    let sum = |part: fn(&Run) -> Nanos| records.values().map(|it| part(&it.run)).sum::<Nanos>();
    sum(|run| run.without_core) > sum(|run| run.end - run.start) / 10
}

/// What a reader must know to trust the figures.
fn notes(size: u32, records: &Records, split: Split) -> Vec<String> {
    let sum = |part: fn(&Record) -> u64| records.values().map(part).sum::<u64>();
    let missing: Vec<_> = (0..size).filter(|rank| !records.contains_key(rank)).collect();
    let (unexplained, dropped) = (seconds(sum(|it| it.unexplained)), sum(|it| it.dropped_bytes));
    let notes = [
        (!missing.is_empty()).then(|| format!("No figures came from {}", words::ranks(&missing))),
        is_short_of_cores(records).then(|| {
            let share = words::percent(seconds(sum(|it| it.run.without_core)), split.total());
            format!("Ranks had no core for {share} of the time, so every call and computation seems slower")
        }),
        records
            .values()
            .any(|record| record.has_threads)
            .then(|| "Threads were in MPI at the same time, and their times are added up".into()),
        (unexplained > split.total() / 100.0).then(|| {
            let share = words::percent(unexplained, split.total());
            format!("Transfer includes calls whose other end was not found ({share} of the time)")
        }),
        (dropped > 0).then(|| {
            format!(
                "The traffic leaves out each rank's smallest partners ({})",
                words::bytes(dropped)
            )
        }),
    ];
    notes.into_iter().flatten().collect()
}
