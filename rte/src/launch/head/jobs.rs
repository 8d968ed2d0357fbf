//! Follows each job from its start to the exit of its last rank.

use std::collections::{BTreeMap, BTreeSet};

use muster_pmix_wire::pmix::{Reply, Status};

use super::Head;
use super::plan::{LOCAL, Placed};
use super::verdict::{Fault, Mishap};
use crate::launch::message::{Down, Ending, Exit, Launch, Process, Ticket};

pub struct Job {
    pub node_of: Vec<u32>,
    /// Each node's share, until it is sent.
    unsent: BTreeMap<u32, Launch>,
    /// Whoever waits for this job to start.
    spawner: Option<Ticket>,
    /// In a fault-tolerant session, the nodes on which some rank is not through `MPI_Init`.
    pub initializing: BTreeSet<u32>,
    /// The most times that any rank has called `MPI_Init`.
    joins: u32,
    /// For each rank that has exited, its status and how often it had called `MPI_Init`.
    exits: Vec<Option<(u8, u32)>>,
    /// It could not start, and its ranks' endings mean nothing.
    withdrawn: bool,
}

impl Head {
    pub(super) fn node_of(&self, process: Process) -> Option<u32> {
        self.jobs.get(process.job as usize)?.node_of.get(process.rank as usize).copied()
    }

    pub(super) fn host_of(&self, process: Process) -> &str {
        self.node_of(process).map_or("", |node| &self.plan.hosts[node as usize])
    }

    /// The ranks that have not exited, with their nodes.
    pub(super) fn running_ranks(&self) -> impl Iterator<Item = (Process, u32)> {
        let jobs = self.jobs.iter().zip(0..).filter(|(job, _)| !job.withdrawn);
        jobs.flat_map(|(job, index)| {
            let ranks =
                (0..).zip(&job.node_of).filter(|&(rank, _)| job.exits[rank as usize].is_none());
            ranks.map(move |(rank, &node)| (Process { job: index, rank }, node))
        })
    }

    pub(super) fn start(&mut self, placed: Placed, spawner: Option<Ticket>) {
        let Placed { node_of, launches } = placed;
        let (job, size) = (self.jobs.len() as u32, node_of.len());
        self.running += size;
        // A parent waits for its children to call MPI_Init.
        let joins = u32::from(spawner.is_some());
        self.jobs.push(Job {
            node_of,
            unsent: BTreeMap::new(),
            spawner,
            initializing: launches.keys().copied().collect(),
            joins,
            exits: vec![None; size],
            withdrawn: false,
        });
        match self.nodes.ensure(&self.poller, &self.plan, launches.keys().copied()) {
            Ok(()) => self.jobs[job as usize].unsent = launches,
            Err((node, reason)) => self.cannot_start(job, node, 1, &reason),
        }
        self.launch();
    }

    /// Starts daemons that their parents could not, as where compute nodes cannot log in to each
    /// other.
    pub(super) fn start_directly(&mut self, nodes: Vec<u32>) {
        self.nodes.flatten();
        if !self.verdict.has_failed()
            && let Err((node, reason)) =
                self.nodes.ensure(&self.poller, &self.plan, nodes.into_iter())
        {
            self.lose(node, &reason);
        }
    }

    /// Sends the jobs that are placed, once the tree stands: only a daemon without ranks can get
    /// another parent.
    pub(super) fn launch(&mut self) {
        if self.nodes.is_growing() || self.verdict.has_failed() {
            return;
        }
        for job in self.jobs.iter_mut().filter(|job| !job.unsent.is_empty()) {
            let mut shares = Vec::from_iter(std::mem::take(&mut job.unsent));
            let (mut mapping, mut programs) = Default::default();
            for (_, share) in &mut shares {
                mapping = std::mem::take(&mut share.mapping);
                programs = std::mem::take(&mut share.programs);
            }
            self.nodes.send(Down::Launch { mapping, programs, shares });
            // A daemon that has been started for this job has missed the earlier deaths.
            let departures = self.casualties.departures(self.session);
            if !departures.is_empty() {
                self.nodes.send(Down::Departed { departures });
            }
        }
    }

    pub(super) fn is_launched(&self) -> bool {
        self.jobs.first().is_some_and(|job| job.unsent.is_empty())
    }

    pub(super) fn started(&mut self, index: u32) {
        if let Some(ticket) = self.jobs.get_mut(index as usize).and_then(|job| job.spawner.take()) {
            self.announce_spawned(index, ticket);
        }
    }

    /// Fatal for the first job. For a spawned one, the spawn returns an error.
    pub(super) fn cannot_start(&mut self, index: u32, node: u32, status: u8, reason: &str) {
        if index == 0 {
            let place = if node == LOCAL {
                String::new()
            } else {
                format!("on {}: ", self.plan.hosts[node as usize])
            };
            return self
                .verdict
                .befall(Mishap::Error { status, message: format!("{place}{reason}") });
        }
        if self.jobs.get(index as usize).is_some_and(|job| job.spawner.is_some()) {
            self.withdraw(index, status == crate::launch::node::NOT_FOUND_STATUS);
        }
    }

    /// Kills what there is of a spawned job, and tells the spawner if that still waits.
    pub(super) fn withdraw(&mut self, index: u32, is_missing: bool) {
        let Some(job) = self.jobs.get_mut(index as usize).filter(|job| !job.withdrawn) else {
            return;
        };
        job.withdrawn = true;
        job.unsent.clear();
        for (&node, _) in job.node_of.iter().zip(&job.exits).filter(|(_, exit)| exit.is_none()) {
            self.plan.placer.release(node);
            self.running -= 1;
        }
        self.nodes.send(Down::Withdraw { job: index });
        let status =
            if is_missing { Status::EXECUTABLE_NOT_FOUND } else { Status::FAILED_TO_LAUNCH };
        job.spawner.take().into_iter().for_each(|it| self.reply(it, &Reply::Status(status)));
    }

    pub(super) fn joined(&mut self, index: u32, times: u32) {
        let Some(job) = self.jobs.get_mut(index as usize).filter(|job| times > job.joins) else {
            return;
        };
        job.joins = times;
        for (exit, rank) in job.exits.iter().zip(0..) {
            if let Some((status, _)) = exit.filter(|&(_, joins)| joins < times) {
                self.verdict.blame(Process { job: index, rank }, Fault::NeverJoined(status));
            }
        }
    }

    pub(super) fn exited(&mut self, Exit { process, ending, joins }: Exit) {
        let Some(node) = self.node_of(process) else { return };
        let job = &self.jobs[process.job as usize];
        if job.withdrawn || job.exits[process.rank as usize].is_some() {
            return;
        }
        let (is_unjoined, (status, fault)) = (
            joins < job.joins,
            match ending {
                Ending::Signal { signal } => (128 + signal as u8, Some(Fault::Signal(signal))),
                Ending::Status { status } => (status, None),
            },
        );
        self.end(process, node, (status, joins));
        if self.casualties.has(process) {
            return self.explain_death(process, fault.unwrap_or(Fault::Unfinalized(Some(status))));
        }
        let is_killed = fault.is_some();
        let faults = fault.into_iter().chain(is_unjoined.then_some(Fault::NeverJoined(status)));
        faults.for_each(|fault| self.blame(process, fault));
        // One that is killed after `MPI_Finalize` is no survivor either.
        if !(self.jobs[process.job as usize].withdrawn || is_killed && self.goes_on()) {
            self.verdict.exited(process, status);
        }
    }

    /// Notes that a rank runs no more, with its status and how often it had joined.
    pub(super) fn end(&mut self, process: Process, node: u32, (status, joins): (u8, u32)) {
        if self.unsurveyed.remove(&process) {
            self.verdict.note_state(process, exited_state(status));
        }
        self.jobs[process.job as usize].exits[process.rank as usize] = Some((status, joins));
        self.plan.placer.release(node);
        self.running -= 1;
    }

    /// Fills in the timeout's table for the ranks that will not, or might not, answer.
    pub(super) fn presume_states(&mut self) {
        for (job, index) in self.jobs.iter().zip(0..).filter(|(job, _)| !job.withdrawn) {
            for (exit, rank) in job.exits.iter().zip(0..) {
                let process = Process { job: index, rank };
                let state = exit.map(|(status, _)| exited_state(status));
                self.unsurveyed.extend(state.is_none().then_some(process));
                self.verdict.note_state(process, state.unwrap_or("does not answer".to_owned()));
            }
        }
    }
}

fn exited_state(status: u8) -> String {
    format!("has exited with status {status}")
}
