//! What messages and receives are matched by.

use std::hash::{Hash, Hasher};

const ANY: u32 = u32::MAX;

/// Identifies a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The receiver's number for the communicator.
    pub context: u32,
    /// The sender's rank.
    pub source: u32,
    /// Not negative.
    pub tag: i32,
}

/// The envelopes that a receive accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    context: u32,
    source: u32,
    tag: u32,
}

impl Envelope {
    /// The four patterns that accept this envelope, in the order of [`Pattern::shape`].
    pub(crate) fn patterns(self) -> [Pattern; 4] {
        let (context, source, tag) = (self.context, self.source, self.tag as u32);
        [(source, tag), (ANY, tag), (source, ANY), (ANY, ANY)].map(|(source, tag)| Pattern {
            context,
            source,
            tag,
        })
    }
}

impl Pattern {
    /// `None` is a wildcard.
    #[inline]
    pub fn new(context: u32, source: Option<u32>, tag: Option<i32>) -> Self {
        Self { context, source: source.unwrap_or(ANY), tag: tag.map_or(ANY, |tag| tag as u32) }
    }

    /// The receiver's number for the communicator.
    pub fn context(self) -> u32 {
        self.context
    }

    /// The sender, unless any will do.
    pub fn source(self) -> Option<u32> {
        (self.source != ANY).then_some(self.source)
    }

    /// The tag, unless any will do.
    pub fn tag(self) -> Option<i32> {
        (self.tag != ANY).then_some(self.tag as i32)
    }

    /// Whether a message with this envelope matches.
    #[inline]
    pub fn accepts(self, envelope: Envelope) -> bool {
        self.context == envelope.context
            && (self.source == envelope.source || self.source == ANY)
            && (self.tag == envelope.tag as u32 || self.tag == ANY)
    }

    /// Which fields are wildcards, from 0 to 3.
    pub(crate) fn shape(self) -> usize {
        usize::from(self.source == ANY) + 2 * usize::from(self.tag == ANY)
    }
}

impl Hash for Pattern {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.context) << 32 | u64::from(self.source));
        state.write_u32(self.tag);
    }
}
