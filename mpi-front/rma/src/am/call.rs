//! The short way to flush: when nothing else is under way, a small batch goes as a call, which the
//! target's engine answers at once. That spares both ends their task.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use muster_engine::{Buffer, Request, Responder, poll_until};

use super::ActiveMessages;
use super::operate::operate;
use super::origin::TargetQueue;
use super::wire::{self, Command};

/// A call under way.
pub(super) struct Call {
    request: Request,
    shares: Option<Box<Shares>>,
}

/// An answer that is for several buffers.
struct Shares {
    values: Vec<u8>,
    results: Vec<Buffer>,
}

impl Shares {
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
    fn hand_out(&self) {
        let mut values = &self.values[..];
        for result in &self.results {
            let (value, rest) = values.split_at(result.len() as usize);
            result.write(0, value);
            values = rest;
        }
    }
}

impl ActiveMessages {
    /// Whether a call may start. The caller holds the queues. A call cannot refuse an address.
    #[inline]
    pub(super) fn may_call(&self) -> bool {
        self.attachments.is_none() && self.call_edges.load(Acquire).is_multiple_of(2)
    }

    /// Sends the batch of a queue that [`suits_a_call`](TargetQueue::suits_a_call). The caller holds the queues.
    #[inline(always)]
    pub(super) fn start_call(&self, queue: &mut TargetQueue, rank: u32) -> Call {
        self.call_edges.store(self.call_edges.load(Relaxed).wrapping_add(1), Relaxed);
        queue.hand_over(
            #[inline(always)]
            |commands, results| {
                let (mut shares, none, several) = (None, Buffer::empty(), &mut None);
                let answer = match &results[..] {
                    [] => &none,
                    [only] => only,
                    _ => several.insert(shares.insert(Shares::new(results)).buffer()),
                };
                Call { request: self.channel().call(commands, rank, answer), shares }
            },
        )
    }

    #[inline(always)]
    pub(super) fn finish_call(&self, call: Call) {
        call.request.wait();
        if let Some(shares) = call.shares {
            shares.hand_out();
        }
        // Pairs with the Acquires in this file.
        self.call_edges.store(self.call_edges.load(Relaxed).wrapping_add(1), Release);
    }

    /// Another thread's call may carry this thread's operations. The caller has seen the queue since.
    #[inline]
    pub(super) fn outwait_call(&self) {
        let edges = self.call_edges.load(Acquire);
        if !edges.is_multiple_of(2) {
            poll_until(|| self.call_edges.load(Acquire) != edges);
        }
    }
}

impl Responder for ActiveMessages {
    fn respond(&self, _: u32, mut commands: &[u8], fetched: &mut Vec<u8>) -> Option<()> {
        while !commands.is_empty() {
            let command = wire::take::<Command>(&mut commands).filter(|it| it.scattered == 0)?;
            let base = self.part.base.wrapping_offset(command.offset as isize);
            // SAFETY: the range lies in the window, as the origin has checked.
            let memory = unsafe { Buffer::bytes(base, command.len as usize) };
            operate(&self.control, command, Some(&memory), &mut commands, fetched)?;
        }
        Some(())
    }
}
