/// Why bytes could not be decoded, or a name could not be encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A complete message ended in the middle of a field.
    #[error("the message ends in the middle of a field")]
    Truncated,
    /// A length, a count or a depth is past one of this crate's limits.
    #[error("{what} is over the limit of {limit}")]
    OverLimit {
        /// What was too large.
        what: &'static str,
        /// The most that is accepted.
        limit: usize,
    },
    /// A PMIx value has a type whose length is not known, so nothing after it can be read.
    #[error("unknown PMIx data type {0}")]
    UnknownType(u16),
    /// A field holds something that the protocol does not allow.
    #[error("malformed {0}")]
    Malformed(&'static str),
}

/// The result of decoding.
pub type Result<T> = core::result::Result<T, Error>;

pub(crate) fn within_limit(what: &'static str, value: u64, limit: usize) -> Result<usize> {
    usize::try_from(value).ok().filter(|&n| n <= limit).ok_or(Error::OverLimit { what, limit })
}
