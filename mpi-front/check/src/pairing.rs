//! Works out which message a receive has got, from its status alone.
//!
//! The messages with one envelope go to receives in the order in which those were posted. Receives
//! complete in any order, so one's turn comes when no earlier one may have the same envelope.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::{HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Envelope {
    pub context: u32,
    pub source: u32,
    pub tag: i32,
}

/// `None` is a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub context: u32,
    pub source: Option<u32>,
    pub tag: Option<i32>,
}

impl Envelope {
    pub fn pattern(self) -> Pattern {
        Pattern { context: self.context, source: Some(self.source), tag: Some(self.tag) }
    }

    /// Every pattern that accepts it.
    fn patterns(self) -> [Pattern; 4] {
        let Pattern { context, source, tag } = self.pattern();
        [(source, tag), (None, tag), (source, None), (None, None)].map(|(source, tag)| Pattern {
            context,
            source,
            tag,
        })
    }
}

impl Pattern {
    /// Whether both accept some envelope.
    pub fn overlaps(self, other: Self) -> bool {
        self.context == other.context
            && self.source.zip(other.source).is_none_or(|(a, b)| a == b)
            && self.tag.zip(other.tag).is_none_or(|(a, b)| a == b)
    }

    fn is_exact(self) -> bool {
        self.source.is_some() && self.tag.is_some()
    }
}

struct Receive<T> {
    /// Exact once it has matched.
    pattern: Pattern,
    has_matched: bool,
    value: T,
}

/// The receives whose turn has not come, by serial number.
pub struct Pairing<T> {
    receives: HashMap<u64, Receive<T>>,
    queues: HashMap<Pattern, BTreeSet<u64>>,
    /// The envelopes of receives that have matched, and wait for a wildcard.
    delayed: HashSet<Envelope>,
    serial: u64,
}

impl<T> Default for Pairing<T> {
    fn default() -> Self {
        let (receives, queues, delayed) = Default::default();
        Self { receives, queues, delayed, serial: 0 }
    }
}

impl<T> Pairing<T> {
    pub fn post(&mut self, pattern: Pattern, value: T) -> u64 {
        self.serial += 1;
        self.insert(self.serial, Receive { pattern, has_matched: false, value });
        self.serial
    }

    fn insert(&mut self, serial: u64, receive: Receive<T>) {
        self.queues.entry(receive.pattern).or_default().insert(serial);
        self.receives.insert(serial, receive);
    }

    fn remove(&mut self, serial: u64) -> Option<Receive<T>> {
        let receive = self.receives.remove(&serial)?;
        self.queues.entry(receive.pattern).and_replace_entry_with(|_, mut queue| {
            queue.remove(&serial);
            (!queue.is_empty()).then_some(queue)
        });
        Some(receive)
    }

    pub fn get_mut(&mut self, serial: u64) -> Option<&mut T> {
        Some(&mut self.receives.get_mut(&serial)?.value)
    }

    /// The first receive that accepts `envelope`.
    pub fn first_for(&self, envelope: Envelope) -> Option<&T> {
        Some(&self.receives[&self.first_serial(envelope)?].value)
    }

    fn first_serial(&self, envelope: Envelope) -> Option<u64> {
        envelope.patterns().iter().filter_map(|it| self.queues.get(it)?.first().copied()).min()
    }

    /// Ends a receive with the source and tag that it has got, unless it was cancelled. `due` gets
    /// those whose turn has come, each envelope's in the order of its messages.
    pub fn end(
        &mut self,
        serial: u64,
        got: Option<(u32, i32)>,
        due: &mut impl Extend<(Envelope, T)>,
    ) {
        let Some(Receive { pattern, value, .. }) = self.remove(serial) else { return };
        let Pattern { context, source, tag } = pattern;
        let envelope =
            got.or(source.zip(tag)).map(|(source, tag)| Envelope { context, source, tag });
        if let Some(envelope) = envelope {
            if got.is_some() {
                self.insert(
                    serial,
                    Receive { pattern: envelope.pattern(), has_matched: true, value },
                );
            }
            self.advance(envelope, due);
        }
        if !pattern.is_exact() {
            let freed: Vec<_> =
                self.delayed.extract_if(|it| it.pattern().overlaps(pattern)).collect();
            freed.into_iter().for_each(|envelope| self.advance(envelope, due));
        }
    }

    fn advance(&mut self, envelope: Envelope, due: &mut impl Extend<(Envelope, T)>) {
        while let Some(first) = self.first_serial(envelope) {
            let Receive { pattern, has_matched, .. } = self.receives[&first];
            if !has_matched {
                if !pattern.is_exact() && self.queues.contains_key(&envelope.pattern()) {
                    self.delayed.insert(envelope);
                }
                return;
            }
            due.extend(self.remove(first).map(|receive| (envelope, receive.value)));
        }
    }
}

#[test]
fn receives_are_due_in_the_order_of_their_messages() {
    let mut pairing = Pairing::default();
    let mut post = |source, tag, name| pairing.post(Pattern { context: 4, source, tag }, name);
    let any = post(None, Some(1), 'a');
    let [first, cancelled, second] = ['b', 'c', 'd'].map(|name| post(Some(3), Some(1), name));
    let other = post(Some(3), Some(2), 'e');
    let mut end = |serial, got| {
        let mut due = Vec::new();
        pairing.end(serial, got, &mut due);
        String::from_iter(due.into_iter().map(|it| it.1))
    };
    assert_eq!(end(second, Some((3, 1))), "");
    assert_eq!(end(other, Some((3, 2))), "e");
    assert_eq!(end(first, Some((3, 1))), "");
    assert_eq!(end(any, Some((0, 1))), "ab");
    assert_eq!(end(cancelled, None), "d");
    assert!(pairing.receives.is_empty() && pairing.queues.is_empty() && pairing.delayed.is_empty());
}
