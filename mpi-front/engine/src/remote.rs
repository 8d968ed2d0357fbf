//! One-sided access to other processes' private memory: by RDMA, or by one copy within a node.

use muster_transport::{Access, Direction, Peer, RemoteAddress, Transfer};

use crate::Request;
use crate::progress::{Engine, engine};
use crate::protocol::Wire;

/// Memory that peers can read and write, until this is dropped.
pub struct Region {
    /// One of those peers.
    peer: Peer,
    registered: Option<muster_transport::Region>,
    address: RemoteAddress,
}

impl Region {
    /// Opens `memory` to `peer`, if there is a way. The address also serves all other peers for which
    /// [`shares_memory`](crate::shares_memory) says the same.
    ///
    /// # Safety
    /// The memory stays valid for as long as the region exists.
    pub unsafe fn open(memory: *mut [u8], peer: Peer) -> Option<Self> {
        // After a death the owner must close the region without waiting for its users.
        if crate::is_fault_tolerant() {
            return None;
        }
        let mut engine = engine();
        let remote_memory = engine.transports.remote_memory(peer)?;
        // SAFETY: the caller vouches for the memory.
        let region = unsafe { remote_memory.register(memory, Access::ReadWrite) }?;
        Some(Self { peer, address: region.address, registered: Some(region) })
    }

    /// How peers name its first byte.
    pub fn address(&self) -> RemoteAddress {
        self.address
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let mut engine = engine();
        let remote_memory = engine.transports.remote_memory(self.peer);
        if let Some((remote_memory, region)) = remote_memory.zip(self.registered.take()) {
            remote_memory.deregister(region);
        }
    }
}

/// Whether a [`transfer`] on this node is about as fast as two copies through shared memory.
pub fn prefers_single_copy() -> bool {
    engine().transports.prefers_single_copy()
}

/// Starts to copy between `local` and a [`Region`] of `peer`. `None` if the data must go by messages.
///
/// # Safety
/// `local` stays valid, and nothing conflicts with its use, until the request has ended.
pub unsafe fn transfer(
    direction: Direction,
    local: *mut [u8],
    peer: Peer,
    remote: RemoteAddress,
) -> Option<Request> {
    let Engine { protocol, transports, .. } = &mut *engine();
    let transfer = Transfer { peer, direction, local, remote, token: 0 };
    // SAFETY: the caller vouches for the memory.
    unsafe { protocol.transfer(transports, transfer) }.map(Request)
}
