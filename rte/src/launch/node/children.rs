//! Starts, signals and reaps a node's ranks.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader, Write};
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::rc::{Rc, Weak};

use itertools::Itertools;
use muster_pmix_wire::pmix;
use rustix::process::{Pid, Rlimit, Signal, WaitOptions};

use super::binding::{self, OpenMp};
use super::format::Format;
use super::output::{OutputFile, Source};
use super::program::{Refusal, Resolved};
use crate::launch::message::{Ending, Launch, Process, Setup, Stream, Text};
use crate::launch::placement::{Binding, Memory};
use crate::launch::topology::Topology;
use crate::os::{self, Descendants};

/// What the node holds for itself, and for the rank that it is starting.
const OWN_DESCRIPTORS: usize = 20;
/// Soft-RoCE has no queue for many more than the least, nor Mellanox's cards for more than the most.
const FABRIC_PEERS: (u32, u32) = (64, 16_000);

struct Queued {
    process: Process,
    program: Rc<Resolved>,
    size: u32,
    local_rank: usize,
    local_size: usize,
    input: Option<Stdio>,
    binding: Rc<Binding>,
    cpus: Option<Topology>,
}

/// What the node must watch for a new rank.
pub struct Started {
    pub sources: Vec<Source>,
    pub pmi_socket: Option<OwnedFd>,
    /// It is the last of its job on this node.
    pub is_last: bool,
}

pub struct Children {
    setup: Setup,
    server_uri: String,
    descriptor_limit: Rlimit,
    descendants: Descendants,
    queued: VecDeque<Queued>,
    /// Ranks that have not been reaped, so their process groups' ids are still theirs.
    running: HashMap<Pid, (Process, Pid)>,
    /// Output files that have been emptied already, and may be shared.
    opened: HashMap<PathBuf, Weak<File>>,
    /// The streams' pipes, while ranks that have to share them are being started.
    shared: [Option<File>; 2],
    killed: bool,
    has_lost_any: bool,
    /// The last look found any child at all.
    any_left: bool,
}

impl Children {
    pub fn new(setup: Setup, server: SocketAddrV4) -> io::Result<Children> {
        let name = pmix::Proc::new(&setup.session.name(), setup.node).map_err(io::Error::other)?;
        Ok(Children {
            setup,
            server_uri: pmix::ServerUri { server: name, address: server.into() }.to_string(),
            descriptor_limit: os::raise_descriptor_limit(),
            descendants: Descendants::new()?,
            queued: VecDeque::new(),
            running: HashMap::new(),
            opened: HashMap::new(),
            shared: Default::default(),
            killed: false,
            has_lost_any: false,
            any_left: false,
        })
    }

    /// The line that tells a singleton its namespace and its server.
    pub fn contact(&self, job: u32) -> String {
        format!("{} {}\n", self.setup.session.namespace(job), self.server_uri)
    }

    /// Without an `input` pipe, the rank that reads standard input gets this process's.
    pub fn queue(&mut self, launch: &Launch, mut input: Option<PipeReader>) -> Result<(), Refusal> {
        let mut programs = HashMap::new();
        let counts = launch.ranks.iter().map(|&(_, index)| index).counts();
        for (&index, &count) in counts.iter().sorted() {
            let program = Resolved::new(&launch.programs[index as usize], &self.setup)?;
            let openmp = OpenMp::of(&program.environment, count == 1);
            programs.insert(index, (Rc::new(program), openmp));
        }
        let rank =
            |&(number, index): &(u32, u32)| binding::Rank { number, openmp: programs[&index].1 };
        let ranks: Vec<_> = launch.ranks.iter().map(rank).collect();
        let earlier = self.running.len() + self.queued.len();
        let cpus = binding::cpus_of(&ranks, earlier, &launch.binding, Topology::here)
            .map_err(|reason| Refusal { status: 1, reason })?;
        let binding = Rc::new(launch.binding.clone());
        for (local_rank, (&(rank, index), cpus)) in launch.ranks.iter().zip(cpus).enumerate() {
            self.queued.push_back(Queued {
                process: Process { job: launch.job, rank },
                program: Rc::clone(&programs[&index].0),
                binding: Rc::clone(&binding),
                cpus: cpus.filter(|_| os::CAN_BIND),
                size: launch.size,
                local_rank,
                local_size: launch.ranks.len(),
                input: (launch.input_rank == Some(rank))
                    .then(|| input.take().map_or_else(Stdio::inherit, Stdio::from)),
            });
        }
        Ok(())
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn start_next(&mut self) -> Option<(Process, Result<Started, Refusal>)> {
        let Some(rank) = self.queued.pop_front() else {
            self.shared = Default::default();
            return None;
        };
        Some((rank.process, self.start(rank)))
    }

    fn start(&mut self, rank: Queued) -> Result<Started, Refusal> {
        let program = &rank.program;
        let mut command = Command::new(&program.file);
        command.arg0(&*program.command[0]).args(program.command[1..].iter().map(|word| &word.0));
        command
            .current_dir(&program.directory)
            .env_clear()
            .envs(self.fabric_peers(&rank))
            .envs(&program.environment)
            .envs(self.identity(&rank));

        let mut sources = Vec::new();
        let out = self.sink(rank.process, Stream::Out, &mut sources)?;
        let mut error = match self.setup.presentation.merge {
            true => out.try_clone()?,
            false => self.sink(rank.process, Stream::Error, &mut sources)?,
        };
        if let Some(policy) = &rank.binding.memory {
            let (Memory::Bind(ranges) | Memory::Interleave(ranges)) = policy;
            let domains = ranges.iter().flat_map(|&(first, last)| first as usize..=last as usize);
            os::bind_memory(&mut command, domains, matches!(policy, Memory::Interleave(_)))
                .map_err(|error| Refusal { status: 1, reason: error.to_string() })?;
        }
        if let Some(cpus) = &rank.cpus {
            os::bind_to_cpus(&mut command, &cpus.numbers());
        }
        if rank.binding.report {
            let place =
                rank.cpus.map_or("not bound".to_owned(), |cpus| format!("bound to CPUs {cpus}"));
            writeln!(
                error,
                "mpiexec: rank {} on {} is {place}",
                rank.process.rank, self.setup.host
            )?;
        }
        command.stdin(rank.input.unwrap_or_else(Stdio::null)).stdout(out).stderr(error);

        let pmi_sockets = self.setup.keep_mpi.then(UnixStream::pair).transpose()?;
        let descriptor = pmi_sockets.as_ref().map(|(_, theirs)| theirs.as_raw_fd());
        if let Some(descriptor) = descriptor {
            // MPICH will not choose between PMI and PMIx by itself.
            command.env("PMI_FD", descriptor.to_string()).env("MPIR_CVAR_PMI_VERSION", "1");
            // Open MPI spins without yielding, unless its launcher says this.
            let is_crowded = rank.local_size > crate::cpus::usable();
            command.envs(is_crowded.then_some(("OMPI_MCA_mpi_oversubscribe", "1")));
        }
        let group = self.descendants.new_group(&mut command)?;
        os::prepare_rank(&mut command, self.descriptor_limit, descriptor);
        let child = command.spawn().map_err(|error| {
            group.inspect(|&group| self.descendants.release(group));
            program.refusal(&error)
        })?;
        let pid = Pid::from_child(&child);
        self.running.insert(pid, (rank.process, group.unwrap_or(pid)));
        Ok(Started {
            sources,
            pmi_socket: pmi_sockets.map(|(ours, _)| ours.into()),
            is_last: rank.local_rank + 1 == rank.local_size,
        })
    }

    /// How many peers libfabric's queues are made for. Only the environment can tell it, and the user's value wins.
    fn fabric_peers(&self, rank: &Queued) -> Option<(&'static str, String)> {
        // The other half is for the processes of other jobs.
        let peers = rank.size.saturating_mul(2).clamp(FABRIC_PEERS.0, FABRIC_PEERS.1);
        (!self.setup.keep_mpi).then(|| ("FI_UNIVERSE_SIZE", peers.to_string()))
    }

    /// The variables by which PMIx finds us, and those that scripts read under either peer.
    fn identity(&self, rank: &Queued) -> impl Iterator<Item = (&'static str, String)> {
        let groups: [(&[&str], String); 9] = [
            (&["PMIX_RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"], rank.process.rank.to_string()),
            (&["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"], rank.size.to_string()),
            (
                &["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_NODE_RANK"],
                rank.local_rank.to_string(),
            ),
            (&["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE"], rank.local_size.to_string()),
            (&["PMIX_NAMESPACE"], self.setup.session.namespace(rank.process.job)),
            (&["PMIX_SERVER_URI41"], self.server_uri.clone()),
            (&["PMIX_HOSTNAME"], self.setup.host.clone()),
            (&["PMIX_SECURITY_MODE"], pmix::SECURITY.to_owned()),
            (&["PMIX_GDS_MODULE"], pmix::STORE.to_owned()),
        ];
        groups
            .into_iter()
            .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.clone())))
    }

    /// What the rank writes this stream to: a file, or something whose other end joins `sources`.
    fn sink(
        &mut self,
        process: Process,
        stream: Stream,
        sources: &mut Vec<Source>,
    ) -> Result<File, Refusal> {
        let presentation = &self.setup.presentation;
        let (label, pattern, name) = match stream {
            Stream::Out => (&presentation.out_label, &presentation.out_file, "stdout"),
            Stream::Error => (&presentation.error_label, &presentation.error_file, "stderr"),
        };
        if presentation.only_rank.is_some_and(|rank| rank != process.rank) {
            return Ok(File::options().write(true).open("/dev/null")?);
        }
        let mut format = Format {
            label: label.as_ref().map(|label| self.expand(label, process)).unwrap_or_default(),
            timestamp: presentation.timestamp,
            xml: presentation.xml.then_some((name, process.rank)),
        };
        if format.timestamp && label.is_none() {
            format.label = format!("<{name}>: ").into();
        }
        let wants_terminal = presentation.terminal && stream == Stream::Out && pattern.is_none();
        let (is_copied, mut file) = (presentation.copy, None);
        if let Some(pattern) = pattern.clone() {
            let opened = self.open(&pattern, process)?;
            // Ranks that share a file write through us, so that their lines stay whole.
            let is_own = pattern.to_string_lossy().contains("%r") || self.lacks_descriptors();
            if is_own && !is_copied && format.is_plain() {
                return Ok(opened.try_clone()?);
            }
            file = Some(OutputFile { file: opened, is_copied, node: self.setup.node });
        }
        let may_share = format.is_plain() && file.is_none();
        if let Some(shared) = self.shared[stream as usize].as_ref().filter(|_| may_share) {
            return Ok(shared.try_clone()?);
        }
        let (ours, theirs) = match wants_terminal.then(os::pseudo_terminal).and_then(Result::ok) {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        sources.push(Source::new(ours, stream, format, file));
        let theirs = File::from(theirs);
        if may_share && self.lacks_descriptors() {
            self.shared[stream as usize] = Some(theirs.try_clone()?);
        }
        Ok(theirs)
    }

    /// An output file, which is emptied only for the first rank that writes to it.
    fn open(&mut self, pattern: &Text, process: Process) -> Result<Rc<File>, Refusal> {
        let path = PathBuf::from(OsStr::from_bytes(&self.expand(pattern, process)));
        let known = self.opened.get(&path);
        if let Some(file) = known.and_then(Weak::upgrade) {
            return Ok(file);
        }
        let file = (path.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| if known.is_none() { File::create(&path).map(drop) } else { Ok(()) })
            .and_then(|()| File::options().append(true).open(&path))
            .map(Rc::new)
            .map_err(|error| {
                Refusal::of(format_args!("cannot write {}", path.display()), &error)
            })?;
        self.opened.insert(path, Rc::downgrade(&file));
        Ok(file)
    }

    /// Whether the limit forbids a connection and two pipes for each rank. With shared pipes, only
    /// lines that are written at once stay whole, but the job runs.
    fn lacks_descriptors(&self) -> bool {
        let needed = 3 * (self.running.len() + self.queued.len() + 1) + OWN_DESCRIPTORS;
        self.descriptor_limit.maximum.is_some_and(|limit| limit < needed as u64)
    }

    fn expand(&self, pattern: &Text, process: Process) -> Vec<u8> {
        let mut pieces = pattern.as_bytes().split(|&byte| byte == b'%');
        let mut text = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let (value, rest) = match piece {
                [b'r', rest @ ..] => (process.rank.to_string(), rest),
                [b'g', rest @ ..] => ((process.job + 1).to_string(), rest),
                [b'h', rest @ ..] => (self.setup.host.clone(), rest),
                _ => ("%".to_owned(), piece),
            };
            text.extend([value.as_bytes(), rest].concat());
        }
        text
    }

    pub fn signal(&self, signal: i32) {
        if let Some(signal) = Signal::from_named_raw(signal) {
            self.running
                .values()
                .for_each(|&(_, group)| _ = rustix::process::kill_process_group(group, signal));
        }
    }

    pub fn withdraw(&mut self, job: u32) {
        self.queued.retain(|rank| rank.process.job != job);
        for (_, (_, group)) in self.running.extract_if(|_, (process, _)| process.job == job) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }

    pub fn kill(&mut self) {
        self.killed = true;
        self.queued.clear();
        self.signal(libc::SIGKILL);
    }

    /// The ranks that have ended, other than by our own hand, each with its process group.
    pub fn reap(&mut self) -> Vec<(Process, Pid, Ending)> {
        let mut ended = Vec::new();
        loop {
            let child = rustix::process::wait(WaitOptions::NOHANG);
            self.any_left = child.is_ok();
            let Ok(Some((pid, status))) = child else { return ended };
            let ending = match status.terminating_signal() {
                Some(signal) => Ending::Signal { signal },
                None => Ending::Status { status: status.exit_status().unwrap_or(1) as u8 },
            };
            let was_us = self.killed && ending == Ending::Signal { signal: libc::SIGKILL };
            let Some((process, group)) = self.running.remove(&pid) else {
                self.descendants.forget(pid);
                continue;
            };
            self.has_lost_any |= ending != Ending::Status { status: 0 };
            if !self.killed {
                self.descendants.release(group);
            }
            ended.extend((!was_us).then_some((process, group, ending)));
        }
    }

    /// Whether a rank has ended in a way that may have left a file.
    pub fn has_lost_any(&self) -> bool {
        self.has_lost_any
    }

    /// Kills what the ranks have left running. True once no descendant is left.
    pub fn sweep(&mut self) -> bool {
        if self.any_left {
            self.descendants.kill();
        }
        !self.any_left
    }
}
