//! The origin's side: building batches, and waiting for their replies.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use bytemuck::bytes_of;
use muster_datatype::Datatype;
use muster_engine::{
    Buffer, CALL_LIMIT, Completer, Mode, Request, Result, Status, progress, wait_until,
};
use muster_reduce::Op;
use smallvec::SmallVec;

use super::queues::{Need, TargetQueues};
use super::wire::{self, Action, Command, Flags, Scatter};
use super::{ActiveMessages, unattached};
use crate::access::Remote;
use crate::combine::Update;
use crate::memory::no_memory;
use crate::{Lock, locked, tag};

/// Longer puts and gets travel beside their batch. Up to here, two copies cost less than a message.
const INLINE_LIMIT: u64 = 4 << 10;
/// A batch leaves when it, or the reply that it causes, is this long.
const BATCH_LIMIT: usize = 16 << 10;
/// The most operand bytes in one accumulate command.
const ACCUMULATE_LIMIT: usize = 28 << 10;
/// A reply is requested after this many bytes, and an origin with more than a few such replies
/// outstanding waits. That bounds what is buffered at both ends.
const REPLY_INTERVAL: usize = 256 << 10;
const MAX_UNANSWERED: u64 = 4;

/// The most that a command adds to a batch beside its operands and a new datatype.
const COMMAND_OVERHEAD: usize = 1 + size_of::<Command>() + size_of::<Scatter>() + wire::SHORT;

/// Whose operations to complete.
#[derive(Clone, Copy)]
pub enum Ranks {
    One(u32),
    All,
}

/// How far to complete them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    Locally,
    Remotely,
    /// Remotely, having taken this lock even if no operation has needed it.
    Holding(Lock),
    AndUnlock,
}

/// In place of a rank, in [`ActiveMessages::batched_for`].
pub const NOBODY: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

/// What a reply completes.
#[derive(Default)]
struct Awaited {
    /// Where fetched values go, in order.
    results: Vec<Buffer>,
    transfers: Vec<Request>,
    completers: Vec<Completer>,
}

/// All that is under way towards one target. Replies are numbered from 1, in 64 bits, which
/// last for centuries at one a nanosecond.
#[derive(Default)]
pub struct TargetQueue {
    batch: Vec<u8>,
    /// Whether the batch relies on the described datatype.
    is_scattered: bool,
    /// The bytes that the batch fetches.
    fetched: usize,
    /// The load on the target since a reply was last requested.
    load: usize,
    /// For the reply that has not been requested yet.
    next: Awaited,
    awaited: VecDeque<Awaited>,
    requested: u64,
    answered: u64,
    /// The reply after which every operation is complete.
    complete_at: u64,
    /// The reply after which no buffer is in use.
    released_at: u64,
    holds_lock: bool,
    /// Whether a shared epoch is open whose lock may not have been granted yet.
    is_deferred: bool,
    /// The datatype that the target has been told of.
    described: Option<Datatype>,
}

impl TargetQueue {
    #[inline]
    fn batch(&mut self) -> &mut Vec<u8> {
        if self.batch.is_empty() {
            self.batch.push(Flags::default().0);
        }
        self.complete_at = self.requested + 1;
        &mut self.batch
    }

    /// Makes room for a command with `operands` bytes, so that a lack of memory changes nothing.
    #[inline(always)]
    fn reserve(&mut self, operands: u64) -> Result<()> {
        let len = operands as usize + COMMAND_OVERHEAD;
        let reserved = self.batch.try_reserve(len).and_then(|()| self.next.results.try_reserve(1));
        reserved.map_err(|error| no_memory(len as u64, error))
    }

    #[inline]
    fn acquire(&mut self, lock: Lock) {
        if !self.holds_lock {
            self.holds_lock = true;
            Flags::locking(lock).set_in(self.batch());
        }
    }

    /// Adds a command for `len` bytes of `target`, from byte `skip` of its packed stream.
    #[inline(always)]
    fn push(&mut self, target: &Remote<'_>, mut command: Command, skip: u64, len: u64) {
        if let Some(lock) = target.lock {
            self.acquire(lock);
        }
        (command.offset, command.len) = (target.offset, len);
        if let Some((start, _)) = target.datatype.run(target.count) {
            command.offset = target.offset.wrapping_add(start).wrapping_add_unsigned(skip);
            self.batch().extend_from_slice(bytes_of(&command));
        } else {
            self.push_scattered(target, Command { scattered: 1, ..command }, skip);
        }
    }

    #[inline(never)]
    fn push_scattered(&mut self, target: &Remote<'_>, command: Command, skip: u64) {
        self.describe(target.datatype);
        self.is_scattered = true;
        self.batch().extend_from_slice(bytes_of(&command));
        self.batch.extend_from_slice(bytes_of(&Scatter { count: target.count, skip }));
    }

    fn describe(&mut self, datatype: &Datatype) {
        if !self.described.as_ref().is_some_and(|known| known.is(datatype)) {
            let encoded = datatype.encode();
            let command = Command { len: encoded.len() as u64, ..command(Action::Describe) };
            self.batch().extend_from_slice(bytes_of(&command));
            self.batch.extend_from_slice(&encoded);
            self.described = Some(datatype.clone());
        }
    }

    #[inline]
    fn fetch_into(&mut self, result: Buffer) {
        self.fetched += result.len() as usize;
        self.next.results.push(result);
        self.released_at = self.requested + 1;
    }

    fn transfer(&mut self, request: Request) {
        self.next.transfers.push(request);
        self.load += INLINE_LIMIT as usize;
        self.released_at = self.requested + 1;
    }

    /// Adds what `how` asks of the lock, and gives the reply that flushes the queue.
    #[inline]
    fn prepare(&mut self, how: Flush) -> u64 {
        match how {
            Flush::Locally => return self.released_at,
            Flush::Holding(lock) => self.acquire(lock),
            Flush::AndUnlock => {
                self.is_deferred = false;
                if std::mem::take(&mut self.holds_lock) {
                    Flags::UNLOCK.set_in(self.batch());
                }
            }
            Flush::Remotely => {}
        }
        self.complete_at
    }

    /// Whether the batch is small, needs nothing that the target's task remembers, and has nothing
    /// to overtake. A first reply shows that the target has finished making the window.
    #[inline]
    pub fn suits_a_call(&self) -> bool {
        let is_quiet = self.answered > 0 && self.answered == self.requested && self.load == 0;
        let is_plain = self.batch.first() == Some(&Flags::default().0) && !self.is_scattered;
        is_quiet && is_plain && self.batch.len().max(self.fetched) <= CALL_LIMIT
    }

    /// Gives `call` the batch's commands and the places of what they fetch, and forgets them.
    #[inline(always)]
    pub fn hand_over<T>(&mut self, call: impl FnOnce(&[u8], &mut Vec<Buffer>) -> T) -> T {
        let outcome = call(&self.batch[1..], &mut self.next.results);
        self.batch.clear();
        self.next.results.clear();
        (self.fetched, self.complete_at, self.released_at) = (0, self.answered, self.answered);
        outcome
    }

    /// Finishes the batch, which stays empty if there is nothing to say.
    #[inline]
    fn seal(&mut self, needed_reply: u64) {
        self.load += self.batch.len() + self.fetched;
        self.is_scattered = false;
        if needed_reply > self.requested || self.fetched > 0 || self.load >= REPLY_INTERVAL {
            Flags::WANTS_REPLY.set_in(self.batch());
            self.awaited.push_back(std::mem::take(&mut self.next));
            self.requested += 1;
            (self.fetched, self.load) = (0, 0);
        }
    }
}

#[inline]
fn command(action: Action) -> Command {
    Command { action: action as u8, ..Command::default() }
}

impl ActiveMessages {
    pub fn put(&self, target: &Remote<'_>, data: &Buffer) -> Result<()> {
        let is_long = data.len() > INLINE_LIMIT;
        self.issue(target.rank, is_long, if is_long { 0 } else { data.len() }, |queue| {
            if is_long {
                queue.push(target, command(Action::RendezvousPut), 0, data.len());
                queue.transfer(self.channel().send(
                    data,
                    target.rank,
                    tag::PUT_DATA,
                    Mode::Standard,
                ));
            } else {
                queue.push(target, command(Action::Put), 0, data.len());
                data.read(0, wire::extend(&mut queue.batch, data.len() as usize));
            }
        })
    }

    pub fn get(&self, target: &Remote<'_>, result: Buffer) -> Result<()> {
        let len = result.len();
        self.issue(target.rank, len > INLINE_LIMIT, 0, |queue| {
            if len > INLINE_LIMIT {
                queue.push(target, command(Action::RendezvousGet), 0, len);
                queue.transfer(self.channel().receive(
                    result,
                    Some(target.rank),
                    Some(tag::GET_DATA),
                ));
            } else {
                queue.push(target, command(Action::Get), 0, len);
                queue.fetch_into(result);
            }
        })
    }

    pub fn update(
        &self,
        target: &Remote<'_>,
        update: Update,
        len: u64,
        operand: &Buffer,
        old: Option<&Buffer>,
    ) -> Result<()> {
        let action = if old.is_some() { Action::GetAccumulate } else { Action::Accumulate };
        let (op, primitive) = (update.op as u8, update.primitive as u8);
        let mut skip = 0;
        while skip < len {
            let fragment = match len - skip {
                rest if rest <= ACCUMULATE_LIMIT as u64 => rest,
                _ => update.whole_elements(ACCUMULATE_LIMIT) as u64,
            };
            self.issue(target.rank, false, fragment, |queue| {
                queue.push(target, Command { op, primitive, ..command(action) }, skip, fragment);
                if update.op != Op::NoOp {
                    operand.read(skip, wire::extend(&mut queue.batch, fragment as usize));
                }
                if let Some(old) = old {
                    queue.fetch_into(old.slice(skip..skip + fragment));
                }
            })?;
            skip += fragment;
        }
        Ok(())
    }

    pub fn compare_and_swap(
        &self,
        target: &Remote<'_>,
        new: &[u8],
        expected: &[u8],
        old: Buffer,
    ) -> Result<()> {
        self.issue(target.rank, false, 2 * old.len(), |queue| {
            queue.push(target, command(Action::CompareAndSwap), 0, old.len());
            queue.batch.extend_from_slice(new);
            queue.batch.extend_from_slice(expected);
            queue.fetch_into(old);
        })
    }

    #[inline(always)]
    fn issue(
        &self,
        rank: u32,
        urgent: bool,
        operands: u64,
        add: impl FnOnce(&mut TargetQueue),
    ) -> Result<()> {
        let mut queues = locked(&self.queues);
        let queue = queues.activate(rank);
        queue.reserve(operands)?;
        add(queue);
        let is_only = [NOBODY, rank].contains(&self.batched_for.load(Relaxed));
        self.batched_for.store(if is_only { rank } else { SEVERAL }, Relaxed);
        if urgent || queue.batch.len().max(queue.fetched) >= BATCH_LIMIT {
            self.dispatch(rank, queue, 0);
            if queue.requested - queue.answered > MAX_UNANSWERED {
                let (reply, seen) = (queue.requested - MAX_UNANSWERED, self.replies.load(Relaxed));
                drop(queues);
                self.await_reply(rank, reply, seen);
            }
        }
        Ok(())
    }

    /// Asks for the lock on `rank`, and gives the reply that grants it.
    pub fn request_lock(&self, rank: u32, lock: Lock) -> u64 {
        self.send_lock(rank, locked(&self.queues).open(rank), lock)
    }

    fn send_lock(&self, rank: u32, queue: &mut TargetQueue, lock: Lock) -> u64 {
        let reply = queue.prepare(Flush::Holding(lock));
        self.dispatch(rank, queue, reply);
        reply
    }

    /// Leaves the shared lock on `rank` to the first operation.
    pub fn defer_lock(&self, rank: u32) {
        locked(&self.queues).open(rank).is_deferred = true;
    }

    /// Waits for that lock after all, unless its epoch has ended.
    pub fn take_deferred_lock(&self, rank: u32) {
        let mut queues = locked(&self.queues);
        if let Some(queue) = queues.get(rank).filter(|queue| queue.is_deferred) {
            let reply = self.send_lock(rank, queue, Lock::Shared);
            drop(queues);
            wait_until(|| self.has_reply(rank, reply));
        }
    }

    /// Completes the operations on `rank`, and releases its lock.
    pub fn unlock(&self, rank: u32) {
        fence(SeqCst);
        self.flush_one(rank, Flush::AndUnlock);
    }

    pub fn has_reply(&self, rank: u32, reply: u64) -> bool {
        locked(&self.queues).open(rank).answered >= reply
    }

    /// Sends the batch, and makes sure that reply number `reply` will come.
    #[inline(never)]
    fn dispatch(&self, rank: u32, queue: &mut TargetQueue, reply: u64) {
        queue.seal(reply);
        if !queue.batch.is_empty() {
            self.send(&mut queue.batch, rank);
        }
    }

    /// Sends every batch. Locks built on windows signal one rank without a flush, and then poll
    /// their own memory for its answer.
    pub fn dispatch_all(&self) {
        if self.batched_for.load(Relaxed) != NOBODY {
            self.dispatch_others(&mut locked(&self.queues), NOBODY);
        }
    }

    /// The caller sends the batch for `rank`.
    #[inline]
    fn dispatch_others(&self, queues: &mut TargetQueues, rank: u32) {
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

    /// The reply had not come when the count of all replies was `seen`.
    #[inline]
    fn await_reply(&self, rank: u32, reply: u64, seen: u64) {
        wait_until(|| self.replies.load(Relaxed) != seen && self.has_reply(rank, reply));
    }

    /// Completes when the operations so far on `rank` have released their buffers.
    pub fn request(&self, rank: u32) -> Request {
        let mut queues = locked(&self.queues);
        let Some(queue) = queues.get(rank).filter(|queue| queue.released_at > queue.answered)
        else {
            drop(queues);
            progress();
            self.outwait_call();
            return Request::done();
        };
        self.dispatch(rank, queue, queue.released_at);
        let (request, completer) = Request::manual();
        // The front of the queue stays there while its transfers are awaited.
        queue.awaited[(queue.released_at - queue.answered - 1) as usize].completers.push(completer);
        drop(queues);
        self.outwait_call();
        request
    }

    /// Completes the operations on `ranks`.
    #[inline]
    pub fn flush(&self, ranks: Ranks, how: Flush) -> Result<()> {
        match ranks {
            Ranks::One(rank) => self.flush_one(rank, how),
            Ranks::All => self.flush_all(how),
        }
        self.take_refusal(ranks)
    }

    fn flush_one(&self, rank: u32, how: Flush) {
        let mut queues = locked(&self.queues);
        self.dispatch_others(&mut queues, rank);
        let queue = queues.open(rank);
        let reply = queue.prepare(how);
        if reply > queue.requested && queue.suits_a_call() && self.may_call() {
            let call = self.start_call(queue, rank);
            drop(queues);
            return self.finish_call(call);
        }
        self.dispatch(rank, queue, reply);
        let is_answered = queue.answered >= reply;
        let seen = self.replies.load(Relaxed);
        drop(queues);
        if is_answered {
            progress()
        } else {
            self.await_reply(rank, reply, seen)
        }
        self.outwait_call();
    }

    fn flush_all(&self, how: Flush) {
        let mut queues = locked(&self.queues);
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
        self.outwait_call();
    }

    /// Fails if one of `ranks` has refused an access, which only a dynamic window's can.
    #[inline]
    pub fn take_refusal(&self, ranks: Ranks) -> Result<()> {
        if self.attachments.is_none() {
            return Ok(());
        }
        let refusals = &mut locked(&self.queues).refusals;
        let refusal = match ranks {
            Ranks::One(rank) => refusals.remove_entry(&rank),
            Ranks::All => std::mem::take(refusals).pop_first(),
        };
        refusal.map_or(Ok(()), |(rank, address)| Err(unattached(rank, address)))
    }

    /// Delivers a reply, unless transfers that it covers are still running: those are returned, to
    /// be awaited before the next try.
    pub(super) fn take_reply(&self, rank: u32, reply: &[u8]) -> Option<Vec<Request>> {
        let mut queues = locked(&self.queues);
        let queue = queues.get(rank)?;
        let transfers = &mut queue.awaited.front_mut()?.transfers;
        if !transfers.is_empty() {
            return Some(std::mem::take(transfers));
        }
        let awaited = queue.awaited.pop_front()?;
        let mut values = &reply[1..];
        for result in &awaited.results {
            result.write(0, values.split_off(..result.len() as usize)?);
        }
        queue.answered += 1;
        if Flags::of(reply).has(Flags::REFUSED) {
            queues.refusals.extend(wire::take(&mut values).map(|address| (rank, address)));
        }
        self.replies.store(self.replies.load(Relaxed).wrapping_add(1), Relaxed);
        awaited.completers.into_iter().for_each(|completer| completer.complete(Status::EMPTY));
        None
    }
}
