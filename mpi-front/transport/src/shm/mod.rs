//! The transport between the ranks of one node, and from a rank to itself.

mod circle;
mod doorbell;
mod endpoint;
mod lane;
mod layout;
mod node;
mod stores;

pub use circle::{Awaited, Circle, Post, SHEET_BYTES};
pub use endpoint::Endpoint;
pub use node::Node;
