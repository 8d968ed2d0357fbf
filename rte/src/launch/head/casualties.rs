//! In a fault-tolerant session: tells the survivors, and the user, who has died.
//!
//! A job needs all its ranks until they are through `MPI_Init`. A failure before that ends the first
//! job as it would without fault tolerance. It costs a spawned job all its ranks, and nothing more.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Head;
use super::verdict::{Fault, describe, name};
use crate::extension::Departure;
use crate::launch::message::{Down, Process, Session, Stream};

/// What a rank on a lost host counts as having exited with.
const LOST_STATUS: u8 = 1;

/// The ranks that their jobs have gone on without.
#[derive(Default)]
pub struct Casualties(BTreeSet<Process>);

impl Casualties {
    pub fn has(&self, process: Process) -> bool {
        self.0.contains(&process)
    }

    pub fn departures(&self, session: Session) -> Vec<Departure> {
        self.0.iter().map(|&process| session.death(process)).collect()
    }
}

impl Head {
    pub(super) fn goes_on(&self) -> bool {
        self.plan.is_fault_tolerant && !self.verdict.has_failed()
    }

    pub(super) fn initialized(&mut self, job: u32, node: u32) {
        self.jobs.get_mut(job as usize).map(|job| job.initializing.remove(&node));
    }

    pub(super) fn finalized(&mut self, job: u32) {
        let departures = vec![Departure::Finalized { job: self.session.job_number(job) }];
        self.nodes.send(Down::Departed { departures });
    }

    /// A rank has gone that was through `MPI_Init`. Its exit, which follows, says why.
    pub(super) fn died(&mut self, process: Process) {
        match self.goes_on() {
            true => self.announce_deaths(vec![process]),
            false => self.verdict.blame(process, Fault::Unfinalized(None)),
        }
    }

    pub(super) fn explain_death(&mut self, process: Process, fault: Fault) {
        self.verdict.outlive(fault.status());
        self.say(&describe(&fault, &[process], &|process| self.host_of(process)));
    }

    /// For a fault of a rank that is not between `MPI_Init` and `MPI_Finalize`, or in any session that
    /// is not fault-tolerant.
    pub(super) fn blame(&mut self, process: Process, fault: Fault) {
        let Some(node) = self.node_of(process) else { return };
        let has_finalized = !self.jobs[process.job as usize].initializing.contains(&node);
        match fault {
            _ if !self.goes_on() => self.verdict.blame(process, fault),
            Fault::Signal(_) if has_finalized => self.explain_death(process, fault),
            _ if process.job == 0 => self.verdict.blame(process, fault),
            _ => {
                let cause = describe(&fault, &[process], &|process| self.host_of(process));
                self.abandon(process.job, &cause);
            }
        }
    }

    /// Ends a spawned job that has lost a rank too early.
    fn abandon(&mut self, job: u32, cause: &str) {
        let ranks =
            (0..self.jobs[job as usize].node_of.len() as u32).map(|rank| Process { job, rank });
        let unannounced = ranks.filter(|&process| !self.casualties.has(process)).collect_vec();
        if !unannounced.is_empty() {
            self.withdraw(job, false);
            self.announce_deaths(unannounced);
            self.say(&format!("spawned job {job} could not start: {cause}"));
        }
    }

    pub(super) fn can_do_without(&self, nodes: &[u32]) -> bool {
        let is_needed = |node| self.jobs.first().is_none_or(|job| job.initializing.contains(node));
        self.goes_on() && !nodes.iter().any(is_needed)
    }

    pub(super) fn go_on_without(&mut self, nodes: &[u32], message: &str) {
        self.plan.lost.extend(nodes);
        // The tree's shape could give a new daemon a lost parent.
        self.nodes.flatten();
        for job in 1..self.jobs.len() {
            if nodes.iter().any(|node| self.jobs[job].initializing.contains(node)) {
                self.abandon(job as u32, "it has lost a host");
            }
        }
        let lost =
            self.running_ranks().filter(|(_, node)| self.plan.lost.contains(node)).collect_vec();
        // No later `MPI_Init` can be blamed on them.
        lost.iter().for_each(|&(process, node)| self.end(process, node, (LOST_STATUS, u32::MAX)));
        let lost = lost.into_iter().map(|(process, _)| process).collect_vec();
        let jobs = lost.chunk_by(|a, b| a.job == b.job);
        let who = jobs.map(|ranks| name(ranks, &|process| self.host_of(process))).join(" and ");
        if lost.is_empty() {
            self.say(message);
        } else {
            self.verdict.outlive(LOST_STATUS);
            self.say(&format!("{message}, and with it {who}"));
            self.announce_deaths(lost);
        }
        self.launch();
    }

    fn announce_deaths(&mut self, dead: Vec<Process>) {
        let departures = dead.iter().map(|&process| self.session.death(process)).collect();
        self.casualties.0.extend(dead);
        self.nodes.send(Down::Departed { departures });
    }

    /// Prints a line at once, since the job may run for days yet.
    fn say(&mut self, text: &str) {
        let start = if self.streams.error_line_is_open { "\n" } else { "" };
        let line = format!("{start}mpiexec: {text}\n");
        if let Err(error) = self.streams.write(None, Stream::Error, line.into_bytes()) {
            self.fail(format!("cannot write the job's output: {error}"));
        }
    }
}
