//! The lock on one target's part. Taking and releasing it are flags on batches.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use super::queue::{Flush, TargetQueue};
use crate::Lock;
use crate::am::ActiveMessages;

impl ActiveMessages {
    /// Asks for the lock on `rank`, and gives the reply that grants it.
    pub fn request_lock(&self, rank: u32, lock: Lock) -> u64 {
        self.send_lock(rank, self.queues().open(rank), lock)
    }

    fn send_lock(&self, rank: u32, queue: &mut TargetQueue, lock: Lock) -> u64 {
        let reply = queue.prepare(Flush::Holding(lock));
        self.dispatch(rank, queue, reply);
        reply
    }

    /// Defers the shared lock on `rank` to the epoch's first batch, which saves a round trip.
    pub fn defer_lock(&self, rank: u32) {
        self.queues().open(rank).is_deferred = true;
    }

    /// Takes a deferred lock now and waits for it, unless its epoch has ended.
    pub fn take_deferred_lock(&self, rank: u32) {
        let mut queues = self.queues();
        if let Some(queue) = queues.get(rank).filter(|queue| queue.is_deferred) {
            let reply = self.send_lock(rank, queue, Lock::Shared);
            drop(queues);
            self.endpoint.wait_until(rank, || self.has_reply(rank, reply));
        }
    }

    /// Completes the operations on `rank`, and releases its lock.
    pub fn unlock(&self, rank: u32) {
        fence(SeqCst);
        self.flush_one(rank, Flush::AndUnlock);
    }
}
