//! Puts the ranks' states together as one report.

use std::cmp::Reverse;
use std::fmt::Write;

use hashbrown::HashMap;
use itertools::Itertools;
use rangemap::RangeInclusiveSet;

/// Rows that a report shows.
const MOST_ROWS: usize = 24;
/// Keeps a table within one packet.
const MOST_BYTES: usize = 48 << 10;

/// What some ranks all wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RankState {
    ranks: RangeInclusiveSet<u32>,
    /// Ranks of the job.
    awaited: Vec<u32>,
    /// What follows "waits in": the name of a call, and then words about it.
    pub(super) text: String,
}

impl RankState {
    pub(super) fn new(rank: u32, awaited: Vec<u32>, text: String) -> Self {
        Self { ranks: [rank..=rank].into(), awaited, text: text.replace('\n', " ") }
    }

    fn count(&self) -> u32 {
        self.ranks.iter().map(|run| run.end() - run.start() + 1).sum()
    }

    fn call(&self) -> &str {
        self.text.split(" for ").next().unwrap_or_default()
    }

    fn first(&self) -> u32 {
        self.ranks.first().map_or(0, |run| *run.start())
    }

    /// Such as `0-3,7`.
    fn spell_ranks(&self) -> String {
        let spell = |(first, last): (u32, u32)| [first, last].iter().dedup().join("-");
        self.ranks.iter().map(|run| spell(run.clone().into_inner())).join(",")
    }

    fn encode(&self) -> String {
        format!("{}\t{}\t{}\n", self.spell_ranks(), self.awaited.iter().join(","), self.text)
    }

    fn decode(line: &str) -> Option<Self> {
        let run = |run: &str| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some(first.parse().ok()?..=last.parse().ok()?).filter(|run| !run.is_empty())
        };
        let (ranks, awaited, text) = line.splitn(3, '\t').collect_tuple()?;
        let awaited = awaited.split(',').filter_map(|rank| rank.parse().ok()).collect();
        Some(Self {
            ranks: ranks.split(',').map(run).collect::<Option<_>>()?,
            awaited,
            text: text.into(),
        })
    }
}

/// A row for each different state. In a large job, the few ranks that differ thus stand out.
#[derive(Default)]
pub(super) struct Table(Vec<RankState>);

impl Table {
    pub(super) fn add(&mut self, state: RankState) {
        match self.0.iter_mut().find(|row| row.text == state.text && row.awaited == state.awaited) {
            Some(row) => row.ranks.extend(state.ranks),
            None => self.0.push(state),
        }
    }

    /// Adds the rows of an [`encode`](Self::encode)d table.
    pub(super) fn merge(&mut self, bytes: &[u8]) {
        String::from_utf8_lossy(bytes)
            .lines()
            .filter_map(RankState::decode)
            .for_each(|row| self.add(row));
    }

    /// As many rows as fit.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for line in self.0.iter().map(RankState::encode) {
            if bytes.len() + line.len() <= MOST_BYTES {
                bytes.extend(line.bytes());
            }
        }
        bytes
    }

    /// The number of ranks that it describes.
    pub(super) fn ranks(&self) -> u32 {
        self.0.iter().map(RankState::count).sum()
    }

    /// The cycle's rows come first, then the rarest.
    pub(super) fn report(mut self, size: u32) -> String {
        self.0.sort_by_key(RankState::first);
        let cycle = self.find_cycle();
        self.0.sort_by_cached_key(|row| {
            let place = cycle.iter().position(|rank| row.ranks.contains(rank));
            (place.unwrap_or(usize::MAX), row.count())
        });
        self.shorten(cycle.len().min(MOST_ROWS / 2));

        let mut report =
            "deadlock: every rank is blocked in MPI, and no message is on its way".to_owned();
        for row in &self.0 {
            let (noun, verb) = if row.count() == 1 { ("rank", "waits") } else { ("ranks", "wait") };
            _ = write!(report, "\n  {noun} {} {verb} in {}", row.spell_ranks(), row.text);
        }
        if self.ranks() < size {
            _ = write!(report, "\n  and {} more ranks", size - self.ranks());
        }
        if let Some(first) = cycle.first() {
            let shown =
                cycle.iter().take(MOST_ROWS).map(|rank| format!("rank {rank} -> ")).join("");
            let more = if cycle.len() > MOST_ROWS { "... -> " } else { "" };
            _ = write!(report, "\n  wait cycle: {shown}{more}rank {first}");
        }
        report + "\n  (MUSTER_DEADLOCK=off turns this check off)"
    }

    /// Leaves the first `kept` rows alone. The commonest calls among the rest get one row each.
    fn shorten(&mut self, kept: usize) {
        let mut rest = self.0.split_off(kept.min(self.0.len()));
        let counts = rest.iter().counts_by(|row| row.call().to_owned());
        for (call, _) in counts.into_iter().sorted_by_key(|&(_, count)| Reverse(count)) {
            if self.0.len() + rest.len() > MOST_ROWS {
                let ranks = rest.extract_if(.., |row| row.call() == call).flat_map(|row| row.ranks);
                let ranks = ranks.collect();
                rest.push(RankState { ranks, awaited: Vec::new(), text: call });
            }
        }
        self.0.append(&mut rest);
        self.0.truncate(MOST_ROWS);
    }

    /// Some ranks that each wait for the next, and the last for the first.
    fn find_cycle(&self) -> Vec<u32> {
        let mut edges = HashMap::<u32, &[u32]>::new();
        for row in &self.0 {
            edges.extend(row.ranks.iter().cloned().flatten().map(|rank| (rank, &row.awaited[..])));
        }
        for start in &self.0 {
            let mut path = vec![start.first()];
            while let Some(rank) = path.last() {
                // Each edge is followed once, so a rank that led nowhere is a dead end from then on.
                match edges.get_mut(rank).and_then(|rest| rest.split_off_first()) {
                    Some(next) => match path.iter().position(|rank| rank == next) {
                        Some(place) => return path.split_off(place),
                        None => path.push(*next),
                    },
                    None => _ = path.pop(),
                }
            }
        }
        Vec::new()
    }
}

#[test]
fn the_cycle_comes_first_and_equal_states_share_a_row() {
    let (mut far, mut table) = (Table::default(), Table::default());
    let state = |rank, awaited: &[u32]| RankState::new(rank, awaited.into(), "f".into());
    [1, 4, 5, 6, 8].into_iter().for_each(|rank| far.add(state(rank, &[])));
    for state in [state(3, &[2]), state(0, &[1, 2]), state(9, &[]), state(2, &[3])] {
        table.add(state);
    }
    table.merge(&far.encode());
    let report = table.report(11);
    let lines: Vec<_> = report.lines().map(str::trim).skip(1).take(6).collect();
    let rows = [
        "rank 2 waits in f",
        "rank 3 waits in f",
        "rank 0 waits in f",
        "ranks 1,4-6,8-9 wait in f",
    ];
    assert_eq!(lines[..4], rows);
    assert_eq!(lines[4..], ["and 2 more ranks", "wait cycle: rank 2 -> rank 3 -> rank 2"]);
}

#[test]
fn an_odd_rank_is_not_oversubscribed_out() {
    let mut table = Table::default();
    for rank in 0..100 {
        let call = if rank == 90 { "MPI_Recv" } else { "MPI_Barrier" };
        table.add(RankState::new(rank, Vec::new(), format!("{call} for rank {}", rank + 1)));
    }
    let report = table.report(100);
    let rows: Vec<_> = report.lines().map(str::trim).skip(1).take(2).collect();
    assert_eq!(
        rows,
        ["rank 90 waits in MPI_Recv for rank 91", "ranks 0-89,91-99 wait in MPI_Barrier"]
    );
}
