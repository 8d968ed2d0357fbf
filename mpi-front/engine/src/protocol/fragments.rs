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
        self.match_incomplete(from)?;
        let account = self.peers.account(from);
        self.traffic.count_fragment_received(account, fragment.len());
        let message = account.incomplete.as_mut();
        message
            .filter(|it| fragment.len() <= it.bytes - it.received)?
            .add(fragment, &mut self.spares);
        self.end_incomplete_if_whole(from);
        Some(())
    }

    /// A `Whole` packet that has found no [landing](Self::landing_of_whole).
    pub(super) fn whole(&mut self, from: Peer, envelope: Envelope, payload: &[u8]) -> Option<()> {
        self.begin_whole(from, envelope, payload.len());
        self.fragment(from, payload)
    }

    /// The rest of the buffer for a `Whole` packet, if a receive takes all of it as one run.
    pub(super) fn landing_of_whole(
        &mut self,
        from: Peer,
        envelope: Envelope,
        missing: usize,
    ) -> Option<&mut [u8]> {
        self.begin_whole(from, envelope, missing);
        self.match_incomplete(from)?;
        let Incomplete { bytes, received, place, .. } =
            self.peers.account(from).incomplete.as_deref_mut()?;
        match place {
            Place::Matched(_, target, status) if status.bytes == *bytes as u64 => {
                target.memory(*received as u64..status.bytes)
            }
            _ => None,
        }
    }

    pub(super) fn whole_landed(&mut self, from: Peer, bytes: usize) {
        if let Some(message) = &mut self.peers.account(from).incomplete {
            message.received += bytes;
        }
        self.end_incomplete_if_whole(from);
    }

    /// Does what a `Begin` would, unless a look for a landing has done it.
    fn begin_whole(&mut self, from: Peer, envelope: Envelope, bytes: usize) {
        let account = self.peers.account(from);
        if account.incomplete.is_none() {
            self.traffic.count_received(account, 1);
            self.begin(from, envelope, bytes as u32);
        }
    }

    /// Gives the message that `from` has begun to a receive, if it has none and one is posted.
    #[inline(always)]
    fn match_incomplete(&mut self, from: Peer) -> Option<()> {
        let message = self.peers.account(from).incomplete.as_mut()?;
        if let Place::Kept(kept) = &mut message.place
            && let Some(id) = self.posted.take(message.envelope)
        {
            let mut target = self.requests.unpost(id)?;
            let status = target.admit(message.envelope, message.bytes as u64);
            target.write(0, &kept[..kept.len().min(status.bytes as usize)]);
            self.spares.give_back(std::mem::take(kept));
            message.place = Place::Matched(id, target, status);
        }
        Some(())
    }

    #[inline(always)]
    fn end_incomplete_if_whole(&mut self, from: Peer) {
        let incomplete = &mut self.peers.account(from).incomplete;
        let Some(message) = incomplete.take_if(|it| it.received == it.bytes) else { return };
        match message.place {
            Place::Kept(kept) => self.keep(message.envelope, Arrival::eager(from, kept.into())),
            Place::Matched(id, mut target, status) => {
                self.requests.finish(id, target.outcome(status));
                self.peers.release(from, message.bytes);
            }
        }
    }
}
