//! Messages that wait for a receive.

use std::collections::VecDeque;

use crate::index::Index;
use crate::{Envelope, Pattern, SHORT_LIST};

/// Messages in the order of their arrival.
pub struct Unexpected<T> {
    /// All older than those in `recent`. Each is chained under the four patterns that accept it.
    indexed: Index<(Envelope, T), 4>,
    recent: VecDeque<(Envelope, T)>,
}

enum Place {
    Indexed(u32),
    Recent(usize),
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        Self { indexed: Index::default(), recent: VecDeque::new() }
    }
}

impl<T> Unexpected<T> {
    /// Adds a message.
    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: T) {
        self.recent.push_back((envelope, message));
    }

    /// Takes the oldest message that `pattern` accepts.
    #[inline]
    pub fn take(&mut self, pattern: Pattern) -> Option<(Envelope, T)> {
        if self.indexed.len() == 0 && pattern.accepts(self.recent.front()?.0) {
            return self.recent.pop_front();
        }
        self.search(pattern)
    }

    /// Shows the message that [`take`](Self::take) would give.
    pub fn peek(&mut self, pattern: Pattern) -> Option<&(Envelope, T)> {
        match self.find(pattern)? {
            Place::Indexed(id) => Some(self.indexed.get(id)),
            Place::Recent(place) => self.recent.get(place),
        }
    }

    #[inline(never)]
    fn search(&mut self, pattern: Pattern) -> Option<(Envelope, T)> {
        let place = self.find(pattern)?;
        self.remove(place)
    }

    /// Takes the message with `envelope` that has `key`, which no other has.
    pub fn withdraw(&mut self, envelope: Envelope, key: u64, key_of: fn(&T) -> u64) -> Option<T> {
        let [exact, ..] = envelope.patterns();
        let place = match self.indexed.find(exact, key, |(_, message)| key_of(message)) {
            Some(id) => Place::Indexed(id),
            None => self.find_recent(|(_, message)| key_of(message) == key)?,
        };
        self.remove(place).map(|(_, message)| message)
    }

    fn remove(&mut self, place: Place) -> Option<(Envelope, T)> {
        match place {
            Place::Indexed(id) => Some(self.indexed.remove(id, self.indexed.get(id).0.patterns())),
            Place::Recent(place) => self.recent.remove(place),
        }
    }

    fn find(&mut self, pattern: Pattern) -> Option<Place> {
        match self.indexed.first(pattern) {
            Some((id, _)) => Some(Place::Indexed(id)),
            None => self.find_recent(|(envelope, _)| pattern.accepts(*envelope)),
        }
    }

    fn find_recent(&mut self, fits: impl Fn(&(Envelope, T)) -> bool) -> Option<Place> {
        while self.recent.len() > SHORT_LIST && !fits(self.recent.front()?) {
            let entry = self.recent.pop_front()?;
            self.indexed.push(entry.0.patterns(), entry);
        }
        self.recent.iter().position(fits).map(Place::Recent)
    }

    /// The number of messages.
    pub fn count(&self) -> usize {
        self.indexed.len() + self.recent.len()
    }

    /// Every message, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &(Envelope, T)> {
        self.indexed.values().chain(&self.recent)
    }
}
