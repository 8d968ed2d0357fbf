use std::fmt::Display;

/// Why the launcher could not do what a rank asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The failures that a caller may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such key or name.
    NotFound,
    /// The launcher does not offer this service.
    Unsupported,
    /// Anything else.
    Other,
}

/// The result of a request to the launcher.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn other(message: impl Display) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Says what was being attempted, as in "cannot `action`: cause".
    pub(super) fn during(self, action: impl Display) -> Self {
        Self::new(self.kind, format_args!("cannot {action}: {self}"))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::other(errno)
    }
}

impl From<muster_pmix_wire::Error> for Error {
    fn from(error: muster_pmix_wire::Error) -> Self {
        Self::other(error)
    }
}
