//! Ends the operations that cannot succeed, because a peer has died or a plane has been closed.
//!
//! A message between the living that has matched always runs to its end, and one that has not is
//! withdrawn as if it were cancelled. So no buffer is given back while another process may use it.

use hashbrown::HashSet;
use muster_matching::{Envelope, Pattern};
use muster_transport::Peer;

use super::{Arrival, Id, Protocol, Wire, Work};
use crate::{Error, Status};

#[derive(Default)]
pub(crate) struct Losses {
    /// The peers that have died, in the order in which they were failed.
    pub(crate) dead: Vec<Peer>,
    /// The contexts with a death that the program has not acknowledged, so that a receive from any
    /// source might wait in vain.
    pub(crate) unacknowledged: HashSet<u32>,
    closed: HashSet<u32>,
}

impl Losses {
    #[inline(always)]
    pub(super) fn is_closed(&self, context: u32) -> bool {
        !self.closed.is_empty() && self.closed.contains(&context)
    }
}

impl Protocol {
    /// Ends with `death` what is on its way to or from `peer`, and all later sends to it. The wire
    /// brings nothing more from it. What has arrived whole can still be received.
    pub(crate) fn fail_peer(&mut self, wire: &mut impl Wire, peer: Peer, death: &Error) {
        // No step may be left that names an operation which ends here.
        self.flush(wire);
        self.peers.close(peer, death.clone());
        self.losses.dead.push(peer);
        let from = |source| Status { source, ..Status::failed(death.clone()) };
        if let Some((id, source)) =
            self.peers.account(peer).incomplete.take().and_then(|it| it.receive())
        {
            self.requests.complete(id, from(source));
        }
        let involves_peer = |work: &Work| match work {
            Work::Sending(outflow) => outflow.address.to == peer,
            Work::Receiving(inflow) => inflow.from == peer,
            Work::Calling(_, callee) => *callee == peer,
            _ => false,
        };
        for id in self.requests.ids(involves_peer) {
            match &self.requests.slot(id).work {
                Work::Sending(_) => self.end_send(wire, id, from(Status::NO_SOURCE)),
                Work::Receiving(inflow) => {
                    let status = from(inflow.status.source);
                    self.inflows -= 1;
                    self.requests.complete(id, status);
                }
                _ => self.requests.complete(id, from(Status::NO_SOURCE)),
            }
        }
        self.trim_readable();
        self.requests.events += 1;
        self.flush(wire);
    }

    /// The error of a peer that has died.
    pub(crate) fn death_of(&mut self, peer: Peer) -> Option<Error> {
        self.peers.account(peer).death.clone()
    }

    /// Ends with `error` what has not matched on `context`, and drops what arrives there from now on.
    /// The caller starts nothing more on it.
    pub(crate) fn close(&mut self, wire: &mut impl Wire, context: u32, error: &Error) {
        self.losses.closed.insert(context);
        self.losses.unacknowledged.remove(&context);
        let is_sending =
            |work: &Work| matches!(work, Work::Sending(it) if it.own_context == context);
        for id in self.requests.ids(is_sending) {
            if let Work::Sending(outflow) = &mut self.requests.slot(id).work {
                outflow.failure = Some(error.clone());
                self.cancel_send(wire, id);
            }
        }
        for id in self.receives_on(|it| it == context) {
            self.fail_receive(id, error.clone());
        }
        let unexpected =
            std::iter::from_fn(|| self.unexpected.take(Pattern::new(context, None, None)));
        Vec::from_iter(unexpected).into_iter().for_each(|(envelope, it)| self.refuse(envelope, it));
        self.requests.events += 1;
        self.flush(wire);
    }

    /// Drops a message of a closed context, and returns its credit. An RTS stays until it is withdrawn.
    #[cold]
    pub(super) fn refuse(&mut self, envelope: Envelope, arrival: Arrival) {
        match arrival.eager_bytes() {
            Some(bytes) => self.peers.release(arrival.from, bytes),
            None if self.death_of(arrival.from).is_none() => {
                self.unexpected.push(envelope, arrival)
            }
            None => {}
        }
    }

    /// The receives that have not matched, on the contexts that `picks` picks.
    pub(crate) fn receives_on(&self, picks: impl Fn(u32) -> bool) -> Vec<Id> {
        self.requests.ids(|work| matches!(work, Work::Posted(it) if picks(it.pattern.context())))
    }

    /// Ends a receive with `error`, unless it has matched.
    pub(crate) fn fail_receive(&mut self, id: Id, error: Error) {
        if let Work::Posted(receive) = &self.requests.slot(id).work {
            let source = receive.pattern.source().unwrap_or(Status::NO_SOURCE);
            self.withdraw_receive(id, Status { source, ..Status::failed(error) });
        }
    }

    /// Whether a receive from any source waits for the program to acknowledge a death.
    pub(crate) fn is_interrupted(&mut self, id: Id) -> bool {
        matches!(&self.requests.slot(id).work, Work::Posted(receive)
            if receive.is_resumable && self.losses.unacknowledged.contains(&receive.pattern.context()))
    }
}
