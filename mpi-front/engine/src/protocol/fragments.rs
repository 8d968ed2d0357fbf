//! Eager messages that come in several packets, so that both sides copy at once.
//!
//! Nothing else from their sender comes between the fragments. So such a message may match at any of
//! them, and joins the unexpected queue only once it is whole.

use muster_matching::Envelope;
use muster_transport::Peer;

use super::receive::{Arrival, Target};
use super::spares::Spares;
use super::{Id, Protocol};
use crate::Status;

/// The eager message that a peer has begun.
pub(super) struct Incomplete {
    envelope: Envelope,
    bytes: usize,
    received: usize,
    place: Place,
}

enum Place {
    Kept(Vec<u8>),
    /// A receive, and how it will end.
    Matched(Id, Target, Status),
}

impl Incomplete {
    /// The receive that it has matched, and its sender's rank.
    pub(super) fn receive(&self) -> Option<(Id, u32)> {
        if let Place::Matched(id, ..) = self.place {
            Some((id, self.envelope.source))
        } else {
            None
        }
    }

    fn add(&mut self, fragment: &[u8], spares: &mut Spares) {
        match &mut self.place {
            Place::Kept(kept) => {
                if kept.is_empty() {
                    *kept = spares.take(self.bytes);
                }
                kept.extend_from_slice(fragment);
            }
            Place::Matched(_, target, status) => {
                let room = (status.bytes as usize).saturating_sub(self.received);
                if room > 0 {
                    target.write(self.received as u64, &fragment[..fragment.len().min(room)]);
                }
            }
        }
        self.received += fragment.len();
    }
}

impl Protocol {
    pub(super) fn begin(&mut self, from: Peer, envelope: Envelope, bytes: u32) -> Option<()> {
        let place = Place::Kept(Vec::new());
        let message = Box::new(Incomplete { envelope, bytes: bytes as usize, received: 0, place });
        self.peers.account(from).incomplete.replace(message).is_none().then_some(())
    }

    #[inline(never)]
    pub(super) fn fragment(&mut self, from: Peer, fragment: &[u8]) -> Option<()> {
        let account = self.peers.account(from);
        self.traffic.count_fragment_received(account, fragment.len());
        let incomplete = &mut account.incomplete;
        let message = incomplete.as_mut().filter(|it| fragment.len() <= it.bytes - it.received)?;
        if let Place::Kept(kept) = &mut message.place
            && let Some(id) = self.posted.take(message.envelope)
        {
            let mut target = self.requests.unpost(id)?;
            let status = target.admit(message.envelope, message.bytes as u64);
            target.write(0, &kept[..kept.len().min(status.bytes as usize)]);
            self.spares.give_back(std::mem::take(kept));
            message.place = Place::Matched(id, target, status);
        }
        message.add(fragment, &mut self.spares);
        if let Some(message) = incomplete.take_if(|message| message.received == message.bytes) {
            match message.place {
                Place::Kept(kept) => self.keep(message.envelope, Arrival::eager(from, kept.into())),
                Place::Matched(id, mut target, status) => {
                    self.requests.finish(id, target.outcome(status));
                    self.peers.release(from, message.bytes);
                }
            }
        }
        Some(())
    }
}
