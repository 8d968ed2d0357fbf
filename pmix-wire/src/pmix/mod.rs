//! OpenPMIx's `v41` dialect with the `hash` store, which libpmix 4.2, 5 and 6 all speak.
//!
//! A client sends a [`Hello`] and reads a [`Welcome`]. All else travels in [`Frame`]s: each
//! [`Request`] gets the [`Reply`] with the same tag, and [`Event`]s come with [`EVENT_TAG`].

mod frame;
mod handshake;
mod job_stream;
pub mod keys;
mod reader;
mod reply;
mod request;
mod value;
mod writer;

pub use frame::{EVENT_TAG, FIRST_TAG, Frame};
pub use handshake::{DIALECT, Hello, SECURITY, STORE, ServerUri, Welcome};
pub use job_stream::JobStream;
pub use reply::{Event, JobData, ProcData, Published, RankData, Reply};
pub use request::{App, Command, Request};
pub use value::{Info, Key, Namespace, Proc, Range, Scope, Status, Type, Value};

/// The longest payload of a frame, in bytes.
pub const MAX_PAYLOAD: usize = 64 << 20;
/// The longest payload of a [`Hello`], in bytes.
pub const MAX_HELLO: usize = 128 << 10;
/// How deep values may nest.
pub const MAX_DEPTH: usize = 16;
/// The most memory that the lists of one decoded message may take, in bytes.
pub const MAX_DECODED: usize = 256 << 20;

/// Whether items carry their types. The client chooses in its [`Hello`], for both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// `PMIX_BFROP_BUFFER_NON_DESC`, the default of release builds of libpmix.
    #[default]
    Plain = 1,
    /// `PMIX_BFROP_BUFFER_FULLY_DESC`, the default of debug builds.
    Described = 2,
}

impl Format {
    fn from_byte(byte: u8) -> crate::Result<Self> {
        match byte {
            1 => Ok(Self::Plain),
            2 => Ok(Self::Described),
            _ => Err(crate::Error::Malformed("buffer type")),
        }
    }
}
