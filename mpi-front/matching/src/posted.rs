//! Receives that wait for a message.

use std::collections::VecDeque;

use crate::index::Index;
use crate::{Envelope, Pattern, SHORT_LIST};

/// Receives in the order of their posting.
pub struct Posted<T> {
    /// All older than those in `recent`.
    indexed: Index<Stamped<T>, 1>,
    /// How many indexed receives have each shape, so that unused wildcards cost no look-up.
    shapes: [usize; 4],
    next_stamp: u64,
    recent: VecDeque<(Pattern, T)>,
}

struct Stamped<T> {
    stamp: u64,
    pattern: Pattern,
    receive: T,
}

impl<T> Default for Posted<T> {
    fn default() -> Self {
        Self { indexed: Index::default(), shapes: [0; 4], next_stamp: 0, recent: VecDeque::new() }
    }
}

impl<T> Posted<T> {
    /// Adds a receive.
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, receive: T) {
        self.recent.push_back((pattern, receive));
    }

    /// Takes the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Envelope) -> Option<T> {
        if self.indexed.len() == 0 && self.recent.front()?.0.accepts(envelope) {
            return self.recent.pop_front().map(|(_, receive)| receive);
        }
        self.search(envelope.context, envelope.source, envelope.tag)
    }

    /// A whole envelope would be passed in memory, and slow the caller's usual case too.
    #[inline(never)]
    fn search(&mut self, context: u32, source: u32, tag: i32) -> Option<T> {
        let envelope = Envelope { context, source, tag };
        let oldest = (envelope.patterns().into_iter().zip(self.shapes))
            .filter(|&(_, count)| count > 0)
            .filter_map(|(pattern, _)| self.indexed.chain(pattern, 0).next())
            .min_by_key(|(_, stamped)| stamped.stamp);
        if let Some((id, stamped)) = oldest {
            return Some(self.unindex(id, stamped.pattern));
        }
        self.take_recent(|pattern, _| pattern.accepts(envelope))
    }

    /// Takes the receive posted with `pattern` that `is_it` picks.
    pub fn withdraw(&mut self, pattern: Pattern, is_it: impl Fn(&T) -> bool) -> Option<T> {
        let found = self.indexed.chain(pattern, 0).find(|(_, stamped)| is_it(&stamped.receive));
        match found {
            Some((id, _)) => Some(self.unindex(id, pattern)),
            None => self.take_recent(|other, receive| other == pattern && is_it(receive)),
        }
    }

    fn take_recent(&mut self, is_it: impl Fn(Pattern, &T) -> bool) -> Option<T> {
        while self.recent.len() > SHORT_LIST {
            let (pattern, receive) = self.recent.pop_front()?;
            if is_it(pattern, &receive) {
                return Some(receive);
            }
            self.shapes[pattern.shape()] += 1;
            self.indexed.push([pattern], Stamped { stamp: self.next_stamp, pattern, receive });
            self.next_stamp += 1;
        }
        let place = self.recent.iter().position(|(pattern, receive)| is_it(*pattern, receive))?;
        self.recent.remove(place).map(|(_, receive)| receive)
    }

    fn unindex(&mut self, id: u32, pattern: Pattern) -> T {
        self.shapes[pattern.shape()] -= 1;
        self.indexed.remove(id, [pattern]).receive
    }

    /// The number of receives.
    pub fn count(&self) -> usize {
        self.indexed.len() + self.recent.len()
    }

    /// Every receive, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Pattern, &T)> {
        let indexed = self.indexed.values().map(|stamped| (stamped.pattern, &stamped.receive));
        indexed.chain(self.recent.iter().map(|(pattern, receive)| (*pattern, receive)))
    }
}
