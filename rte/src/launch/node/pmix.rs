//! Answers PMIx requests.

use std::path::Path;

use itertools::Itertools;
use muster_pmix_wire::pmix::{
    EVENT_TAG, Event, Format, Frame, Info, JobData, Key, Proc, ProcData, Range, RankData, Reply,
    Request, Status, Value, keys,
};

use super::server::{Caller, Server};
use crate::extension::{
    FAULT_TOLERANCE_KEY, LAUNCHER_KEY, NODE_MAP_KEY, REPORT_STATE, STACK_KEY, STATE_KEY,
};
use crate::launch::message::{Process, Ticket, Up};

impl Server {
    pub fn answer_pmix(&mut self, from: Process, ticket: Ticket, payload: &[u8]) {
        let Ok(request) = Request::decode(payload, ticket.format()) else {
            return self.reply(ticket, &Reply::Status(Status::UNPACK_FAILURE));
        };
        let refer_to_head = || Up::Request { ticket, from, payload: payload.to_vec() };
        let reply = match request {
            Request::JobInfo => {
                self.job_data(from, ticket.format()).map_or(NOT_FOUND, Reply::JobInfo)
            }
            Request::Abort { code, message, .. } => {
                return self.abort(from, code, message, Some(ticket));
            }
            Request::Commit(scopes) => {
                self.commit(from, scopes.into_iter().flat_map(|(_, values)| values).collect());
                self.note_initialized(from, ticket);
                Reply::DONE
            }
            Request::Fence { procs, .. } | Request::Disconnect { procs, .. } => {
                match self.members(from, &procs) {
                    Some(members) => return self.fence(members, Caller::Pmix(ticket)),
                    None => Reply::Status(Status::BAD_PARAMETER),
                }
            }
            Request::Get { proc, infos, key } => match self.session.process(&proc) {
                // All standard keys that we know came with the job's data.
                Some(_) if key.as_ref().is_some_and(|key| key.starts_with("pmix.")) => NOT_FOUND,
                Some(process) if self.ranks.contains_key(&process) => {
                    return self.get(process, ticket, &infos, key);
                }
                Some(process) => return self.get_remote(process, key, ticket, refer_to_head()),
                None => NOT_FOUND,
            },
            Request::Finalize => {
                self.report_finalized(from);
                self.dismiss(from);
                Reply::DONE
            }
            Request::Publish { .. } | Request::Lookup { .. } | Request::Unpublish { .. } => {
                return self.news.push(refer_to_head());
            }
            Request::Spawn { .. } if !self.keep_mpi => return self.news.push(refer_to_head()),
            Request::Notify { code, infos, .. } => {
                let text = |key| {
                    let value = Info::find(&infos, key).filter(|_| code == REPORT_STATE);
                    value.and_then(Value::as_str).map(str::to_owned)
                };
                self.news.extend(text(STATE_KEY).map(|state| Up::State { process: from, state }));
                self.news.extend(text(STACK_KEY).map(|text| Up::Stack { process: from, text }));
                Reply::DONE
            }
            Request::RegisterEvents { .. } => Reply::DONE,
            Request::DeregisterEvents(_) => return,
            Request::JobControl { infos, .. } => {
                match Info::find(&infos, keys::REGISTER_CLEANUP).and_then(Value::as_str) {
                    Some(files) => {
                        self.files.extend(files.split(',').map(Into::into));
                        Reply::DONE
                    }
                    None => Reply::Status(Status::NOT_SUPPORTED),
                }
            }
            Request::Spawn { .. } | Request::Connect { .. } | Request::Other(_) => {
                Reply::Status(Status::NOT_SUPPORTED)
            }
        };
        self.reply(ticket, &reply);
    }

    /// Serves a get that a rank on another node sent.
    pub fn answer_remote_get(&mut self, ticket: Ticket, payload: &[u8]) {
        if let Ok(Request::Get { proc, infos, key }) = Request::decode(payload, ticket.format())
            && let Some(process) = self.session.process(&proc)
        {
            self.get(process, ticket, &infos, key);
        }
    }

    pub fn reply(&mut self, ticket: Ticket, reply: &Reply) {
        self.deliver(ticket, reply.encode(ticket.format()));
    }

    pub fn deliver(&mut self, ticket: Ticket, payload: Vec<u8>) {
        if ticket.node == self.node {
            let frame = Frame { index: ticket.connection, tag: ticket.tag, payload: &payload };
            self.replies.push((ticket.connection, frame.encode()));
        } else {
            self.news.push(Up::Reply { ticket, payload });
        }
    }

    pub fn notify(&mut self, process: Process, ticket: Ticket, code: Status, infos: Vec<Info>) {
        let event = Event { code, source: self.session.proc(process), infos, range: Range::LOCAL };
        self.deliver(Ticket { tag: EVENT_TAG, ..ticket }, event.encode(ticket.format()));
    }

    pub fn commit(&mut self, process: Process, new: Vec<Info>) {
        let Some(rank) = self.ranks.get_mut(&process) else { return };
        let newest_first = new.into_iter().rev().chain(rank.values.take().unwrap_or_default());
        rank.values = Some(newest_first.unique_by(|info| info.key.to_string()).collect());
        for (ticket, key) in std::mem::take(&mut rank.gets) {
            self.get(process, ticket, &[], key);
        }
    }

    fn get(&mut self, process: Process, ticket: Ticket, directives: &[Info], key: Option<Key>) {
        let Some(rank) = self.ranks.get_mut(&process) else {
            return self.reply(ticket, &NOT_FOUND);
        };
        let reply = match &rank.values {
            Some(values) if key.as_ref().is_none_or(|key| Info::find(values, key).is_some()) => {
                Reply::Data(vec![ProcData {
                    proc: self.session.proc(process),
                    values: values.clone(),
                }])
            }
            None if !Info::find(directives, keys::IMMEDIATE).is_some_and(Value::is_true) => {
                return rank.gets.push((ticket, key));
            }
            _ => NOT_FOUND,
        };
        self.reply(ticket, &reply);
    }

    /// The processes of a fence in one canonical form, if the caller is among them.
    fn members(&self, from: Process, procs: &[Proc]) -> Option<Vec<Process>> {
        let own_job = Process { job: from.job, rank: Process::EVERY_RANK };
        let mut members =
            procs.iter().map(|proc| self.session.process(proc)).collect::<Option<Vec<_>>>()?;
        if members.is_empty() {
            members.push(own_job);
        }
        members.sort();
        members.dedup();
        (members.contains(&own_job) || members.contains(&from)).then_some(members)
    }

    /// What a rank is told at start. Its size follows this node's ranks, not the job's.
    fn job_data(&self, process: Process, format: Format) -> Option<JobData> {
        let job = self.jobs.get(&process.job)?;
        let local_rank = job.ranks.binary_search_by_key(&process.rank, |&(rank, _)| rank).ok()?;
        let host = Info::new(keys::HOST_NAME, self.host.as_str());
        let node_id = Info::new(keys::NODE_ID, job.node_id);
        let own = |index: usize| {
            let program = Info::new(keys::APP_NUMBER, job.ranks[index].1);
            let places =
                [keys::LOCAL_RANK, keys::NODE_RANK].map(|key| Info::new(key, index as u16));
            [program, host.clone(), node_id.clone()].into_iter().chain(places).collect::<Vec<_>>()
        };
        let node = vec![
            host.clone(),
            node_id.clone(),
            Info::new(keys::LOCAL_SIZE, job.ranks.len() as u32),
            Info::new(keys::LOCAL_PEERS, job.ranks.iter().map(|(rank, _)| rank).join(",")),
        ];
        let session = vec![
            Info::new(keys::SESSION_ID, 0_u32),
            Info::new(keys::NODE_COUNT, job.session_nodes),
        ];
        let mut values = vec![
            Info::new(keys::JOB_SIZE, job.size),
            Info::new(keys::UNIVERSE_SIZE, job.universe),
            Info::new(keys::SESSION_ARRAY, session),
            Info::new(keys::NODE_ARRAY, node),
            Info::new(NODE_MAP_KEY, job.mapping.as_str()),
            Info::new(LAUNCHER_KEY, env!("CARGO_PKG_VERSION")),
        ];
        values.extend(self.departures.as_ref().map(|_| Info::new(FAULT_TOLERANCE_KEY, true)));
        if let Some(scratch) = self.scratch.as_deref().and_then(Path::to_str) {
            values.extend(["pmix.tmpdir", "pmix.nsdir"].map(|key| Info::new(key, scratch)));
            values.push(Info::new("pmix.tdir.rmclean", true));
        }
        if self.keep_mpi {
            let ranks = job.ranks.iter().enumerate();
            values.extend(
                ranks.map(|(index, &(rank, _))| {
                    RankData { rank, values: own(index) }.encode(format)
                }),
            );
        } else {
            values.extend(own(local_rank));
        }
        Some(JobData { namespace: self.session.proc(process).namespace, values })
    }
}

const NOT_FOUND: Reply = Reply::Status(Status::NOT_FOUND);
