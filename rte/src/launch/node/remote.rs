//! Gets for ranks of other nodes. A key is fetched for all of a node's ranks at once, and the
//! relays on the way cache it until the job's next fence.

use std::collections::HashMap;

use muster_pmix_wire::pmi::parse_mapping;
use muster_pmix_wire::pmix::{Info, Key, ProcData, Reply, Status};

use super::server::Server;
use crate::extension::PRESENCE_KEY;
use crate::launch::message::{Process, Query, Ticket, Up, Values};

struct Get {
    process: Process,
    ticket: Ticket,
    /// The request to send to the rank's own node, should the fetch lack its value.
    direct: Up,
}

#[derive(Default)]
pub struct RemoteGets {
    /// For each job, every rank's node. Parsed on first use.
    node_ids: HashMap<u32, Vec<u32>>,
    waiting: HashMap<Query, Vec<Get>>,
}

impl Server {
    pub fn get_remote(&mut self, process: Process, key: Option<Key>, ticket: Ticket, direct: Up) {
        let Some(query) = key.and_then(|key| self.query(process, &key)) else {
            return self.news.push(direct);
        };
        let waiting = self.remote_gets.waiting.entry(query.clone()).or_default();
        waiting.push(Get { process, ticket, direct });
        if waiting.len() == 1 {
            self.news.push(Up::Fetch { query });
        }
    }

    fn query(&mut self, process: Process, key: &str) -> Option<Query> {
        // A rank's presence changes without a fence.
        let job = self.jobs.get(&process.job).filter(|_| key != PRESENCE_KEY)?;
        let parse = || parse_mapping(&job.mapping, job.size).unwrap_or_default();
        let node_ids = self.remote_gets.node_ids.entry(process.job).or_insert_with(parse);
        let node_id = *node_ids.get(process.rank as usize)?;
        Some(Query { job: process.job, node_id, key: key.to_owned() })
    }

    /// Answers at once, with the byte strings that this node's ranks have committed so far.
    pub fn answer_fetch(&mut self, query: Query) {
        let [first, last] = [0, Process::EVERY_RANK].map(|rank| Process { job: query.job, rank });
        let values = self.ranks.range(first..last).filter_map(|(process, rank)| {
            let value = Info::find(rank.values.as_ref()?, &query.key)?;
            Some((process.rank, value.as_bytes()?.to_vec()))
        });
        let values = Values::new(values.collect());
        self.news.push(Up::Fetched { query, values });
    }

    pub fn fetched(&mut self, query: &Query, values: &Values) {
        for get in self.remote_gets.waiting.remove(query).unwrap_or_default() {
            let value = values.get(&get.process.rank);
            match value.and_then(|value| Info::with_key(&query.key, value.clone()).ok()) {
                Some(info) => {
                    let proc = self.session.proc(get.process);
                    self.reply(
                        get.ticket,
                        &Reply::Data(vec![ProcData { proc, values: vec![info] }]),
                    );
                }
                // The rank's node may be lost, and would never answer.
                None if self.departures.is_some() => {
                    self.reply(get.ticket, &Reply::Status(Status::NOT_FOUND));
                }
                None => self.news.push(get.direct),
            }
        }
    }
}
