//! The transport between the ranks of one node, and from a rank to itself.

mod doorbell;
mod endpoint;
mod layout;
mod node;

pub use endpoint::Endpoint;
pub use node::Node;
