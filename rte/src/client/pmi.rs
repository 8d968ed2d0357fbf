//! The client's side of PMI-1 and PMI-2, which differ in little but their words.

use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use muster_pmix_wire::pmi::{MAPPING_KEY, MAX_RANKS, Message, Version, parse_mapping};

use super::detect::PmiServer;
use super::link::{Deadline, ServerLink, lock_by, within};
use super::{ATTACH_TIMEOUT, Error, ErrorKind, Job, Result};

/// The longest value of PMI-2, which has no way to ask.
const PMI2_MAX_VALUE: usize = 1024;
/// Room in a value for its terminator and for the mark that says whether more follows.
const VALUE_OVERHEAD: usize = 2;

pub(super) struct Pmi {
    pub link: ServerLink,
    /// Replies carry no tags, so requests take turns.
    turn: Mutex<()>,
    version: Version,
    rank: u32,
    store: String,
    max_value: usize,
}

pub(super) fn is_socket(descriptor: RawFd) -> bool {
    let (mut kind, mut len) = (0i32, size_of::<i32>() as libc::socklen_t);
    // SAFETY: the call accepts any number, and writes at most `len` bytes.
    unsafe {
        libc::getsockopt(
            descriptor,
            libc::SOL_SOCKET,
            libc::SO_TYPE,
            (&raw mut kind).cast(),
            &mut len,
        ) == 0
    }
}

/// Copies the inherited descriptor, which nothing here owns, and keeps it from child programs.
fn adopt(descriptor: RawFd) -> Result<OwnedFd> {
    // SAFETY: both calls accept any number, and the copy is a new descriptor that only we know.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        match libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 3) {
            -1 => Err(std::io::Error::last_os_error().into()),
            copy => Ok(OwnedFd::from_raw_fd(copy)),
        }
    }
}

impl Pmi {
    pub fn attach(server: &PmiServer) -> Result<(Self, Job)> {
        let name = if server.version == Version::One { "PMI-1" } else { "PMI-2" };
        let action = format_args!("attach to the {name} server at PMI_FD={}", server.descriptor);
        let (pmi, mut job) = Self::greet(server).map_err(|error| error.during(action))?;
        job.launcher = format!("a {name} server (PMI_FD is set)");
        Ok((pmi, job))
    }

    fn greet(server: &PmiServer) -> Result<(Self, Job)> {
        let &PmiServer { descriptor, version, rank, size, .. } = server;
        if rank >= size || size as usize > MAX_RANKS {
            return Err(Error::other(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
        }
        let deadline = within(ATTACH_TIMEOUT);
        let mut pmi = Self {
            link: ServerLink::new(adopt(descriptor)?),
            turn: Mutex::new(()),
            version: Version::One,
            rank,
            store: String::new(),
            max_value: PMI2_MAX_VALUE,
        };
        let (major, minor) = if version == Version::One { (1, 1) } else { (2, 0) };
        let init = Message::new("init").with("pmi_version", major).with("pmi_subversion", minor);
        let reply = pmi.call(&init, deadline)?;
        if number(&reply, "pmi_version").is_some_and(|offered| offered != major) {
            return Err(Error::other("it speaks another version"));
        }
        pmi.version = version;

        let mut job = Job { rank, size, universe_size: size, ..Job::alone() };
        let ask = |pmi: &Self, command| pmi.call(&Message::new(command), deadline);
        let mapping = if version == Version::One {
            let maxes = ask(&pmi, "get_maxes")?;
            pmi.max_value = number(&maxes, "vallen_max").map_or(PMI2_MAX_VALUE, |max| max as usize);
            pmi.store = text(&ask(&pmi, "get_my_kvsname")?, "kvsname")?;
            job.app_number = number(&ask(&pmi, "get_appnum")?, "appnum").unwrap_or(0);
            let universe = number(&ask(&pmi, "get_universe_size")?, "size");
            job.universe_size = universe.unwrap_or(size).max(size);
            pmi.get_text(MAPPING_KEY, deadline)
        } else {
            let init = Message::new("fullinit").with("pmijobid", &server.job_id);
            let reply =
                pmi.call(&init.with("pmirank", rank).with("threaded", "FALSE"), deadline)?;
            job.app_number = number(&reply, "appnum").unwrap_or(0);
            pmi.store = text(&ask(&pmi, "job-getid")?, "jobid")?;
            let request = Message::new("info-getjobattr").with("key", MAPPING_KEY);
            pmi.call(&request, deadline).and_then(|reply| text(&reply, "value"))
        };
        job.namespace.clone_from(&pmi.store);
        job.node_of = mapping.ok().and_then(|it| parse_mapping(&it, size).ok()).unwrap_or_default();
        Ok((pmi, job))
    }

    /// Values go as hex in numbered pieces. Each starts with `+` if another follows, else `.`.
    pub fn fence(&self, values: Vec<(String, Vec<u8>)>) -> Result<()> {
        let piece_len = (self.max_value.saturating_sub(VALUE_OVERHEAD) / 2).max(1);
        for (key, value) in values {
            let mut rest = value.as_slice();
            for index in 0.. {
                let piece;
                (piece, rest) = rest.split_at(piece_len.min(rest.len()));
                let text =
                    format!("{}{}", if rest.is_empty() { '.' } else { '+' }, hex::encode(piece));
                let put = match self.version {
                    Version::One => Message::new("put").with("kvsname", &self.store),
                    Version::Two => Message::new("kvs-put"),
                };
                let put = put.with("key", piece_key(self.rank, &key, index)).with("value", text);
                self.call(&put, None)?;
                if rest.is_empty() {
                    break;
                }
            }
        }
        self.call(&self.either("barrier_in", "kvs-fence"), None).map(drop)
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let mut value = Vec::new();
        for index in 0.. {
            let text = self.get_text(&piece_key(rank, key, index), None)?;
            let (mark, piece) = text.split_at_checked(1).unwrap_or_default();
            value.extend(hex::decode(piece).map_err(Error::other)?);
            if mark != "+" {
                break;
            }
        }
        Ok(value)
    }

    fn get_text(&self, key: &str, deadline: Deadline) -> Result<String> {
        let get = match self.version {
            Version::One => Message::new("get").with("kvsname", &self.store),
            Version::Two => Message::new("kvs-get").with("jobid", &self.store).with("srcid", -1),
        };
        text(&self.find(&get.with("key", key), deadline)?, "value")
    }

    /// There is no reply: the launcher ends the job, or hangs up.
    pub fn abort(&self, code: i32, deadline: Deadline) -> Result<()> {
        let abort = match self.version {
            Version::One => Message::new("abort").with("exitcode", code),
            Version::Two => Message::new("abort").with("isworld", "TRUE").with("msg", "MPI_Abort"),
        };
        self.link.send(&abort.encode(self.version), deadline)?;
        let _ = self.link.receive(deadline, |_| Ok(None::<()>));
        Ok(())
    }

    pub fn finalize(&self, deadline: Deadline) -> Result<()> {
        self.call(&Message::new("finalize"), deadline).map(drop)
    }

    pub fn publish(&self, name: &str, value: &str) -> Result<()> {
        let request = self.about_name("publish_name", "name-publish", name, Some(value));
        self.call(&request, None).map(drop)
    }

    pub fn look_up(&self, name: &str) -> Result<String> {
        let reply = self.find(&self.about_name("lookup_name", "name-lookup", name, None), None)?;
        let value = text(&reply, "port").or_else(|_| text(&reply, "value"))?;
        String::from_utf8(hex::decode(value).map_err(Error::other)?).map_err(Error::other)
    }

    pub fn unpublish(&self, name: &str) -> Result<()> {
        self.find(&self.about_name("unpublish_name", "name-unpublish", name, None), None).map(drop)
    }

    fn about_name(&self, one: &str, two: &str, name: &str, value: Option<&str>) -> Message {
        let field = if self.version == Version::One { "service" } else { "name" };
        let mut request = self.either(one, two).with(field, hex::encode(name));
        if let Some(value) = value {
            request = request.with("port", hex::encode(value));
        }
        if self.version == Version::Two { request.with("infokeycount", 0) } else { request }
    }

    fn either(&self, one: &str, two: &str) -> Message {
        Message::new(if self.version == Version::One { one } else { two })
    }

    fn call(&self, request: &Message, deadline: Deadline) -> Result<Message> {
        self.exchange(request, ErrorKind::Other, deadline)
    }

    /// A call whose refusal means that there is no such key.
    fn find(&self, request: &Message, deadline: Deadline) -> Result<Message> {
        self.exchange(request, ErrorKind::NotFound, deadline)
    }

    fn exchange(
        &self,
        request: &Message,
        refusal: ErrorKind,
        deadline: Deadline,
    ) -> Result<Message> {
        let _turn = lock_by(&self.turn, deadline)?;
        self.link.send(&request.encode(self.version), deadline)?;
        let reply = self.link.receive(deadline, |bytes| {
            let decoded = Message::decode(bytes, self.version)?;
            Ok(decoded.map(|(reply, len)| (bytes.drain(..len), reply).1))
        })?;
        if reply.succeeded() && reply.get("found") != Some("FALSE") {
            return Ok(reply);
        }
        let reason = reply.get("msg").or(reply.get("errmsg")).unwrap_or("no reason given");
        Err(Error::new(refusal, format!("it refused `{}`: {reason}", request.command)))
    }
}

fn piece_key(rank: u32, key: &str, index: u32) -> String {
    format!("{key}-{rank}-{index}")
}

/// `None` also for the -1 with which servers say that they do not know.
fn number(reply: &Message, name: &str) -> Option<u32> {
    reply.get(name)?.parse().ok()
}

fn text(reply: &Message, name: &str) -> Result<String> {
    let missing = || Error::new(ErrorKind::NotFound, format!("`{}` has no {name}", reply.command));
    reply.get(name).map(String::from).ok_or_else(missing)
}
