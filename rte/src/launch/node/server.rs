//! What a node knows about its ranks, whichever protocol they speak. It does no I/O.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use muster_pmix_wire::pmix::{Info, Key, Reply};

use super::departures::Departures;
use super::remote::RemoteGets;
use crate::extension::{IDLE, JOB_FAILED, LEFT, PRESENCE_KEY, RANK_LEFT, REPORT_STATE};
use crate::launch::message::{Ending, Exit, Launch, Process, Session, Setup, Ticket, Up};

/// How to reach a rank that waits for an answer.
#[derive(Clone, Copy)]
pub enum Caller {
    Pmix(Ticket),
    Pmi { connection: u32 },
}

impl Caller {
    pub fn connection(self) -> u32 {
        match self {
            Caller::Pmix(Ticket { connection, .. }) | Caller::Pmi { connection } => connection,
        }
    }
}

#[derive(Default)]
pub struct Rank {
    pub program: u32,
    /// Set from `MPI_Init` to `MPI_Finalize`.
    pub caller: Option<Caller>,
    pub joins: u32,
    /// It is through `MPI_Init`. Only the ranks of a fault-tolerant session say so.
    pub is_initialized: bool,
    exited: bool,
    /// What it has committed, once it has.
    pub values: Option<Vec<Info>>,
    /// The gets that wait for its first commit.
    pub gets: Vec<(Ticket, Option<Key>)>,
}

impl Rank {
    fn is_idle(&self) -> bool {
        let presence = self.values.as_ref().and_then(|values| Info::find(values, PRESENCE_KEY));
        presence.and_then(|presence| presence.as_bytes()) == Some(IDLE)
    }
}

pub struct Server {
    pub session: Session,
    pub node: u32,
    pub host: String,
    pub keep_mpi: bool,
    pub jobs: HashMap<u32, Launch>,
    pub ranks: BTreeMap<Process, Rank>,
    /// By members: how many of them are here, and those that have arrived.
    fences: HashMap<Vec<Process>, (usize, Vec<Caller>)>,
    pub remote_gets: RemoteGets,
    /// Present if jobs go on when ranks die.
    pub departures: Option<Departures>,
    /// PMI-1's store and name service, which span only this node.
    pub pmi_values: HashMap<String, String>,
    pub pmi_names: HashMap<String, String>,
    /// Where another MPI library is told to keep its files.
    pub scratch: Option<PathBuf>,
    /// What ranks have asked to be deleted after the job.
    pub files: Vec<PathBuf>,
    /// Something has happened here that ends the job.
    pub failed: bool,
    /// To be sent up the tree.
    pub news: Vec<Up>,
    /// To be sent to ranks, by connection.
    pub replies: Vec<(u32, Vec<u8>)>,
}

impl Server {
    pub fn new(setup: &Setup, scratch: Option<PathBuf>) -> Server {
        Server {
            session: setup.session,
            node: setup.node,
            host: setup.host.clone(),
            keep_mpi: setup.keep_mpi,
            jobs: HashMap::new(),
            ranks: BTreeMap::new(),
            fences: HashMap::new(),
            remote_gets: RemoteGets::default(),
            departures: setup.is_fault_tolerant.then(Departures::default),
            pmi_values: HashMap::new(),
            pmi_names: HashMap::new(),
            scratch,
            files: Vec::new(),
            failed: false,
            news: Vec::new(),
            replies: Vec::new(),
        }
    }

    pub fn add_job(&mut self, launch: &Launch) {
        for &(rank, program) in &launch.ranks {
            self.ranks
                .insert(Process { job: launch.job, rank }, Rank { program, ..Rank::default() });
        }
        self.jobs.insert(launch.job, launch.clone());
    }

    pub fn remove_job(&mut self, job: u32) {
        self.ranks.retain(|process, _| process.job != job);
        self.jobs.remove(&job);
    }

    /// Admits a rank of this node that is not in `MPI_Init` or beyond already.
    pub fn join(&mut self, process: Process, caller: Caller) -> bool {
        let Some(rank) =
            self.ranks.get_mut(&process).filter(|rank| rank.caller.is_none() && !rank.exited)
        else {
            return false;
        };
        rank.caller = Some(caller);
        rank.joins += 1;
        rank.is_initialized = false;
        rank.values.iter_mut().for_each(|values| values.retain(|info| &*info.key != PRESENCE_KEY));
        self.news.push(Up::Joined { job: process.job, times: rank.joins });
        true
    }

    pub fn finalize(&mut self, process: Process) {
        self.ranks.entry(process).and_modify(|rank| rank.caller = None);
    }

    pub fn is_joined(&self, process: Process) -> bool {
        self.ranks.get(&process).is_some_and(|rank| rank.caller.is_some())
    }

    pub fn abort(&mut self, process: Process, code: i32, message: String, ticket: Option<Ticket>) {
        self.failed = true;
        self.news.push(Up::Aborted { process, code, message, ticket });
    }

    pub fn disconnected(&mut self, process: Process, connection: u32) {
        let caller = self.ranks.get(&process).and_then(|rank| rank.caller);
        if caller.is_some_and(|caller| caller.connection() == connection) {
            self.vanish(process);
        }
    }

    /// Finalizes a rank so that a peer whose link to it breaks can learn that nothing is wrong.
    pub fn dismiss(&mut self, process: Process) {
        self.finalize(process);
        if !self.keep_mpi {
            self.commit(process, vec![Info::new(PRESENCE_KEY, LEFT.to_vec())]);
        }
    }

    /// Tells the ranks that one of them will take no part in their last barrier.
    pub fn announce_leaving(&mut self, job: u32, joins: u32) {
        let peers = self.ranks.iter().filter(|(it, rank)| it.job == job && rank.joins == joins);
        for (process, caller) in peers.map(|(&it, rank)| (it, rank.caller)).collect::<Vec<_>>() {
            if let Some(Caller::Pmix(ticket)) = caller {
                self.notify(process, ticket, RANK_LEFT, Vec::new());
            }
        }
    }

    fn vanish(&mut self, process: Process) {
        if let Some(rank) = self.ranks.get(&process).filter(|rank| rank.is_idle()) {
            self.news.push(Up::Left { job: process.job, joins: rank.joins });
            return self.dismiss(process);
        }
        self.finalize(process);
        if self.ranks.get(&process).is_some_and(|rank| rank.is_initialized) && !self.failed {
            return self.report_death(process);
        }
        self.failed |= self.departures.is_none();
        self.news.push(Up::Vanished { process });
    }

    pub fn exited(&mut self, process: Process, ending: Ending) {
        if self.is_joined(process) {
            self.vanish(process);
        }
        let Some(rank) = self.ranks.get_mut(&process).filter(|rank| !rank.exited) else { return };
        rank.exited = true;
        self.failed |= matches!(ending, Ending::Signal { .. }) && self.departures.is_none();
        self.news.push(Up::Exited { exits: vec![Exit { process, ending, joins: rank.joins }] });
        self.commit(process, Vec::new());
    }

    /// A singleton is not this process's child, so its finalize counts as its exit.
    pub fn finalized_singleton(&self) -> Option<Process> {
        let (&process, rank) = self.ranks.first_key_value()?;
        let finalized = rank.joins > 0 && rank.caller.is_none() && !rank.exited;
        (finalized && self.jobs[&process.job].programs.is_empty()).then_some(process)
    }

    /// `members` is sorted, and may name whole jobs.
    pub fn fence(&mut self, members: Vec<Process>, caller: Caller) {
        let (jobs, ranks) = (&self.jobs, &self.ranks);
        let here = |member: &Process| match member.rank {
            Process::EVERY_RANK => jobs.get(&member.job).map_or(0, |job| job.ranks.len()),
            _ => usize::from(ranks.contains_key(member)),
        };
        let (expected, arrived) = self
            .fences
            .entry(members.clone())
            .or_insert_with(|| (members.iter().map(here).sum(), Vec::new()));
        arrived.push(caller);
        if arrived.len() != *expected {
            return;
        }
        let count = *expected as u32;
        let is_all_here = |member: &Process| match member.rank {
            Process::EVERY_RANK => {
                jobs.get(&member.job).is_some_and(|job| job.ranks.len() == job.size as usize)
            }
            _ => ranks.contains_key(member),
        };
        if members.iter().all(is_all_here) {
            self.release(&members);
        } else {
            self.news.push(Up::Arrived { members, count });
        }
    }

    pub fn release(&mut self, members: &[Process]) {
        for caller in self.fences.remove(members).unwrap_or_default().1 {
            match caller {
                Caller::Pmix(ticket) => self.reply(ticket, &Reply::DONE),
                Caller::Pmi { connection } => self.leave_pmi_barrier(connection),
            }
        }
    }

    /// Has each rank say what it is doing, or says it for those that cannot.
    pub fn survey(&mut self, is_timeout: bool) {
        let running = self.ranks.iter().filter(|(_, rank)| !rank.exited);
        for (process, caller, joins) in
            running.map(|(&process, rank)| (process, rank.caller, rank.joins)).collect::<Vec<_>>()
        {
            let state = match caller {
                Some(Caller::Pmix(ticket)) if !self.keep_mpi => {
                    self.notify(
                        process,
                        ticket,
                        if is_timeout { REPORT_STATE } else { JOB_FAILED },
                        Vec::new(),
                    );
                    continue;
                }
                Some(_) => "between MPI_Init and MPI_Finalize",
                None if joins == 0 => "outside MPI: has not called MPI_Init",
                None => "outside MPI: past MPI_Finalize",
            };
            self.news.push(Up::State { process, state: state.to_owned() });
        }
    }
}
