//! What messages and receives are matched by.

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// The context, and the source below it. Rust keeps a struct of two fields in registers, and
    /// copies one of three through memory, which doubles the time to post a receive.
    origin: u64,
    tag: u32,
}

impl Envelope {
    /// The four patterns that accept this envelope, in the order of [`Pattern::shape`].
    pub(crate) fn patterns(self) -> [Pattern; 4] {
        let (source, tag) = (Some(self.source), Some(self.tag));
        [(source, tag), (None, tag), (source, None), (None, None)]
            .map(|(source, tag)| Pattern::new(self.context, source, tag))
    }
}

impl Pattern {
    /// `None` is a wildcard.
    #[inline]
    pub fn new(context: u32, source: Option<u32>, tag: Option<i32>) -> Self {
        let origin = u64::from(context) << 32 | u64::from(source.unwrap_or(ANY));
        Self { origin, tag: tag.map_or(ANY, |tag| tag as u32) }
    }

    /// The receiver's number for the communicator.
    #[inline]
    pub fn context(self) -> u32 {
        (self.origin >> 32) as u32
    }

    /// The sender, unless any will do.
    #[inline]
    pub fn source(self) -> Option<u32> {
        Some(self.origin as u32).filter(|&source| source != ANY)
    }

    /// The tag, unless any will do.
    pub fn tag(self) -> Option<i32> {
        (self.tag != ANY).then_some(self.tag as i32)
    }

    /// Whether a message with this envelope matches.
    #[inline]
    pub fn accepts(self, envelope: Envelope) -> bool {
        self.context() == envelope.context
            && (self.origin as u32 == envelope.source || self.source().is_none())
            && (self.tag == envelope.tag as u32 || self.tag == ANY)
    }

    /// Which fields are wildcards, from 0 to 3.
    pub(crate) fn shape(self) -> usize {
        usize::from(self.source().is_none()) + 2 * usize::from(self.tag == ANY)
    }
}
