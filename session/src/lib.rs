#![doc = include_str!("../README.md")]

mod backing;
pub mod clock;
mod directory;
mod error;
mod handover;
pub mod limits;
mod os;
mod segment;

pub use directory::Directory;
pub use error::{Error, Result};
pub use handover::SegmentServer;
pub use segment::{Mapping, Segment};

/// The earlier name of [`SegmentServer`].
#[deprecated = "renamed to `SegmentServer`"]
pub type Offer = SegmentServer;
