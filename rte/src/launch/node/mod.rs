//! The daemon: starts one host's ranks, serves them, and leaves none of them behind. It also
//! starts the daemons below it in the tree, and relays their messages.

mod binding;
mod children;
mod connections;
mod departures;
mod format;
mod output;
mod pmi;
mod pmix;
mod program;
pub mod redirect;
mod remote;
mod server;
mod subtree;

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use mio::{Interest, Token};
use muster_session::{Directory, clock};
use signal_hook::consts::SIGCHLD;

use super::PROFILE_WAIT;
use super::daemons::Daemons;
use super::link::{BEAT, DaemonLink};
use super::message::{Down, Ending, Launch, Process, Setup, Up};
use super::pipe::{self, Flow, Pipe, wait};
use super::relay::Relay;
use super::signals::{self, Signals};
use crate::os::Poller;
use children::Children;
use connections::Connections;
use output::Output;
use server::Server;

const LINK: Token = Token(0);
const SIGNALS: Token = Token(1);
const LISTENER: Token = Token(2);
const INPUT: Token = Token(3);
const SINGLETON: Token = Token(4);
/// The first token of each range.
const CONNECTIONS: usize = 8;
const DAEMONS: usize = usize::MAX / 4;
const OUTPUTS: usize = usize::MAX / 2;

/// After a failure here, how long the head has to end the job before the node does.
const HEAD_WAIT: Duration = Duration::from_secs(1);
/// How long a rank's background processes, such as `tee`, may keep writing after the job.
const LINGER: Duration = Duration::from_secs(1);
/// A process that is stuck in the kernel ignores even SIGKILL.
const DYING: Duration = Duration::from_secs(3);

pub const NOT_FOUND_STATUS: u8 = 127;
const THE_SINGLETON: Process = Process { job: 0, rank: 0 };

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// A failure has been reported, or the head has begun its survey.
    Failed(Instant),
    Lingering(Instant),
    Killing(Instant),
    /// Only messages to the parent remain.
    Done,
}

struct Node {
    poller: Poller,
    link: DaemonLink,
    parent_lost: bool,
    relay: Relay,
    daemons: Daemons,
    /// Once the daemons below have been told to kill their ranks: when to stop waiting for them.
    daemons_deadline: Option<Instant>,
    timeout: Option<u32>,
    next_beat: Instant,
    signals: Signals,
    server: Server,
    connections: Connections,
    children: Children,
    output: Output,
    scratch: Option<Directory>,
    /// The pipe to the rank that reads standard input, unless it has mpiexec's own.
    input: Option<Pipe>,
    input_owed: bool,
    /// The head is passing on a fatal signal, and decides how long ranks get to act on it.
    interrupted: bool,
    stage: Stage,
}

/// Runs the node that ssh or srun started.
pub fn serve_standard_streams() -> u8 {
    let streams = || {
        Ok((io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?))
    };
    complain(streams().and_then(|(input, output)| run(Pipe::new(input, Some(output)))))
}

/// Runs the node that the head forked.
pub fn serve_socket(socket: OwnedFd) -> u8 {
    // The terminal's signals now reach only the head, and rank 0 can read the terminal freely.
    let _ = rustix::process::setsid();
    complain(run(Pipe::new(socket, None)))
}

fn reap_directories() {
    Directory::places().iter().for_each(|place| Directory::reap(place));
}

fn complain(result: io::Result<()>) -> u8 {
    let Err(error) = result else { return 0 };
    let _ = writeln!(
        io::stderr(),
        "mpiexec: cannot serve ranks on {}: {error}",
        super::head::this_host()
    );
    1
}

fn run(pipe: Pipe) -> io::Result<()> {
    let mut poller = Poller::new()?;
    let mut link = DaemonLink::new(pipe);
    link.pipe.watch(&poller, LINK)?;
    let mut orders = Vec::new();
    loop {
        match link.receive(&mut orders) {
            Ok(()) if orders.is_empty() => drop(wait(&mut poller, None)?),
            Ok(()) => break,
            // The job has ended already, and the head says why.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
    let Down::Setup { setup } = orders.remove(0) else {
        return Err(io::Error::other("the head sent no set-up"));
    };
    let mut node = Node::new(poller, link, *setup)?;
    orders.into_iter().for_each(|order| node.relay.descend(order));
    loop {
        node.advance();
        if node.stage == Stage::Done && (node.parent_lost || node.link.pipe.is_flushed()) {
            return Ok(());
        }
        let deadline = node.deadline();
        wait(&mut node.poller, deadline)?.into_iter().for_each(|token| node.on_event(token));
    }
}

impl Node {
    fn new(poller: Poller, link: DaemonLink, setup: Setup) -> io::Result<Node> {
        let signals = signals::watch(&poller, SIGNALS, &[SIGCHLD])?;
        let connections = Connections::listen(&poller, setup.node)?;
        let scratch = Directory::places()
            .into_iter()
            .filter(|_| setup.keep_mpi)
            .find_map(|place| Directory::create(&place).ok());
        Ok(Node {
            link,
            parent_lost: false,
            relay: Relay::new(setup.node, setup.node),
            daemons: Daemons::new(setup.clone(), DAEMONS, true),
            daemons_deadline: None,
            timeout: setup.timeout,
            next_beat: clock::now(),
            signals,
            server: Server::new(&setup, scratch.as_ref().map(|scratch| scratch.path().into())),
            scratch,
            children: Children::new(setup, connections.address())?,
            connections,
            output: Output::default(),
            input: None,
            input_owed: false,
            interrupted: false,
            stage: Stage::Running,
            poller,
        })
    }

    fn deadline(&self) -> Option<Instant> {
        let stage = match self.stage {
            Stage::Running | Stage::Done => None,
            Stage::Failed(until) | Stage::Lingering(until) => Some(until),
            // An orphan that is handed to us raises no signal.
            Stage::Killing(_) => Some(clock::now() + Duration::from_millis(20)),
        };
        let start = self.children.has_queued().then(clock::now);
        let beat = self.timeout.map(|_| self.next_beat);
        let others = [self.output.deadline(), self.relay.deadline(), self.daemons.next_beat()];
        [stage, start, beat].into_iter().chain(others).flatten().min()
    }

    fn on_event(&mut self, token: Token) {
        match token {
            LINK => {
                let mut orders = Vec::new();
                let result = self.link.receive(&mut orders);
                orders.into_iter().for_each(|order| self.relay.descend(order));
                self.dispatch();
                if result.is_err() {
                    self.lose_parent();
                }
            }
            SIGNALS => {
                for signal in self.signals.pending().into_iter().filter(|&signal| signal != SIGCHLD)
                {
                    self.server.news.push(Up::Interrupted { signal });
                }
                self.reap();
            }
            LISTENER => self.connections.accept(&self.poller, &mut self.server),
            INPUT => {}
            SINGLETON
                if pipe::read_into(io::stdin().as_fd(), &mut Vec::new(), 64) == Flow::Closed =>
            {
                self.report_exit(THE_SINGLETON, Ending::Status { status: 0 });
            }
            SINGLETON => {}
            Token(index @ OUTPUTS..) => self.output.notice(index - OUTPUTS),
            Token(index @ DAEMONS..) => self.receive_from((index - DAEMONS) as u32),
            Token(index) => self.connections.serve((index - CONNECTIONS) as u32, &mut self.server),
        }
    }

    fn obey(&mut self, order: Down) {
        match order {
            Down::Launch { mapping, programs, mut shares } if self.stage == Stage::Running => {
                if let Some((_, share)) = shares.pop() {
                    self.launch(&Launch { mapping, programs, ..share });
                }
            }
            Down::Withdraw { job } => self.withdraw(job),
            Down::Input { bytes, .. } if bytes.is_empty() => self.input = None,
            Down::Input { bytes, .. } => {
                self.input.iter_mut().for_each(|input| input.queue(&bytes));
                self.input_owed = true;
            }
            Down::Written { stream, bytes } => self.output.credit(stream, bytes),
            Down::Fetch { query } => self.server.answer_fetch(query),
            Down::Fetched { query, values } => self.server.fetched(&query, &values),
            Down::Request { ticket, payload, .. } => {
                self.server.answer_remote_get(ticket, &payload)
            }
            Down::Reply { ticket, payload } => self.server.deliver(ticket, payload),
            Down::Release { members } => self.server.release(&members),
            Down::Survey { is_timeout } => {
                if matches!(self.stage, Stage::Running | Stage::Failed(_)) {
                    self.stage = Stage::Failed(clock::now() + PROFILE_WAIT + HEAD_WAIT);
                }
                self.server.survey(is_timeout);
            }
            Down::Left { job, joins } => self.server.announce_leaving(job, joins),
            Down::Departed { departures } => self.server.announce_departures(departures),
            Down::Signal { signal } => {
                self.interrupted |= signals::FATAL.contains(&signal);
                self.children.signal(signal);
                // Beats stop while the head is suspended.
                self.link.excused = signal == libc::SIGSTOP;
            }
            Down::Finish if self.stage == Stage::Running => {
                self.stage = Stage::Lingering(clock::now() + LINGER)
            }
            Down::Kill => self.kill_subtree(),
            Down::Setup { .. }
            | Down::Grow { .. }
            | Down::Launch { .. }
            | Down::Finish
            | Down::Beat => {}
        }
    }

    fn launch(&mut self, launch: &Launch) {
        self.server.add_job(launch);
        let prepared =
            if launch.programs.is_empty() { self.greet_singleton() } else { self.prepare(launch) };
        if let Err(refusal) = prepared {
            self.refuse(launch.job, refusal);
        }
    }

    fn prepare(&mut self, launch: &Launch) -> Result<(), program::Refusal> {
        let has_reader = launch.ranks.iter().any(|&(rank, _)| Some(rank) == launch.input_rank);
        let mut input = None;
        if has_reader && self.timeout.is_some() {
            let (reader, writer) = io::pipe()?;
            pipe::watch(&self.poller, writer.as_fd(), INPUT, Interest::WRITABLE)?;
            (self.input, input) = (Some(Pipe::new(writer.into(), None)), Some(reader));
        }
        self.children.queue(launch, input)
    }

    /// Tells the program at the other end of standard input where to connect.
    fn greet_singleton(&mut self) -> Result<(), program::Refusal> {
        rustix::io::write(io::stdin(), self.children.contact(THE_SINGLETON.job).as_bytes())
            .map_err(io::Error::from)?;
        Ok(pipe::watch(&self.poller, io::stdin().as_fd(), SINGLETON, Interest::READABLE)?)
    }

    fn refuse(&mut self, job: u32, refusal: program::Refusal) {
        self.server.news.push(Up::CannotStart {
            node: self.server.node,
            job,
            status: refusal.status,
            reason: refusal.reason,
        });
        self.withdraw(job);
    }

    fn withdraw(&mut self, job: u32) {
        self.server.remove_job(job);
        self.children.withdraw(job);
    }

    /// One rank at a time, so that those already running are served in between.
    fn start_next(&mut self) {
        let Some((process, started)) = self.children.start_next() else { return };
        let poller = &self.poller;
        let watched = started.and_then(|started| {
            started.sources.into_iter().try_for_each(|source| self.output.add(poller, source))?;
            if let Some(socket) = started.pmi_socket {
                self.connections.add_pmi(poller, socket, process)?;
            }
            Ok(started.is_last)
        });
        match watched {
            Ok(true) => {
                self.server.news.push(Up::Started { job: process.job });
                // Removes what killed jobs left, while the ranks are still loading.
                reap_directories();
            }
            Ok(false) => {}
            Err(refusal) => self.refuse(process.job, refusal),
        }
    }

    fn reap(&mut self) {
        for (process, group, ending) in self.children.reap() {
            self.connections.catch_up_before_loss(process, &mut self.server);
            // If only a wrapper has ended, the rank behind it must not outlive the news of its death.
            if self.server.departures.is_some() && self.connections.is_open(process, &self.server) {
                let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
            }
            self.server.exited(process, ending);
        }
    }

    fn report_exit(&mut self, process: Process, ending: Ending) {
        self.connections.catch_up_before_loss(process, &mut self.server);
        self.server.exited(process, ending);
    }

    fn lose_parent(&mut self) {
        self.parent_lost = true;
        self.kill_subtree();
    }

    fn kill(&mut self) {
        if !matches!(self.stage, Stage::Killing(_) | Stage::Done) {
            self.stage = Stage::Killing(clock::now() + DYING);
            self.children.kill();
        }
    }

    /// The work of each turn of the event loop that no single event calls for.
    fn advance(&mut self) {
        self.start_next();
        self.connections.settle(&mut self.server);
        if let Some(singleton) = self.server.finalized_singleton() {
            self.report_exit(singleton, Ending::Status { status: 0 });
        }
        self.output.forward(clock::now(), &mut |output| self.server.news.push(output));
        self.watch_daemons(clock::now());
        self.dispatch();
        if let Some(input) = &mut self.input {
            input.flush();
            if input.is_flushed() && std::mem::take(&mut self.input_owed) {
                self.link.send(&Up::InputTaken);
            }
        }
        let now = clock::now();
        if let Some(timeout) = self.timeout.filter(|_| now >= self.next_beat) {
            self.next_beat = now + BEAT;
            self.link.send(&Up::Beat);
            if self.link.count_beat() > timeout {
                self.lose_parent();
            }
        }
        self.advance_stage(now);
        self.link.pipe.flush();
    }

    fn advance_stage(&mut self, now: Instant) {
        match self.stage {
            Stage::Running if self.server.failed && !self.interrupted => {
                self.stage = Stage::Failed(now + HEAD_WAIT)
            }
            Stage::Failed(until) if now >= until => self.kill_subtree(),
            Stage::Lingering(until) if now >= until || self.output.is_closed() => self.kill(),
            _ => {}
        }
        let Stage::Killing(until) = self.stage else { return };
        self.reap();
        if !self.daemons.are_done() {
            // The sweep would kill their agents too.
            self.stage = Stage::Killing(now + DYING);
        } else if self.children.sweep() || now >= until {
            self.output.drain(&mut |output| self.server.news.push(output));
            self.dispatch();
            self.server.files.iter().for_each(|file| _ = std::fs::remove_file(file));
            self.scratch = None;
            if self.children.has_lost_any() {
                reap_directories();
            }
            self.link.send(&Up::Done);
            self.stage = Stage::Done;
        }
    }
}
