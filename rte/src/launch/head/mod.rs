//! The process that the user started: it directs the nodes, and says how the job ended.

mod casualties;
mod jobs;
mod nodes;
mod plan;
mod services;
mod stacks;
mod streams;
mod topology;
mod verdict;

use std::collections::HashSet;
use std::io;
use std::time::{Duration, Instant};

use mio::Token;
use muster_pmix_wire::pmix::Reply;
use muster_session::clock;
use rustix::io::Errno;
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGINT, SIGSTOP, SIGTSTP, SIGUSR1, SIGUSR2};

use super::daemons::GAVE_UP;
use super::message::{Down, Process, Session, Stream, Up, Values};
use super::signals::{self, Signals};
use super::{PROFILE_WAIT, pipe};
use crate::os::{self, Poller};
use nodes::{LocalNode, Nodes};
pub use plan::{Plan, this_host};
use streams::{Progress, Streams};
use verdict::{Fault, Mishap, Verdict};

/// Smaller tokens are nodes.
const SIGNALS: Token = Token(usize::MAX - 1);
const STREAMS: Token = Token(usize::MAX - 2);

/// After a failure, how long other ranks get to report the same, or to finish a last message.
const SETTLING: Duration = Duration::from_millis(100);
/// How long a rank whose connection closed gets to show its exit status.
const STATUS_WAIT: Duration = Duration::from_millis(700);
const SURVEY_WAIT: Duration = Duration::from_secs(1);
/// How long ranks that have answered get to read the debug information for their stacks.
const STACKS_WAIT: Duration = Duration::from_secs(10);
/// How long ranks get to act on a fatal signal.
const GRACE: Duration = Duration::from_secs(2);
/// How long nodes get to confirm that their ranks are dead.
const NODE_WAIT: Duration = Duration::from_secs(4);
/// After a failure, how long a reader may take nothing before the rest of its stream is dropped.
const READER_WAIT: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Running,
    /// All ranks have exited in good order.
    Finishing,
    Failed(Instant),
    Killed(Instant),
}

struct Head {
    poller: Poller,
    signals: Signals,
    session: Session,
    plan: Plan,
    nodes: Nodes,
    jobs: Vec<jobs::Job>,
    /// Ranks, of all jobs, that have not exited.
    running: usize,
    services: services::Services,
    streams: Streams,
    /// When output last left.
    last_written: Instant,
    /// The node whose rank reads our standard input through the link.
    input_node: Option<u32>,
    verdict: Verdict,
    casualties: casualties::Casualties,
    /// Ranks that have yet to say what they are doing.
    unsurveyed: HashSet<Process>,
    /// A fatal signal, which the ranks get after the survey.
    held_signal: Option<i32>,
    time_limit: Option<(Instant, Duration)>,
    stage: Stage,
}

/// Runs the job to its end, and returns mpiexec's exit status.
pub fn run(plan: Plan) -> io::Result<u8> {
    let mut head = Head::new(plan)?;
    head.supervise()?;
    head.conclude()?;
    let (status, by_keyboard) =
        (head.verdict.status(), head.verdict.mishap() == Some(&Mishap::Interrupted(SIGINT)));
    drop(head);
    if by_keyboard {
        // A shell stops its loop only if the command died of the signal.
        signal_hook::low_level::emulate_default_handler(SIGINT)?;
    }
    Ok(status)
}

impl Head {
    fn new(plan: Plan) -> io::Result<Head> {
        let local = LocalNode::fork()?;
        os::raise_descriptor_limit();
        let poller = Poller::new()?;
        let session = Session::new()?;
        Ok(Head {
            signals: signals::watch(&poller, SIGNALS, &[SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD])?,
            session,
            nodes: Nodes::new(&poller, local, &plan, session)?,
            jobs: Vec::new(),
            running: 0,
            services: services::Services::default(),
            streams: Streams::new(poller.waker(STREAMS)?),
            last_written: clock::now(),
            input_node: None,
            verdict: Verdict::default(),
            casualties: casualties::Casualties::default(),
            unsurveyed: HashSet::new(),
            held_signal: None,
            time_limit: plan.options.timeout.map(|limit| (clock::now() + limit, limit)),
            stage: Stage::Running,
            plan,
            poller,
        })
    }

    fn supervise(&mut self) -> io::Result<()> {
        if let Some(first) = self.plan.first.take() {
            self.start(first, None);
        }
        let reader =
            self.plan.options.input_rank.and_then(|rank| self.node_of(Process { job: 0, rank }));
        self.input_node = reader.filter(|&node| node != plan::LOCAL);
        let mut must_read = self.input_node.is_some();
        loop {
            if must_read && self.is_launched() {
                must_read = false;
                self.streams.read()?;
            }
            let deadline = self.advance(clock::now());
            if self.nodes.children.are_done() {
                return Ok(());
            }
            self.handle_events(deadline.into_iter().chain(self.nodes.children.next_beat()).min())?;
        }
    }

    /// Moves on to the stage that is due, and says when to look again.
    fn advance(&mut self, now: Instant) -> Option<Instant> {
        for loss in self.nodes.children.beat(now) {
            self.lose(loss.node, &loss.reason);
        }
        if let Some((_, limit)) = self
            .time_limit
            .take_if(|(end, _)| now >= *end && self.running > 0 && !self.verdict.has_failed())
        {
            self.verdict.befall(Mishap::TimedOut(limit));
            self.survey(true);
        }
        if matches!(self.stage, Stage::Running | Stage::Finishing) && self.verdict.has_failed() {
            self.stage = Stage::Failed(now);
            // A rank answers once it has given its part of the profile.
            if self.plan.is_profiled && self.unsurveyed.is_empty() {
                self.survey(false);
            }
        }
        if self.unsurveyed.is_empty()
            && let Some(signal) = self.held_signal.take()
        {
            self.stage = Stage::Failed(now);
            self.nodes.send(Down::Signal { signal });
        }
        match self.stage {
            Stage::Running if self.running > 0 => self.time_limit.map(|(end, _)| end),
            Stage::Running => {
                self.stage = Stage::Finishing;
                self.nodes.send(Down::Finish);
                None
            }
            Stage::Finishing => None,
            Stage::Failed(since) if now < since + self.kill_delay() => {
                Some(since + self.kill_delay())
            }
            Stage::Failed(_) => Some(self.kill(now)),
            Stage::Killed(until) => {
                if now >= until {
                    self.nodes.abandon_all();
                }
                Some(until)
            }
        }
    }

    fn survey(&mut self, is_timeout: bool) {
        self.presume_states();
        self.nodes.send(Down::Survey { is_timeout });
    }

    /// How long after the first failure the ranks are killed.
    fn kill_delay(&self) -> Duration {
        match self.verdict.mishap() {
            _ if self.running == 0 => Duration::ZERO,
            _ if self.plan.is_profiled && !self.unsurveyed.is_empty() => PROFILE_WAIT,
            Some(Mishap::Interrupted(_)) => GRACE,
            Some(Mishap::TimedOut(_)) if !self.verdict.stacks.are_complete() => STACKS_WAIT,
            Some(Mishap::TimedOut(_)) if !self.unsurveyed.is_empty() => SURVEY_WAIT,
            Some(_) => Duration::ZERO,
            None if self.verdict.awaits_status() => STATUS_WAIT,
            None => SETTLING,
        }
    }

    fn kill(&mut self, now: Instant) -> Instant {
        self.stage = Stage::Killed(now + NODE_WAIT);
        self.held_signal = None;
        self.verdict.seal();
        self.nodes.children.kill();
        now + NODE_WAIT
    }

    /// Delivers the rest of the output, then the report.
    fn conclude(&mut self) -> io::Result<()> {
        self.flush(&Stream::BOTH)?;
        let mut report = self.verdict.report(&|process| self.host_of(process));
        if !self.streams.is_written(Stream::Out) {
            report.push_str(
                "mpiexec: the last of the output is lost, because nobody was reading it\n",
            );
        }
        if self.plan.options.remote.report {
            report.push_str(&self.nodes.work.report());
        }
        if !report.is_empty() {
            report.insert_str(0, if self.streams.error_line_is_open { "\n" } else { "" });
            self.streams.write(None, Stream::Error, report.into_bytes())?;
            self.flush(&[Stream::Error])?;
        }
        let until = clock::now() + READER_WAIT;
        while !self.nodes.children.reap_agents() && clock::now() < until {
            self.handle_events(Some(until))?;
        }
        Ok(())
    }

    /// A job that succeeded waits for its reader as any program would.
    fn flush(&mut self, streams: &[Stream]) -> io::Result<()> {
        self.last_written = clock::now();
        while !streams.iter().all(|&stream| self.streams.is_written(stream)) {
            let deadline = self.verdict.has_failed().then_some(self.last_written + READER_WAIT);
            if deadline.is_some_and(|deadline| clock::now() >= deadline) {
                break;
            }
            self.handle_events(deadline)?;
        }
        Ok(())
    }

    /// Waits for events and handles them.
    fn handle_events(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        for token in pipe::wait(&mut self.poller, deadline)? {
            match token {
                SIGNALS => self
                    .signals
                    .pending()
                    .into_iter()
                    .try_for_each(|signal| self.on_signal(signal))?,
                STREAMS => self.on_progress(),
                Token(child) => {
                    let (messages, loss) = self.nodes.receive(child as u32);
                    messages.into_iter().try_for_each(|it| self.on_message(child as u32, it))?;
                    loss.into_iter().for_each(|loss| self.lose(loss.node, &loss.reason));
                }
            }
        }
        Ok(())
    }

    fn on_signal(&mut self, signal: i32) -> io::Result<()> {
        match signal {
            SIGCHLD => {}
            SIGTSTP => {
                self.nodes.send(Down::Signal { signal: SIGSTOP });
                signal_hook::low_level::raise(SIGSTOP)?;
                self.nodes.send(Down::Signal { signal: SIGCONT });
            }
            SIGUSR1 | SIGUSR2 => self.nodes.send(Down::Signal { signal }),
            SIGINT if matches!(self.stage, Stage::Failed(_)) => _ = self.kill(clock::now()),
            _ => self.interrupt(signal),
        }
        Ok(())
    }

    fn interrupt(&mut self, signal: i32) {
        if !self.verdict.has_failed() {
            self.verdict.befall(Mishap::Interrupted(signal));
            self.held_signal = Some(signal);
        }
    }

    fn on_progress(&mut self) {
        while let Some(progress) = self.streams.progress() {
            match progress {
                Progress::Read(bytes) => {
                    if let Some(node) = self.input_node {
                        self.nodes.send(Down::Input { node, bytes });
                    }
                }
                Progress::Wrote { node, stream, bytes, error } => {
                    self.last_written = clock::now();
                    if node.is_some() {
                        self.nodes.send(Down::Written { stream, bytes: bytes as u32 });
                    }
                    match error {
                        Some(Errno::PIPE) => self.verdict.befall(Mishap::OutputClosed),
                        Some(error) => self.fail(format!("cannot write the job's output: {error}")),
                        None => {}
                    }
                }
            }
        }
    }

    fn on_message(&mut self, child: u32, message: Up) -> io::Result<()> {
        match message {
            Up::Grown => self.launch(),
            Up::Unreachable { nodes } => self.start_directly(nodes),
            Up::Lost { nodes, reason } => self.lose_nodes(&nodes, &reason),
            Up::Started { job } => self.started(job),
            Up::CannotStart { node, job, status, reason } => {
                self.cannot_start(job, node, status, &reason)
            }
            Up::Output { stream, bytes } => self.streams.write(Some(child), stream, bytes)?,
            Up::InputTaken => self.streams.read()?,
            Up::Joined { job, times } => self.joined(job, times),
            Up::Arrived { members, .. } => self.nodes.send(Down::Release { members }),
            // The tree has no such node.
            Up::Fetch { query } => {
                self.nodes.send(Down::Fetched { query, values: Values::default() })
            }
            Up::Request { ticket, from, payload } => self.answer(ticket, from, payload),
            Up::Reply { ticket, payload } => self.nodes.send(Down::Reply { ticket, payload }),
            Up::Aborted { process, code, message, ticket } => {
                self.verdict.blame(process, Fault::Abort { code, message });
                ticket.into_iter().for_each(|ticket| self.reply(ticket, &Reply::DONE));
            }
            Up::Vanished { process } => self.blame(process, Fault::Unfinalized(None)),
            Up::Died { process } => self.died(process),
            Up::Initialized { job, node } => self.initialized(job, node),
            Up::Finalized { job, .. } => self.finalized(job),
            Up::Left { job, joins } => self.nodes.send(Down::Left { job, joins }),
            Up::Exited { exits } => exits.into_iter().for_each(|exit| self.exited(exit)),
            Up::State { process, state } => {
                self.verdict.note_state(process, state);
                self.unsurveyed.remove(&process);
            }
            Up::Stack { process, text } => self.verdict.stacks.note(process, text),
            Up::Broken { node, reason } => {
                self.fail(format!("on {}: {reason}", self.plan.hosts[node as usize]))
            }
            Up::Interrupted { signal } => self.interrupt(signal),
            Up::Done if self.stage == Stage::Running => self.lose(child, GAVE_UP),
            Up::Fetched { .. } | Up::Beat | Up::Done => {}
        }
        Ok(())
    }

    fn lose(&mut self, child: u32, reason: &str) {
        let nodes = self.nodes.lose(child);
        self.lose_nodes(&nodes, reason);
    }

    /// The first is the one that `reason` is about. The others were reached through it.
    fn lose_nodes(&mut self, nodes: &[u32], reason: &str) {
        let Some(&first) = nodes.first() else { return };
        let message = format!("lost host {}: {reason}", self.plan.hosts[first as usize]);
        if self.can_do_without(nodes) {
            self.go_on_without(nodes, &message);
        } else {
            self.fail(message);
        }
    }

    fn fail(&mut self, message: String) {
        self.verdict.befall(Mishap::Error { status: 1, message });
    }
}
