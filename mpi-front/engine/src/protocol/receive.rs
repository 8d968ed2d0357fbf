//! The receiver's half of the protocol.

use std::cell::Cell;
use std::ops::Range;

use muster_matching::{Envelope, Pattern};
use muster_transport::{Header, Peer, RemoteAddress, Sink};
use smallvec::SmallVec;

use super::remote::{Source, Step};
use super::{Control, DONE, Fault, Id, Protocol, Wire, Work, packet};
use crate::{Buffer, Combine, Error, Status};

/// An operation on this much data evicts its first bytes from the cache before it ends.
pub const CACHE_BYTES: u64 = 8 << 20;

/// An unexpected message up to this size needs no memory of its own.
const INLINE_BYTES: usize = 16;

/// What to do with a message's bytes.
pub(crate) enum Target {
    Copy(Buffer),
    /// As `Copy`, for a part of something that is too long for the cache.
    Stream(Buffer),
    Combine(Buffer, Combine),
    /// Keeps a message of any length. It grows as the bytes arrive.
    Collect(Vec<u8>),
}

/// A receive that has not matched.
pub(crate) struct Receive {
    pub(crate) pattern: Pattern,
    pub(super) target: Target,
    /// It takes any source, and stays posted when one of those dies.
    pub(crate) is_resumable: bool,
}

/// A receive whose data is on its way.
pub(crate) struct Inflow {
    pub(super) from: Peer,
    pub(super) target: Target,
    /// The status that it will complete with.
    pub(super) status: Status,
    /// The bytes that are missing. The stream fills them from the front, and reads from the back.
    pub(super) missing: Range<u64>,
    pub(super) source: Option<Box<Source>>,
}

/// A message that has not matched.
pub(crate) struct Arrival {
    pub(crate) from: Peer,
    body: Body,
}

enum Body {
    Eager(SmallVec<[u8; INLINE_BYTES]>),
    Rts(Rts),
    /// The send's id, and the message.
    RtsWithData(Id, Box<[u8]>),
}

struct Rts {
    send: Id,
    bytes: u64,
    source: Cell<Option<Box<RemoteAddress>>>,
}

impl Arrival {
    pub(super) fn eager(from: Peer, payload: SmallVec<[u8; INLINE_BYTES]>) -> Self {
        Self { from, body: Body::Eager(payload) }
    }

    /// Its length, if it is eager. The sender of an RTS still waits for an answer.
    pub(super) fn eager_bytes(&self) -> Option<usize> {
        if let Body::Eager(bytes) = &self.body { Some(bytes.len()) } else { None }
    }

    /// Tells an RTS from every other message.
    fn key(&self) -> u64 {
        match self.body {
            Body::Eager(_) => offer_key(self.from, DONE),
            Body::Rts(Rts { send, .. }) | Body::RtsWithData(send, _) => offer_key(self.from, send),
        }
    }

    pub(crate) fn status(&self, envelope: Envelope) -> Status {
        let bytes = match &self.body {
            Body::Eager(bytes) => bytes.len() as u64,
            Body::Rts(rts) => rts.bytes,
            Body::RtsWithData(_, bytes) => bytes.len() as u64,
        };
        Status { source: envelope.source, tag: envelope.tag, bytes, ..Status::EMPTY }
    }
}

fn offer_key(from: Peer, send: Id) -> u64 {
    u64::from(from.0) << 32 | u64::from(send)
}

impl Target {
    /// Makes room for a message of `bytes`, and says how receiving it will end.
    #[inline(always)]
    pub(super) fn admit(&mut self, envelope: Envelope, bytes: u64) -> Status {
        let room = match self {
            Self::Copy(buffer) | Self::Stream(buffer) | Self::Combine(buffer, _) => buffer.len(),
            Self::Collect(vec) => make_room(vec, bytes),
        };
        let error = match self {
            Self::Combine(..) if bytes != room => {
                Some(Error::unequal(envelope.source, bytes, room))
            }
            _ if bytes > room => Some(Error::truncated(envelope.source, envelope.tag, bytes, room)),
            _ => None,
        };
        Status {
            source: envelope.source,
            tag: envelope.tag,
            bytes: bytes.min(room),
            cancelled: false,
            error,
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, offset: u64, input: &[u8]) {
        match self {
            Self::Copy(buffer) | Self::Stream(buffer) => buffer.write(offset, input),
            Self::Combine(buffer, combine) => combine.apply(buffer, offset, input),
            Self::Collect(vec) if offset == vec.len() as u64 => vec.extend_from_slice(input),
            Self::Collect(vec) => {
                grown_to(vec, offset..offset + input.len() as u64).copy_from_slice(input)
            }
        }
    }

    /// Where these bytes of the message belong, if that is one run and they are only copied.
    pub(super) fn memory(&mut self, bytes: Range<u64>) -> Option<&mut [u8]> {
        match self {
            Self::Copy(buffer) | Self::Stream(buffer) => buffer.landing(bytes.start, bytes.end),
            Self::Collect(vec) => Some(grown_to(vec, bytes)),
            Self::Combine(..) => None,
        }
    }

    /// Takes a whole message.
    #[inline(always)]
    fn fill(&mut self, envelope: Envelope, payload: &[u8]) -> Work {
        let status = self.admit(envelope, payload.len() as u64);
        self.write(0, &payload[..status.bytes as usize]);
        self.outcome(status)
    }

    #[inline(always)]
    pub(super) fn outcome(&mut self, status: Status) -> Work {
        match self {
            Self::Collect(vec) => Work::Collected(status, std::mem::take(vec)),
            _ => Work::Done(status),
        }
    }
}

/// Without memory for it, the message counts as truncated.
fn make_room(vec: &mut Vec<u8>, bytes: u64) -> u64 {
    let has_room = usize::try_from(bytes).is_ok_and(|len| vec.try_reserve_exact(len).is_ok());
    if has_room { bytes } else { 0 }
}

/// These `bytes` of a vector, which has the capacity for them.
fn grown_to(vec: &mut Vec<u8>, bytes: Range<u64>) -> &mut [u8] {
    vec.resize(vec.len().max(bytes.end as usize), 0);
    &mut vec[bytes.start as usize..bytes.end as usize]
}

impl Protocol {
    /// As [`receive`](Self::receive), with the usual case kept short.
    #[inline(always)]
    pub(crate) fn receive_into(
        &mut self,
        wire: &mut impl Wire,
        pattern: Pattern,
        buffer: &Buffer,
        label: u32,
    ) -> Id {
        match buffer.as_run() {
            Some(base) if self.unexpected.count() == 0 => {
                // SAFETY: it is a clone, of which the compiler can see that it owns nothing.
                let run = || unsafe { Buffer::bytes(base, buffer.len() as usize) };
                self.post(pattern, || Target::Copy(run()), label)
            }
            _ => self.receive_anywhere(wire, pattern, buffer, label),
        }
    }

    #[inline(never)]
    fn receive_anywhere(
        &mut self,
        wire: &mut impl Wire,
        pattern: Pattern,
        buffer: &Buffer,
        label: u32,
    ) -> Id {
        self.receive(wire, pattern, Target::Copy(buffer.clone()), label)
    }

    #[inline(never)]
    pub(crate) fn receive(
        &mut self,
        wire: &mut impl Wire,
        pattern: Pattern,
        target: Target,
        label: u32,
    ) -> Id {
        if let Some((envelope, arrival)) = self.unexpected.take(pattern) {
            return self.receive_arrived(wire, envelope, arrival, target, label);
        }
        self.post(pattern, || target, label)
    }

    #[inline(always)]
    pub(super) fn post(
        &mut self,
        pattern: Pattern,
        target: impl FnOnce() -> Target,
        label: u32,
    ) -> Id {
        let work = || Work::Posted(Receive { pattern, target: target(), is_resumable: false });
        let id = self.requests.insert_with(work, label);
        self.posted.push(pattern, id);
        id
    }

    /// Receives a message that has left the unexpected queue.
    #[inline(never)]
    pub(crate) fn receive_arrived(
        &mut self,
        wire: &mut impl Wire,
        envelope: Envelope,
        Arrival { from, body }: Arrival,
        mut target: Target,
        label: u32,
    ) -> Id {
        let id = match body {
            Body::Eager(payload) => {
                self.peers.release(from, payload.len());
                let outcome = target.fill(envelope, &payload);
                if payload.spilled() {
                    self.spares.give_back(payload.into_vec());
                }
                self.requests.insert_ended(outcome, label)
            }
            Body::Rts(rts) => {
                let id = self.requests.insert(Work::Matched, label);
                self.accept(id, target, from, envelope, rts);
                id
            }
            Body::RtsWithData(send, payload) => {
                self.acknowledge(from, send, payload.len());
                self.requests.insert_ended(target.fill(envelope, &payload), label)
            }
        };
        self.flush(wire);
        id
    }

    fn accept(&mut self, id: Id, mut target: Target, from: Peer, envelope: Envelope, rts: Rts) {
        if let Some(death) = self.peers.account(from).death.clone() {
            return self
                .requests
                .complete(id, Status { source: envelope.source, ..Status::failed(death) });
        }
        let status = target.admit(envelope, rts.bytes);
        let (send, bytes) = (rts.send, status.bytes);
        let source = rts.source.into_inner().filter(|_| bytes > 0);
        match source {
            Some(_) => self.requests.steps.push(Step::Fetch(id)),
            None => self.tell(from, Control::Cts { send, receive: id, bytes, may_read: false }),
        }
        if bytes == 0 {
            return self.requests.finish(id, target.outcome(status));
        }
        self.inflows += 1;
        let source = source.map(|address| Box::new(Source::new(from, send, *address)));
        self.requests.slot(id).work =
            Work::Receiving(Inflow { from, target, status, missing: 0..bytes, source });
    }

    fn rts_with_data(&mut self, from: Peer, envelope: Envelope, payload: &[u8]) -> Option<()> {
        let (send, payload) = payload.split_first_chunk()?;
        let send = Id::from_le_bytes(*send);
        self.traffic.count_received(self.peers.account(from), 1);
        match self.posted.take(envelope) {
            Some(id) => {
                self.fill(id, envelope, payload);
                self.acknowledge(from, send, payload.len());
            }
            None => {
                self.keep(envelope, Arrival { from, body: Body::RtsWithData(send, payload.into()) })
            }
        }
        Some(())
    }

    /// Ends the send of a message that has come with its RTS, and has matched.
    fn acknowledge(&mut self, from: Peer, send: Id, bytes: usize) {
        self.tell(from, Control::Cts { send, receive: DONE, bytes: 0, may_read: false });
        self.peers.release(from, bytes);
    }

    /// It is rare enough for a search of all unexpected messages.
    fn revoke_key(&mut self, from: Peer, send: Id) {
        let found = self.unexpected.iter().find(|(_, it)| it.key() == offer_key(from, send));
        if let Some((_, Arrival { body: Body::Rts(rts), .. })) = found {
            rts.source.take();
            self.tell(from, Control::KeyRevoked { send });
        }
    }

    /// Ends a receive with `status`, unless it has matched.
    pub(super) fn withdraw_receive(&mut self, id: Id, status: Status) {
        if let Work::Posted(receive) = &self.requests.slot(id).work {
            self.posted.withdraw(receive.pattern, id.into(), |&id| id.into());
            self.requests.complete(id, status);
        }
    }

    #[inline(always)]
    fn eager(&mut self, from: Peer, envelope: Envelope, payload: &[u8]) {
        let Some(id) = self.posted.take(envelope) else {
            return self.keep_eager(from, envelope, payload);
        };
        if !self.requests.fill_run(id, envelope, payload) {
            self.fill(id, envelope, payload);
        }
        self.peers.release_at_once(from, payload.len());
    }

    #[inline(never)]
    fn fill(&mut self, id: Id, envelope: Envelope, payload: &[u8]) {
        if let Work::Posted(receive) = &mut self.requests.slot(id).work {
            let outcome = receive.target.fill(envelope, payload);
            self.requests.finish(id, outcome);
        }
    }

    #[inline(never)]
    fn keep_eager(&mut self, from: Peer, envelope: Envelope, payload: &[u8]) {
        self.traffic.count_received(self.peers.account(from), 1);
        let copy = if payload.len() <= INLINE_BYTES {
            SmallVec::from_slice(payload)
        } else {
            let mut block = self.spares.take(payload.len());
            block.extend_from_slice(payload);
            block.into()
        };
        self.keep(envelope, Arrival::eager(from, copy));
    }

    pub(super) fn keep(&mut self, envelope: Envelope, arrival: Arrival) {
        if self.losses.is_closed(envelope.context) {
            return self.refuse(envelope, arrival);
        }
        self.unexpected.push(envelope, arrival);
        self.requests.events += 1;
    }

    /// Any packet but an eager one.
    #[inline(never)]
    fn other_packet(&mut self, from: Peer, kind: u8, (a, b): (u32, u32), c: u32, payload: &[u8]) {
        // An array that all arms share would be written in words and copied whole, which stalls.
        let handled = match kind {
            packet::DATA => self.data(from, [a, b, c], payload),
            packet::FRAGMENT => self.fragment(from, payload),
            packet::WHOLE => self.whole(from, packet::envelope([a, b, c]), payload),
            packet::RTS_WITH_DATA => self.rts_with_data(from, packet::envelope([a, b, c]), payload),
            packet::CALL => self.respond(from, [a, b, c], payload),
            packet::ANSWER => self.answered(from, [a, b, c], payload),
            _ => self.control(from, Header { kind, words: [a, b, c] }, payload),
        };
        if handled.is_none() {
            self.fault.get_or_insert(Fault::Garbled(from));
        }
    }

    #[inline(never)]
    fn control(&mut self, from: Peer, header: Header, payload: &[u8]) -> Option<()> {
        let control = Control::decode(header, payload)?;
        self.traffic.count_received(self.peers.account(from), control.is_traffic().into());
        match control {
            Control::Begin { envelope, bytes } => self.begin(from, envelope, bytes)?,
            Control::Rts { envelope, send, bytes, source } => {
                let rts = Rts { send, bytes, source: source.map(Box::new).into() };
                match self.posted.take(envelope) {
                    Some(id) => {
                        let target = self.requests.unpost(id)?;
                        self.accept(id, target, from, envelope, rts);
                    }
                    None => self.keep(envelope, Arrival { from, body: Body::Rts(rts) }),
                }
            }
            Control::Cts { send, receive, bytes, may_read } => {
                self.cts_arrived(send, receive, bytes, may_read)?
            }
            Control::Fin { send, key } => self.fin_arrived(from, send, key),
            Control::RevokeKey { send } => self.revoke_key(from, send),
            Control::KeyRevoked { send } => self.requests.steps.push(Step::CloseRegion(send)),
            Control::Withdraw { envelope, send } => {
                let key = offer_key(from, send);
                if let Some(arrival) = self.unexpected.withdraw(envelope, key, Arrival::key) {
                    if let Body::RtsWithData(_, payload) = arrival.body {
                        self.peers.release(from, payload.len());
                    }
                    self.tell(from, Control::Withdrawn { send });
                }
            }
            Control::Withdrawn { send } => self.withdrawn(send)?,
            Control::Credit(amount) => self.peers.account(from).refund(amount),
            Control::Abort(code) => self.fault = Some(Fault::Aborted(code)),
            Control::Notice(bytes) => self.notices.push(bytes),
            Control::Recovery { bytes, is_last } => self.recovery_arrived(from, bytes, is_last),
            Control::Call { .. } | Control::Answer { .. } | Control::Refusal { .. } => return None,
        }
        Some(())
    }

    pub(super) fn inflow(&mut self, id: Id) -> Option<&mut Inflow> {
        match self.requests.work(id)? {
            Work::Receiving(inflow) => Some(inflow),
            _ => None,
        }
    }

    #[inline(never)]
    fn data(&mut self, from: Peer, words: [u32; 3], payload: &[u8]) -> Option<()> {
        let (id, key) = (words[0], packet::data_key(words));
        self.traffic.count_fragment_received(self.peers.account(from), payload.len());
        let is_current = |it: &&mut Inflow| {
            key == 0 || it.source.as_ref().is_some_and(|source| source.address.key == key)
        };
        // A stream goes on until its sender hears that the rest has been read.
        let Some(inflow) = self.inflow(id).filter(is_current) else {
            return (key != 0).then_some(());
        };
        let Range { start, end } = inflow.missing;
        (payload.len() as u64 <= inflow.status.bytes - start).then_some(())?;
        let payload = &payload[..(payload.len() as u64).min(end - start) as usize];
        match &mut inflow.target {
            Target::Copy(buffer) if inflow.status.bytes >= CACHE_BYTES => {
                buffer.write_past_cache(start, payload)
            }
            Target::Stream(buffer) => buffer.write_past_cache(start, payload),
            target => target.write(start, payload),
        }
        inflow.missing.start += payload.len() as u64;
        self.end_if_whole(id);
        Some(())
    }

    pub(super) fn end_if_whole(&mut self, id: Id) {
        let Some(inflow) = self.inflow(id).filter(|it| it.missing.is_empty()) else { return };
        let was_read = inflow.missing.end < inflow.status.bytes;
        let outcome = inflow.target.outcome(std::mem::replace(&mut inflow.status, Status::EMPTY));
        if let Some(source) = inflow.source.take() {
            self.forget_source(&source, was_read);
        }
        self.inflows -= 1;
        self.requests.finish(id, outcome);
    }
}

impl Sink for Protocol {
    #[inline(always)]
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        if header.kind == packet::EAGER {
            self.eager(from, packet::envelope(header.words), payload);
        } else {
            let [a, b, c] = header.words;
            self.other_packet(from, header.kind, (a, b), c, payload);
        }
    }

    #[inline(always)]
    fn expects_more(&self) -> bool {
        self.posted.count() > 0
    }

    fn landing(&mut self, from: Peer, header: Header, missing: usize) -> Option<&mut [u8]> {
        if header.kind == packet::WHOLE {
            return self.landing_of_whole(from, packet::envelope(header.words), missing);
        }
        let is_data = header == packet::data(header.words[0], 0);
        let inflow = self.inflow(header.words[0]).filter(|_| is_data)?;
        inflow.target.memory(inflow.missing.clone())
    }

    fn landed(&mut self, from: Peer, header: Header, bytes: usize) {
        self.traffic.count_fragment_received(self.peers.account(from), bytes);
        if header.kind == packet::WHOLE {
            return self.whole_landed(from, bytes);
        }
        if let Some(inflow) = self.inflow(header.words[0]) {
            inflow.missing.start += bytes as u64;
        }
        self.end_if_whole(header.words[0]);
    }
}
