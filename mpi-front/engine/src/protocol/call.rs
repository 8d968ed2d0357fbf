//! Short questions that are answered as they arrive, with no matching, no credit and no task.

use std::sync::Arc;

use hashbrown::HashMap;
use muster_transport::Peer;
use smallvec::SmallVec;

use super::{Control, Id, Protocol, Wire, Work, packet};
use crate::{Buffer, Status};

/// The most bytes in a question, and in its answer.
pub const CALL_LIMIT: usize = 256;

/// Answers the [calls](crate::Channel::call) on a channel.
pub trait Responder: Send + Sync {
    /// Appends to `answer`, or says that the question makes no sense.
    /// It runs inside the engine, so it must not use the engine or wait for anything that does.
    fn respond(&self, from: u32, question: &[u8], answer: &mut Vec<u8>) -> Option<()>;
}

#[derive(Default)]
pub(crate) struct Calls {
    /// By context.
    pub(crate) responders: HashMap<u32, Arc<dyn Responder>>,
    /// Where the answers to this process's calls go.
    open: Vec<(Id, Buffer)>,
    scratch: Vec<u8>,
}

impl Protocol {
    #[inline]
    pub(crate) fn call(
        &mut self,
        wire: &mut impl Wire,
        (to, context): (Peer, u32),
        source: u32,
        question: &[u8],
        answer: Buffer,
    ) -> Id {
        let call = self.requests.insert(Work::Manual, 0);
        self.calls.open.push((call, answer));
        let words = [context, source, call];
        if self.peers.account(to).backlog.is_empty()
            && wire.send(to, packet::call(words), &question).is_ok()
        {
            self.traffic.sent += 1;
        } else {
            self.tell(to, Control::Call { words, question: question.into() });
        }
        call
    }

    pub(super) fn respond(&mut self, from: Peer, words: [u32; 3], question: &[u8]) -> Option<()> {
        let ([context, source, call], Calls { responders, scratch, .. }) = (words, &mut self.calls);
        self.traffic.received += 1;
        scratch.clear();
        responders.get(&context)?.respond(source, question, scratch)?;
        let answer = SmallVec::from_slice(scratch);
        self.tell(from, Control::Answer { call, answer });
        Some(())
    }

    pub(super) fn answered(&mut self, call: Id, answer: &[u8]) -> Option<()> {
        let is_it =
            |(id, buffer): &(Id, Buffer)| *id == call && buffer.len() == answer.len() as u64;
        let place = self.calls.open.iter().position(is_it)?;
        self.calls.open.swap_remove(place).1.write(0, answer);
        self.traffic.received += 1;
        self.requests.complete(call, Status::EMPTY);
        Some(())
    }
}
