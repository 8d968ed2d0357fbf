//! What ranks ask of the whole job: gets that no cache answers, names and spawns.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use muster_pmix_wire::pmix::{
    App, Info, JobData, Key, Published, Reply, Request, Status, Value, keys,
};

use super::Head;
use crate::extension::{HOST_FILE_KEY, SEARCH_PATH_KEY};
use crate::launch::hosts;
use crate::launch::message::{Down, Process, Ticket, assignment};
use crate::launch::options::Segment;

#[derive(Default)]
pub struct Services {
    names: HashMap<Key, (Process, Value)>,
}

impl Services {
    fn publish(&mut self, from: Process, mut infos: Vec<Info>) -> Status {
        infos.retain(|info| !info.key.starts_with("pmix."));
        if infos.iter().any(|info| self.names.contains_key(&info.key)) {
            return Status::DUPLICATE_KEY;
        }
        self.names.extend(infos.into_iter().map(|info| (info.key, (from, info.value))));
        Status::SUCCESS
    }

    fn unpublish(&mut self, from: Process, keys: &[Key]) -> Status {
        if keys.is_empty() {
            self.names.retain(|_, (publisher, _)| *publisher != from);
        }
        let removed = keys.iter().filter_map(|key| self.names.remove(key)).count();
        if removed == keys.len() { Status::SUCCESS } else { Status::NOT_FOUND }
    }
}

impl Head {
    pub(super) fn answer(&mut self, ticket: Ticket, from: Process, payload: Vec<u8>) {
        let reply = match Request::decode(&payload, ticket.format()) {
            Ok(Request::Get { proc, .. }) => {
                match self.session.process(&proc).and_then(|process| self.node_of(process)) {
                    Some(node) => return self.nodes.send(Down::Request { node, ticket, payload }),
                    None => Reply::Status(Status::NOT_FOUND),
                }
            }
            Ok(Request::Publish { infos, .. }) => Reply::Status(self.services.publish(from, infos)),
            Ok(Request::Unpublish { keys, .. }) => {
                Reply::Status(self.services.unpublish(from, &keys))
            }
            Ok(Request::Lookup { keys, .. }) => {
                let find = |key: Key| {
                    let (publisher, value) = self.services.names.get(&key)?;
                    Some(Published {
                        publisher: self.session.proc(*publisher),
                        key,
                        value: value.clone(),
                    })
                };
                let found: Vec<_> = keys.into_iter().filter_map(find).collect();
                if found.is_empty() {
                    Reply::Status(Status::NOT_FOUND)
                } else {
                    Reply::Found(found)
                }
            }
            Ok(Request::Spawn { infos, apps }) => match self.spawn(ticket, &infos, &apps) {
                Ok(()) => return,
                Err(status) => Reply::Status(status),
            },
            _ => Reply::Status(Status::NOT_SUPPORTED),
        };
        self.reply(ticket, &reply);
    }

    pub(super) fn reply(&mut self, ticket: Ticket, reply: &Reply) {
        self.nodes.send(Down::Reply { ticket, payload: reply.encode(ticket.format()) });
    }

    fn spawn(&mut self, ticket: Ticket, infos: &[Info], apps: &[App]) -> Result<(), Status> {
        if self.verdict.has_failed() {
            return Err(Status::FAILED_TO_LAUNCH);
        }
        let segments = apps.iter().map(|app| segment(app, infos)).collect::<Option<Vec<_>>>();
        let segments =
            segments.filter(|segments| !segments.is_empty()).ok_or(Status::BAD_PARAMETER)?;
        let placed = self
            .plan
            .place(self.jobs.len() as u32, &segments)
            .map_err(|_| Status::FAILED_TO_MAP)?;
        self.start(placed, Some(ticket));
        Ok(())
    }

    pub(super) fn announce_spawned(&mut self, job: u32, ticket: Ticket) {
        let namespace = self.session.proc(Process { job, rank: 0 }).namespace;
        let values = vec![Info::new(keys::JOB_SIZE, self.jobs[job as usize].node_of.len() as u32)];
        self.reply(ticket, &Reply::Spawned(JobData { namespace, values }));
    }
}

fn segment(app: &App, job_infos: &[Info]) -> Option<Segment> {
    let directive =
        |key| Info::find(&app.infos, key).or(Info::find(job_infos, key)).and_then(Value::as_str);
    let hosts = match (directive(keys::HOST), directive(HOST_FILE_KEY)) {
        (Some(list), _) => hosts::parse_list(list).ok()?,
        (None, Some(file)) => hosts::read_file(file.as_ref()).ok()?,
        (None, None) => Vec::new(),
    };
    let own_directory =
        Some(OsStr::from_bytes(&app.directory)).filter(|directory| !directory.is_empty());
    let directories = own_directory.into_iter().chain(directive("pmix.wdir").map(OsStr::new));
    Some(Segment {
        command: [&app.command]
            .into_iter()
            .chain(app.argv.iter().skip(1))
            .map(|word| OsStr::from_bytes(word).into())
            .collect(),
        count: Some(Some(app.count).filter(|&count| count > 0)?),
        hosts,
        placement: crate::launch::options::spawn_placement(directive).ok()?,
        directory: Some(directories.collect::<std::path::PathBuf>())
            .filter(|directory| !directory.as_os_str().is_empty()),
        search_path: directive(SEARCH_PATH_KEY).map(Into::into),
        variables: app
            .environment
            .iter()
            .filter_map(|entry| assignment(OsStr::from_bytes(entry)))
            .collect(),
    })
}
