//! The short way to flush: when nothing else is under way, a small batch goes as a call, which the
//! target's engine answers at once. That spares both ends their task.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use muster_engine::{Buffer, CALL_LIMIT, poll_until};

use super::Served;
use super::origin::Lanes;

impl Served {
    /// Whether a call may start. The caller holds the lanes. A call cannot refuse an address.
    #[inline]
    pub(super) fn may_call(&self) -> bool {
        self.attachments.is_none() && self.call_edges.load(Acquire).is_multiple_of(2)
    }

    /// Completes the batch for `rank`, whose lane [`suits_a_call`](super::origin::Lane::suits_a_call).
    #[inline]
    pub(super) fn call(&self, mut lanes: MutexGuard<'_, Lanes>, rank: u32) {
        let Some(lane) = lanes.get_mut(&rank) else { return };
        let mut fetched = [0; CALL_LIMIT];
        let (request, results) = lane.hand_over(|commands, len| {
            // SAFETY: the bytes outlive the wait below, and are not touched until it has ended.
            let answer = unsafe { Buffer::bytes(fetched[..len].as_mut_ptr(), len) };
            self.channel().call(commands, rank, answer)
        });
        let edges = self.call_edges.load(Relaxed);
        self.call_edges.store(edges + 1, Relaxed);
        drop(lanes);
        request.wait();
        let mut values = &fetched[..];
        for result in &results {
            let (value, rest) = values.split_at(result.len() as usize);
            result.write(0, value);
            values = rest;
        }
        // Pairs with the Acquires in this file.
        self.call_edges.store(edges + 2, Release);
    }

    /// Another thread's call may carry this thread's operations. The caller has seen the lane since.
    #[inline]
    pub(super) fn outwait_call(&self) {
        let edges = self.call_edges.load(Acquire);
        if !edges.is_multiple_of(2) {
            poll_until(|| self.call_edges.load(Acquire) != edges);
        }
    }
}
