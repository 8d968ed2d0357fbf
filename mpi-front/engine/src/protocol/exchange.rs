//! A send and a receive under one request.

use super::{DONE, Id, Protocol, Requests, Wire, Work};
use crate::Status;

pub(crate) struct Exchange {
    send: Id,
    receive: Id,
    /// The receive stands for no message, so the send alone decides a cancellation.
    only_sends: bool,
    /// The request is to end without waiting for the send to match.
    is_urgent: bool,
}

impl Requests {
    /// Takes over both operations. The status is that of the receive.
    pub(crate) fn exchange(&mut self, send: Id, receive: Id, only_sends: bool) -> Id {
        let exchange = Exchange { send, receive, only_sends, is_urgent: false };
        let id = self.insert(Work::Exchange(exchange), 0);
        for part in [send, receive].into_iter().filter(|&part| part != DONE) {
            self.await_for(part, id);
        }
        self.advance_exchange(id);
        id
    }

    /// Ends the exchange, if it can end.
    pub(super) fn advance_exchange(&mut self, id: Id) {
        let Work::Exchange(Exchange { send, receive, is_urgent, .. }) = self.slot(id).work else {
            return;
        };
        let Some(mut status) = self.status(receive).cloned() else { return };
        if let Some(sent) = self.status(send) {
            status.cancelled |= sent.cancelled;
            status.error = status.error.or(sent.error.clone());
        } else if !((is_urgent || status.error.is_some()) && self.send_from_copy(send)) {
            return;
        }
        for part in [send, receive].into_iter().filter(|&part| part != DONE) {
            self.detach(part);
        }
        self.complete(id, if status.cancelled { Status::CANCELLED } else { status });
    }
}

impl Protocol {
    /// Once the receive has matched, the exchange succeeds whole.
    pub(super) fn cancel_exchange(&mut self, wire: &mut impl Wire, id: Id) {
        let Some(Work::Exchange(exchange)) = self.requests.work(id) else { return };
        let Exchange { send, receive, only_sends, .. } = *exchange;
        if only_sends {
            self.cancel(wire, send);
        } else if matches!(self.requests.slot(receive).work, Work::Posted(_)) {
            self.cancel(wire, send);
            self.cancel(wire, receive);
        } else if let Work::Exchange(exchange) = &mut self.requests.slot(id).work {
            exchange.is_urgent = true;
            self.requests.advance_exchange(id);
        }
    }
}
