//! The transport between the ranks of one node, and from a rank to itself.

mod circle;
mod doorbell;
mod endpoint;
mod fastbox;
mod layout;
mod node;
mod stores;

pub use circle::{Awaited, Circle, Post, SHEET_BYTES};
pub use endpoint::Endpoint;
pub use muster_shm_core::LINE_BYTES;
pub use node::Node;
