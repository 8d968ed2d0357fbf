//! The sender's half of the protocol.

use muster_matching::Envelope;
use muster_transport::{Access, Full, Header, Payload, Peer, Region};

use super::peers::Outgoing;
use super::remote::Step;
use super::{Control, DONE, GRANULE, Id, Protocol, Requests, Wire, Work, packet};
use crate::{Buffer, Error, Status};

/// The most packets for one peer in a round of progress, so that arrivals are not kept waiting.
const PACKETS_PER_TURN: usize = 64;

/// A shorter message gets no remote key: a registration and a read would cost more than its copies.
const LEAST_REGISTERED: usize = 32 << 10;

/// A synchronous message up to this size comes with its RTS. That costs a copy, and saves a round trip.
const MOST_WITH_RTS: usize = 4 << 10;

/// When a send completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its buffer may be reused.
    Standard,
    /// Not before a receive has matched it.
    Synchronous,
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) to: Peer,
    pub(crate) envelope: Envelope,
    pub(crate) mode: Mode,
}

/// A send that did not finish at once.
pub(crate) struct Outflow {
    pub(crate) address: Address,
    /// The sender's own number for the communicator, for reports.
    pub(crate) own_context: u32,
    buffer: Buffer,
    /// The memory behind `buffer`, if the engine keeps it.
    owned: Vec<u8>,
    /// Lets the receiver read `buffer`.
    region: Option<Box<Region>>,
    stage: Stage,
    /// Why it is being withdrawn, if the program has not asked for that.
    pub(super) failure: Option<Error>,
}

enum Stage {
    /// At this place in the backlog.
    Queued(usize),
    AwaitingCts,
    Withdrawing,
    /// It is to go on from a copy, once the receiver has forgotten the key.
    RevokingKey,
    /// A [`Step`] will end it.
    Ending,
    Streaming {
        header: Header,
        sent: u64,
        end: u64,
    },
}

impl Outflow {
    pub(crate) fn new(address: Address, own_context: u32, buffer: Buffer, owned: Vec<u8>) -> Self {
        Self {
            address,
            own_context,
            buffer,
            owned,
            region: None,
            stage: Stage::Queued(0),
            failure: None,
        }
    }
}

impl Requests {
    /// Moves a send that has not matched to a copy of its data. False if it has, or memory is short.
    /// Also false if the receiver must first forget a key; the send's waiter is told when it has.
    pub(crate) fn send_from_copy(&mut self, id: Id) -> bool {
        let Some(Work::Sending(outflow)) = self.work(id) else { return false };
        match outflow.stage {
            Stage::AwaitingCts if outflow.region.is_some() => {
                outflow.stage = Stage::RevokingKey;
                self.steps.push(Step::RevokeKey(id));
                return false;
            }
            Stage::Queued(_) | Stage::AwaitingCts => {}
            _ => return false,
        }
        let Ok(mut copy) = outflow.buffer.try_to_vec() else { return false };
        // SAFETY: the send owns the vector until it completes, and a move leaves its bytes in place.
        outflow.buffer = unsafe { Buffer::bytes(copy.as_mut_ptr(), copy.len()) };
        outflow.owned = copy;
        true
    }
}

impl Protocol {
    /// Sends a message if that can be done at once, which takes no request.
    #[inline(always)]
    pub(crate) fn try_send(
        &mut self,
        wire: &mut impl Wire,
        address: Address,
        buffer: &Buffer,
    ) -> bool {
        let account = self.peers.account(address.to);
        let size = buffer.len() as usize;
        let sent = account.backlog.is_empty()
            && address.mode == Mode::Standard
            && (buffer.len() <= wire.uncut_limit(address.to) as u64
                || self.posted.count() > 0
                    && buffer.len() <= wire.exchange_uncut_limit(address.to) as u64)
            && account.affords(size)
            && wire
                .send(address.to, packet::eager(address.envelope), &buffer.fragment(0, size))
                .is_ok();
        if sent {
            account.spend(size);
            account.balance = account.balance.wrapping_add(1);
            self.traffic.count_message(buffer.len());
        }
        sent
    }

    /// Sends a message behind whatever waits for the same peer.
    pub(crate) fn send(&mut self, wire: &mut impl Wire, mut outflow: Outflow, label: u32) -> Id {
        let to = outflow.address.to;
        let account = self.peers.account(to);
        if let Some(death) = account.death.clone() {
            return self.requests.insert_ended(Work::Done(Status::failed(death)), label);
        }
        let is_first = account.backlog.is_empty();
        account.sends += 1;
        outflow.stage = Stage::Queued(account.next_place());
        self.sends.add(outflow.own_context);
        self.traffic.count_message(outflow.buffer.len());
        let id = self.requests.insert(Work::Sending(outflow), label);
        // With a backlog the transport was full a moment ago, so a try would be wasted.
        let begun = if is_first { self.advance(wire, id) } else { Err(Full) };
        if !matches!(begun, Ok(true)) {
            self.peers.enqueue(to, Outgoing::Send(id));
        }
        if is_first {
            self.flush(wire);
        }
        id
    }

    /// Queues a packet that belongs to no request.
    pub(crate) fn tell(&mut self, to: Peer, control: Control) {
        self.peers.enqueue(to, Outgoing::Control(control));
    }

    /// Moves backlogs into the transport. True if anything left.
    #[inline(always)]
    pub(crate) fn flush(&mut self, wire: &mut impl Wire) -> bool {
        let is_answering = self.calls.due.is_some();
        if is_answering {
            self.send_answer(wire);
        }
        self.needs_flush() && self.flush_backlogs(wire) || is_answering
    }

    #[inline(never)]
    fn flush_backlogs(&mut self, wire: &mut impl Wire) -> bool {
        let mut moved = self.take_steps(wire);
        let mut waiting = std::mem::take(&mut self.peers.waiting);
        waiting.retain(|&peer| {
            for _ in 0..PACKETS_PER_TURN {
                if self.send_next(wire, peer).is_err() {
                    break;
                }
                moved = true;
                let Some(next) = self.peers.account(peer).backlog.front() else { return false };
                if let &Outgoing::Send(id) = next
                    && let Some(Work::Sending(outflow)) = self.requests.work(id)
                    && wire.should_receive_first(peer, outflow.buffer.len(), self.inflows > 0)
                {
                    break;
                }
            }
            true
        });
        self.peers.waiting = waiting;
        moved
    }

    /// Sends one packet from the head of a backlog.
    fn send_next(&mut self, wire: &mut impl Wire, to: Peer) -> Result<(), Full> {
        let finished = match self.peers.account(to).backlog.front() {
            Some(&Outgoing::Send(id)) => self.advance(wire, id)?,
            Some(Outgoing::Control(control)) => {
                send_control(wire, to, control)?;
                let amount = control.is_traffic().into();
                self.traffic.count_sent(self.peers.account(to), amount);
                true
            }
            Some(Outgoing::Cancelled) | None => true,
        };
        if finished {
            self.peers.account(to).pop();
        }
        Ok(())
    }

    /// Sends the next packet of a send. True if it is done, or must wait for a CTS.
    fn advance(&mut self, wire: &mut impl Wire, id: Id) -> Result<bool, Full> {
        let Work::Sending(Outflow { address, buffer, region, stage, .. }) =
            &mut self.requests.slot(id).work
        else {
            return Ok(true);
        };
        let Address { to, envelope, .. } = *address;
        let account = self.peers.account(to);
        let size = buffer.len() as usize;
        if let Stage::Streaming { header, sent, end } = stage {
            if sent == end {
                self.end_send(wire, id, Status::EMPTY);
                return Ok(true);
            }
            let run = buffer.as_run().filter(|_| header.kind != packet::WHOLE);
            let source = run.map(|base| base.addr() + *sent as usize);
            let (left, chunk) = (*end - *sent, wire.chunk_size(to, *end, source) as u64);
            let size = if left <= chunk { left } else { chunk - chunk % GRANULE as u64 };
            let fragment = buffer.fragment(*sent, size as usize);
            match header.kind {
                packet::DATA => wire.send_data(to, *header, &fragment)?,
                _ => wire.send_chunk(to, *header, &fragment)?,
            }
            drop(fragment);
            self.traffic.count_fragment_sent(account, size);
            *sent += size;
            if sent < end {
                return Ok(false);
            }
        } else if address.mode == Mode::Synchronous
            && buffer.len()
                <= MOST_WITH_RTS.min(wire.uncut_limit(to).saturating_sub(size_of::<Id>())) as u64
            && account.affords(size)
        {
            wire.send(to, packet::rts_with_data(envelope), &WithId(id, buffer))?;
            account.spend(size);
            self.traffic.count_sent(account, 1);
            *stage = Stage::AwaitingCts;
            return Ok(true);
        } else if address.mode == Mode::Synchronous
            || !wire.is_eager(to, buffer.len())
            || !account.affords(size)
        {
            *region = register(wire, to, buffer);
            let source = region.as_ref().map(|region| region.address);
            let rts = Control::Rts { envelope, send: id, bytes: buffer.len(), source };
            send_control(wire, to, &rts).inspect_err(|Full| deregister(wire, to, region))?;
            self.traffic.count_sent(account, 1);
            *stage = Stage::AwaitingCts;
            return Ok(true);
        } else if size <= wire.uncut_limit(to) {
            wire.send(to, packet::eager(envelope), &buffer.fragment(0, size))?;
            account.spend(size);
            self.traffic.count_sent(account, 1);
        } else {
            let header = if size <= wire.chunk_size(to, buffer.len(), None) {
                packet::whole(envelope)
            } else {
                send_control(wire, to, &Control::Begin { envelope, bytes: size as u32 })?;
                packet::fragment()
            };
            account.spend(size);
            self.traffic.count_sent(account, 1);
            *stage = Stage::Streaming { header, sent: 0, end: buffer.len() };
            return Ok(false);
        }
        self.end_send(wire, id, Status::EMPTY);
        Ok(true)
    }

    pub(super) fn end_send(&mut self, wire: &mut impl Wire, id: Id, mut status: Status) {
        if let Work::Sending(outflow) = &mut self.requests.slot(id).work {
            if let Some(failure) = outflow.failure.take_if(|_| status.cancelled) {
                status = Status::failed(failure);
            }
            deregister(wire, outflow.address.to, &mut outflow.region);
            self.peers.account(outflow.address.to).sends -= 1;
            self.sends.remove(outflow.own_context);
        }
        self.requests.complete(id, status);
    }

    /// Ends a send that is in no backlog, when a packet has arrived.
    fn end_send_soon(&mut self, id: Id, cancelled: bool) {
        if let Work::Sending(outflow) = &mut self.requests.slot(id).work {
            outflow.stage = Stage::Ending;
        }
        self.requests.steps.push(Step::EndSend { id, cancelled });
    }

    pub(super) fn cts_arrived(
        &mut self,
        send: Id,
        receive: Id,
        end: u64,
        may_read: bool,
    ) -> Option<()> {
        let outflow = self.awaiting_cts(send).filter(|outflow| end <= outflow.buffer.len())?;
        let key = outflow.region.as_ref().filter(|_| may_read).map_or(0, |it| it.address.key);
        if end == 0 {
            self.end_send_soon(send, false);
        } else {
            outflow.stage = Stage::Streaming { header: packet::data(receive, key), sent: 0, end };
            let to = outflow.address.to;
            self.peers.enqueue(to, Outgoing::Send(send));
        }
        Some(())
    }

    pub(super) fn fin_arrived(&mut self, from: Peer, send: Id, key: u64) {
        let Some(Work::Sending(outflow)) = self.requests.work(send) else { return };
        let has_key = outflow.region.as_ref().is_some_and(|region| region.address.key == key);
        match &mut outflow.stage {
            _ if !has_key || outflow.address.to != from => {}
            // It ends when it heads its backlog.
            Stage::Streaming { sent, end, .. } => *end = *sent,
            Stage::Queued(_) | Stage::Ending => {}
            _ => self.end_send_soon(send, false),
        }
    }

    pub(super) fn withdrawn(&mut self, send: Id) -> Option<()> {
        self.awaiting_cts(send)?;
        self.end_send_soon(send, true);
        Some(())
    }

    pub(super) fn ask_to_revoke_key(&mut self, id: Id) {
        if let Some(outflow) = self.awaiting_cts(id) {
            let to = outflow.address.to;
            self.tell(to, Control::RevokeKey { send: id });
        }
    }

    /// Closes the region of a send whose receiver has forgotten the key.
    pub(super) fn close_region(&mut self, wire: &mut impl Wire, id: Id) {
        let Some(outflow) = self.awaiting_cts(id) else { return };
        deregister(wire, outflow.address.to, &mut outflow.region);
        if matches!(outflow.stage, Stage::RevokingKey) {
            outflow.stage = Stage::AwaitingCts;
        }
        self.requests.events += 1;
        let waiter = self.requests.slot(id).waiter;
        if waiter != DONE && matches!(self.requests.slot(waiter).work, Work::Exchange(_)) {
            self.requests.advance_exchange(waiter);
        }
    }

    fn awaiting_cts(&mut self, id: Id) -> Option<&mut Outflow> {
        let Work::Sending(outflow) = self.requests.work(id)? else { return None };
        matches!(outflow.stage, Stage::AwaitingCts | Stage::Withdrawing | Stage::RevokingKey)
            .then_some(outflow)
    }

    pub(super) fn cancel_send(&mut self, wire: &mut impl Wire, id: Id) {
        let Work::Sending(outflow) = &mut self.requests.slot(id).work else { return };
        let Address { to, envelope, .. } = outflow.address;
        match outflow.stage {
            Stage::Queued(place) => {
                self.peers.dequeue(to, place);
                self.end_send(wire, id, Status::CANCELLED);
            }
            Stage::AwaitingCts | Stage::RevokingKey => {
                outflow.stage = Stage::Withdrawing;
                self.tell(to, Control::Withdraw { envelope, send: id });
            }
            Stage::Withdrawing | Stage::Ending | Stage::Streaming { .. } => {}
        }
    }
}

/// A send's id, and its whole message.
struct WithId<'a>(Id, &'a Buffer);

impl Payload for WithId<'_> {
    fn size(&self) -> usize {
        size_of::<Id>() + self.1.len() as usize
    }

    fn write_to(&self, out: &mut [u8]) {
        let (id, message) = out.split_at_mut(size_of::<Id>());
        id.copy_from_slice(&self.0.to_le_bytes());
        self.1.read(0, message);
    }

    fn as_slice(&self) -> Option<&[u8]> {
        None
    }
}

fn register(wire: &mut impl Wire, to: Peer, buffer: &Buffer) -> Option<Box<Region>> {
    let memory = buffer.as_memory().filter(|memory| memory.len() >= LEAST_REGISTERED)?;
    // SAFETY: the buffer is valid until the send ends, and that deregisters it.
    unsafe { wire.remote_memory(to)?.register(memory, Access::Read) }.map(Box::new)
}

fn deregister(wire: &mut impl Wire, to: Peer, region: &mut Option<Box<Region>>) {
    if let Some(region) = region.take()
        && let Some(memory) = wire.remote_memory(to)
    {
        memory.deregister(*region);
    }
}

fn send_control(wire: &mut impl Wire, to: Peer, control: &Control) -> Result<(), Full> {
    let (header, payload) = control.encode();
    wire.send(to, header, &payload.as_slice())
}
