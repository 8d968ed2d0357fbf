//! Starts, signals and reaps a node's ranks.

use std::collections::{HashMap, HashSet, VecDeque};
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
use std::rc::Rc;

use muster_pmix_wire::pmix;
use rustix::process::{Pid, Rlimit, Signal, WaitOptions};

use super::binding;
use super::output::Source;
use super::program::{Refusal, Resolved};
use crate::launch::message::{Ending, Launch, Process, Setup, Stream, Text};
use crate::launch::os::{self, Inheritance, Tripwire};
use crate::launch::ranges;

/// What the node holds for itself, and for the rank that it is starting.
const OWN_DESCRIPTORS: usize = 20;

struct Queued {
    process: Process,
    program: Rc<Resolved>,
    size: u32,
    local_rank: usize,
    local_size: usize,
    input: Option<Stdio>,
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
    allowed_cpus: Vec<usize>,
    tripwire: Tripwire,
    queued: VecDeque<Queued>,
    /// Ranks that have not been reaped, so their ids still name their process groups.
    running: HashMap<Pid, Process>,
    /// Output files that have been emptied already, and may be shared.
    opened: HashSet<PathBuf>,
    /// The streams' pipes, while ranks that have to share them are being started.
    shared: [Option<File>; 2],
    killed: bool,
    /// The last look found any child at all.
    any_left: bool,
}

impl Children {
    pub fn new(setup: Setup, server: SocketAddrV4) -> io::Result<Children> {
        os::adopt_orphans();
        let name = pmix::Proc::new(&setup.session.name(), setup.node).map_err(io::Error::other)?;
        Ok(Children {
            setup,
            server_uri: pmix::ServerUri { server: name, address: server.into() }.to_string(),
            descriptor_limit: os::raise_descriptor_limit(),
            allowed_cpus: crate::cpus::allowed(),
            tripwire: Tripwire::new()?,
            queued: VecDeque::new(),
            running: HashMap::new(),
            opened: HashSet::new(),
            shared: Default::default(),
            killed: false,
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
        for (local_rank, &(rank, index)) in launch.ranks.iter().enumerate() {
            let program = match programs.get(&index) {
                Some(program) => Rc::clone(program),
                None => Rc::new(Resolved::new(&launch.programs[index as usize], &self.setup)?),
            };
            programs.insert(index, Rc::clone(&program));
            self.queued.push_back(Queued {
                process: Process { job: launch.job, rank },
                program,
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
            .envs(&program.environment)
            .envs(self.identity(&rank));

        let mut sources = Vec::new();
        let out = self.sink(rank.process, Stream::Out, &mut sources)?;
        let mut error = self.sink(rank.process, Stream::Error, &mut sources)?;
        let cpus = self.cpus(&rank);
        if self.setup.binding.report {
            let place = cpus.as_ref().map_or("not bound".to_owned(), |cpus| {
                format!("bound to CPUs {}", ranges(cpus.iter().map(|&cpu| cpu as u32)))
            });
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
        os::prepare_rank(
            &mut command,
            &self.tripwire,
            Inheritance { descriptor_limit: self.descriptor_limit, cpus, descriptor },
        );
        let child = command.spawn().map_err(|error| program.refusal(&error))?;
        self.running.insert(Pid::from_child(&child), rank.process);
        Ok(Started {
            sources,
            pmi_socket: pmi_sockets.map(|(ours, _)| ours.into()),
            is_last: rank.local_rank + 1 == rank.local_size,
        })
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

    fn cpus(&self, rank: &Queued) -> Option<Vec<usize>> {
        // Spawned jobs would land on their parents' cores.
        (rank.process.job == 0).then(|| {
            binding::cpus_of(
                rank.local_rank,
                self.setup.binding,
                &self.allowed_cpus,
                &binding::part_of,
            )
        })?
    }

    /// What the rank writes this stream to: a file, or something whose other end joins `sources`.
    fn sink(
        &mut self,
        process: Process,
        stream: Stream,
        sources: &mut Vec<Source>,
    ) -> Result<File, Refusal> {
        let presentation = &self.setup.presentation;
        let (label, file) = match stream {
            Stream::Out => (&presentation.out_label, &presentation.out_file),
            Stream::Error => (&presentation.error_label, &presentation.error_file),
        };
        if let Some(pattern) = file {
            let path = PathBuf::from(OsStr::from_bytes(&self.expand(pattern, process)));
            let is_new = self.opened.insert(path.clone());
            return (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| if is_new { File::create(&path).map(drop) } else { Ok(()) })
                .and_then(|()| File::options().append(true).open(&path))
                .map_err(|error| {
                    Refusal::of(format_args!("cannot write {}", path.display()), &error)
                });
        }
        if let Some(shared) = &self.shared[stream as usize] {
            return Ok(shared.try_clone()?);
        }
        let terminal = (presentation.terminal && stream == Stream::Out)
            .then(os::pseudo_terminal)
            .and_then(Result::ok);
        let (ours, theirs) = match terminal {
            Some(ends) => ends,
            None => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        sources.push(Source::new(
            ours,
            stream,
            label.as_ref().map(|label| self.expand(label, process)).unwrap_or_default(),
        ));
        let theirs = File::from(theirs);
        if label.is_none() && self.lacks_descriptors() {
            self.shared[stream as usize] = Some(theirs.try_clone()?);
        }
        Ok(theirs)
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
                .keys()
                .for_each(|&group| _ = rustix::process::kill_process_group(group, signal));
        }
    }

    pub fn withdraw(&mut self, job: u32) {
        self.queued.retain(|rank| rank.process.job != job);
        for (group, _) in self.running.extract_if(|_, process| process.job == job) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }

    pub fn kill(&mut self) {
        self.killed = true;
        self.queued.clear();
        self.signal(libc::SIGKILL);
    }

    /// The ranks that have ended, other than by our own hand.
    pub fn reap(&mut self) -> Vec<(Process, Ending)> {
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
            ended.extend(
                self.running.remove(&pid).filter(|_| !was_us).map(|process| (process, ending)),
            );
        }
    }

    /// Kills what left its rank's process group. True once no descendant is left.
    pub fn sweep(&mut self) -> bool {
        if self.any_left {
            os::kill_children();
        }
        !self.any_left
    }
}
