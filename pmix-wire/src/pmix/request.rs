//! What clients send.

use alloc::string::String;
use alloc::vec::Vec;

use super::reader::Reader;
use super::writer::Writer;
use super::{Format, Info, Key, Proc, Range, Scope, Status, Type};
use crate::Result;

/// The kind of a request, which decides how its reply is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Command(pub u8);

impl Command {
    pub(super) const JOB_INFO: Self = Self(0);
    const ABORT: Self = Self(1);
    const COMMIT: Self = Self(2);
    const FENCE: Self = Self(3);
    pub(super) const GET: Self = Self(4);
    const FINALIZE: Self = Self(5);
    const PUBLISH: Self = Self(6);
    pub(super) const LOOKUP: Self = Self(7);
    const UNPUBLISH: Self = Self(8);
    pub(super) const SPAWN: Self = Self(9);
    pub(super) const CONNECT: Self = Self(10);
    const DISCONNECT: Self = Self(11);
    pub(super) const NOTIFY: Self = Self(12);
    const REGISTER_EVENTS: Self = Self(13);
    const DEREGISTER_EVENTS: Self = Self(14);
    const JOB_CONTROL: Self = Self(18);
}

/// One program of a job to spawn. Its strings are the operating system's, so they are bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct App {
    /// The file to run.
    pub command: Vec<u8>,
    /// Its arguments, starting with its own name.
    pub argv: Vec<Vec<u8>>,
    /// `NAME=value` entries to add to its environment.
    pub environment: Vec<Vec<u8>>,
    /// Its working directory; empty leaves the choice to the launcher.
    pub directory: Vec<u8>,
    /// How many ranks run it.
    pub count: u32,
    /// Directives for this program alone.
    pub infos: Vec<Info>,
}

/// A message from a client. `infos` are directives, and `procs` the processes concerned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants' descriptions cover their fields")]
#[allow(clippy::large_enum_variant, reason = "requests are handled one at a time")]
pub enum Request {
    /// Asks for the description of the client's job.
    JobInfo,
    /// Ends `procs`, or with none the whole job, with the exit status `code`.
    Abort { code: i32, message: String, procs: Vec<Proc> },
    /// Hands the server the client's values.
    Commit(Vec<(Scope, Vec<Info>)>),
    /// Waits until all of `procs` have sent the same.
    Fence { procs: Vec<Proc>, infos: Vec<Info> },
    /// Asks for all that `proc` has committed; `key` is the value that the client is after.
    Get { proc: Proc, infos: Vec<Info>, key: Option<Key> },
    /// The client is ending in good order.
    Finalize,
    /// Publishes names. Infos whose keys start with `pmix.` are directives.
    Publish { uid: u32, infos: Vec<Info> },
    /// Asks for published names.
    Lookup { uid: u32, keys: Vec<Key>, infos: Vec<Info> },
    /// Withdraws published names, or with none all of the client's.
    Unpublish { uid: u32, keys: Vec<Key>, infos: Vec<Info> },
    /// Starts a new job.
    Spawn { infos: Vec<Info>, apps: Vec<App> },
    /// A fence across jobs, after which they share their fate.
    Connect { procs: Vec<Proc>, infos: Vec<Info> },
    /// Undoes a connect.
    Disconnect { procs: Vec<Proc>, infos: Vec<Info> },
    /// Raises the event `code` in `range`.
    Notify { code: Status, range: Range, infos: Vec<Info> },
    /// Subscribes to events, or with no `codes` to all.
    RegisterEvents { codes: Vec<Status>, infos: Vec<Info> },
    /// Unsubscribes. This is the one request that gets no reply.
    DeregisterEvents(Vec<Status>),
    /// Asks the launcher to act on `procs`, such as to delete their files when they end.
    JobControl { procs: Vec<Proc>, infos: Vec<Info> },
    /// Any other command, without its content. Answer it with [`Status::NOT_SUPPORTED`].
    Other(Command),
}

impl Request {
    /// The kind of this request, for [`Reply::decode`](super::Reply::decode).
    pub fn command(&self) -> Command {
        match self {
            Self::JobInfo => Command::JOB_INFO,
            Self::Abort { .. } => Command::ABORT,
            Self::Commit(_) => Command::COMMIT,
            Self::Fence { .. } => Command::FENCE,
            Self::Get { .. } => Command::GET,
            Self::Finalize => Command::FINALIZE,
            Self::Publish { .. } => Command::PUBLISH,
            Self::Lookup { .. } => Command::LOOKUP,
            Self::Unpublish { .. } => Command::UNPUBLISH,
            Self::Spawn { .. } => Command::SPAWN,
            Self::Connect { .. } => Command::CONNECT,
            Self::Disconnect { .. } => Command::DISCONNECT,
            Self::Notify { .. } => Command::NOTIFY,
            Self::RegisterEvents { .. } => Command::REGISTER_EVENTS,
            Self::DeregisterEvents(_) => Command::DEREGISTER_EVENTS,
            Self::JobControl { .. } => Command::JOB_CONTROL,
            Self::Other(command) => *command,
        }
    }

    /// The payload of a frame.
    pub fn encode(&self, format: Format) -> Vec<u8> {
        let mut w = Writer::new(format);
        w.item(Type::COMMAND).byte(self.command().0);
        match self {
            Self::JobInfo | Self::Finalize | Self::Other(_) => {}
            Self::Abort { code, message, procs } => {
                w.status(Status(*code));
                w.item(Type::STRING).string(message);
                w.procs(procs);
            }
            Self::Commit(scopes) => {
                for (scope, values) in scopes {
                    w.item(Type::SCOPE).byte(scope.0);
                    w.enclosed(Type::BUFFER, |w| w.key_values(values));
                }
            }
            Self::Fence { procs, infos }
            | Self::Connect { procs, infos }
            | Self::Disconnect { procs, infos }
            | Self::JobControl { procs, infos } => {
                w.procs(procs);
                w.infos(infos);
            }
            Self::Get { proc, infos, key } => {
                w.item(Type::STRING).string(&proc.namespace);
                w.item(Type::PROC_RANK).unsigned(proc.rank.into());
                w.infos(infos);
                key.iter().for_each(|key| w.item(Type::STRING).string(key));
            }
            Self::Publish { uid, infos } => {
                w.item(Type::UINT32).unsigned((*uid).into());
                w.infos(infos);
            }
            Self::Lookup { uid, keys, infos } | Self::Unpublish { uid, keys, infos } => {
                w.item(Type::UINT32).unsigned((*uid).into());
                w.size(keys.len());
                keys.iter().for_each(|key| w.item(Type::STRING).string(key));
                w.infos(infos);
            }
            Self::Spawn { infos, apps } => {
                w.infos(infos);
                w.list(Type::APP, apps, write_app);
            }
            Self::Notify { code, range, infos } => {
                w.status(*code);
                w.item(Type::DATA_RANGE).byte(range.0);
                w.infos(infos);
            }
            Self::RegisterEvents { codes, infos } => {
                w.list(Type::STATUS, codes, |w, code| w.signed(code.0.into()));
                w.infos(infos);
            }
            Self::DeregisterEvents(codes) => codes.iter().for_each(|code| w.status(*code)),
        }
        w.bytes
    }

    /// Decodes the payload of a frame. Items that later versions append are ignored.
    pub fn decode(payload: &[u8], format: Format) -> Result<Self> {
        let r = &mut Reader::new(payload, format);
        Ok(match Command(r.item(Type::COMMAND)?.byte()?) {
            Command::JOB_INFO => Self::JobInfo,
            Command::ABORT => Self::Abort {
                code: r.status()?.0,
                message: String::from_utf8_lossy(r.item(Type::STRING)?.string()?).into(),
                procs: r.procs()?,
            },
            Command::COMMIT => Self::Commit(r.until_end(|r| {
                let scope = Scope(r.item(Type::SCOPE)?.byte()?);
                Ok((scope, r.enclosed(Type::BUFFER, Reader::key_values)?))
            })?),
            Command::FENCE => Self::Fence { procs: r.procs()?, infos: r.infos()? },
            Command::GET => Self::Get {
                proc: Proc {
                    namespace: r.item(Type::STRING)?.namespace()?,
                    rank: r.item(Type::PROC_RANK)?.unsigned()?,
                },
                infos: r.infos()?,
                key: if r.is_empty() { None } else { Some(r.item(Type::STRING)?.key()?) },
            },
            Command::FINALIZE => Self::Finalize,
            Command::PUBLISH => Self::Publish { uid: uid(r)?, infos: r.infos()? },
            Command::LOOKUP => Self::Lookup { uid: uid(r)?, keys: keys(r)?, infos: r.infos()? },
            Command::UNPUBLISH => {
                Self::Unpublish { uid: uid(r)?, keys: keys(r)?, infos: r.infos()? }
            }
            Command::SPAWN => Self::Spawn { infos: r.infos()?, apps: r.list(Type::APP, read_app)? },
            Command::CONNECT => Self::Connect { procs: r.procs()?, infos: r.infos()? },
            Command::DISCONNECT => Self::Disconnect { procs: r.procs()?, infos: r.infos()? },
            Command::NOTIFY => Self::Notify {
                code: r.status()?,
                range: Range(r.item(Type::DATA_RANGE)?.byte()?),
                infos: r.infos()?,
            },
            Command::REGISTER_EVENTS => Self::RegisterEvents {
                codes: r.list(Type::STATUS, |r| r.signed().map(Status))?,
                infos: r.infos()?,
            },
            Command::DEREGISTER_EVENTS => Self::DeregisterEvents(r.until_end(Reader::status)?),
            Command::JOB_CONTROL => Self::JobControl { procs: r.procs()?, infos: r.infos()? },
            command => Self::Other(command),
        })
    }
}

fn uid(r: &mut Reader) -> Result<u32> {
    r.item(Type::UINT32)?.unsigned()
}

fn keys(r: &mut Reader) -> Result<Vec<Key>> {
    let count = r.size()?;
    r.repeat(count, |r| r.item(Type::STRING)?.key())
}

fn write_app(w: &mut Writer, app: &App) {
    w.string(&app.command);
    for strings in [&app.argv, &app.environment] {
        w.signed(strings.len() as i64);
        strings.iter().for_each(|text| w.string(text));
    }
    if app.directory.is_empty() {
        w.signed(0)
    } else {
        w.string(&app.directory)
    }
    w.signed(app.count.into());
    w.counted_infos(&app.infos);
}

fn read_app(r: &mut Reader) -> Result<App> {
    let strings = |r: &mut Reader| {
        let count = r.signed()?;
        r.repeat(count, |r| Ok(r.string()?.to_vec()))
    };
    Ok(App {
        command: r.string()?.to_vec(),
        argv: strings(r)?,
        environment: strings(r)?,
        directory: r.string()?.to_vec(),
        count: r.signed()?,
        infos: r.counted_infos()?,
    })
}
