//! Sends batches, and waits for the replies that complete them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use muster_engine::{Request, Result, Status, progress};
use smallvec::SmallVec;

use super::NOBODY;
use super::queue::{Flush, PendingReply, TargetQueue};
use super::queues::{Need, TargetQueues};
use crate::am::wire::{self, Flags};
use crate::am::{ActiveMessages, unattached};
use crate::outcome;

/// Whose operations to complete.
#[derive(Clone, Copy)]
pub enum Ranks {
    /// Those on this rank.
    One(u32),
    /// Those on any.
    All,
}

impl ActiveMessages {
    /// Whether reply number `reply` has come from `rank`.
    pub fn has_reply(&self, rank: u32, reply: u64) -> bool {
        self.queues().open(rank).answered >= reply
    }

    /// Sends the batch, and makes sure that reply number `reply` will come.
    #[inline(never)]
    pub(super) fn dispatch(&self, rank: u32, queue: &mut TargetQueue, reply: u64) {
        queue.seal(reply);
        if !queue.batch.is_empty() {
            self.endpoint.send(rank, &mut queue.batch);
        }
    }

    /// Sends every batch. Programs need that whose own locks, such as MCS locks, write to a rank
    /// without a flush, and then poll local memory for its answer.
    pub fn dispatch_all(&self) {
        if self.batched_for.load(Relaxed) != NOBODY {
            self.dispatch_others(&mut self.queues(), NOBODY);
        }
    }

    /// Sends every batch but that for `rank`, which the caller sends.
    #[inline]
    pub(super) fn dispatch_others(&self, queues: &mut TargetQueues, rank: u32) {
        if ![NOBODY, rank].contains(&self.batched_for.load(Relaxed)) {
            queues.visit(Need::Dispatch, |other, queue| {
                if other != rank {
                    self.dispatch(other, queue, 0);
                }
                false
            });
        }
        self.batched_for.store(NOBODY, Relaxed);
    }

    /// Waits for reply number `reply`, which had not come when `self.replies` was `seen`.
    #[inline]
    pub(super) fn await_reply(&self, rank: u32, reply: u64, seen: u64) {
        let has_come = || self.replies.load(Relaxed) != seen && self.has_reply(rank, reply);
        if self.endpoint.wait_until(rank, has_come) {
            self.note_late_answer(rank);
        }
    }

    /// Completes when the operations so far on `rank` have released their buffers.
    pub fn request(&self, rank: u32) -> Request {
        self.with_transfers(rank, self.request_for_batches(rank))
    }

    fn request_for_batches(&self, rank: u32) -> Request {
        let mut queues = self.queues();
        // Under the lock, so that a handler which abandons the queues cannot miss this request.
        if self.endpoint.channel().check_open().is_err() {
            drop(queues);
            return outcome(self.endpoint.check_members());
        }
        let Some(queue) = queues.get(rank).filter(|queue| queue.local_completion > queue.answered)
        else {
            drop(queues);
            progress();
            self.wait_for_call();
            return outcome(self.endpoint.check_members());
        };
        self.dispatch(rank, queue, queue.local_completion);
        let (request, completer) = Request::manual();
        queue.notify(queue.local_completion, completer);
        drop(queues);
        self.wait_for_call();
        request
    }

    /// Completes the operations on `ranks`.
    #[inline]
    pub fn flush(&self, ranks: Ranks, how: Flush) -> Result<()> {
        match ranks {
            Ranks::One(rank) => self.flush_one(rank, how),
            Ranks::All => self.flush_all(how),
        }
        self.endpoint.check_members().and_then(|()| self.take_refusal(ranks))
    }

    pub(super) fn flush_one(&self, rank: u32, how: Flush) {
        // First, because the batch may release the lock.
        self.await_transfers(Some(rank));
        let mut queues = self.queues();
        self.dispatch_others(&mut queues, rank);
        let queue = queues.open(rank);
        let reply = queue.prepare(how);
        if reply > queue.requested && queue.fits_a_call() && self.may_call() {
            let call = self.start_call(queue, rank);
            drop(queues);
            return self.finish_call(call, rank);
        }
        // A flush also orders this rank's own stores before its later loads, as a call's round trip does.
        fence(SeqCst);
        self.dispatch(rank, queue, reply);
        let is_answered = queue.answered >= reply;
        let seen = self.replies.load(Relaxed);
        drop(queues);
        if is_answered {
            progress()
        } else {
            self.await_reply(rank, reply, seen)
        }
        self.wait_for_call();
    }

    fn flush_all(&self, how: Flush) {
        fence(SeqCst);
        let mut queues = self.queues();
        // An epoch often has one short batch, which is quicker as a call.
        let only = self.batched_for.load(Relaxed);
        if how == Flush::Remotely
            && only < self.endpoint.channel().comm().size()
            && queues.get(only).is_some_and(|queue| queue.fits_a_call())
        {
            drop(queues);
            self.flush_one(only, how);
            queues = self.queues();
        }
        let need =
            if how == Flush::Locally { Need::LocalCompletion } else { Need::RemoteCompletion };
        let mut replies = SmallVec::<[_; 4]>::new();
        // A queue stays listed until it is answered, so that another thread's flush waits too.
        queues.visit(need, |rank, queue| {
            let reply = queue.prepare(how);
            self.dispatch(rank, queue, reply);
            replies.extend((reply > queue.answered).then_some((rank, reply)));
            reply > queue.answered
        });
        let seen = self.replies.load(Relaxed);
        drop(queues);
        if replies.is_empty() {
            progress();
        }
        replies.into_iter().for_each(|(rank, reply)| self.await_reply(rank, reply, seen));
        self.await_transfers(None);
        self.wait_for_call();
    }

    /// Fails if one of `ranks` has refused an access, which only a dynamic window's can.
    #[inline]
    pub fn take_refusal(&self, ranks: Ranks) -> Result<()> {
        if self.attachments.is_none() {
            return Ok(());
        }
        let refusals = &mut self.queues().refusals;
        let refusal = match ranks {
            Ranks::One(rank) => refusals.remove_entry(&rank),
            Ranks::All => std::mem::take(refusals).pop_first(),
        };
        refusal.map_or(Ok(()), |(rank, address)| Err(unattached(rank, address)))
    }

    /// Gives up all replies, after a death.
    pub(in crate::am) async fn abandon_replies(&self) {
        let abandoned = self.queues().abandon();
        for PendingReply { transfers, completers, .. } in abandoned {
            for transfer in transfers {
                transfer.await;
            }
            completers
                .into_iter()
                .for_each(|it| it.complete(self.endpoint.channel().check_open().into()));
        }
    }

    /// Delivers a reply, unless transfers that it covers are still running: those are returned, to
    /// be awaited before the next try.
    pub(in crate::am) fn take_reply(&self, rank: u32, reply: &[u8]) -> Option<Vec<Request>> {
        let mut queues = self.queues();
        let queue = queues.get(rank)?;
        let transfers = &mut queue.pending.front_mut()?.transfers;
        if !transfers.is_empty() {
            return Some(std::mem::take(transfers));
        }
        let pending = queue.pending.pop_front()?;
        let mut values = &reply[1..];
        for result in &pending.results {
            result.write(0, values.split_off(..result.len() as usize)?);
        }
        queue.answered += 1;
        if Flags::of(reply).has(Flags::REFUSED) {
            queues.refusals.extend(wire::take(&mut values).map(|address| (rank, address)));
        }
        self.replies.store(self.replies.load(Relaxed).wrapping_add(1), Relaxed);
        pending.completers.into_iter().for_each(|completer| completer.complete(Status::EMPTY));
        None
    }
}
