use std::io;

/// What could not be done, and why, in one line for the user.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}{}", advice(cause))]
pub struct Error {
    action: String,
    cause: io::Error,
}

/// The result of this crate's operations.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(action: impl Into<String>, cause: impl Into<io::Error>) -> Self {
        Self { action: action.into(), cause: cause.into() }
    }

    /// The kind of the cause.
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match rustix::io::Errno::from_io_error(cause) {
        Some(rustix::io::Errno::MFILE) => "; raise the limit with `ulimit -n`",
        _ => "",
    }
}
