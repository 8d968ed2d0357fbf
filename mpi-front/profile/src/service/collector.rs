//! Gathers the ranks' records, and writes the report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use muster_session::clock::now;

use super::Service;
use super::ending::Stage;
use crate::control::Control;
use crate::output;
use crate::record::Record;
use crate::recorder::{Tail, Tails};
use crate::report::{self, Outline};

/// After this much silence, the ranks that are missing are called.
const PROBE_WAIT: Duration = Duration::from_millis(300);
/// After this much they are left out: in a job that has failed, and in one that has not.
const FAILURE_SILENCE: Duration = Duration::from_secs(6);
const FINAL_SILENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Collector {
    tails: Tails,
    /// The ranks that have sent their tails.
    present: BTreeSet<u32>,
    has_probed: bool,
    has_merged: bool,
    records: BTreeMap<u32, Option<Box<Record>>>,
    last_heard: Option<Instant>,
}

impl Collector {
    pub fn add_tails(&mut self, rank: u32, tails: Vec<Tail>) {
        self.tails.add(rank, tails);
        self.present.insert(rank);
        self.last_heard = Some(now());
    }

    pub fn add_record(&mut self, rank: u32, record: Option<Box<Record>>) {
        self.records.insert(rank, record);
        self.last_heard = Some(now());
    }
}

impl Service {
    pub(super) fn collect(&mut self) {
        let Self { collector, link, .. } = self;
        let Some(last_heard) = collector.last_heard else { return };
        let silence = now().saturating_duration_since(last_heard);
        let limit = if self.failure.is_some() { FAILURE_SILENCE } else { FINAL_SILENCE };
        if !collector.has_merged {
            let is_missing =
                |rank: &u32| !collector.present.contains(rank) && !link.lost.contains(rank);
            let mut missing = (0..self.job.size).filter(is_missing).peekable();
            if missing.peek().is_none() || silence >= limit {
                (collector.has_merged, collector.last_heard) = (true, Some(now()));
            } else if silence >= PROBE_WAIT && !collector.has_probed {
                for rank in missing.collect::<Vec<_>>() {
                    link.send(rank, self.failure.clone().map_or(Control::Probe, Control::Failure));
                }
                collector.has_probed = true;
            }
            if !collector.has_merged {
                return;
            }
        } else {
            let has_reported =
                |rank| collector.records.contains_key(rank) || link.lost.contains(rank);
            let is_complete = collector.present.iter().all(has_reported) || silence >= limit;
            if is_complete && !matches!(self.stage, Stage::Done(_)) {
                return self.conclude();
            }
        }
        collector.tails.answer().for_each(|(rank, tails)| link.send(rank, tails));
    }

    fn conclude(&mut self) {
        let mut lines = Vec::new();
        if self.output.has_profile() {
            let records = std::mem::take(&mut self.collector.records).into_iter();
            let records = records.filter_map(|(rank, record)| Some((rank, *record?))).collect();
            let arguments: Vec<_> =
                std::env::args_os().map(|it| it.display().to_string()).collect();
            let command = shlex::try_join(arguments.iter().map(String::as_str)).unwrap_or_default();
            let outline = Outline { command, size: self.job.size, failure: self.failure.clone() };
            lines = report::write(outline, records, &self.output);
        }
        lines.extend(self.tracing.file.as_ref().map(|file| file.outcome()));
        output::print(&report::for_terminal(&lines));
        (0..self.job.size).for_each(|rank| self.link.send(rank, Control::Done));
        self.stage = Stage::Done(now());
    }
}
