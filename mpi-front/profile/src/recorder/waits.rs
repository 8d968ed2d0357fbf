//! The long calls that have yet to hear when their other ends came.

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashMap;

use super::messages::{Answer, Came, Question};
use crate::clock::Nanos;
use crate::record::UNKNOWN;

/// A shorter call is all transfer. Asking about it would cost more than it could have waited.
pub const LONG_CALL: Nanos = 4_000;
/// More than the clocks of two hosts differ by.
const CLOCK_MARGIN: Nanos = 1_000_000;
const MOST_WAITS: usize = 1 << 17;

/// A rank's entry into a call.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub time: Nanos,
    pub rank: u32,
    pub site: u32,
}

/// A long call.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub number: u64,
    pub site: u32,
    pub start: Nanos,
    pub end: Nanos,
    /// The job ended during it.
    pub is_cut: bool,
    /// If it is a row of polls, the time in those that found nothing. That counts as waiting already.
    pub polled: Nanos,
}

impl Span {
    /// The latest entry that the call can have waited for. If it `must_wait`, it cannot have ended
    /// before the other came, whatever the clocks say.
    pub fn until(&self, must_wait: bool) -> Nanos {
        self.end
            + if must_wait { CLOCK_MARGIN } else { CLOCK_MARGIN.min((self.end - self.start) / 8) }
    }
}

/// The entry that a call has waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Late {
    pub stamp: Stamp,
    /// How long that rank had itself been held up before.
    pub blocked: Nanos,
}

impl Late {
    /// A rank that had not come when the job ended.
    pub fn never(rank: u32) -> Self {
        Stamp { time: Nanos::MAX, rank, site: UNKNOWN }.into()
    }
}

impl From<Stamp> for Late {
    fn from(stamp: Stamp) -> Self {
        Self { stamp, blocked: 0 }
    }
}

struct Wait {
    span: Span,
    unanswered: u32,
    last: Option<Late>,
    /// The rank that was asked last, until that answers.
    silent: u32,
}

#[derive(Default)]
pub struct Waits {
    open: HashMap<u64, Wait>,
    questions: HashMap<u32, Vec<Question>>,
    /// The calls that did wait, each with the last rank that it waited for.
    pub settled: Vec<(Span, Late)>,
    pub unexplained: Nanos,
}

impl Waits {
    /// False if there is no room. Otherwise one more [`hear`](Self::hear) is due.
    pub fn open(&mut self, span: Span) -> bool {
        let has_room = self.open.len() < MOST_WAITS;
        if has_room {
            self.open
                .insert(span.number, Wait { span, unanswered: 1, last: None, silent: UNKNOWN });
        } else {
            self.unexplained += span.end - span.start;
        }
        has_room
    }

    /// Makes one more [`hear`](Self::hear) due.
    pub fn expect(&mut self, call: u64) {
        self.open.entry(call).and_modify(|wait| wait.unanswered += 1);
    }

    pub fn ask(&mut self, rank: u32, question: Question) {
        let questions = self.questions.entry(rank).or_default();
        let is_first = questions.last().is_none_or(|last| last.call != question.call);
        questions.push(question);
        if is_first {
            self.expect(question.call);
            self.open.entry(question.call).and_modify(|wait| wait.silent = rank);
        }
    }

    pub fn take_questions(&mut self) -> impl Iterator<Item = (u32, Vec<Question>)> {
        self.questions.drain()
    }

    pub fn span(&self, call: u64) -> Option<Span> {
        self.open.get(&call).map(|wait| wait.span)
    }

    pub fn is_cut(&self, call: u64) -> bool {
        self.span(call).is_some_and(|span| span.is_cut)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn take_answer(&mut self, rank: u32, Answer { call, came }: Answer) {
        if let Some(wait) = self.open.get_mut(&call).filter(|wait| wait.silent == rank) {
            wait.silent = UNKNOWN;
        }
        match came {
            Came::At { time, site, blocked } => {
                self.hear(call, Some(Late { stamp: Stamp { time, rank, site }, blocked }));
            }
            Came::InTime => self.hear(call, None),
            Came::Forgotten => self.give_up(call),
        }
    }

    /// Takes one answer, with the other end's entry if that may have been late.
    pub fn hear(&mut self, call: u64, late: Option<Late>) {
        let Some(wait) = self.open.get_mut(&call) else { return };
        wait.last = wait.last.max(late.filter(|late| late.stamp.time > wait.span.start));
        wait.unanswered -= 1;
        if wait.unanswered == 0 {
            self.settled.extend(wait.last.map(|last| (wait.span, last)));
            self.open.remove(&call);
        }
    }

    pub fn give_up(&mut self, call: u64) {
        if let Some(Wait { span, .. }) = self.open.remove(&call) {
            self.unexplained += span.end - span.start;
        }
    }

    /// Gives up all calls. One that was cut has waited for a rank that no longer answers.
    pub fn give_up_all(&mut self) {
        for (_, Wait { span, silent, .. }) in self.open.drain() {
            match span.is_cut {
                true => self.settled.push((span, Late::never(silent))),
                false => self.unexplained += span.end - span.start,
            }
        }
    }
}
