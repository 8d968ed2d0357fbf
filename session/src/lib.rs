//! Shared-memory segments and job directories that are never left behind.

mod backing;
mod directory;
mod error;
mod handover;
pub mod limits;
mod linux;
mod segment;

pub use directory::Directory;
pub use error::{Error, Result};
pub use handover::Offer;
pub use segment::{Mapping, Segment};
