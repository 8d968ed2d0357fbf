//! The fast path of a flush: when nothing else is under way, a short batch goes as a
//! [call](muster_engine::am::Endpoint::call), which involves the handler at neither end.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use muster_engine::{Buffer, Request, poll_until};

use super::queue::TargetQueue;
use crate::am::ActiveMessages;

/// A call under way.
pub(super) struct Call {
    request: Request,
    staging: Option<Box<Staging>>,
}

/// Receives a reply that has values for several buffers.
struct Staging {
    values: Vec<u8>,
    results: Vec<Buffer>,
}

impl Staging {
    #[inline(never)]
    fn new(results: &mut Vec<Buffer>) -> Box<Self> {
        let values = vec![0; results.iter().map(Buffer::len).sum::<u64>() as usize];
        Box::new(Self { values, results: std::mem::take(results) })
    }

    fn buffer(&mut self) -> Buffer {
        // SAFETY: the call keeps the bytes, and does not touch them until its answer has come.
        unsafe { Buffer::bytes(self.values.as_mut_ptr(), self.values.len()) }
    }

    #[inline(never)]
    fn scatter(&self) {
        let mut values = &self.values[..];
        for result in &self.results {
            let (value, rest) = values.split_at(result.len() as usize);
            result.write(0, value);
            values = rest;
        }
    }
}

impl ActiveMessages {
    /// Whether a call may start: one at a time, and not on a dynamic window, since a call's reply
    /// cannot report an unattached address. The caller has locked the queues.
    #[inline]
    pub(super) fn may_call(&self) -> bool {
        self.attachments.is_none() && self.call_sequence.load(Acquire).is_multiple_of(2)
    }

    /// Completes the operations on `rank`, if one call can. Then `send` has been called without waiting for
    /// the answer, since no message overtakes a call.
    pub fn try_flush_ahead_of(&self, rank: u32, send: impl FnOnce()) -> bool {
        self.await_transfers(Some(rank));
        let mut queues = self.queues();
        let Some(queue) = queues.get(rank).filter(|it| it.fits_a_call() && self.may_call()) else {
            return false;
        };
        let call = self.start_call(queue, rank);
        self.dispatch_others(&mut queues, rank);
        drop(queues);
        send();
        self.finish_call(call, rank);
        true
    }

    /// Sends a batch that [fits](TargetQueue::fits_a_call). The caller has locked the queues.
    #[inline(always)]
    pub(super) fn start_call(&self, queue: &mut TargetQueue, rank: u32) -> Call {
        self.call_sequence.store(self.call_sequence.load(Relaxed).wrapping_add(1), Relaxed);
        queue.take_for_call(
            #[inline(always)]
            |commands, results| {
                let (mut staging, none, several) = (None, Buffer::empty(), &mut None);
                let answer = match &results[..] {
                    [] => &none,
                    [only] => only,
                    _ => several.insert(staging.insert(Staging::new(results)).buffer()),
                };
                Call { request: self.endpoint.call(rank, commands, answer), staging }
            },
        )
    }

    #[inline(always)]
    pub(super) fn finish_call(&self, call: Call, rank: u32) {
        if self.endpoint.wait_for_call(rank, call.request) {
            self.note_late_answer(rank);
        }
        if let Some(staging) = call.staging {
            staging.scatter();
        }
        // Pairs with the Acquires in this file.
        self.call_sequence.store(self.call_sequence.load(Relaxed).wrapping_add(1), Release);
    }

    /// Waits for another thread's call, which may have taken this thread's operations from the
    /// queue. The caller has locked the queues since issuing them, so it sees such a call.
    #[inline]
    pub(super) fn wait_for_call(&self) {
        let sequence = self.call_sequence.load(Acquire);
        if !sequence.is_multiple_of(2) {
            poll_until(|| self.call_sequence.load(Acquire) != sequence);
        }
    }
}
