//! What servers send.

use alloc::vec::Vec;

use super::reader::Reader;
use super::writer::Writer;
use super::{Command, Format, Info, Key, Namespace, Proc, Range, Status, Type, Value, keys};
use crate::{Error, Result};

/// The description of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobData {
    /// The job.
    pub namespace: Namespace,
    /// Its values, under the names in [`keys`]. Keys repeat.
    pub values: Vec<Info>,
}

impl JobData {
    fn write(&self, w: &mut Writer) {
        w.item(Type::STRING).string(&self.namespace);
        w.key_values(&self.values);
    }

    fn read(r: &mut Reader) -> Result<Self> {
        Ok(Self { namespace: r.item(Type::STRING)?.namespace()?, values: r.key_values()? })
    }
}

/// One rank's part of [`JobData`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RankData {
    /// The rank.
    pub rank: u32,
    /// Its values.
    pub values: Vec<Info>,
}

impl RankData {
    /// The entry of [`JobData`] that holds this, under [`keys::RANK_DATA`].
    pub fn encode(&self, format: Format) -> Info {
        let mut w = Writer::new(format);
        w.item(Type::PROC_RANK).unsigned(self.rank.into());
        w.key_values(&self.values);
        Info::new(keys::RANK_DATA, w.bytes)
    }

    /// Decodes the bytes of such an entry.
    pub fn decode(bytes: &[u8], format: Format) -> Result<Self> {
        let r = &mut Reader::new(bytes, format);
        Ok(Self { rank: r.item(Type::PROC_RANK)?.unsigned()?, values: r.key_values()? })
    }
}

/// What one process has committed, or with a wildcard rank the values of its job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcData {
    /// The process.
    pub proc: Proc,
    /// Its values.
    pub values: Vec<Info>,
}

/// A name that a lookup found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    /// Who published it.
    pub publisher: Proc,
    /// The name.
    pub key: Key,
    /// What it stands for.
    pub value: Value,
}

/// A server's answer to a [`Request`](super::Request).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The failure of any request, or the success of one that returns nothing.
    Status(Status),
    /// Answers `JobInfo`.
    JobInfo(JobData),
    /// Answers `Get`. The key that was asked for may still be missing.
    Data(Vec<ProcData>),
    /// Answers `Lookup`.
    Found(Vec<Published>),
    /// Answers `Spawn` with the new job.
    Spawned(JobData),
    /// Answers `Connect` with the other jobs.
    Connected(Vec<JobData>),
}

impl Reply {
    /// The success of a request that returns nothing.
    pub const DONE: Self = Self::Status(Status::SUCCESS);

    /// The payload of a frame.
    pub fn encode(&self, format: Format) -> Vec<u8> {
        let mut w = Writer::new(format);
        if !matches!(self, Self::Status(_) | Self::JobInfo(_)) {
            w.status(Status::SUCCESS);
        }
        match self {
            Self::Status(status) => w.status(*status),
            Self::JobInfo(job) | Self::Spawned(job) => job.write(&mut w),
            Self::Data(blocks) => {
                for block in blocks {
                    w.enclosed(Type::BYTE_OBJECT, |w| {
                        w.item(Type::PROC).proc(&block.proc);
                        w.key_values(&block.values);
                    });
                }
            }
            Self::Found(names) => w.list(Type::PDATA, names, |w, name| {
                w.proc(&name.publisher);
                w.string(&name.key);
                w.value(&name.value);
            }),
            Self::Connected(jobs) => {
                jobs.iter().for_each(|job| w.enclosed(Type::BYTE_OBJECT, |w| job.write(w)));
            }
        }
        w.bytes
    }

    /// Decodes the payload of the frame that answers `command`.
    pub fn decode(command: Command, payload: &[u8], format: Format) -> Result<Self> {
        let r = &mut Reader::new(payload, format);
        let status = r.status();
        if command == Command::JOB_INFO {
            // Success starts with a string's length, which is never negative.
            return match status {
                Ok(status) if status.0 < 0 => Ok(Self::Status(status)),
                _ => JobData::read(&mut Reader::new(payload, format)).map(Self::JobInfo),
            };
        }
        Ok(match (status?, command) {
            (Status::SUCCESS, Command::GET) => {
                let blocks = r.until_end(|r| r.enclosed(Type::BYTE_OBJECT, read_block))?;
                Self::Data(blocks.into_iter().flatten().collect())
            }
            (Status::SUCCESS, Command::LOOKUP) => Self::Found(r.list(Type::PDATA, |r| {
                Ok(Published { publisher: r.proc()?, key: r.key()?, value: r.value()? })
            })?),
            (Status::SUCCESS, Command::SPAWN) => Self::Spawned(JobData::read(r)?),
            (Status::SUCCESS, Command::CONNECT) => {
                Self::Connected(r.until_end(|r| r.enclosed(Type::BYTE_OBJECT, JobData::read))?)
            }
            (status, _) => Self::Status(status),
        })
    }
}

fn read_block(r: &mut Reader) -> Result<Option<ProcData>> {
    if r.is_empty() {
        return Ok(None);
    }
    Ok(Some(ProcData { proc: r.item(Type::PROC)?.proc()?, values: r.key_values()? }))
}

/// Something that happened, sent unasked under [`EVENT_TAG`](super::EVENT_TAG).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub code: Status,
    /// Who says so.
    pub source: Proc,
    /// The details.
    pub infos: Vec<Info>,
    /// Who else is told.
    pub range: Range,
}

impl Event {
    /// The payload of a frame.
    pub fn encode(&self, format: Format) -> Vec<u8> {
        let mut w = Writer::new(format);
        w.item(Type::COMMAND).byte(Command::NOTIFY.0);
        w.status(self.code);
        w.item(Type::PROC).proc(&self.source);
        w.infos(&self.infos);
        w.item(Type::DATA_RANGE).byte(self.range.0);
        w.bytes
    }

    /// Decodes the payload of a frame.
    pub fn decode(payload: &[u8], format: Format) -> Result<Self> {
        let r = &mut Reader::new(payload, format);
        if r.item(Type::COMMAND)?.byte()? != Command::NOTIFY.0 {
            return Err(Error::Malformed("event"));
        }
        Ok(Self {
            code: r.status()?,
            source: r.item(Type::PROC)?.proc()?,
            infos: r.infos()?,
            // Events that a server kept for a late subscriber have no range.
            range: if r.is_empty() {
                Range::LOCAL
            } else {
                Range(r.item(Type::DATA_RANGE)?.byte()?)
            },
        })
    }
}
