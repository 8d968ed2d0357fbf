//! Starts the nodes, and keeps the head's end of their links.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use mio::{Registry, Token};
use muster_session::clock;
use rustix::process::{Pid, Signal, WaitOptions};

use super::plan::{LOCAL, Plan};
use crate::launch::link::{BEAT, DaemonLink};
use crate::launch::message::{Down, Session, Setup, Text, Up};
use crate::launch::options::Starter;
use crate::launch::pipe::Pipe;
use crate::launch::{node, os};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// Logging in may take this many times as long as a running node may be silent.
const START_FACTOR: u32 = 4;

/// The node on this host. It is forked before the head has threads or other descriptors.
pub struct LocalNode {
    pid: Pid,
    socket: UnixStream,
}

impl LocalNode {
    pub fn fork() -> io::Result<LocalNode> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut ours = Some(ours);
        let pid = os::fork(|| {
            ours = None;
            node::serve_socket(theirs.into())
        })?;
        Ok(LocalNode { pid, socket: ours.expect("only the child closes this end") })
    }
}

struct Node {
    link: DaemonLink,
    /// The ssh or srun that leads to it.
    agent: Option<(Child, String)>,
    has_spoken: bool,
}

pub struct Nodes {
    session: Session,
    local: Pid,
    /// Those that have been started and are not done.
    open: BTreeMap<u32, Node>,
    /// The agents of nodes that are done.
    leaving: Vec<Child>,
    timeout: u32,
    next_beat: Instant,
}

impl Nodes {
    pub fn new(
        registry: &Registry,
        local: LocalNode,
        plan: &Plan,
        session: Session,
    ) -> io::Result<Nodes> {
        let timeout = plan.options.remote.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let timeout = timeout.div_duration_f64(BEAT).ceil() as u32;
        let mut nodes = Nodes {
            session,
            local: local.pid,
            open: BTreeMap::new(),
            leaving: Vec::new(),
            timeout,
            next_beat: clock::now() + BEAT,
        };
        nodes.add(registry, plan, LOCAL, local.socket, None)?;
        Ok(nodes)
    }

    /// Starts the node, unless it runs already.
    pub fn ensure(&mut self, registry: &Registry, plan: &Plan, node: u32) -> Result<(), String> {
        if self.open.contains_key(&node) {
            return Ok(());
        }
        let mut command =
            agent(plan, &plan.hosts[node as usize]).map_err(|error| error.to_string())?;
        let name = command.get_program().to_string_lossy().into_owned();
        let mut start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let theirs = OwnedFd::from(theirs);
            // In a group of its own, so that Ctrl-C leaves it to carry the signal to the ranks.
            let child =
                command.stdin(theirs.try_clone()?).stdout(theirs).process_group(0).spawn()?;
            self.add(registry, plan, node, ours, Some((child, name.clone())))
        };
        start().map_err(|error: io::Error| format!("cannot run {name}: {error}"))
    }

    fn add(
        &mut self,
        registry: &Registry,
        plan: &Plan,
        node: u32,
        socket: UnixStream,
        agent: Option<(Child, String)>,
    ) -> io::Result<()> {
        let (options, is_remote) = (&plan.options, agent.is_some());
        let forwarded = std::env::vars_os()
            .filter(|(name, _)| is_remote && !options.clean_environment && travels(name));
        let setup = Setup {
            session: self.session,
            node,
            host: plan.hosts[node as usize].clone(),
            inherit: is_remote || !options.clean_environment,
            variables: forwarded
                .map(|(name, value)| (Text(name), Text(value)))
                .chain(options.variables.clone())
                .collect(),
            keep_mpi: options.keep_mpi,
            binding: options.binding,
            presentation: options.presentation.clone(),
            timeout: is_remote.then_some(self.timeout),
        };
        let mut link = DaemonLink::new(Pipe::new(socket.into(), None));
        link.pipe.watch(registry, Token(node as usize))?;
        link.send(&Down::Setup { setup: Box::new(setup) });
        self.open.insert(node, Node { link, agent, has_spoken: false });
        Ok(())
    }

    pub fn send(&mut self, node: u32, message: &Down) {
        if let Some(node) = self.open.get_mut(&node) {
            node.link.send(message);
            node.link.pipe.flush();
        }
    }

    pub fn broadcast(&mut self, message: &Down) {
        for node in self.open.values_mut() {
            node.link.send(message);
            node.link.pipe.flush();
        }
    }

    /// Collects what a node has sent. An error says why the node is lost.
    pub fn receive(&mut self, index: u32, messages: &mut Vec<Up>) -> Result<(), String> {
        let Some(node) = self.open.get_mut(&index) else { return Ok(()) };
        node.link.pipe.flush();
        let result = node.link.receive(messages);
        node.has_spoken |= !messages.is_empty();
        if messages.contains(&Up::Done) {
            self.leaving.extend(
                self.open.remove(&index).and_then(|node| node.agent).map(|(child, _)| child),
            );
            return Ok(());
        }
        let Err(error) = result else { return Ok(()) };
        let reason = match (&node.agent, node.has_spoken) {
            _ if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
            (None, _) => "mpiexec's own process there was killed".to_owned(),
            (Some((_, agent)), false) => format!("{agent} could not start Muster's mpiexec there"),
            (Some((_, agent)), true) => format!("the connection through {agent} has closed"),
        };
        self.abandon(index);
        Err(reason)
    }

    pub fn next_beat(&self) -> Option<Instant> {
        self.open.range(LOCAL + 1..).next().map(|_| self.next_beat)
    }

    /// Shows the nodes that the head lives, and gives up those that have been silent too long.
    pub fn beat(&mut self, now: Instant) -> Vec<(u32, String)> {
        let mut lost = Vec::new();
        if now >= self.next_beat {
            self.next_beat = now + BEAT;
            for (&index, node) in self.open.range_mut(LOCAL + 1..) {
                node.link.send(&Down::Beat);
                node.link.pipe.flush();
                let timeout =
                    self.timeout.saturating_mul(if node.has_spoken { 1 } else { START_FACTOR });
                if node.link.count_beat() > timeout {
                    lost.push((
                        index,
                        format!("it has not answered for {} s", (BEAT * timeout).as_secs()),
                    ));
                }
            }
        }
        lost.iter().for_each(|&(index, _)| self.abandon(index));
        lost
    }

    fn abandon(&mut self, index: u32) {
        if let Some((child, _)) = self.open.remove(&index).and_then(|node| node.agent) {
            let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::TERM);
            self.leaving.push(child);
        }
    }

    /// Gives up the nodes that are still logging in, since they have started nothing.
    pub fn abandon_unstarted(&mut self) {
        let unstarted = self.open.range(LOCAL + 1..).filter(|(_, node)| !node.has_spoken);
        unstarted
            .map(|(&index, _)| index)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|index| self.abandon(index));
    }

    pub fn abandon_all(&mut self) {
        if self.open.contains_key(&LOCAL) {
            let _ = rustix::process::kill_process(self.local, Signal::KILL);
        }
        self.open
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|index| self.abandon(index));
    }

    pub fn are_done(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether every agent has exited.
    pub fn reap_agents(&mut self) -> bool {
        self.leaving.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        self.leaving.is_empty()
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        // A node that finds its link closed kills its ranks.
        self.open.clear();
        for child in &mut self.leaving {
            let _ = rustix::process::kill_process_group(Pid::from_child(child), Signal::KILL);
            let _ = child.wait();
        }
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.local), WaitOptions::empty())
        });
    }
}

/// Whether a variable means the same on another host.
fn travels(name: &OsStr) -> bool {
    let name = name.as_bytes();
    let starts = ["SSH_", "SLURM", "XDG_SESSION_", "XDG_RUNTIME_", "DBUS_"];
    let names = [
        "HOSTNAME",
        "HOST",
        "DISPLAY",
        "XAUTHORITY",
        "KRB5CCNAME",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
    ];
    !starts.iter().any(|start| name.starts_with(start.as_bytes()))
        && !names.iter().any(|local| name == local.as_bytes())
}

/// The command that runs `mpiexec --daemon` on `host`. All else goes over its standard input.
fn agent(plan: &Plan, host: &str) -> io::Result<Command> {
    let remote = &plan.options.remote;
    let daemon = remote
        .prefix
        .as_ref()
        .map_or_else(std::env::current_exe, |prefix| Ok(prefix.join("bin/mpiexec")))?;
    let start = |default: &str| {
        let mut command = Command::new(remote.agent.first().map_or(default, String::as_str));
        command.args(remote.agent.iter().skip(1)).args(&remote.agent_arguments);
        command
    };
    let mut command;
    match plan.starter {
        Starter::Fork => command = Command::new(daemon),
        Starter::Slurm => {
            command = start("srun");
            command.args([
                "--nodes=1",
                "--ntasks=1",
                "--ntasks-per-node=1",
                "--overlap",
                "--whole",
                "--quiet",
            ]);
            command
                .args(["--mpi=none", "--cpu-bind=none", "--export=ALL", "--nodelist", host])
                .arg(daemon);
            command.env_remove("SLURM_LABELIO");
        }
        Starter::Ssh => {
            command = start("ssh");
            if Path::new(command.get_program()).file_name() == Some("ssh".as_ref()) {
                // A prompt for a password would wait unseen.
                command.args(["-x", "-T", "-o", "BatchMode=yes"]);
            }
            let quoted =
                shlex::bytes::try_quote(daemon.as_os_str().as_bytes()).map_err(io::Error::other)?;
            command.arg(host).arg(OsString::from_vec(quoted.into_owned()));
        }
    }
    command.arg("--daemon");
    Ok(command)
}
