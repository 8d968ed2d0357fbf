//! Moves packets over shared memory, TCP and libfabric.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! A transport takes a packet or says that it is full. Packets from one peer to another arrive
//! once, whole and in order. What a packet means is the engine's business. Shared memory
//! and libfabric also have [`RemoteMemory`].

pub mod copy;
pub mod net;
mod network;
mod os;
mod packet;
mod remote;
pub mod shm;

pub use network::{Directory, Found, LinkError, Network, ProcessName, Reply};
pub use os::{Descriptors, NO_SIGNAL, Notifier};
pub use packet::{Full, Header, Payload, Peer, Sink};
pub use remote::{Access, Direction, Region, RemoteAddress, RemoteMemory, Started, Transfer};
