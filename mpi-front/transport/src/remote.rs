//! Access to another process's memory, which that process has registered and takes no part in.

use bytemuck::{Pod, Zeroable};

use crate::Peer;

/// How peers name a byte of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RemoteAddress {
    /// A virtual address or an offset, as the implementation needs it.
    pub address: u64,
    /// The region's remote key.
    pub key: u64,
}

impl RemoteAddress {
    /// The byte that lies `bytes` further on.
    pub fn offset(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }
}

/// Registered memory.
#[derive(Debug)]
#[must_use]
pub struct Region {
    /// That of its first byte.
    pub address: RemoteAddress,
    /// The implementation's own number for it.
    pub handle: usize,
}

/// What peers may do to a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read it.
    Read,
    /// Read and write it.
    ReadWrite,
}

/// Which way a transfer goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the peer's memory.
    Read,
    /// To the peer's memory. It completes once the data is there.
    Write,
}

/// A read or a write.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The owner of the region.
    pub peer: Peer,
    /// Which way the data goes.
    pub direction: Direction,
    /// This process's side, which need not be registered.
    pub local: *mut [u8],
    /// The peer's side.
    pub remote: RemoteAddress,
    /// What its completion will be.
    pub token: u32,
}

/// How a transfer has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Started {
    /// It has ended already, and has no completion.
    Done,
    /// It will have a completion, or else the link will fail.
    Pending,
    /// The data must go in packets. A refused read may have left anything in its buffer.
    Refused,
}

/// One-sided transfers, which have no order among themselves or with packets. No method blocks.
pub trait RemoteMemory {
    /// Opens `memory` to peers. `None` if that is not possible, as for want of lockable memory.
    ///
    /// # Safety
    /// It stays valid for that access until [`deregister`](Self::deregister).
    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Region>;

    /// Ends the validity of a region's key.
    fn deregister(&mut self, region: Region);

    /// # Safety
    /// The local memory stays valid, and nothing conflicts with its use, until the transfer ends.
    unsafe fn start(&mut self, transfer: Transfer) -> Started;

    /// The token of a pending transfer that has ended.
    fn take_completion(&mut self) -> Option<u32>;
}
