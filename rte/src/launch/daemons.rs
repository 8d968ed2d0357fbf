//! The daemons that the head, or another daemon, has started: their agents, links and heartbeats.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::Instant;

use mio::Token;
use muster_session::clock;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};

use super::link::{BEAT, DaemonLink};
use super::message::{Down, Setup, Up};
use super::pipe::Pipe;
use crate::os::{self, Poller};

/// Logging in may take this many times as long as a running daemon may be silent.
const START_FACTOR: u32 = 4;

/// Why a daemon that says it is done, in a job that is not, counts as lost.
pub const GAVE_UP: &str = "it had given up waiting for mpiexec";

struct Daemon {
    link: DaemonLink,
    /// The ssh or srun that leads to it, and its name. The head's own host needs none.
    agent: Option<(Child, String)>,
    has_spoken: bool,
}

pub struct Loss {
    pub node: u32,
    pub reason: String,
    pub had_started: bool,
}

pub struct Daemons {
    /// What each is told, apart from its own number and host.
    setup: Setup,
    /// A link's token is this plus the node's number.
    first_token: usize,
    /// Whether agents are sent SIGTERM if this process dies.
    tied: bool,
    /// Those that have been started and are not done.
    open: BTreeMap<u32, Daemon>,
    /// The agents of those that are done or lost.
    leaving: Vec<Child>,
    next_beat: Instant,
}

impl Daemons {
    pub fn new(setup: Setup, first_token: usize, tied: bool) -> Daemons {
        let (open, leaving, next_beat) = (BTreeMap::new(), Vec::new(), clock::now() + BEAT);
        Daemons { setup, first_token, tied, open, leaving, next_beat }
    }

    pub fn start(&mut self, poller: &Poller, node: u32, host: String) -> Result<(), String> {
        let mut command = self.setup.agent.command(&host);
        let name = command.get_program().to_string_lossy().into_owned();
        os::prepare_agent(&mut command, self.tied);
        let setup = Setup { node, host, ..self.setup.clone() };
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let theirs = OwnedFd::from(theirs);
            let child = command.stdin(theirs.try_clone()?).stdout(theirs).spawn()?;
            self.add(poller, setup, ours, Some((child, name.clone())))
        };
        start().map_err(|error: io::Error| format!("cannot run {name}: {error}"))
    }

    pub fn add(
        &mut self,
        poller: &Poller,
        setup: Setup,
        socket: UnixStream,
        agent: Option<(Child, String)>,
    ) -> io::Result<()> {
        let (node, link) = (setup.node, DaemonLink::new(Pipe::new(socket.into(), None)));
        link.pipe.watch(poller, Token(self.first_token + node as usize))?;
        self.open.insert(node, Daemon { link, agent, has_spoken: false });
        self.send(node, &Down::Setup { setup: Box::new(setup) });
        Ok(())
    }

    pub fn send(&mut self, node: u32, message: &Down) {
        if let Some(daemon) = self.open.get_mut(&node) {
            daemon.link.send(message);
            daemon.link.pipe.flush();
        }
    }

    /// What a daemon has sent, less its heartbeats, and whether it is lost after that.
    pub fn receive(&mut self, node: u32) -> (Vec<Up>, Option<Loss>) {
        let mut messages = Vec::new();
        let Some(daemon) = self.open.get_mut(&node) else { return (messages, None) };
        daemon.link.pipe.flush();
        let result = daemon.link.receive(&mut messages);
        daemon.has_spoken |= !messages.is_empty();
        messages.retain(|message| *message != Up::Beat);
        if messages.contains(&Up::Done) {
            let agent = self.open.remove(&node).and_then(|daemon| daemon.agent);
            self.leaving.extend(agent.map(|(child, _)| child));
            return (messages, None);
        }
        let Err(error) = result else { return (messages, None) };
        let had_started = daemon.has_spoken;
        let reason = match (&daemon.agent, had_started) {
            _ if error.kind() != io::ErrorKind::UnexpectedEof => error.to_string(),
            (None, _) => "mpiexec's own process there was killed".to_owned(),
            (Some((_, agent)), false) => format!("{agent} could not start Muster's mpiexec there"),
            (Some((_, agent)), true) => format!("the connection through {agent} has closed"),
        };
        self.abandon(|index, _| index == node);
        (messages, Some(Loss { node, reason, had_started }))
    }

    pub fn next_beat(&self) -> Option<Instant> {
        self.open.values().any(|daemon| daemon.agent.is_some()).then_some(self.next_beat)
    }

    /// Sends the heartbeats that are due, and gives up the daemons that have been silent too long.
    pub fn beat(&mut self, now: Instant) -> Vec<Loss> {
        let mut lost = Vec::new();
        let Some(timeout) = self.setup.timeout.filter(|_| now >= self.next_beat) else {
            return lost;
        };
        self.next_beat = now + BEAT;
        for (&node, daemon) in self.open.iter_mut().filter(|(_, daemon)| daemon.agent.is_some()) {
            daemon.link.send(&Down::Beat);
            daemon.link.pipe.flush();
            let had_started = daemon.has_spoken;
            let timeout = timeout.saturating_mul(if had_started { 1 } else { START_FACTOR });
            if daemon.link.count_beat() > timeout {
                let reason = format!("it has not answered for {} s", (BEAT * timeout).as_secs());
                lost.push(Loss { node, reason, had_started });
            }
        }
        self.abandon(|node, _| lost.iter().any(|loss| loss.node == node));
        lost
    }

    /// Tells each to kill its ranks. Those that are still logging in have none, and are given up.
    pub fn kill(&mut self) {
        for daemon in self.open.values_mut() {
            daemon.link.send(&Down::Kill);
            daemon.link.pipe.flush();
        }
        self.abandon(|_, daemon| daemon.agent.is_some() && !daemon.has_spoken);
    }

    pub fn abandon_all(&mut self) {
        self.abandon(|_, _| true);
    }

    /// A daemon that finds its link closed kills its ranks.
    fn abandon(&mut self, chosen: impl Fn(u32, &Daemon) -> bool) {
        let abandoned = self.open.extract_if(.., |&node, daemon| chosen(node, daemon));
        for (child, _) in abandoned.filter_map(|(_, daemon)| daemon.agent) {
            signal_agent(&child, Signal::TERM);
            self.leaving.push(child);
        }
    }

    pub fn is_open(&self, node: u32) -> bool {
        self.open.contains_key(&node)
    }

    pub fn are_done(&self) -> bool {
        self.open.is_empty()
    }

    /// Whether every agent has exited.
    pub fn reap_agents(&mut self) -> bool {
        self.leaving.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        self.leaving.is_empty()
    }

    /// Closes every link, and kills the agents that should have exited.
    pub fn close(&mut self) {
        self.open.clear();
        for mut child in self.leaving.drain(..) {
            signal_agent(&child, Signal::KILL);
            let _ = child.wait();
        }
    }
}

/// A daemon reaps agents along with its ranks, and a reaped agent's id may be another process's.
fn signal_agent(agent: &Child, signal: Signal) {
    let pid = Pid::from_child(agent);
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if rustix::process::waitid(WaitId::Pid(pid), peek).is_ok() {
        let _ = rustix::process::kill_process_group(pid, signal);
    }
}
