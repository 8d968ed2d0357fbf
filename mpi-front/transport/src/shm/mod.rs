//! The transport between the ranks of one node, and from a rank to itself.

mod doorbell;
mod endpoint;
mod fastbox;
mod layout;
mod node;
mod slots;
mod stores;

pub use endpoint::Endpoint;
pub use muster_shm_core::LINE_BYTES;
pub use node::Node;
pub use slots::{Awaited, Readers, SLOT_BYTES, SlotGroup};
