//! Follows each job from its start to the exit of its last rank.

use muster_pmix_wire::pmix::{Reply, Status};

use super::Head;
use super::plan::{LOCAL, Placed};
use super::verdict::{Fault, Mishap};
use crate::launch::message::{Down, Ending, Process, Ticket};

pub struct Job {
    pub node_of: Vec<u32>,
    /// Nodes that have not started all their ranks.
    starting: usize,
    /// Whoever waits for this job to start.
    spawner: Option<Ticket>,
    /// The most times that any rank has called `MPI_Init`.
    joins: u32,
    /// The value of `joins` when the ranks were last told that one of them has left.
    left_at: u32,
    /// For each rank that has exited, its status and how often it had called `MPI_Init`.
    exits: Vec<Option<(u8, u32)>>,
    /// It could not start, and its ranks' endings mean nothing.
    withdrawn: bool,
}

impl Head {
    pub(super) fn node_of(&self, process: Process) -> Option<u32> {
        self.jobs.get(process.job as usize)?.node_of.get(process.rank as usize).copied()
    }

    pub(super) fn start(&mut self, placed: Placed, spawner: Option<Ticket>) {
        let Placed { node_of, launches } = placed;
        let (job, size) = (self.jobs.len() as u32, node_of.len());
        self.running += size;
        // A parent waits for its children to call MPI_Init.
        let joins = u32::from(spawner.is_some());
        self.jobs.push(Job {
            node_of,
            starting: launches.len(),
            spawner,
            joins,
            left_at: 0,
            exits: vec![None; size],
            withdrawn: false,
        });
        for (node, launch) in launches {
            if let Err(reason) = self.nodes.ensure(self.poll.registry(), &self.plan, node) {
                return self.cannot_start(job, node, 1, &reason);
            }
            self.nodes.send(node, &Down::Launch { launch: Box::new(launch) });
        }
    }

    pub(super) fn started(&mut self, index: u32) {
        let Some(job) = self.jobs.get_mut(index as usize) else { return };
        job.starting -= 1;
        if let Some(ticket) = job.spawner.take_if(|_| job.starting == 0) {
            self.announce_spawned(index, ticket);
        }
    }

    /// The end of everything for the first job, but only an error for whoever spawned another.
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
        let Some(job) = self.jobs.get_mut(index as usize) else { return };
        let Some(ticket) = job.spawner.take() else { return };
        job.withdrawn = true;
        for (&node, _) in job.node_of.iter().zip(&job.exits).filter(|(_, exit)| exit.is_none()) {
            self.plan.placer.release(node);
            self.running -= 1;
        }
        self.nodes.broadcast(&Down::Withdraw { job: index });
        let is_missing = status == crate::launch::node::NOT_FOUND_STATUS;
        self.reply(
            ticket,
            &Reply::Status(if is_missing {
                Status::EXECUTABLE_NOT_FOUND
            } else {
                Status::FAILED_TO_LAUNCH
            }),
        );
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

    pub(super) fn left(&mut self, index: u32, joins: u32) {
        if let Some(job) = self.jobs.get_mut(index as usize).filter(|job| joins > job.left_at) {
            job.left_at = joins;
            self.nodes.broadcast(&Down::Left { job: index, joins });
        }
    }

    pub(super) fn exited(&mut self, process: Process, ending: Ending, joins: u32) {
        let Some(node) = self.node_of(process) else { return };
        let job = &mut self.jobs[process.job as usize];
        if job.withdrawn {
            return;
        }
        let status = match ending {
            Ending::Signal { signal } => {
                self.verdict.blame(process, Fault::Signal(signal));
                128 + signal as u8
            }
            Ending::Status { status } => status,
        };
        if joins < job.joins {
            self.verdict.blame(process, Fault::NeverJoined(status));
        }
        self.verdict.exited(process, status);
        job.exits[process.rank as usize] = Some((status, joins));
        self.plan.placer.release(node);
        self.running -= 1;
    }

    /// Fills in the timeout's table for the ranks that will not, or might not, answer.
    pub(super) fn presume_states(&mut self) {
        for (job, index) in self.jobs.iter().zip(0..).filter(|(job, _)| !job.withdrawn) {
            for (exit, rank) in job.exits.iter().zip(0..) {
                let state = exit.map_or("does not answer".to_owned(), |(status, _)| {
                    format!("has exited with status {status}")
                });
                self.verdict.note_state(Process { job: index, rank }, state);
            }
        }
    }
}
