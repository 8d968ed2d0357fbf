//! Gives each message a key that both of its ends work out alike, and remembers when this rank
//! came to its recent ones.

use std::collections::VecDeque;

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashSet;

use crate::clock::Nanos;
use crate::record::UNKNOWN;

/// The history has this many stamps, of 16 bytes. A question that comes too late for it goes
/// unanswered.
const HISTORY: usize = 1 << 18;
/// It has this many long calls.
const LONG_CALLS: usize = 1 << 15;
/// The counters that a rank has if it talks to all others, in each direction.
const ALL_COUNTERS: usize = 1 << 21;

/// A key, from two words.
#[inline(always)]
pub fn mix(first: u64, second: u64) -> u64 {
    let product = u128::from(first ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    let folded = (product >> 64) as u64 ^ product as u64;
    let product = u128::from(folded ^ second) * 0xd6e8_feb8_6659_fd93;
    (product >> 64) as u64 ^ product as u64
}

/// The key of every receive with a wildcard on a context.
#[inline(always)]
pub fn wildcard_key(context: u32) -> u64 {
    mix(u64::MAX, context.into())
}

/// The messages between this rank and another that match in order.
#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub peer: u32,
    /// The receiver's.
    pub context: u32,
    pub tag: i32,
    pub is_outgoing: bool,
}

/// When did the other end enter the call for this key, if it was between `start` and `until`?
/// The questions of one call follow each other, and share an answer.
#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug)]
pub struct Question {
    pub call: u64,
    /// The end of the asking rank's previous long call.
    pub since: Nanos,
    pub start: Nanos,
    pub until: Nanos,
    pub key: u32,
    /// The job has ended during the call, so the other end may never have come.
    pub is_cut: bool,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub call: u64,
    pub came: Came,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Came {
    /// Since [`Question::since`] it had itself spent `blocked` in long calls.
    At {
        time: Nanos,
        site: u32,
        blocked: Nanos,
    },
    /// Not while the call lasted.
    InTime,
    Forgotten,
}

#[derive(Clone, Copy)]
struct Entry {
    time: Nanos,
    key: u32,
    site: u32,
}

/// A long call, and the time in all up to its end.
#[derive(Clone, Copy, Default)]
struct LongCall {
    start: Nanos,
    end: Nanos,
    total: Nanos,
}

pub struct Messages {
    me: u32,
    counter_bits: u32,
    /// For each peer, the number of messages so far on each stream, outgoing ones in the odd places.
    /// Streams share a counter rather than let them grow with the tags. Messages whose streams do so
    /// lose their other end if they are received out of order.
    counters: Vec<Box<[u16]>>,
    /// A ring, and the number of stamps that it has taken.
    history: Vec<Entry>,
    stamps: u64,
    long_calls: VecDeque<LongCall>,
}

impl Messages {
    pub fn new(me: u32, size: u32) -> Self {
        Self {
            me,
            counter_bits: (ALL_COUNTERS / size as usize).clamp(1 << 8, 1 << 16).ilog2(),
            counters: vec![Box::default(); size as usize],
            history: Vec::with_capacity(HISTORY),
            stamps: 0,
            long_calls: VecDeque::new(),
        }
    }

    /// Whether `peer` is a rank of this job.
    #[inline(always)]
    pub fn knows(&self, peer: u32) -> bool {
        (peer as usize) < self.counters.len()
    }

    /// The key of the stream's next message. Then moves on by `step` messages.
    #[inline(always)]
    pub fn next_key(&mut self, stream: Stream, step: i16) -> u64 {
        let Stream { peer, context, tag, is_outgoing } = stream;
        let (tag, bits) = (tag.cast_unsigned(), self.counter_bits);
        // Consecutive tags get different counters.
        let start = ((tag >> bits) ^ context.rotate_left(20)).wrapping_mul(0x9e37_79b9) >> 16;
        let place = start.wrapping_add(tag) & ((1 << bits) - 1);
        let (from, to) = if is_outgoing { (self.me, peer) } else { (peer, self.me) };
        let counters = &mut self.counters[peer as usize];
        if counters.is_empty() {
            *counters = vec![0; 2 << bits].into();
        }
        let counter = &mut counters[2 * place as usize + usize::from(is_outgoing)];
        let number = std::mem::replace(counter, counter.wrapping_add_signed(step));
        let ends = u64::from(from) << 40 ^ u64::from(to) << 16 ^ u64::from(number);
        mix(u64::from(context) << 32 | u64::from(tag), ends)
    }

    /// Notes a long call, and gives the end of the one before.
    pub fn add_long_call(&mut self, start: Nanos, end: Nanos) -> Nanos {
        let last = self.long_calls.back().copied().unwrap_or_default();
        if self.long_calls.len() == LONG_CALLS {
            self.long_calls.pop_front();
        }
        let start = start.max(last.end);
        self.long_calls.push_back(LongCall { start, end, total: last.total + end - start });
        last.end
    }

    /// The time in long calls up to `time`.
    fn blocked_until(&self, time: Nanos) -> Nanos {
        match self.long_calls.get(self.long_calls.partition_point(|call| call.end < time)) {
            Some(call) => call.total - (call.end - time.max(call.start)),
            None => self.long_calls.back().map_or(0, |call| call.total),
        }
    }

    /// How long ago, at `now`, the oldest stamp was made, once the history has begun to forget.
    pub fn reach(&self, now: Nanos) -> Option<Nanos> {
        self.parts()[0].first().map(|oldest| now - oldest.time)
    }

    /// Notes that this rank has come to `key`. Times never go back.
    #[inline(always)]
    pub fn stamp(&mut self, key: u64, time: Nanos, site: u32) {
        let (place, entry) =
            (self.stamps as usize % HISTORY, Entry { time, key: key as u32, site });
        match self.history.get_mut(place) {
            Some(oldest) => *oldest = entry,
            None => self.history.push(entry),
        }
        self.stamps += 1;
    }

    /// The older part of the history, and the newer.
    fn parts(&self) -> [&[Entry]; 2] {
        let (newer, older) = self.history.split_at(self.stamps as usize % HISTORY);
        [older, newer]
    }

    pub fn answer(&self, questions: &mut [Question]) -> Vec<Answer> {
        let mut all_keys: Option<HashSet<u32>> = None;
        let answer = |questions: &mut [Question]| {
            let mut has_come = |key| {
                let keys = || self.history.iter().map(|entry| entry.key).collect();
                all_keys.get_or_insert_with(keys).contains(&key)
            };
            let came = match questions.iter().find(|it| it.is_cut && !has_come(it.key)) {
                Some(absent) => self.came(absent, absent.until, UNKNOWN),
                None => self.latest(questions),
            };
            Answer { call: questions[0].call, came }
        };
        questions.chunk_by_mut(|one, next| one.call == next.call).map(answer).collect()
    }

    fn came(&self, question: &Question, time: Nanos, site: u32) -> Came {
        let blocked = self.blocked_until(time).saturating_sub(self.blocked_until(question.since));
        Came::At { time, site, blocked }
    }

    fn latest<'a>(&'a self, questions: &mut [Question]) -> Came {
        questions.sort_unstable_by_key(|question| question.key);
        let until = questions.iter().map(|question| question.until).max().unwrap_or(0);
        let before = |part: &'a [Entry]| &part[..part.partition_point(|entry| entry.time <= until)];
        for &Entry { time, key, site } in self.parts().map(before).into_iter().flatten().rev() {
            if time <= questions[0].start {
                return Came::InTime;
            }
            let asked = questions.binary_search_by_key(&key, |question| question.key);
            if asked.is_ok_and(|place| time <= questions[place].until) {
                return self.came(&questions[0], time, site);
            }
        }
        if self.history.len() == HISTORY { Came::Forgotten } else { Came::InTime }
    }
}
