//! Calls: short active messages that are answered on arrival, with no matching, credit or task.

use std::sync::Arc;

use hashbrown::HashMap;
use muster_transport::Peer;
use smallvec::SmallVec;

use super::{Control, Id, Protocol, Wire, Work, packet};
use crate::copy::Short;
use crate::{Buffer, Error, ErrorClass, Status};

/// The most bytes in a call's arguments, and in its answer.
pub const CALL_LIMIT: usize = 256;

/// Answers the [calls](crate::am::Endpoint::call) to an endpoint.
pub trait Responder: Send + Sync {
    /// Appends to `answer`, or says that the arguments are malformed.
    /// It runs inside the engine, so it must not use the engine or wait for anything that does.
    fn respond(&self, from: u32, arguments: &[u8], answer: &mut Vec<u8>) -> Option<()>;
}

#[derive(Default)]
pub(crate) struct Calls {
    /// By context.
    pub(crate) responders: HashMap<u32, Arc<dyn Responder>>,
    /// The call for which `answer` is yet to be sent. The backlog would take five times as long.
    pub(super) due: Option<(Peer, Id)>,
    answer: Vec<u8>,
}

impl Protocol {
    #[inline(always)]
    pub(crate) fn call(
        &mut self,
        wire: &mut impl Wire,
        (to, context): (Peer, u32),
        source: u32,
        question: &[u8],
        answer: impl FnOnce() -> Buffer,
    ) -> Id {
        let call = self.requests.insert_with(|| Work::Calling(answer(), to), 0);
        let words = [context, source, call];
        let account = self.peers.account(to);
        if account.backlog.is_empty()
            && wire.send(to, packet::call(words), &Short(question)).is_ok()
        {
            self.traffic.count_sent(account, 1);
        } else {
            self.tell(to, Control::Call { words, question: question.into() });
        }
        call
    }

    #[inline(always)]
    pub(super) fn respond(&mut self, from: Peer, words: [u32; 3], question: &[u8]) -> Option<()> {
        if let Some((to, call)) = self.calls.due.take() {
            self.queue_answer(to, call);
        }
        let ([context, source, call], Calls { responders, answer, due }) = (words, &mut self.calls);
        self.traffic.count_received(self.peers.account(from), 1);
        answer.clear();
        let Some(responder) = responders.get(&context) else {
            // After a death, an endpoint stops without waiting for the others.
            return self
                .losses
                .is_closed(context)
                .then(|| self.tell(from, Control::Refusal { call }));
        };
        responder.respond(source, question, answer)?;
        *due = Some((from, call));
        Some(())
    }

    #[inline(never)]
    pub(super) fn send_answer(&mut self, wire: &mut impl Wire) {
        let Some((to, call)) = self.calls.due.take() else { return };
        let account = self.peers.account(to);
        if account.backlog.is_empty()
            && wire.send(to, packet::answer(call), &Short(&self.calls.answer)).is_ok()
        {
            self.traffic.count_sent(account, 1);
        } else {
            self.queue_answer(to, call);
        }
    }

    #[cold]
    fn queue_answer(&mut self, to: Peer, call: Id) {
        self.tell(to, Control::Answer { call, answer: SmallVec::from_slice(&self.calls.answer) });
    }

    #[inline(always)]
    pub(super) fn answered(
        &mut self,
        from: Peer,
        [call, is_refused, _]: [u32; 3],
        answer: &[u8],
    ) -> Option<()> {
        self.traffic.count_received(self.peers.account(from), 1);
        if is_refused != 0 {
            return self.refused(call);
        }
        self.requests.answer(call, answer)
    }

    #[cold]
    fn refused(&mut self, call: Id) -> Option<()> {
        let error = Error::new(ErrorClass::ProcFailed, "the target has heard of a death");
        matches!(self.requests.work(call)?, Work::Calling(..))
            .then(|| self.requests.complete(call, Status::failed(error)))
    }
}
