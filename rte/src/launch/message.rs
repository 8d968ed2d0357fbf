//! The messages that travel down and up the tree of daemons.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};
use muster_pmix_wire::pmix::{Format, Proc};

use super::agent::Agent;
use crate::extension::{Departure, job_number};

/// An argument, variable or path: any bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text(pub OsString);

impl<T: Into<OsString>> From<T> for Text {
    fn from(text: T) -> Self {
        Text(text.into())
    }
}

impl std::ops::Deref for Text {
    type Target = OsStr;

    fn deref(&self) -> &OsStr {
        &self.0
    }
}

impl BorshSerialize for Text {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        self.as_bytes().serialize(out)
    }
}

impl BorshDeserialize for Text {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        Ok(Text(OsString::from_vec(Vec::deserialize_reader(input)?)))
    }
}

/// Later entries override earlier ones.
pub type Variables = Vec<(Text, Text)>;

/// Splits `NAME=VALUE`.
pub fn assignment(text: &OsStr) -> Option<(Text, Text)> {
    let bytes = text.as_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=')?;
    Some((
        OsStr::from_bytes(&bytes[..equals]).into(),
        OsStr::from_bytes(&bytes[equals + 1..]).into(),
    ))
}

/// One rank. The job on the command line is number 0, and spawned jobs follow it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub struct Process {
    pub job: u32,
    pub rank: u32,
}

impl Process {
    /// In a list of members, the rank that stands for the whole job.
    pub const EVERY_RANK: u32 = Proc::WILDCARD;
}

/// Names one run of mpiexec, and through it the PMIx namespaces of its jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Session {
    id: u64,
    /// Where the system does not tell whose a socket is, a rank proves itself by knowing its namespace.
    /// The id is no secret, since job numbers go to anyone who connects to a rank.
    password: Option<u64>,
}

impl Session {
    pub fn new() -> std::io::Result<Self> {
        let password = (!crate::os::TELLS_SOCKET_OWNERS).then(getrandom::u64).transpose()?;
        Ok(Self { id: getrandom::u64()?, password })
    }

    pub fn name(self) -> String {
        let password = self.password.map(|password| format!("-{password:016x}"));
        format!("muster-{:016x}{}", self.id, password.unwrap_or_default())
    }

    pub fn namespace(self, job: u32) -> String {
        format!("{}@{}", self.name(), job + 1)
    }

    /// The number by which ranks know a job.
    pub fn job_number(self, job: u32) -> u64 {
        job_number(&self.namespace(job)).expect("our namespaces have numbers")
    }

    pub fn death(self, process: Process) -> Departure {
        Departure::Died { job: self.job_number(process.job), rank: process.rank }
    }

    pub fn proc(self, process: Process) -> Proc {
        Proc::new(&self.namespace(process.job), process.rank).expect("our namespaces are short")
    }

    /// The process that PMIx knows by this name, if its namespace is of this session.
    pub fn process(self, proc: &Proc) -> Option<Process> {
        let (name, number) = proc.namespace.split_once('@')?;
        let job = number.parse::<u32>().ok().filter(|_| name == self.name())?.checked_sub(1)?;
        Some(Process { job, rank: proc.rank })
    }
}

/// Where the reply to a rank's request goes, and in which encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Ticket {
    pub node: u32,
    pub connection: u32,
    pub tag: u32,
    pub described: bool,
}

impl Ticket {
    pub fn format(self) -> Format {
        if self.described { Format::Described } else { Format::Plain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Stream {
    Out,
    Error,
}

impl Stream {
    pub const BOTH: [Stream; 2] = [Stream::Out, Stream::Error];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Ending {
    Status { status: u8 },
    Signal { signal: i32 },
}

/// How the ranks' output is presented. The patterns take `%r`, `%g` and `%h`.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Presentation {
    pub out_label: Option<Text>,
    pub error_label: Option<Text>,
    pub out_file: Option<Text>,
    pub error_file: Option<Text>,
    /// The output ends up on a terminal, so ranks should not buffer whole blocks of it.
    pub terminal: bool,
    /// Errors go where the output does.
    pub merge: bool,
    /// What goes to files is shown too.
    pub copy: bool,
    pub timestamp: bool,
    pub xml: bool,
    /// The other ranks' output is dropped.
    pub only_rank: Option<u32>,
}

/// What holds for a node through all jobs.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Setup {
    pub session: Session,
    pub node: u32,
    pub host: String,
    /// Whether ranks start from the node's own environment.
    pub inherit: bool,
    pub variables: Variables,
    pub keep_mpi: bool,
    /// Jobs go on when ranks die.
    pub is_fault_tolerant: bool,
    pub presentation: Presentation,
    /// For a node on another host, how many beats of silence mean that a link is lost.
    pub timeout: Option<u32>,
    pub agent: Agent,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Program {
    pub command: Vec<Text>,
    pub directory: Text,
    /// Whether a host that lacks the directory may use its own default instead.
    pub directory_optional: bool,
    /// Where mpiexec was started.
    pub origin: Text,
    /// Folders searched before `PATH`.
    pub search_path: Option<Text>,
    pub variables: Variables,
}

/// One node's share of a job.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Launch {
    pub job: u32,
    pub size: u32,
    pub universe: u32,
    /// How many hosts a spawned job could be placed on.
    pub session_nodes: u32,
    /// Every rank's node, in the notation of `PMI_process_mapping`.
    pub mapping: String,
    /// This node's number in the mapping.
    pub node_id: u32,
    /// None at all for a singleton, which is running already.
    pub programs: Vec<Program>,
    /// This node's ranks in ascending order, each with the index of its program.
    pub ranks: Vec<(u32, u32)>,
    pub binding: super::placement::Binding,
    pub input_rank: Option<u32>,
}

/// A daemon to start, and who starts it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Branch {
    pub node: u32,
    pub parent: u32,
    pub host: String,
}

/// Asks what the ranks of one node have committed under a key. `node_id` is as in [`Launch`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Query {
    pub job: u32,
    pub node_id: u32,
    pub key: String,
}

/// The answer to a [`Query`], by rank.
pub type Values = Rc<BTreeMap<u32, Vec<u8>>>;

/// The end of a rank, which had called `MPI_Init` `joins` times.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Exit {
    pub process: Process,
    pub ending: Ending,
    pub joins: u32,
}

/// From a parent to a child. What names no node is for the whole subtree.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Down {
    Setup {
        setup: Box<Setup>,
    },
    /// Starts more daemons. Each is listed after its parent.
    Grow {
        branches: Vec<Branch>,
    },
    /// A job's shares, by node. What they have in common is taken out of them, and sent once.
    Launch {
        mapping: String,
        programs: Vec<Program>,
        shares: Vec<(u32, Launch)>,
    },
    /// Kills what there is of a spawned job that could not start as a whole.
    Withdraw {
        job: u32,
    },
    /// Standard input; empty at its end.
    Input {
        node: u32,
        bytes: Vec<u8>,
    },
    /// This much of the subtree's output has left the head.
    Written {
        stream: Stream,
        bytes: u32,
    },
    Fetch {
        query: Query,
    },
    Fetched {
        query: Query,
        values: Values,
    },
    /// A get that no cache can answer, for one of this node's ranks.
    Request {
        node: u32,
        ticket: Ticket,
        payload: Vec<u8>,
    },
    Reply {
        ticket: Ticket,
        payload: Vec<u8>,
    },
    /// Ends a fence.
    Release {
        members: Vec<Process>,
    },
    /// Asks what each rank is doing: at a timeout, or before the ranks of a profiled job are killed.
    Survey {
        is_timeout: bool,
    },
    /// Passes on the first [`Up::Left`].
    Left {
        job: u32,
        joins: u32,
    },
    /// For all ranks of a fault-tolerant session.
    Departed {
        departures: Vec<Departure>,
    },
    Signal {
        signal: i32,
    },
    Beat,
    /// Every rank has ended.
    Finish,
    Kill,
}

/// From a child to its parent.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Up {
    /// Answers a [`Down::Grow`]: each of its daemons runs, or has been reported unreachable.
    Grown,
    /// Daemons that their parent could not start. The head tries them itself.
    Unreachable {
        nodes: Vec<u32>,
    },
    /// A daemon has lost the first of these, its child, and with it the child's subtree.
    Lost {
        nodes: Vec<u32>,
        reason: String,
    },
    /// The subtree has started all its ranks of the job.
    Started {
        job: u32,
    },
    CannotStart {
        node: u32,
        job: u32,
        status: u8,
        reason: String,
    },
    Output {
        stream: Stream,
        bytes: Vec<u8>,
    },
    InputTaken,
    /// A rank has begun `MPI_Init`, for the `times`th time: a script may run several programs.
    Joined {
        job: u32,
        times: u32,
    },
    /// The subtree's `count` members are all in a fence.
    Arrived {
        members: Vec<Process>,
        count: u32,
    },
    Fetch {
        query: Query,
    },
    Fetched {
        query: Query,
        values: Values,
    },
    /// A PMIx request that the node cannot answer alone.
    Request {
        ticket: Ticket,
        from: Process,
        payload: Vec<u8>,
    },
    Reply {
        ticket: Ticket,
        payload: Vec<u8>,
    },
    /// The head answers the ticket, so that the rank's peers cannot report its end first.
    Aborted {
        process: Process,
        code: i32,
        message: String,
        ticket: Option<Ticket>,
    },
    /// A rank's connection closed before it finalized.
    Vanished {
        process: Process,
    },
    /// The same for a rank that was idle, which is no fault. It had joined so many times.
    Left {
        job: u32,
        joins: u32,
    },
    /// In a fault-tolerant session: the same for a rank that was through `MPI_Init`. Its own node's
    /// ranks have been told.
    Died {
        process: Process,
    },
    /// In such a session: all the node's ranks of the job are through `MPI_Init`.
    Initialized {
        job: u32,
        node: u32,
    },
    /// In such a session: a rank that has joined so many times has finalized.
    Finalized {
        job: u32,
        joins: u32,
    },
    Exited {
        exits: Vec<Exit>,
    },
    State {
        process: Process,
        state: String,
    },
    /// The stack of a rank that has crashed or timed out. An empty one says that it will follow.
    Stack {
        process: Process,
        text: String,
    },
    /// The node cannot go on.
    Broken {
        node: u32,
        reason: String,
    },
    /// The node itself was told to stop.
    Interrupted {
        signal: i32,
    },
    Beat,
    /// The subtree has no process left, and has sent all output.
    Done,
}
