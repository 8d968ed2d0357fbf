//! The transport between the ranks of one node, and from a rank to itself.
//!
//! Payloads are copied into a ring and out again. The two copies overlap, so they are as fast as
//! the kernel's one in [`SingleCopy`], or faster. They also work for any datatype, and need no
//! permission that a container may deny. But they need both ranks at once.

mod bounce;
mod doorbell;
mod endpoint;
mod fastboxes;
mod layout;
mod node;
mod policy;
mod route;
mod single_copy;
mod slots;
mod stores;
mod wake_all;

pub use endpoint::{Endpoint, FastboxSize};
pub use muster_shm_core::LINE_BYTES;
pub use node::Node;
pub use single_copy::SingleCopy;
pub use slots::{Awaited, Readers, SLOT_BYTES, SlotGroup};
