//! The samples, and their summary in Markdown.

use std::fmt;

use itertools::Itertools;

use super::groups::Group;
use crate::support::variants::Named;

const MUSTER: &str = "Muster";

struct Sample {
    group: Group,
    case: String,
    contestant: &'static str,
    nanoseconds: f64,
}

#[derive(Default)]
pub struct Table {
    samples: Vec<Sample>,
}

impl Table {
    pub fn add(&mut self, group: Group, case: String, contestant: &'static str, nanoseconds: f64) {
        self.samples.push(Sample { group, case, contestant, nanoseconds });
    }

    /// Moves a group to a table of its own.
    pub fn take(&mut self, group: Group) -> Option<Self> {
        let samples: Vec<_> = self.samples.extract_if(.., |sample| sample.group == group).collect();
        (!samples.is_empty()).then_some(Self { samples })
    }

    pub fn contestants(&self) -> Vec<&'static str> {
        self.samples.iter().map(|sample| sample.contestant).unique().collect()
    }

    pub fn cases(&self) -> impl Iterator<Item = (Group, &str)> {
        self.samples
            .iter()
            .map(|sample| (sample.group, sample.case.as_str()))
            .unique_by(|&(_, case)| case)
    }

    pub fn median(&self, case: &str, contestant: &str) -> Option<f64> {
        let samples = self
            .samples
            .iter()
            .filter(|sample| sample.case == case && sample.contestant == contestant);
        median(samples.map(|sample| sample.nanoseconds))
    }

    /// Each group that a peer has run too, with its cases' speed-ups.
    pub fn speed_ups(&self) -> Vec<(Group, Vec<(&str, f64)>)> {
        let cases =
            self.cases().filter_map(|(group, case)| Some((group, (case, self.speed_up(case)?))));
        let groups = cases.chunk_by(|&(group, _)| group);
        groups
            .into_iter()
            .map(|(group, cases)| (group, cases.map(|(_, case)| case).collect()))
            .collect()
    }

    /// The fastest peer's time over Muster's.
    fn speed_up(&self, case: &str) -> Option<f64> {
        let peers = self.contestants().into_iter().filter(|&name| name != MUSTER);
        Some(
            peers.filter_map(|peer| self.median(case, peer)).min_by(f64::total_cmp)?
                / self.median(case, MUSTER)?,
        )
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.samples.is_empty() {
            return Ok(());
        }
        let contestants = self.contestants();
        let heading = contestants.iter().map(|name| format!("{name:>10}")).join(" | ");
        writeln!(
            out,
            "| {:24} | {heading} | Speed-up |\n|-|{}",
            "Case",
            "-:|".repeat(contestants.len() + 1)
        )?;
        for (_, case) in self.cases() {
            let mut times =
                contestants.iter().map(|name| format!("{:>10}", spell(self.median(case, name))));
            let speed_up =
                self.speed_up(case).map_or(String::new(), |ratio| format!("{ratio:.2}x"));
            writeln!(out, "| {case:24} | {} | {speed_up:>8} |", times.join(" | "))?;
        }
        writeln!(out, "\n| Group | Cases | Median | Worst | Its case |\n|-|-:|-:|-:|-|")?;
        for (group, cases) in self.speed_ups() {
            let worst = cases.iter().min_by(|one, other| one.1.total_cmp(&other.1));
            if let Some(((case, worst), median)) = worst.zip(median(cases.iter().map(|it| it.1))) {
                writeln!(
                    out,
                    "| {} | {} | {median:.2}x | {worst:.2}x | `{case}` |",
                    group.name(),
                    cases.len()
                )?;
            }
        }
        Ok(())
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.sorted_by(f64::total_cmp).collect();
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Three significant digits, and a unit.
fn spell(nanoseconds: Option<f64>) -> String {
    let Some(time) = nanoseconds else { return "-".to_owned() };
    let (unit, scale) = [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]
        .into_iter()
        .find(|&(_, scale)| time >= scale)
        .unwrap_or(("ns", 1.0));
    let value = time / scale;
    format!("{value:.*} {unit}", usize::from(value < 100.0) + usize::from(value < 10.0))
}

#[test]
fn medians_are_set_against_the_fastest_peer() {
    let mut table = Table::default();
    let samples = [
        ("a", MUSTER, 100.0),
        ("a", MUSTER, 9e9),
        ("a", MUSTER, 50.0),
        ("a", "X", 8e3),
        ("a", "Y", 800.0),
    ];
    for (case, contestant, time) in samples.into_iter().chain([("b", MUSTER, 2e6), ("b", "X", 1e6)])
    {
        table.add(Group::Start, case.to_owned(), contestant, time);
    }
    let text = table.to_string().split_whitespace().join(" ");
    assert!(
        text.contains(
            "| a | 100 ns | 8.00 µs | 800 ns | 8.00x | | b | 2.00 ms | 1.00 ms | - | 0.50x |"
        ),
        "{text}"
    );
    assert!(text.ends_with("| start | 2 | 4.25x | 0.50x | `b` |"), "{text}");
}
