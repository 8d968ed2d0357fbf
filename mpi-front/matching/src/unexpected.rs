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
        self.withdraw(pattern, |_| true)
    }

    /// Shows the message that [`take`](Self::take) would give.
    pub fn peek(&mut self, pattern: Pattern) -> Option<&(Envelope, T)> {
        match self.find(pattern, |_| true)? {
            Place::Indexed(id) => Some(self.indexed.get(id)),
            Place::Recent(place) => self.recent.get(place),
        }
    }

    /// Takes the oldest message that `pattern` accepts and `is_it` picks.
    #[inline(never)]
    pub fn withdraw(
        &mut self,
        pattern: Pattern,
        is_it: impl Fn(&T) -> bool,
    ) -> Option<(Envelope, T)> {
        match self.find(pattern, is_it)? {
            Place::Indexed(id) => Some(self.indexed.remove(id, self.indexed.get(id).0.patterns())),
            Place::Recent(place) => self.recent.remove(place),
        }
    }

    fn find(&mut self, pattern: Pattern, is_it: impl Fn(&T) -> bool) -> Option<Place> {
        let indexed =
            self.indexed.chain(pattern, pattern.shape()).find(|(_, entry)| is_it(&entry.1));
        if let Some((id, _)) = indexed {
            return Some(Place::Indexed(id));
        }
        let fits =
            |(envelope, message): &(Envelope, T)| pattern.accepts(*envelope) && is_it(message);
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
