//! Receives that wait for a message.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::index::Index;
use crate::{Envelope, Pattern, SHORT_LIST};

/// Receives in the order of their posting.
pub struct Posted<T> {
    /// All older than those in `recent`.
    indexed: Index<Stamped<T>, 1>,
    /// How many indexed receives have each shape, so that unused wildcards cost no look-up.
    shapes: [usize; 4],
    /// How many indexed receives have each context.
    contexts: HashMap<u32, usize>,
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
        Self {
            indexed: Index::default(),
            shapes: [0; 4],
            contexts: HashMap::new(),
            next_stamp: 0,
            recent: VecDeque::new(),
        }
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
            .filter_map(|(pattern, _)| self.indexed.first(pattern))
            .min_by_key(|(_, stamped)| stamped.stamp);
        if let Some((id, stamped)) = oldest {
            return Some(self.unindex(id, stamped.pattern));
        }
        self.take_recent(|pattern, _| pattern.accepts(envelope))
    }

    /// Takes the receive posted with `pattern` that has `key`, which no other has.
    pub fn withdraw(&mut self, pattern: Pattern, key: u64, key_of: fn(&T) -> u64) -> Option<T> {
        match self.indexed.find(pattern, key, |stamped| key_of(&stamped.receive)) {
            Some(id) => Some(self.unindex(id, self.indexed.get(id).pattern)),
            None => self.take_recent(|_, receive| key_of(receive) == key),
        }
    }

    /// Whether some receive has `context`.
    pub fn has_context(&mut self, context: u32) -> bool {
        // A search that finds nothing leaves the list short.
        self.take_recent(|_, _| false);
        self.contexts.contains_key(&context)
            || self.recent.iter().any(|(pattern, _)| pattern.context() == context)
    }

    fn take_recent(&mut self, is_it: impl Fn(Pattern, &T) -> bool) -> Option<T> {
        while self.recent.len() > SHORT_LIST {
            let (pattern, receive) = self.recent.pop_front()?;
            if is_it(pattern, &receive) {
                return Some(receive);
            }
            self.shapes[pattern.shape()] += 1;
            *self.contexts.entry(pattern.context()).or_default() += 1;
            self.indexed.push([pattern], Stamped { stamp: self.next_stamp, pattern, receive });
            self.next_stamp += 1;
        }
        let place = self.recent.iter().position(|(pattern, receive)| is_it(*pattern, receive))?;
        self.recent.remove(place).map(|(_, receive)| receive)
    }

    fn unindex(&mut self, id: u32, pattern: Pattern) -> T {
        self.shapes[pattern.shape()] -= 1;
        let one_less = |_: &u32, count: usize| (count > 1).then(|| count - 1);
        self.contexts.entry(pattern.context()).and_replace_entry_with(one_less);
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
