//! A blocking receive that is posted only if it must be.
//!
//! When no other receive is posted, the next packet is mostly the message itself. It then needs no request
//! and no matching, which takes 5 to 13% off an 8-byte ping-pong. Any other packet finds the receive
//! posted, so the outcome is always that of an ordinary one.

use muster_matching::Pattern;
use muster_transport::{Header, Peer, Sink};

use super::{Id, Protocol, Target, packet};
use crate::{Buffer, Status};

/// Takes the packets for a [`Protocol`] that [has no receives](Protocol::has_nothing_to_match).
pub(crate) struct Unposted<'a> {
    protocol: &'a mut Protocol,
    pattern: Pattern,
    buffer: &'a Buffer,
    label: u32,
    state: State,
}

enum State {
    Waiting,
    Received { source: u32, tag: i32, bytes: u64 },
    Posted(Id),
}

impl Protocol {
    /// Whether no receive is posted, and no message is unexpected.
    #[inline(always)]
    pub(crate) fn has_nothing_to_match(&self) -> bool {
        self.posted.count() == 0 && self.unexpected.count() == 0
    }
}

impl<'a> Unposted<'a> {
    #[inline(always)]
    pub(crate) fn new(
        protocol: &'a mut Protocol,
        pattern: Pattern,
        buffer: &'a Buffer,
        label: u32,
    ) -> Self {
        Self { protocol, pattern, buffer, label, state: State::Waiting }
    }

    /// The status of the message, or else the request that now stands for the receive.
    #[inline(always)]
    pub(crate) fn finish(mut self) -> Result<Status, Id> {
        match self.state {
            State::Received { source, tag, bytes } => {
                Ok(Status { source, tag, bytes, cancelled: false, error: None })
            }
            State::Posted(id) => Err(id),
            State::Waiting => Err(self.post()),
        }
    }

    #[inline(never)]
    fn post(&mut self) -> Id {
        self.protocol.post(self.pattern, || Target::Copy(self.buffer.clone()), self.label)
    }

    #[inline(never)]
    fn pass_on(&mut self, from: Peer, kind: u8, [a, b]: [u32; 2], c: u32, payload: &[u8]) {
        if let State::Waiting = self.state {
            self.state = State::Posted(self.post());
        }
        self.protocol.packet(from, Header { kind, words: [a, b, c] }, payload);
    }
}

impl Sink for Unposted<'_> {
    #[inline(always)]
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        let (envelope, bytes) = (packet::envelope(header.words), payload.len() as u64);
        if matches!(self.state, State::Waiting)
            && header.kind == packet::EAGER
            && self.pattern.accepts(envelope)
            && bytes <= self.buffer.len()
        {
            self.buffer.write(0, payload);
            self.state = State::Received { source: envelope.source, tag: envelope.tag, bytes };
            self.protocol.requests.events += 1;
            self.protocol.peers.release_at_once(from, payload.len());
        } else {
            let [a, b, c] = header.words;
            self.pass_on(from, header.kind, [a, b], c, payload);
        }
    }
}
