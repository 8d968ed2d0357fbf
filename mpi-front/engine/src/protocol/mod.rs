//! Point-to-point messaging as a state machine. It touches no socket, clock or lock.

mod call;
mod exchange;
mod failure;
mod fragments;
mod packet;
mod peers;
mod receive;
mod recovery;
mod remote;
mod requests;
mod send;
mod send_counts;
mod spares;
#[cfg(test)]
mod tests;
mod unposted;

use std::collections::VecDeque;

use call::Calls;
pub use call::{CALL_LIMIT, Responder};
pub(crate) use failure::Losses;
use muster_matching::{Posted, Unexpected};
use muster_transport::{Full, Header, Payload, Peer, RemoteMemory};
pub(crate) use packet::Control;
use peers::{Account, Peers};
pub use receive::CACHE_BYTES;
pub(crate) use receive::{Arrival, Target};
use recovery::Inbox;
pub(crate) use remote::Reading;
pub(crate) use requests::{BoxedFuture, DONE, Id, Interest, Requests, Slot, Task, Work};
pub use send::Mode;
pub(crate) use send::{Address, Outflow};
use send_counts::SendCounts;
use spares::Spares;
pub(crate) use unposted::Unposted;

pub(crate) use crate::buffer::GRANULE;

/// The way out to every peer.
pub(crate) trait Wire {
    /// Takes the packet, or none of it.
    fn send(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full>;
    /// As [`send`](Self::send), but a packet that is refused must be the next one for `to`.
    #[inline(always)]
    fn send_chunk(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        self.send(to, header, payload)
    }
    /// As [`send_chunk`](Self::send_chunk), for an accepted message. Other packets may overtake it.
    fn send_data(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        self.send_chunk(to, header, payload)
    }
    /// Whether a message of so many `bytes` goes out without asking.
    fn is_eager(&self, to: Peer, bytes: u64) -> bool;
    /// The longest message that is always one packet. It is eager.
    fn uncut_limit(&self, to: Peer) -> usize;
    /// The same while a receive is posted.
    fn exchange_uncut_limit(&self, to: Peer) -> usize {
        self.uncut_limit(to)
    }
    /// The most that the next packet carries of a longer message of `bytes`: [`GRANULE`] at least.
    /// `source` is the address of its first byte, if the message is one run.
    fn chunk_size(&self, to: Peer, bytes: u64, source: Option<usize>) -> usize;
    /// Whether to take a packet from `peer` before more of a message of `bytes` goes there.
    /// This process `has_inflows` if some accepted message is on its way here.
    fn should_receive_first(&self, _peer: Peer, _bytes: u64, _has_inflows: bool) -> bool {
        false
    }
    /// The one-sided transfers between this process and `peer`.
    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory>;
    /// When to read a message of `from` whose RTS has a key.
    fn reading(&self, from: Peer) -> Reading;
}

pub(crate) struct Protocol {
    pub(crate) requests: Requests,
    pub(crate) unexpected: Unexpected<Arrival>,
    traffic: Traffic,
    /// What has arrived for the deadlock detector.
    pub(crate) notices: Vec<Vec<u8>>,
    pub(crate) fault: Option<Fault>,
    pub(crate) calls: Calls,
    pub(crate) losses: Losses,
    pub(crate) inbox: Inbox,
    posted: Posted<Id>,
    sends: SendCounts,
    /// How many accepted messages are on their way here.
    inflows: usize,
    /// The streams that may be finished by reading, oldest first, and some that have ended.
    readable: VecDeque<Id>,
    peers: Peers,
    spares: Spares,
}

/// Why the job cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Aborted(i32),
    /// The peer sent a packet that makes no sense.
    Garbled(Peer),
}

#[derive(Default)]
struct Traffic {
    /// Packets in either direction, but for those that count as a message or an event anyway.
    packets: u64,
    /// One-sided transfers that have not ended.
    transfers: u64,
    messages: u64,
    bytes: u64,
    fragment_bytes: u64,
    one_sided_bytes: u64,
}

impl Traffic {
    #[inline(always)]
    fn count_message(&mut self, bytes: u64) {
        self.messages += 1;
        self.bytes = self.bytes.wrapping_add(bytes);
    }

    /// A packet counts as one, and a fragment as its bytes.
    #[inline(always)]
    fn count_sent(&mut self, to: &mut Account, amount: u64) {
        to.balance = to.balance.wrapping_add(amount);
        self.packets = self.packets.wrapping_add(amount);
    }

    #[inline(always)]
    fn count_received(&mut self, from: &mut Account, amount: u64) {
        from.balance = from.balance.wrapping_sub(amount);
        self.packets = self.packets.wrapping_add(amount);
    }

    fn count_fragment_sent(&mut self, to: &mut Account, bytes: u64) {
        self.count_sent(to, bytes);
        self.fragment_bytes += bytes;
    }

    fn count_fragment_received(&mut self, from: &mut Account, bytes: usize) {
        self.count_received(from, bytes as u64);
        self.fragment_bytes += bytes as u64;
    }
}

/// What this process has done and holds, the library's own messages included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Messages sent so far.
    pub messages_sent: u64,
    /// Their packed bytes.
    pub bytes_sent: u64,
    /// Receives that now wait for a message.
    pub posted_receives: u64,
    /// Messages that now wait for a receive.
    pub unexpected_messages: u64,
    /// Operations that are pending, or whose status has not been collected.
    pub live_requests: u64,
    /// Bytes sent or received in fragments, which both sides copy.
    pub fragment_bytes: u64,
    /// Bytes that this process has read from another's memory, or written to it.
    pub one_sided_bytes: u64,
}

impl Protocol {
    /// `credit` replaces the usual eager credit for each peer.
    pub(crate) fn new(job_size: u32, credit: Option<u32>) -> Self {
        Self {
            requests: Requests::new(),
            unexpected: Unexpected::default(),
            traffic: Traffic::default(),
            notices: Vec::new(),
            fault: None,
            calls: Calls::default(),
            losses: Losses::default(),
            inbox: Inbox::default(),
            posted: Posted::default(),
            sends: SendCounts::default(),
            inflows: 0,
            readable: VecDeque::new(),
            peers: Peers::new(job_size, credit),
            spares: Spares::default(),
        }
    }

    /// Cancels a send or a receive that has not matched. Anything else goes on.
    pub(crate) fn cancel(&mut self, wire: &mut impl Wire, id: Id) {
        match self.requests.slot(id).work {
            Work::Sending(_) => self.cancel_send(wire, id),
            Work::Exchange(_) => self.cancel_exchange(wire, id),
            _ => self.withdraw_receive(id, crate::Status::CANCELLED),
        }
        self.flush(wire);
    }

    /// Whether packets or steps wait for a [`flush`](Self::flush).
    #[inline(always)]
    pub(crate) fn needs_flush(&self) -> bool {
        !self.peers.waiting.is_empty() || !self.requests.steps.is_empty()
    }

    /// Grows with everything that happens, except the deadlock detector's own packets.
    pub(crate) fn activity(&self) -> u64 {
        self.requests.events.wrapping_add(self.traffic.packets).wrapping_add(self.traffic.messages)
    }

    /// Changes with each fragment of a stream.
    pub(crate) fn packets(&self) -> u64 {
        self.traffic.packets
    }

    /// What this process has sent to the living, less what it has received from them. The sum over a
    /// job is zero when nothing is in flight.
    pub(crate) fn balance(&self) -> u64 {
        self.peers.balance().wrapping_add(self.traffic.transfers)
    }

    /// Whether a send is still under way to a peer that `picks` picks.
    pub(crate) fn is_sending_to(&self, picks: impl Fn(Peer) -> bool) -> bool {
        self.peers.destinations().any(picks)
    }

    /// Whether a send or a receive is pending on a context, or any message is half received.
    pub(crate) fn is_busy_on(&mut self, context: u32) -> bool {
        self.inflows > 0 || self.sends.has_any_on(context) || self.posted.has_context(context)
    }

    /// The peers for which packets wait.
    pub(crate) fn backlogged(&self) -> &[Peer] {
        &self.peers.waiting
    }

    pub(crate) fn counters(&self) -> Counters {
        Counters {
            messages_sent: self.traffic.messages,
            bytes_sent: self.traffic.bytes,
            posted_receives: self.posted.count() as u64,
            unexpected_messages: self.unexpected.count() as u64,
            live_requests: self.requests.count() as u64,
            fragment_bytes: self.traffic.fragment_bytes,
            one_sided_bytes: self.traffic.one_sided_bytes,
        }
    }
}
