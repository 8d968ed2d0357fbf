//! How an operation ended.

use crate::{Error, Result};

/// How an operation ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender's rank, or [`NO_SOURCE`](Self::NO_SOURCE).
    pub source: u32,
    /// The message's tag, or -1.
    pub tag: i32,
    /// The number of packed bytes received.
    pub bytes: u64,
    /// Whether a cancellation succeeded.
    pub cancelled: bool,
    /// Why the operation failed, if it did.
    pub error: Option<Error>,
}

impl Status {
    /// The source of anything but a received message.
    pub const NO_SOURCE: u32 = u32::MAX;

    /// A success with nothing to tell.
    pub const EMPTY: Self =
        Self { source: Self::NO_SOURCE, tag: -1, bytes: 0, cancelled: false, error: None };

    pub(crate) const CANCELLED: Self =
        Self { source: Self::NO_SOURCE, tag: -1, bytes: 0, cancelled: true, error: None };

    #[cold]
    pub(crate) fn failed(error: Error) -> Self {
        Self { error: Some(error), ..Self::EMPTY }
    }

    /// The error, or else the status.
    #[inline]
    pub fn result(self) -> Result<Self> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }
}

impl From<()> for Status {
    fn from((): ()) -> Self {
        Self::EMPTY
    }
}

impl<T: Into<Status>> From<Result<T>> for Status {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::failed, Into::into)
    }
}
