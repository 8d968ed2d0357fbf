//! Sums up one rank's calls, and tells waiting from transfer. It does no I/O and reads no clock.
//!
//! A call waits from its start until the last of its partners enters the matching call, and the
//! rest of it is transfer. Every rank stamps its own entries. Only a call that turns out long asks
//! for its partners' stamps, later and in batches, so nothing is added to the program's messages.

mod collectives;
mod epochs;
mod messages;
mod operations;
mod traffic;
mod waits;

use std::cmp::Reverse;
use std::sync::Arc;

pub use collectives::{Arrival, BatchId, MergedTail, Role, Tail, Tails, Tree};
use collectives::{Collectives, Outbox, Waiter};
pub use epochs::Epoch;
use hashbrown::HashMap;
pub use messages::{Answer, Question, Stream, mix};
use messages::{Messages, wildcard_key};
use muster_engine::Group;
pub use operations::Operation;
use operations::{Partner, Requests};
use traffic::Traffic;
use waits::{LONG_CALL, Late, Span, Waits};

use crate::clock::Nanos;
use crate::control::Control;
use crate::record::{CallSite, Cost, Delay, Record, Run, SIZE_CLASSES, UNKNOWN, Volume};
use crate::timeline::{KeptCall, Timeline};
use crate::trace::{Event, Log};

/// Addresses a control message to this rank.
const SELF: u32 = u32::MAX;
/// Polls that follow each other within this time are one wait, gaps included.
const POLLING_GAP: Nanos = 2_000;
/// The delays that a rank keeps.
const MOST_DELAYS: usize = 1 << 14;
/// The delays, and the pairs of ranks, that all ranks together report.
const JOB_ENTRIES: usize = 1 << 20;

/// Names a call while it lasts. Calls that overlap have different lanes.
#[derive(Clone, Copy, Debug)]
pub struct Lane(pub usize);

#[derive(Default)]
struct OpenCall {
    is_open: bool,
    /// A callback has made it, so its time is that of the call around it.
    is_nested: bool,
    site: u32,
    start: Nanos,
    bytes: u64,
    partners: Vec<Partner>,
    /// The key of the neighbourhood collective that it has begun last.
    neighborhood: Option<u64>,
    requests: Vec<u32>,
    polls: Polls,
}

impl OpenCall {
    #[inline(never)]
    fn trace_exit(&self, trace: &mut Log, lane: Lane, time: Nanos, exit: Exit) {
        trace.add(Event::Exit { lane, time, bytes: self.bytes });
        for partner in self.partners.iter().filter(|_| exit != Exit::Cut) {
            if let &Partner::Message { stream, key } = partner
                && !stream.is_outgoing
            {
                trace.add(Event::Message { stream, key });
            }
        }
    }

    #[inline(always)]
    fn add_bytes(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// The polls that have found nothing since one last did.
#[derive(Clone, Copy, Default)]
struct Polls {
    first_start: Nanos,
    last_end: Nanos,
    time: Nanos,
    site: u32,
}

/// How a call has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Returned,
    /// A poll, such as `MPI_Test`.
    FoundNothing,
    FoundSomething,
    /// The job has ended first.
    Cut,
}

pub struct Recorder {
    me: u32,
    size: u32,
    /// Whether long calls ask after their partners.
    finds_waiting: bool,
    lanes: Vec<OpenCall>,
    calls: u64,
    requests: Requests,
    /// By context, who can send to a receive with a wildcard.
    pub groups: HashMap<u32, Group>,
    persistent: HashMap<u32, Arc<[Operation]>>,
    /// For the latest epochs, the other ranks and the keys of their calls.
    epochs: HashMap<Epoch, Vec<(u32, u64)>>,
    traffic: Traffic,
    messages: Messages,
    pub collectives: Collectives,
    waits: Waits,
    outbox: Outbox,
    costs: Vec<Cost>,
    /// By site, late rank, and that rank's site.
    delays: HashMap<(u32, u32, u32), Delay>,
    message_sizes: [Volume; SIZE_CLASSES],
    collective_sizes: [Volume; SIZE_CLASSES],
    timeline: Timeline,
    has_threads: bool,
    pub trace: Option<Log>,
}

impl Recorder {
    pub fn new(me: u32, size: u32, finds_waiting: bool, trace: Option<Log>) -> Self {
        Self {
            me,
            size,
            finds_waiting,
            lanes: Vec::new(),
            calls: 0,
            requests: Requests::default(),
            groups: HashMap::new(),
            persistent: HashMap::new(),
            epochs: HashMap::new(),
            traffic: Traffic::new(me, size),
            messages: Messages::new(me, size),
            collectives: Collectives::default(),
            waits: Waits::default(),
            outbox: Vec::new(),
            costs: Vec::new(),
            delays: HashMap::new(),
            message_sizes: [Volume::default(); SIZE_CLASSES],
            collective_sizes: [Volume::default(); SIZE_CLASSES],
            timeline: Timeline::new(size),
            has_threads: false,
            trace,
        }
    }

    /// Sites are numbered densely. No time is before an earlier one.
    #[inline(always)]
    pub fn enter(&mut self, site: u32, start: Nanos, is_nested: bool) -> Lane {
        let is_first_free = self.lanes.first().is_some_and(|call| !call.is_open);
        let lane = if is_first_free { 0 } else { self.free_lane(is_nested) };
        let call = &mut self.lanes[lane];
        (call.is_open, call.is_nested, call.site, call.start) = (true, is_nested, site, start);
        call.bytes = 0;
        if let Some(trace) = &mut self.trace {
            trace.add(Event::Enter { lane: Lane(lane), site, time: start });
        }
        Lane(lane)
    }

    #[cold]
    fn free_lane(&mut self, is_nested: bool) -> usize {
        self.has_threads |= !is_nested && !self.lanes.is_empty();
        self.lanes.iter().position(|call| !call.is_open).unwrap_or_else(|| {
            self.lanes.push(OpenCall::default());
            self.lanes.len() - 1
        })
    }

    #[inline(always)]
    pub fn exit(&mut self, lane: Lane, end: Nanos, exit: Exit) {
        let call = &mut self.lanes[lane.0];
        let (number, site, mut start) = (self.calls, call.site, call.start);
        self.calls += 1;
        if let Some(trace) = &mut self.trace {
            call.trace_exit(trace, lane, end, exit);
        }
        if call.is_nested {
            start = end;
        } else if call.polls.time > 0 && start - call.polls.last_end < POLLING_GAP {
            start = call.polls.last_end;
        }
        let duration = end - start;
        if self.costs.len() <= site as usize {
            self.costs.resize(site as usize + 1, Cost::default());
        }
        let cost = &mut self.costs[site as usize];
        cost.calls += 1;
        cost.time += duration;
        cost.bytes = cost.bytes.saturating_add(call.bytes);
        let waiting = if exit == Exit::FoundNothing { duration } else { 0 };
        self.timeline.add_call(KeptCall {
            number,
            start,
            duration,
            waiting,
            site,
            late_rank: UNKNOWN,
        });
        if exit == Exit::FoundNothing {
            cost.waiting += duration;
            self.timeline.add_polling(start, end);
            if call.polls.time == 0 || call.polls.site != site {
                call.polls = Polls { first_start: start, site, ..Polls::default() };
            }
            (call.polls.last_end, call.polls.time) = (end, call.polls.time + duration);
        } else if duration >= LONG_CALL || call.polls.time > 0 {
            let span = Span { number, site, start, end, is_cut: exit == Exit::Cut, polled: 0 };
            self.ask_partners(lane, span, exit);
        }
        let call = &mut self.lanes[lane.0];
        call.is_open = false;
        call.partners.clear();
        call.requests.clear();
    }

    #[inline(never)]
    fn ask_partners(&mut self, lane: Lane, mut span: Span, exit: Exit) {
        let call = &mut self.lanes[lane.0];
        let polls = std::mem::take(&mut call.polls);
        if exit == Exit::FoundSomething && polls.site == span.site && polls.time >= LONG_CALL {
            (span.start, span.polled) = (polls.first_start, polls.time);
        }
        if !self.finds_waiting || span.end - span.start < LONG_CALL {
            return;
        }
        let since = self.messages.add_long_call(span.start, span.end);
        if call.partners.is_empty() || !self.waits.open(span) {
            return;
        }
        let question = |key: u64, must_wait, is_cut| {
            let until = span.until(must_wait);
            Question { call: span.number, since, start: span.start, until, key: key as u32, is_cut }
        };
        let mut unknown = None;
        for partner in &call.partners {
            match *partner {
                Partner::Message { stream: Stream { peer: rank, .. }, .. }
                | Partner::Rank { rank, .. }
                    if rank == self.me => {}
                Partner::Message { stream, key } => {
                    self.waits.ask(stream.peer, question(key, !stream.is_outgoing, span.is_cut));
                    if stream.is_outgoing {
                        let any = question(wildcard_key(stream.context), false, false);
                        self.waits.ask(stream.peer, any);
                    }
                }
                Partner::Rank { rank, key } => {
                    self.waits.ask(rank, question(key, true, span.is_cut))
                }
                Partner::AnySender { .. } if span.is_cut => unknown = Some(Late::never(UNKNOWN)),
                Partner::AnySender { .. } => {}
                Partner::Collective { series, index, role } => {
                    self.waits.expect(span.number);
                    let waiter = Waiter { call: span.number, index, role };
                    self.collectives.ask(series, waiter, &mut self.waits);
                }
            }
        }
        self.waits.hear(span.number, unknown);
    }

    /// Ends the calls that are under way, because the job has ended.
    pub fn end_calls(&mut self, end: Nanos, exit: Exit) {
        for lane in (0..self.lanes.len()).map(Lane) {
            let call = &mut self.lanes[lane.0];
            if call.is_open {
                call.requests.iter().for_each(|&it| self.requests.take(it, &mut call.partners));
                self.exit(lane, end, exit);
            }
        }
    }

    /// Takes one of the control messages that are about waiting.
    pub fn receive(&mut self, from: u32, control: Control) {
        let Self { collectives, waits, outbox, .. } = self;
        match control {
            Control::Questions(mut questions) => {
                outbox.push((from, Control::Answers(self.messages.answer(&mut questions))));
            }
            Control::Answers(answers) => {
                answers.into_iter().for_each(|answer| waits.take_answer(from, answer));
            }
            Control::Arrivals(id, arrivals) => collectives.gather(id, &arrivals, outbox),
            Control::LastArrivals(id, last) => collectives.complete(id, last, waits, outbox),
            Control::MergedTails(tails) => collectives.complete_tails(&tails, waits),
            _ => {}
        }
        self.book_settled();
    }

    /// Makes the questions so far ready to send, and frees what is no longer needed.
    pub fn flush(&mut self) {
        let questions = self.waits.take_questions();
        self.outbox.extend(questions.map(|(rank, it)| (rank, Control::Questions(it))));
        self.collectives.sweep(&mut self.waits);
        self.book_settled();
    }

    /// The control messages to send, each with its rank.
    pub fn take_outbox(&mut self) -> Outbox {
        let mut outbox = std::mem::take(&mut self.outbox);
        outbox.iter_mut().filter(|(to, _)| *to == SELF).for_each(|(to, _)| *to = self.me);
        outbox
    }

    /// Whether every long call has had its answers.
    pub fn is_settled(&self) -> bool {
        self.waits.is_empty()
    }

    /// How far back the history reaches at `now`, once it has begun to forget.
    pub fn reach(&self, now: Nanos) -> Option<Nanos> {
        self.messages.reach(now)
    }

    fn book_settled(&mut self) {
        for (span, Late { stamp: late, blocked }) in std::mem::take(&mut self.waits.settled) {
            let mut waiting = span.polled;
            if waiting == 0 {
                let until = late.time.min(span.end);
                waiting = until - span.start;
                self.costs[span.site as usize].waiting += waiting;
                self.timeline.add_waiting(span.number, span.start, until, late.rank);
            }
            let (site, late_rank, late_site) = (span.site, late.rank, late.site);
            let new = Delay { site, late_rank, late_site, time: 0, passed_on: 0 };
            let delay = self.delays.entry((site, late_rank, late_site)).or_insert(new);
            delay.time += waiting;
            delay.passed_on += blocked.min(waiting);
        }
        if self.delays.len() > MOST_DELAYS {
            let kept = self.longest_delays(MOST_DELAYS / 2).into_iter();
            self.delays = kept.map(|it| ((it.site, it.late_rank, it.late_site), it)).collect();
        }
    }

    fn longest_delays(&self, count: usize) -> Vec<Delay> {
        let mut delays: Vec<_> = self.delays.values().copied().collect();
        delays.sort_unstable_by_key(|delay| Reverse(delay.time));
        delays.truncate(count);
        delays
    }

    /// All that has been measured. `sites` has a name for each site's number.
    pub fn finish(&mut self, run: Run, sites: Vec<CallSite>) -> Record {
        self.waits.give_up_all();
        self.book_settled();
        let most = (JOB_ENTRIES / self.size as usize).max(16);
        let (traffic, dropped_bytes) = self.traffic.largest(most);
        self.timeline.trim();
        Record {
            run,
            sites: sites.into_iter().zip(self.costs.iter().copied()).collect(),
            delays: self.longest_delays(most),
            traffic,
            dropped_bytes,
            message_sizes: self.message_sizes.into(),
            collective_sizes: self.collective_sizes.into(),
            timeline: self.timeline.clone(),
            unexplained: self.waits.unexplained,
            has_threads: self.has_threads,
        }
    }
}
