//! The client's side of OpenPMIx.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use itertools::Itertools;
use muster_pmix_wire::pmix::{
    self, App, EVENT_TAG, FIRST_TAG, Format, Frame, Hello, Info, JobStream, Proc, Range, Reply,
    Request, Scope, Status, Value, Welcome, keys,
};
use rustix::process::{getegid, geteuid};

use super::departures::Departures;
use super::describe::Description;
use super::detect::PmixServer;
use super::link::{Deadline, ServerLink, within};
use super::{ATTACH_TIMEOUT, Error, ErrorKind, Event, Job, Result};
use crate::extension::{
    DEPARTED, FAULT_TOLERANCE_KEY, JOB_FAILED, LAUNCHER_KEY, RANK_LEFT, REPORT_STATE, STATE_KEY,
};

/// Marks the tags of requests whose replies nobody waits for.
const UNAWAITED: u32 = 1 << 30;

pub(super) struct Pmix {
    pub link: ServerLink,
    /// Whether the server is Muster's own launcher.
    pub is_muster: bool,
    /// Whether it has said that a rank has ended while idle.
    pub has_rank_left: AtomicBool,
    pub has_job_failed: AtomicBool,
    pub is_fault_tolerant: bool,
    pub departures: Departures,
    identity: Proc,
    format: Format,
    index: u32,
    requests: AtomicU32,
}

impl Pmix {
    pub fn attach(server: &PmixServer) -> Result<(Self, Job)> {
        let address = server.uri.address;
        Self::greet(server)
            .map_err(|it| it.during(format!("attach to the PMIx server at {address}")))
    }

    fn greet(PmixServer { uri, identity, format }: &PmixServer) -> Result<(Self, Job)> {
        let deadline = within(ATTACH_TIMEOUT);
        let socket = TcpStream::connect_timeout(&uri.address, ATTACH_TIMEOUT)?;
        socket.set_nodelay(true)?;
        // macOS ignores `MSG_DONTWAIT` in a send.
        socket.set_nonblocking(true)?;
        let link = ServerLink::new(socket.into());
        let hello = Hello::new(identity.clone(), geteuid().as_raw(), getegid().as_raw(), *format);
        link.send(&hello.encode(), deadline)?;
        let welcome = link.receive(deadline, |bytes| {
            Ok(Welcome::decode(bytes).map(|(welcome, len)| (bytes.drain(..len), welcome).1))
        });
        let who = format_args!("rank {} of job {}", identity.rank, identity.namespace);
        let index = match welcome {
            Ok(Welcome::Accepted { index }) => index,
            Ok(Welcome::Refused(why)) => {
                return Err(Error::other(format!("it refused {who}: {why}")));
            }
            Err(why) => return Err(Error::other(format!("it did not admit {who}: {why}"))),
        };
        let (identity, format) = (identity.clone(), *format);
        let (has_rank_left, has_job_failed, departures, requests) = Default::default();
        let mut pmix = Self {
            link,
            is_muster: false,
            has_rank_left,
            has_job_failed,
            is_fault_tolerant: false,
            departures,
            identity,
            format,
            index,
            requests,
        };

        let description = pmix.describe_job(deadline)?;
        pmix.is_muster = description.has(LAUNCHER_KEY);
        pmix.is_fault_tolerant = description.has(FAULT_TOLERANCE_KEY);
        let mut job = description.into_job(&pmix.identity.namespace)?;
        job.launcher = match pmix.is_muster {
            true => "Muster's mpiexec (PMIx)".into(),
            false => format!("the PMIx server {} (PMIX_SERVER_URI41 is set)", uri.server.namespace),
        };
        Ok((pmix, job))
    }

    fn describe_job(&self, deadline: Deadline) -> Result<Description> {
        let mut description = Description::new(self.identity.rank, self.format);
        let (request, tag) = (Request::JobInfo, self.next_tag());
        self.link.send(&self.frame(&request, tag), deadline)?;
        let reply = match self.receive_job(tag, &mut description, deadline)? {
            Some(payload) => self.decode(&request, &payload),
            None => return Ok(description),
        };
        let reply = match reply {
            // libpmix cannot describe a job that was registered without data for each rank.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.call(&self.get_request(Proc::WILDCARD, keys::JOB_SIZE)?, deadline)
            }
            reply => reply,
        };
        let values = match reply? {
            Reply::JobInfo(job) => job.values,
            Reply::Data(blocks) => blocks.into_iter().flat_map(|block| block.values).collect(),
            _ => Vec::new(),
        };
        values.into_iter().for_each(|info| description.add(info));
        Ok(description)
    }

    /// libpmix describes every rank to every rank, in megabytes, so the values go to `description` as
    /// they arrive. A reply that is not read in this way, such as a failure, is returned whole.
    fn receive_job(
        &self,
        tag: u32,
        description: &mut Description,
        deadline: Deadline,
    ) -> Result<Option<Vec<u8>>> {
        let begun = self.link.receive(deadline, |bytes| {
            loop {
                if let Some((stream, len)) = JobStream::begin(bytes, tag, self.format)? {
                    bytes.drain(..len);
                    return Ok(Some(Ok(stream)));
                }
                match self.take(bytes, Some(tag))? {
                    Some(Arrival::Reply(payload)) => return Ok(Some(Err(payload))),
                    Some(Arrival::StateQuery) => {}
                    None => return Ok(None),
                }
            }
        })?;
        let mut stream = match begun {
            Ok(stream) => stream,
            Err(payload) => return Ok(Some(payload)),
        };
        while !stream.is_finished() {
            self.link.receive(within(ATTACH_TIMEOUT), |bytes| {
                let len = stream.decode(bytes, |info| description.add(info))?;
                bytes.drain(..len);
                Ok((len > 0).then_some(()))
            })?;
        }
        Ok(None)
    }

    pub fn commit(&self, values: Vec<(String, Vec<u8>)>) -> Result<()> {
        let values = values.into_iter().map(|(key, value)| Info::with_key(&key, value));
        self.call(&Request::Commit(vec![(Scope::GLOBAL, values.try_collect()?)]), None).map(drop)
    }

    /// Commits `values` and waits for the whole job.
    pub fn fence(&self, values: Vec<(String, Vec<u8>)>) -> Result<()> {
        // Sent together, the two would cost 40 ms: libpmix holds a reply until the last is acknowledged.
        self.commit(values)?;
        // A rank fetches only what it needs, but Slurm 22.05 waits for other nodes only to collect.
        let infos = Vec::from_iter((!self.is_muster).then(|| Info::new(keys::COLLECT_DATA, true)));
        let procs = vec![self.identity.with_rank(Proc::WILDCARD)];
        self.call(&Request::Fence { procs, infos }, None).map(drop)
    }

    pub fn get(&self, rank: u32, key: &str, deadline: Deadline) -> Result<Vec<u8>> {
        value_in(self.call(&self.get_request(rank, key)?, deadline)?, rank, key)
    }

    /// Sends all requests before it waits for a reply.
    pub fn get_each(&self, ranks: &[u32], key: &str) -> Vec<Result<Vec<u8>>> {
        let ask = |&rank| {
            let (request, tag) = (self.get_request(rank, key)?, self.next_tag());
            self.link.send(&self.frame(&request, tag), None).map(|()| (rank, request, tag))
        };
        let asked: Vec<Result<_>> = ranks.iter().map(ask).collect();
        let answer = |(rank, request, tag)| value_in(self.reply(&request, tag, None)?, rank, key);
        asked.into_iter().map(|asked| asked.and_then(answer)).collect()
    }

    fn get_request(&self, rank: u32, key: &str) -> Result<Request> {
        let proc = self.identity.with_rank(rank);
        Ok(Request::Get { proc, infos: Vec::new(), key: Some(pmix_key(key)?) })
    }

    /// Fails only if the launcher cannot be told. It may kill the rank rather than answer.
    pub fn abort(&self, code: i32, message: &str, deadline: Deadline) -> Result<()> {
        let request = Request::Abort { code, message: message.into(), procs: Vec::new() };
        let tag = self.next_tag();
        self.link.send(&self.frame(&request, tag), deadline)?;
        let _ = self.reply(&request, tag, deadline);
        Ok(())
    }

    pub fn finalize(&self, deadline: Deadline) -> Result<()> {
        self.call(&Request::Finalize, deadline).map(drop)
    }

    pub fn spawn(&self, apps: Vec<App>) -> Result<()> {
        if let Reply::Spawned(job) = self.call(&Request::Spawn { infos: Vec::new(), apps }, None)? {
            self.departures.note_spawn(&job.namespace);
        }
        Ok(())
    }

    pub fn publish(&self, name: &str, value: &str) -> Result<()> {
        let infos = vec![Info::with_key(name, value)?, session_range()];
        self.call(&Request::Publish { uid: geteuid().as_raw(), infos }, None).map(drop)
    }

    pub fn look_up(&self, name: &str) -> Result<String> {
        let (keys, infos) = (vec![pmix_key(name)?], vec![session_range()]);
        match self.call(&Request::Lookup { uid: geteuid().as_raw(), keys, infos }, None)? {
            Reply::Found(names) => names.into_iter().find_map(|name| match name.value {
                Value::String(value) => Some(value),
                _ => None,
            }),
            _ => None,
        }
        .ok_or_else(not_found)
    }

    pub fn unpublish(&self, name: &str) -> Result<()> {
        // PRRTE reports success for a name that it does not know.
        self.look_up(name)?;
        let (keys, infos) = (vec![pmix_key(name)?], vec![session_range()]);
        self.call(&Request::Unpublish { uid: geteuid().as_raw(), keys, infos }, None).map(drop)
    }

    pub fn poll_event(&self) -> Result<Option<Event>> {
        let asked = self.link.poll(|bytes| self.take(bytes, None))?;
        Ok(asked.map(|_| Event::ReportState))
    }

    pub fn report(&self, key: &str, text: &str, deadline: Deadline) -> Result<()> {
        let infos = vec![Info::with_key(key, text)?];
        let request = Request::Notify { code: REPORT_STATE, range: Range::LAUNCHER, infos };
        self.link.send(&self.frame(&request, self.next_tag() | UNAWAITED), deadline)
    }

    fn call(&self, request: &Request, deadline: Deadline) -> Result<Reply> {
        let tag = self.next_tag();
        self.link.send(&self.frame(request, tag), deadline)?;
        self.reply(request, tag, deadline)
    }

    fn next_tag(&self) -> u32 {
        FIRST_TAG + self.requests.fetch_add(1, Ordering::Relaxed) % (UNAWAITED - FIRST_TAG)
    }

    fn frame(&self, request: &Request, tag: u32) -> Vec<u8> {
        Frame { index: self.index, tag, payload: &request.encode(self.format) }.encode()
    }

    fn reply(&self, request: &Request, tag: u32, deadline: Deadline) -> Result<Reply> {
        let payload = loop {
            match self.link.receive(deadline, |bytes| self.take(bytes, Some(tag)))? {
                Arrival::Reply(payload) => break payload,
                Arrival::StateQuery => self.report(STATE_KEY, activity(request), deadline)?,
            }
        };
        self.decode(request, &payload)
    }

    fn decode(&self, request: &Request, payload: &[u8]) -> Result<Reply> {
        match Reply::decode(request.command(), payload, self.format)? {
            Reply::Status(status) if status != Status::SUCCESS => Err(status.into()),
            reply => Ok(reply),
        }
    }

    /// Removes a query or else the reply with the tag `wanted`, and all that nobody wants. Events
    /// behind the reply go too: they have been read, so the socket would wake nobody for them.
    fn take(&self, bytes: &mut Vec<u8>, wanted: Option<u32>) -> Result<Option<Arrival>> {
        let (mut start, mut reply) = (0, None);
        while let Some((frame, len)) = Frame::decode(&bytes[start..])? {
            let arrival = match frame.tag {
                FIRST_TAG..UNAWAITED => {
                    if Some(frame.tag) == wanted && reply.is_none() {
                        reply = Some((start..start + len, frame.payload.to_vec()));
                    }
                    start += len;
                    continue;
                }
                EVENT_TAG => {
                    let event = pmix::Event::decode(frame.payload, self.format).ok();
                    let code = event.as_ref().map(|it| it.code);
                    if let Some(event) = event.filter(|it| it.code == DEPARTED) {
                        self.departures.add(&event.infos);
                    }
                    self.has_rank_left.fetch_or(code == Some(RANK_LEFT), Ordering::Relaxed);
                    self.has_job_failed.fetch_or(code == Some(JOB_FAILED), Ordering::Relaxed);
                    (code == Some(REPORT_STATE)).then_some(Arrival::StateQuery)
                }
                _ => None,
            };
            bytes.drain(start..start + len);
            if arrival.is_some() {
                return Ok(arrival);
            }
        }
        Ok(reply.map(|(place, payload)| {
            bytes.drain(place);
            Arrival::Reply(payload)
        }))
    }
}

enum Arrival {
    Reply(Vec<u8>),
    StateQuery,
}

fn value_in(reply: Reply, rank: u32, key: &str) -> Result<Vec<u8>> {
    let Reply::Data(blocks) = reply else { return Err(not_found()) };
    let mut blocks = blocks.iter().filter(|block| block.proc.rank == rank);
    let value = blocks.find_map(|block| Info::find(&block.values, key)?.as_bytes());
    value.map(Vec::from).ok_or_else(not_found)
}

fn activity(request: &Request) -> &'static str {
    match request {
        Request::Fence { .. } | Request::Commit(_) => "waits for the other ranks to start MPI",
        Request::Spawn { .. } => "waits for the launcher to spawn processes",
        _ => "waits for an answer from the launcher",
    }
}

fn pmix_key(key: &str) -> Result<pmix::Key> {
    Ok(Info::with_key(key, false)?.key)
}

fn session_range() -> Info {
    Info::new(keys::RANGE, Range::SESSION)
}

fn not_found() -> Error {
    Status::NOT_FOUND.into()
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let kind = match status {
            Status::NOT_FOUND => ErrorKind::NotFound,
            Status::NOT_SUPPORTED => ErrorKind::Unsupported,
            _ => ErrorKind::Other,
        };
        Self::new(kind, status)
    }
}
