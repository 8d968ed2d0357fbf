//! The uses of remote memory: receivers that read long messages, and plain one-sided transfers.
//!
//! Over RDMA a receiver reads the whole message. On a node, a stream through shared memory is faster
//! while both ranks copy. So there it asks for the stream, and reads from the message's end whenever
//! that stalls, until the two meet. Ranks that share a core cannot copy at the same time, and a rank that
//! is sending too would have to make two copies itself. So those read at once, where the kernel's copy is fast.

use muster_transport::{Direction, Peer, RemoteAddress, Started, Transfer};

use super::receive::Inflow;
use super::{Control, DONE, GRANULE, Id, Protocol, Wire, Work};
use crate::Status;

/// Each read of a stalled stream is twice as long as the last, so a short stall costs little.
const READ_LENGTHS: (u64, u64) = (64 << 10, 1 << 20);
/// Data that is scattered or reduced passes through a buffer that stays in the cache.
const STAGED_BYTES: u64 = 128 << 10;

/// When a receiver reads a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Never,
    AtOnce,
    /// Only for remote memory whose transfers are never pending, and fail once the key has gone.
    WhenStalled,
    /// For the same remote memory: at once if the message goes to one run of memory, as it is.
    AtOnceOrWhenStalled,
    /// As the last while this process has a send under way, and otherwise when stalled.
    InExchangesOrWhenStalled,
}

/// Something to do that needs the wire, which the handler of a packet does not have.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Reads the message of a receive that has matched, or asks for its stream.
    Fetch(Id),
    EndSend {
        id: Id,
        cancelled: bool,
    },
    RevokeKey(Id),
    CloseRegion(Id),
}

/// Where the data of a matched message lies.
pub(super) struct Source {
    from: Peer,
    send: Id,
    pub(super) address: RemoteAddress,
    /// The length of the next read of a stalled stream, or zero if there is to be none.
    next_read: u64,
}

impl Source {
    pub(super) fn new(from: Peer, send: Id, address: RemoteAddress) -> Self {
        Self { from, send, address, next_read: 0 }
    }

    /// # Safety
    /// As for [`RemoteMemory::start`](muster_transport::RemoteMemory::start).
    unsafe fn read(
        &self,
        wire: &mut impl Wire,
        offset: u64,
        local: &mut [u8],
        token: Id,
    ) -> Started {
        let (peer, remote) = (self.from, self.address.offset(offset));
        let transfer = Transfer { peer, direction: Direction::Read, local, remote, token };
        // SAFETY: the caller vouches for the memory.
        wire.remote_memory(peer).map_or(Started::Refused, |it| unsafe { it.start(transfer) })
    }
}

impl Protocol {
    /// True if there were any.
    pub(super) fn take_steps(&mut self, wire: &mut impl Wire) -> bool {
        let mut taken = 0;
        // In order, and a step may add others.
        while let Some(&step) = self.requests.steps.get(taken) {
            taken += 1;
            match step {
                Step::Fetch(id) => self.fetch(wire, id),
                Step::EndSend { id, cancelled: true } => self.end_send(wire, id, Status::CANCELLED),
                Step::EndSend { id, .. } => self.end_send(wire, id, Status::EMPTY),
                Step::RevokeKey(id) => self.ask_to_revoke_key(id),
                Step::CloseRegion(id) => self.close_region(wire, id),
            }
        }
        self.requests.steps.clear();
        taken > 0
    }

    fn fetch(&mut self, wire: &mut impl Wire, id: Id) {
        let is_sending = !self.sends.is_empty();
        let Some(Inflow { target, missing, source: Some(source), .. }) = self.inflow(id) else {
            return;
        };
        let (from, send, bytes) = (source.from, source.send, missing.end);
        let reading = match wire.reading(from) {
            Reading::InExchangesOrWhenStalled if is_sending => Reading::AtOnceOrWhenStalled,
            Reading::InExchangesOrWhenStalled => Reading::WhenStalled,
            reading => reading,
        };
        let at_once = matches!(reading, Reading::AtOnce | Reading::AtOnceOrWhenStalled);
        let started = match target.memory(0..bytes).filter(|_| at_once) {
            // SAFETY: the receive keeps its target until the transfer has ended.
            Some(local) => unsafe { source.read(wire, 0, local, id) },
            None => Started::Refused,
        };
        if started != Started::Refused {
            self.count_transfer(bytes);
            if started == Started::Done {
                self.transferred(id);
            }
            return;
        }
        let may_read = matches!(reading, Reading::WhenStalled | Reading::AtOnceOrWhenStalled);
        if may_read {
            source.next_read = READ_LENGTHS.0;
            self.readable.push_back(id);
        }
        self.tell(from, Control::Cts { send, receive: id, bytes, may_read });
    }

    /// Whether [`read_stalled`](Self::read_stalled) may have something to do.
    #[inline(always)]
    pub(crate) fn has_readable(&self) -> bool {
        !self.readable.is_empty()
    }

    /// Reads the last part of what the oldest stream has yet to bring.
    pub(crate) fn read_stalled(&mut self, wire: &mut impl Wire) {
        self.trim_readable();
        let Some(&id) = self.readable.front() else { return };
        let Some(Inflow { target, missing, source: Some(source), .. }) = self.inflow(id) else {
            return;
        };
        let is_staged = target.memory(missing.clone()).is_none();
        let len = if is_staged { source.next_read.min(STAGED_BYTES) } else { source.next_read };
        let start = missing.end.saturating_sub(len).next_multiple_of(GRANULE as u64);
        let part = start.max(missing.start)..missing.end;
        let mut staged = vec![0; if is_staged { (part.end - part.start) as usize } else { 0 }];
        let local = target.memory(part.clone()).unwrap_or(&mut staged);
        // SAFETY: such a transfer has ended when the call returns.
        if unsafe { source.read(wire, part.start, local, id) } == Started::Done {
            if is_staged {
                target.write(part.start, &staged);
            }
            source.next_read = (2 * source.next_read).min(READ_LENGTHS.1);
            missing.end = part.start;
            self.traffic.one_sided_bytes += part.end - part.start;
            self.end_if_whole(id);
        } else {
            source.next_read = 0;
        }
        self.trim_readable();
        self.flush(wire);
    }

    pub(super) fn trim_readable(&mut self) {
        while let Some(&id) = self.readable.front()
            && self.inflow(id).and_then(|it| it.source.as_ref()).is_none_or(|it| it.next_read == 0)
        {
            self.readable.pop_front();
        }
    }

    /// The message from `source` is whole.
    pub(super) fn forget_source(&mut self, source: &Source, was_read: bool) {
        if was_read {
            self.tell(source.from, Control::Fin { send: source.send, key: source.address.key });
        }
        self.trim_readable();
    }

    /// Starts a transfer that belongs to no message. `None` if it is refused.
    ///
    /// # Safety
    /// As for [`RemoteMemory::start`](muster_transport::RemoteMemory::start).
    pub(crate) unsafe fn transfer(
        &mut self,
        wire: &mut impl Wire,
        transfer: Transfer,
    ) -> Option<Id> {
        let memory = wire.remote_memory(transfer.peer)?;
        let token = self.requests.insert(Work::Manual, 0);
        // SAFETY: the caller vouches for the memory.
        let started = unsafe { memory.start(Transfer { token, ..transfer }) };
        if started != Started::Pending {
            self.requests.discard(token);
        }
        (started != Started::Refused).then_some(())?;
        self.count_transfer(transfer.local.len() as u64);
        if started == Started::Pending {
            return Some(token);
        }
        self.traffic.transfers -= 1;
        Some(DONE)
    }

    fn count_transfer(&mut self, bytes: u64) {
        self.traffic.transfers += 1;
        self.traffic.packets = self.traffic.packets.wrapping_add(1);
        self.traffic.one_sided_bytes += bytes;
    }

    /// Takes the completion of a transfer.
    pub(crate) fn transferred(&mut self, token: Id) {
        self.traffic.transfers -= 1;
        match self.inflow(token) {
            Some(inflow) => {
                inflow.missing.end = 0;
                self.end_if_whole(token);
            }
            None => self.requests.complete(token, Status::EMPTY),
        }
    }
}
