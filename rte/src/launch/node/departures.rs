//! In a fault-tolerant session, tells a node's ranks who has died or finalized. No I/O.

use std::collections::{HashMap, HashSet};

use muster_pmix_wire::pmix::Info;

use super::server::{Caller, Server};
use crate::extension::{DEPARTED, DEPARTURES_KEY, Departure, PRESENCE_KEY};
use crate::launch::message::{Process, Ticket, Up};

#[derive(Default)]
pub struct Departures {
    /// For the ranks of jobs that are spawned later.
    deaths: HashSet<(u64, u32)>,
    /// For each job, how many of its ranks here are through `MPI_Init`.
    initialized: HashMap<u32, usize>,
}

impl Server {
    /// Follows each commit. The first that says whether the rank is idle ends its `MPI_Init`.
    pub fn note_initialized(&mut self, process: Process, ticket: Ticket) {
        let Some((departures, rank)) = self.departures.as_mut().zip(self.ranks.get_mut(&process))
        else {
            return;
        };
        let has_presence = rank.values.iter().any(|it| Info::find(it, PRESENCE_KEY).is_some());
        if !has_presence || std::mem::replace(&mut rank.is_initialized, true) {
            return;
        }
        let count = departures.initialized.entry(process.job).or_default();
        *count += 1;
        if self.jobs.get(&process.job).is_some_and(|job| job.ranks.len() == *count) {
            self.news.push(Up::Initialized { job: process.job, node: self.node });
        }
        // It has been told of its own job's deaths, or else they are those of an earlier program.
        let own = self.session.job_number(process.job);
        let others = departures.deaths.iter().filter(|(job, _)| *job != own);
        let earlier: Vec<_> = others.map(|&(job, rank)| Departure::Died { job, rank }).collect();
        if !earlier.is_empty() {
            self.notify(process, ticket, DEPARTED, encode(&earlier));
        }
    }

    /// This node's ranks hear first, which spares them the way to the head and back.
    pub fn report_death(&mut self, process: Process) {
        self.news.push(Up::Died { process });
        self.announce_departures(vec![self.session.death(process)]);
    }

    pub fn report_finalized(&mut self, process: Process) {
        if let Some(rank) = self.ranks.get(&process).filter(|rank| rank.is_initialized) {
            self.news.push(Up::Finalized { job: process.job, joins: rank.joins });
        }
    }

    pub fn announce_departures(&mut self, new: Vec<Departure>) {
        let Some(departures) = &mut self.departures else { return };
        departures.deaths.extend(new.iter().filter_map(|departure| match *departure {
            Departure::Died { job, rank } => Some((job, rank)),
            Departure::Finalized { .. } => None,
        }));
        let callers = self.ranks.iter().map(|(&process, rank)| (process, rank.caller));
        let infos = encode(&new);
        for (process, caller) in Vec::from_iter(callers) {
            if let Some(Caller::Pmix(ticket)) = caller {
                self.notify(process, ticket, DEPARTED, infos.clone());
            }
        }
    }
}

fn encode(departures: &[Departure]) -> Vec<Info> {
    let bytes = borsh::to_vec(departures).expect("a list of departures is under 4 GiB");
    vec![Info::new(DEPARTURES_KEY, bytes)]
}
