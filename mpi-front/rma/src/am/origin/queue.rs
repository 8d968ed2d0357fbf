//! What an origin has under way towards one target. No I/O.
//!
//! Batches are executed in order, so a reply acknowledges every batch up to the one that asked for
//! it. Replies are numbered from 1, and "wait until X is complete" is "wait for reply n":
//!
//! ```text
//!   1 ..= answered        ..= requested        requested + 1
//!   have arrived          are in `pending`     is `next`, for commands since the last request
//! ```

use std::collections::VecDeque;

use bytemuck::bytes_of;
use muster_datatype::Datatype;
use muster_engine::{Buffer, CALL_LIMIT, Completer, Request, Result};

use super::one_sided::OneSided;
use crate::Lock;
use crate::access::Remote;
use crate::am::wire::{self, Action, Command, Flags, Scatter};
use crate::memory::no_memory;

/// The data of a longer put or get is a message of its own. Up to here, two copies cost less.
pub const INLINE_LIMIT: u64 = 4 << 10;
/// A batch leaves when it, or the reply that it causes, is this long.
const BATCH_LIMIT: usize = 16 << 10;
/// Flow control: a reply is requested after this many bytes.
const REPLY_INTERVAL: usize = 256 << 10;

/// The most that a command adds to a batch beside its operands and a new datatype.
const COMMAND_OVERHEAD: usize = 1 + size_of::<Command>() + size_of::<Scatter>() + wire::SHORT;

/// How far to complete operations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    /// Until the origin's buffers may be reused.
    Locally,
    /// Until the target has executed them.
    Remotely,
    /// Remotely, having taken this lock even if no operation has needed it.
    Holding(Lock),
    /// Remotely, and then the lock is released.
    AndUnlock,
}

/// What one reply completes.
#[derive(Default)]
pub struct PendingReply {
    /// Where fetched values go, in order.
    pub results: Vec<Buffer>,
    /// The data of long puts and gets.
    pub transfers: Vec<Request>,
    /// The requests of `MPI_Rput` and its like.
    pub completers: Vec<Completer>,
}

#[derive(Default)]
pub struct TargetQueue {
    /// The commands that are yet to be sent, behind their flags.
    pub batch: Vec<u8>,
    /// Whether the batch relies on the described datatype.
    is_scattered: bool,
    /// The bytes that the batch fetches.
    fetched: usize,
    /// The bytes sent or fetched since a reply was last requested.
    unacknowledged: usize,
    next: PendingReply,
    pub pending: VecDeque<PendingReply>,
    pub requested: u64,
    pub answered: u64,
    /// The reply after which the target has executed every operation so far.
    remote_completion: u64,
    /// The reply after which none of the origin's buffers is in use.
    pub local_completion: u64,
    /// Whether a batch of the current epoch has asked for the lock.
    holds_lock: bool,
    /// Whether a shared epoch is open whose lock may not have been granted yet.
    pub is_deferred: bool,
    /// The datatype that the target has cached for this origin.
    described: Option<Datatype>,
    pub one_sided: OneSided,
}

impl TargetQueue {
    /// The batch, to add something to it. Only the next reply can then complete the queue.
    #[inline]
    fn batch(&mut self) -> &mut Vec<u8> {
        if self.batch.is_empty() {
            self.batch.push(Flags::default().0);
        }
        self.remote_completion = self.requested + 1;
        &mut self.batch
    }

    /// Makes room for a command with `operands` bytes, so that a lack of memory changes nothing.
    #[inline(always)]
    pub fn reserve(&mut self, operands: u64) -> Result<()> {
        let len = operands as usize + COMMAND_OVERHEAD;
        let reserved = self.batch.try_reserve(len).and_then(|()| self.next.results.try_reserve(1));
        reserved.map_err(|error| no_memory(len as u64, error))
    }

    /// Has the batch take `lock` first, unless an earlier one of this epoch has.
    #[inline]
    fn acquire(&mut self, lock: Lock) {
        if !self.holds_lock {
            self.holds_lock = true;
            Flags::locking(lock).set_in(self.batch());
        }
    }

    /// Adds a command for `len` bytes of `target`, from byte `skip` of its packed stream.
    #[inline(always)]
    pub fn push(&mut self, target: &Remote<'_>, mut command: Command, skip: u64, len: u64) {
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

    /// Sends `datatype`, unless it is the one that the target has cached.
    fn describe(&mut self, datatype: &Datatype) {
        if !self.described.as_ref().is_some_and(|known| known.is(datatype)) {
            let encoded = datatype.encode();
            let command = Command { len: encoded.len() as u64, ..command(Action::Describe) };
            self.batch().extend_from_slice(bytes_of(&command));
            self.batch.extend_from_slice(&encoded);
            self.described = Some(datatype.clone());
        }
    }

    /// Says where the value goes that the latest command fetches. The buffer is made in its place, as a
    /// copy of one that has just been written stalls the processor.
    #[inline(always)]
    pub fn fetch_into(&mut self, result: impl FnOnce() -> Buffer) {
        let (index, results) = (self.next.results.len(), &mut self.next.results);
        results.push(const { Buffer::empty() });
        // The empty one owns nothing, and a call of its drop would bring that copy back.
        std::mem::forget(std::mem::replace(&mut results[index], result()));
        self.fetched += results[index].len() as usize;
        self.local_completion = self.requested + 1;
    }

    /// Adds the send or receive that carries the data of a long put or get.
    pub fn add_transfer(&mut self, request: Request) {
        self.next.transfers.push(request);
        self.unacknowledged += INLINE_LIMIT as usize;
        self.local_completion = self.requested + 1;
    }

    /// Has the next batch acknowledge a message that is no batch, so that none is left when the window
    /// is freed. An operation must follow.
    pub fn await_other_message(&mut self) {
        self.unacknowledged += 1;
    }

    /// Adds any lock or unlock that `how` needs, and gives the number of the reply to wait for.
    #[inline]
    pub fn prepare(&mut self, how: Flush) -> u64 {
        match how {
            Flush::Locally => return self.local_completion,
            Flush::Holding(lock) => self.acquire(lock),
            Flush::AndUnlock => {
                self.is_deferred = false;
                if std::mem::take(&mut self.holds_lock) {
                    Flags::UNLOCK.set_in(self.batch());
                }
            }
            Flush::Remotely => {}
        }
        self.remote_completion
    }

    /// Whether the batch may go as a call: it is short, involves no lock or datatype, and all
    /// earlier batches, which it could overtake, are acknowledged. There must have been one, since
    /// only a reply shows that the target has finished making the window.
    #[inline]
    pub fn fits_a_call(&self) -> bool {
        let is_quiet =
            self.answered > 0 && self.answered == self.requested && self.unacknowledged == 0;
        let is_plain = self.batch.first() == Some(&Flags::default().0) && !self.is_scattered;
        is_quiet && is_plain && self.batch.len().max(self.fetched) <= CALL_LIMIT
    }

    /// Gives `call` the batch's commands and the places of what they fetch, and forgets them.
    #[inline(always)]
    pub fn take_for_call<T>(&mut self, call: impl FnOnce(&[u8], &mut Vec<Buffer>) -> T) -> T {
        let outcome = call(&self.batch[1..], &mut self.next.results);
        self.batch.clear();
        self.next.results.clear();
        (self.fetched, self.remote_completion, self.local_completion) =
            (0, self.answered, self.answered);
        outcome
    }

    /// Readies the batch for sending. It asks for a reply if `needed_reply` has not been requested
    /// yet, if it fetches, or for flow control. It stays empty if there is nothing to send.
    #[inline]
    pub fn seal(&mut self, needed_reply: u64) {
        self.unacknowledged += self.batch.len() + self.fetched;
        self.is_scattered = false;
        if needed_reply > self.requested
            || self.fetched > 0
            || self.unacknowledged >= REPLY_INTERVAL
        {
            Flags::WANTS_REPLY.set_in(self.batch());
            self.pending.push_back(std::mem::take(&mut self.next));
            self.requested += 1;
            (self.fetched, self.unacknowledged) = (0, 0);
        }
    }

    /// Takes out all that replies would have completed.
    pub fn abandon(&mut self) -> impl Iterator<Item = PendingReply> {
        self.pending.drain(..).chain([std::mem::take(&mut self.next)])
    }

    /// Whether the batch, or the reply that it causes, is long enough to send.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.batch.len().max(self.fetched) >= BATCH_LIMIT
    }

    /// Has `completer` completed with reply number `reply`, which is requested and yet to arrive.
    pub fn notify(&mut self, reply: u64, completer: Completer) {
        self.pending[(reply - self.answered - 1) as usize].completers.push(completer);
    }
}

#[inline]
pub fn command(action: Action) -> Command {
    Command { action: action as u8, ..Command::default() }
}
