//! One vertex of the daemon tree: routes messages down, and merges those that go up. It does no I/O.
//!
//! The head has the root, and each daemon has one in which its own node counts as a child. A launch
//! or a fence costs a vertex two messages for each child, however many ranks lie below.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::message::{Branch, Down, Ending, Exit, Launch, Process, Query, Stream, Up, Values};

/// The root's number, which is no node's.
pub const HEAD: u32 = u32::MAX;

/// How long a clean exit waits for others to travel with.
const EXIT_DELAY: Duration = Duration::from_millis(250);
/// Output is merged into messages of up to about this size.
const MERGED_OUTPUT: usize = 256 << 10;

/// The part of a job that runs in this subtree.
#[derive(Default)]
struct Job {
    /// In ascending order.
    ranks: Vec<u32>,
    /// The child that leads to each node, by the node's number in the job's mapping.
    routes: HashMap<u32, u32>,
    /// Children that have not started all their ranks.
    starting: usize,
    running: usize,
    /// The highest counts that [`Up::Joined`], [`Up::Left`] and [`Up::Finalized`] have carried up.
    joined: u32,
    left: u32,
    finalized: u32,
}

#[derive(Default)]
struct Fence {
    arrived: u32,
    reported: u32,
    children: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Relay {
    node: u32,
    /// The child that leads to each node of the subtree.
    routes: HashMap<u32, u32>,
    /// A child for each [`Down::Grow`] that it has not answered, and how many we owe the parent.
    growing: Vec<u32>,
    grown_owed: usize,
    jobs: HashMap<u32, Job>,
    fences: HashMap<Vec<Process>, Fence>,
    cache: HashMap<Query, Values>,
    /// Who waits for each fetch in flight. `None` is the parent.
    fetches: HashMap<Query, Vec<Option<u32>>>,
    /// For each stream, the child and size of each piece that the head has not written yet.
    unwritten: [VecDeque<(u32, u32)>; 2],
    exits: Vec<Exit>,
    exits_due: Option<Instant>,
    /// The job is ending badly, so no exit is held back.
    urgent: bool,
    /// Daemons to start. That comes before [`Relay::down`] is sent.
    pub starts: Vec<Branch>,
    /// To be sent, by child.
    pub down: Vec<(u32, Down)>,
    /// To be sent to the parent.
    pub up: Vec<Up>,
}

impl Relay {
    /// `local` is the child that exists from the start: a daemon's own node, or the head's.
    pub fn new(node: u32, local: u32) -> Relay {
        Relay { node, routes: [(local, local)].into(), urgent: node == HEAD, ..Relay::default() }
    }

    pub fn reaches(&self, node: u32) -> bool {
        self.routes.contains_key(&node)
    }

    /// Whether a daemon below has yet to say that its children have started.
    pub fn is_growing(&self) -> bool {
        !self.growing.is_empty()
    }

    /// Handles a message from the parent.
    pub fn descend(&mut self, message: Down) {
        match message {
            Down::Grow { branches } => self.grow(branches),
            Down::Launch { mapping, programs, shares } => {
                for (child, shares) in self.divide(shares) {
                    let (mapping, programs) = (mapping.clone(), programs.clone());
                    self.down.push((child, Down::Launch { mapping, programs, shares }));
                }
            }
            Down::Written { stream, bytes } => self.credit(stream, bytes),
            Down::Release { members } => {
                // A rank may have replaced its values before the fence. Links keep their order, so
                // no answer that is older than the fence can arrive after this.
                self.cache.retain(|query, _| members.iter().all(|member| member.job != query.job));
                for child in self.fences.remove(&members).unwrap_or_default().children {
                    self.down.push((child, Down::Release { members: members.clone() }));
                }
            }
            Down::Fetch { query } => self.fetch(None, query),
            Down::Fetched { query, values } => self.fetched(query, values),
            Down::Input { node, .. } | Down::Request { node, .. } => self.route(node, message),
            Down::Reply { ticket, .. } => self.route(ticket.node, message),
            Down::Setup { .. } | Down::Beat => {}
            _ => {
                if matches!(message, Down::Survey { .. }) {
                    self.urgent = true;
                    self.flush_exits();
                }
                let children = self.routes.iter().filter(|(node, child)| node == child);
                self.down.extend(children.map(|(&child, _)| (child, message.clone())));
            }
        }
    }

    /// Handles a message from a child.
    pub fn ascend(&mut self, child: u32, message: Up, now: Instant) {
        match message {
            Up::Grown => {
                if let Some(place) = self.growing.iter().position(|&it| it == child) {
                    self.growing.swap_remove(place);
                }
                self.report_growth();
            }
            Up::Unreachable { ref nodes } => {
                nodes.iter().for_each(|node| _ = self.routes.remove(node));
                self.up.push(message);
            }
            Up::Started { job } => {
                let job = self.jobs.entry(job).or_default();
                job.starting = job.starting.saturating_sub(1);
                self.up.extend((job.starting == 0).then_some(message));
            }
            Up::Joined { job, times } => {
                let is_new = raise(&mut self.jobs.entry(job).or_default().joined, times);
                self.up.extend(is_new.then_some(message));
            }
            Up::Left { job, joins } => {
                let is_new = raise(&mut self.jobs.entry(job).or_default().left, joins);
                self.up.extend(is_new.then_some(message));
            }
            Up::Finalized { job, joins } => {
                let is_new = raise(&mut self.jobs.entry(job).or_default().finalized, joins);
                self.up.extend(is_new.then_some(message));
            }
            Up::Arrived { members, count } => self.arrive(child, members, count),
            Up::Output { stream, bytes } => self.output(child, stream, bytes),
            Up::Fetch { query } => self.fetch(Some(child), query),
            Up::Fetched { query, values } => self.fetched(query, values),
            Up::Exited { exits } => self.exited(exits, now),
            _ => {
                self.urgent |= matches!(message, Up::Aborted { .. } | Up::Vanished { .. });
                self.flush_exits();
                self.up.push(message);
            }
        }
    }

    fn route(&mut self, node: u32, message: Down) {
        self.down.extend(self.routes.get(&node).map(|&child| (child, message)));
    }

    fn grow(&mut self, branches: Vec<Branch>) {
        let (mut below, mut orphans) = (BTreeMap::<u32, Vec<Branch>>::new(), Vec::new());
        for branch in branches {
            if branch.parent == self.node {
                self.routes.insert(branch.node, branch.node);
                // The head has no one to fall back on, so it need not wait for its own children.
                below.extend((self.node != HEAD).then(|| (branch.node, Vec::new())));
                self.starts.push(branch);
            } else if let Some(&child) = self.routes.get(&branch.parent) {
                self.routes.insert(branch.node, child);
                below.entry(child).or_default().push(branch);
            } else {
                orphans.push(branch.node);
            }
        }
        self.up.extend((!orphans.is_empty()).then_some(Up::Unreachable { nodes: orphans }));
        for (child, branches) in below {
            self.growing.push(child);
            self.down.push((child, Down::Grow { branches }));
        }
        self.grown_owed += 1;
        self.report_growth();
    }

    fn report_growth(&mut self) {
        if !self.is_growing() {
            self.up.extend(std::iter::repeat_n(Up::Grown, std::mem::take(&mut self.grown_owed)));
        }
    }

    /// Forgets a child that could not be started, and returns it with the nodes behind it.
    pub fn prune(&mut self, child: u32) -> Vec<u32> {
        self.growing.retain(|&it| it != child);
        self.routes.extract_if(|_, route| *route == child).map(|(node, _)| node).collect()
    }

    /// Leaves a child that could not be started, and the nodes behind it, to the head.
    pub fn hand_back(&mut self, child: u32) {
        let nodes = self.prune(child);
        self.up.push(Up::Unreachable { nodes });
        self.report_growth();
    }

    /// Gives up a child that has been running. Returns it, and then the nodes behind it.
    pub fn lose(&mut self, child: u32) -> Vec<u32> {
        let mut nodes = vec![child];
        nodes.extend(self.prune(child).into_iter().filter(|&node| node != child));
        let unanswered = self.fetches.keys().filter(|query| self.route_of(query) == Some(child));
        for query in Vec::from_iter(unanswered.cloned()) {
            self.fetched(query, Values::default());
        }
        self.report_growth();
        nodes
    }

    /// Notes a job's shares, and sorts them by child.
    fn divide(&mut self, shares: Vec<(u32, Launch)>) -> BTreeMap<u32, Vec<(u32, Launch)>> {
        let mut divided = BTreeMap::<u32, Vec<_>>::new();
        let Some((_, first)) = shares.first() else { return divided };
        let job = self.jobs.entry(first.job).or_default();
        for (node, share) in shares {
            let Some(&child) = self.routes.get(&node) else { continue };
            job.ranks.extend(share.ranks.iter().map(|rank| rank.0));
            job.routes.insert(share.node_id, child);
            divided.entry(child).or_default().push((node, share));
        }
        job.ranks.sort_unstable();
        (job.starting, job.running) = (divided.len(), job.ranks.len());
        divided
    }

    fn arrive(&mut self, child: u32, members: Vec<Process>, count: u32) {
        let below = |member: &Process| match self.jobs.get(&member.job) {
            Some(job) if member.rank == Process::EVERY_RANK => job.ranks.len(),
            Some(job) => usize::from(job.ranks.binary_search(&member.rank).is_ok()),
            None => 0,
        };
        let expected: usize = members.iter().map(below).sum();
        let fence = self.fences.entry(members.clone()).or_default();
        fence.arrived += count;
        fence.children.insert(child);
        if fence.arrived as usize >= expected {
            let count = fence.arrived - std::mem::replace(&mut fence.reported, fence.arrived);
            self.up.push(Up::Arrived { members, count });
        }
    }

    fn output(&mut self, child: u32, stream: Stream, bytes: Vec<u8>) {
        self.unwritten[stream as usize].push_back((child, bytes.len() as u32));
        match self.up.last_mut() {
            Some(Up::Output { stream: last, bytes: merged })
                if *last == stream && merged.len() < MERGED_OUTPUT =>
            {
                merged.extend(bytes)
            }
            _ => self.up.push(Up::Output { stream, bytes }),
        }
    }

    /// The head writes each stream in order, so the credit belongs to the oldest pieces.
    fn credit(&mut self, stream: Stream, mut bytes: u32) {
        let (pieces, mut credits) = (&mut self.unwritten[stream as usize], BTreeMap::new());
        while let Some((child, size)) = pieces.front_mut().filter(|_| bytes > 0) {
            let part = bytes.min(*size);
            *credits.entry(*child).or_default() += part;
            (bytes, *size) = (bytes - part, *size - part);
            pieces.pop_front_if(|(_, size)| *size == 0);
        }
        let written = |(child, bytes)| (child, Down::Written { stream, bytes });
        self.down.extend(credits.into_iter().map(written));
    }

    fn fetch(&mut self, asker: Option<u32>, query: Query) {
        if let Some(values) = self.cache.get(&query) {
            return self.answer(asker, query, values.clone());
        }
        let askers = self.fetches.entry(query.clone()).or_default();
        askers.push(asker);
        if askers.len() > 1 {
            return;
        }
        match self.route_of(&query) {
            Some(child) if self.reaches(child) => self.down.push((child, Down::Fetch { query })),
            Some(_lost) => self.fetched(query, Values::default()),
            None => self.up.push(Up::Fetch { query }),
        }
    }

    /// The child that leads to the node which `query` is for, if that is in this subtree.
    fn route_of(&self, query: &Query) -> Option<u32> {
        self.jobs.get(&query.job)?.routes.get(&query.node_id).copied()
    }

    fn fetched(&mut self, query: Query, values: Values) {
        for asker in self.fetches.remove(&query).unwrap_or_default() {
            self.answer(asker, query.clone(), values.clone());
        }
        self.cache.insert(query, values);
    }

    fn answer(&mut self, asker: Option<u32>, query: Query, values: Values) {
        match asker {
            Some(child) => self.down.push((child, Down::Fetched { query, values })),
            None => self.up.push(Up::Fetched { query, values }),
        }
    }

    /// Holds back only what cannot end the job, and frees no slot that a spawned job has used.
    fn exited(&mut self, exits: Vec<Exit>, now: Instant) {
        let mut can_wait = !self.urgent;
        for exit in &exits {
            let job = self.jobs.entry(exit.process.job).or_default();
            job.running = job.running.saturating_sub(1);
            let is_clean = exit.ending == Ending::Status { status: 0 } && exit.joins > 0;
            can_wait &= is_clean && exit.process.job == 0 && job.running > 0;
        }
        self.exits.extend(exits);
        self.exits_due.get_or_insert(now + EXIT_DELAY);
        if !can_wait {
            self.flush_exits();
        }
    }

    /// When [`Relay::flush_exits`] is due.
    pub fn deadline(&self) -> Option<Instant> {
        self.exits_due
    }

    pub fn flush_exits(&mut self) {
        if self.exits_due.take().is_some() {
            self.up.push(Up::Exited { exits: std::mem::take(&mut self.exits) });
        }
    }
}

/// Whether `value` is a new maximum.
fn raise(maximum: &mut u32, value: u32) -> bool {
    value > std::mem::replace(maximum, value.max(*maximum))
}
