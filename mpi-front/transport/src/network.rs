//! What the engine needs from a transport that reaches other nodes and other jobs.

use std::sync::Arc;
use std::time::Duration;

use crate::net::Alerts;
use crate::{Descriptors, Full, Header, Payload, Peer, RemoteMemory, Sink};

/// Names a process across all jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessName {
    /// A random number that the job's ranks share.
    pub job: u64,
    /// The rank in that job's world.
    pub rank: u32,
}

/// A peer's name and its [`Network::process_address`], or why they cannot be had.
pub type Found = Result<(ProcessName, Vec<u8>), String>;

/// Takes the answer to a look-up, on any thread.
pub type Reply = Box<dyn FnOnce(Found) + Send>;

/// Finds peers. A network asks once per peer, when it first needs to.
pub trait Directory: Send + Sync {
    /// Calls `reply` now or later, and does not block. Packets for `peer` are queued meanwhile.
    fn look_up(&self, peer: Peer, reply: Reply);
    /// The local index of a process that has proved its right to connect.
    fn identify(&self, name: ProcessName) -> Peer;
    /// Whether a silent peer is known to have left in good order. This may be asked repeatedly.
    fn has_left(&self, _peer: Peer) -> bool {
        false
    }
}

/// A peer cannot be reached, or went away without closing its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkError {
    /// The peer, unless the whole network failed.
    pub peer: Option<Peer>,
    /// The host, the addresses tried, and the cause.
    pub reason: String,
}

/// A transport whose links open on first use. No method but `close` blocks.
pub trait Network: Send {
    /// All that another process needs to reach this one, its secret included.
    fn process_address(&self) -> Vec<u8>;

    /// The largest payload of one packet: a multiple of 64, and at least 64 KiB.
    fn max_payload(&self) -> usize;

    /// Takes the packet, or none of it. The payload is not borrowed after the call.
    fn send(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full>;

    /// As [`send`](Self::send), but after [`Full`] the next packet for `to` must be this one again.
    /// So the network can write it bit by bit from where it lies, and keep none of it.
    fn send_chunk(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.send(to, header, payload)
    }

    /// Delivers what has arrived and writes out what is queued. True if any bytes moved.
    /// Each broken link is reported once.
    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, LinkError>;

    /// The one-sided transfers that reach `peer`, if any do. [`poll`](Self::poll) drives them.
    /// With `None` for the peer, those that reach some peer.
    fn remote_memory(&mut self, _peer: Option<Peer>) -> Option<&mut dyn RemoteMemory> {
        None
    }

    /// Cuts off a peer that has died, or counts as dead. What it has sent and a [`poll`](Self::poll) has
    /// not delivered is dropped, as is all that is for it. It gets no new link, and causes no error.
    fn forget(&mut self, peer: Peer);

    /// The way to wake a peer that does not poll.
    fn alerts(&self) -> Option<Arc<Alerts>>;

    /// The peers that would notice if this process ended now.
    fn linked_peers(&self) -> Vec<Peer>;

    /// Whether packets that `send` took still need `poll` to leave this process.
    fn has_unsent(&self) -> bool;

    /// Whether all packets would arrive even if this process ended now.
    fn is_delivered(&self) -> bool {
        !self.has_unsent()
    }

    /// Adds `descriptors` that are ready when `poll` has work, which includes room after [`Full`].
    /// Says how long a sleep on them may last: zero if there is work already, `None` if no timer
    /// is running.
    fn prepare_to_sleep(&mut self, descriptors: &mut Descriptors) -> Option<Duration>;

    /// Writes out what is queued and ends every link in good order, so that no peer sees a
    /// [`LinkError`]. It waits for a peer that is stopped, but not for one that is lost.
    fn close(&mut self);
}
