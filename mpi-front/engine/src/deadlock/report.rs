//! Puts the ranks' states together as one report.

use std::fmt::Write;

use hashbrown::HashMap;
use itertools::Itertools;

/// Ranks that a report describes in full.
const MOST_LINES: usize = 24;

/// What one rank waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RankState {
    pub(super) rank: u32,
    /// Ranks of the job.
    pub(super) awaited: Vec<u32>,
    pub(super) text: String,
}

impl RankState {
    pub(super) fn encode(&self) -> String {
        format!(
            "{}\t{}\t{}\n",
            self.rank,
            self.awaited.iter().join(","),
            self.text.replace('\n', " ")
        )
    }

    pub(super) fn decode(line: &str) -> Option<Self> {
        let (rank, awaited, text) = line.splitn(3, '\t').collect_tuple()?;
        let awaited = awaited.split(',').filter_map(|rank| rank.parse().ok()).collect();
        Some(Self { rank: rank.parse().ok()?, awaited, text: text.into() })
    }
}

pub(super) fn report(mut states: Vec<RankState>, size: u32) -> String {
    states.sort_by_key(|state| state.rank);
    let cycle = find_cycle(&states);
    states.sort_by_key(|state| !cycle.contains(&state.rank));
    states.truncate(MOST_LINES);

    let mut report =
        "deadlock: every rank is blocked in MPI, and no message is on its way".to_owned();
    for state in &states {
        _ = write!(report, "\n  rank {} {}", state.rank, state.text);
    }
    if states.len() < size as usize {
        _ = write!(report, "\n  and {} more ranks", size as usize - states.len());
    }
    if let Some(first) = cycle.first() {
        let shown = cycle.iter().take(MOST_LINES).map(|rank| format!("rank {rank} -> ")).join("");
        let more = if cycle.len() > MOST_LINES { "... -> " } else { "" };
        _ = write!(report, "\n  wait cycle: {shown}{more}rank {first}");
    }
    report + "\n  (MUSTER_DEADLOCK=off turns this check off)"
}

/// Some ranks that each wait for the next, and the last for the first.
fn find_cycle(states: &[RankState]) -> Vec<u32> {
    let mut edges: HashMap<u32, &[u32]> =
        states.iter().map(|state| (state.rank, &state.awaited[..])).collect();
    for start in states {
        let mut path = vec![start.rank];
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

#[test]
fn the_cycle_comes_first() {
    let state =
        |rank, awaited: &[u32]| RankState { rank, awaited: awaited.into(), text: "waits".into() };
    let states = vec![state(3, &[2]), state(0, &[1, 2]), state(1, &[]), state(2, &[3])];
    assert_eq!(RankState::decode(states[1].encode().trim_end()).as_ref(), Some(&states[1]));
    let report = report(states, 5);
    let lines: Vec<_> = report.lines().map(str::trim).skip(1).take(6).collect();
    let ranks = ["rank 2 waits", "rank 3 waits", "rank 0 waits", "rank 1 waits"];
    assert_eq!(lines[..4], ranks);
    assert_eq!(lines[4..], ["and 1 more ranks", "wait cycle: rank 2 -> rank 3 -> rank 2"]);
}
