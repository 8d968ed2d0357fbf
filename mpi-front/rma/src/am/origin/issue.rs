//! Turns puts, gets and accumulates into commands.

use std::sync::atomic::Ordering::Relaxed;

use muster_engine::{Buffer, Direction, Mode, Result};
use muster_reduce::Op;

use super::queue::{INLINE_LIMIT, TargetQueue, command};
use super::{NOBODY, SEVERAL};
use crate::access::Remote;
use crate::am::ActiveMessages;
use crate::am::wire::{self, Action, Command};
use crate::combine::Update;
use crate::{Atomic, tag};

/// The most operand bytes in one accumulate command.
const ACCUMULATE_LIMIT: usize = 28 << 10;
/// Flow control: an origin with more replies outstanding waits. That bounds what both ends buffer.
const MAX_UNANSWERED: u64 = 4;

impl ActiveMessages {
    pub fn put(&self, target: &Remote<'_>, data: &Buffer) -> Result<()> {
        if self.try_one_sided(Direction::Write, target, data) {
            return Ok(());
        }
        self.put_in_batch(target, data)
    }

    #[inline]
    pub fn put_in_batch(&self, target: &Remote<'_>, data: &Buffer) -> Result<()> {
        let is_long = data.len() > INLINE_LIMIT;
        self.issue(target.rank, is_long, if is_long { 0 } else { data.len() }, |queue| {
            if is_long {
                queue.push(target, command(Action::RendezvousPut), 0, data.len());
                queue.add_transfer(self.endpoint.channel().send(
                    data,
                    target.rank,
                    tag::PUT_DATA,
                    Mode::Standard,
                ));
            } else {
                queue.push(target, command(Action::Put), 0, data.len());
                wire::append(&mut queue.batch, data, 0, data.len());
            }
        })
    }

    pub fn get(&self, target: &Remote<'_>, result: &Buffer) -> Result<()> {
        if self.try_one_sided(Direction::Read, target, result) {
            return Ok(());
        }
        let len = result.len();
        self.issue(target.rank, len > INLINE_LIMIT, 0, |queue| {
            if len > INLINE_LIMIT {
                queue.push(target, command(Action::RendezvousGet), 0, len);
                queue.add_transfer(self.endpoint.channel().receive(
                    result.clone(),
                    Some(target.rank),
                    Some(tag::GET_DATA),
                ));
            } else {
                queue.push(target, command(Action::Get), 0, len);
                queue.fetch_into(|| result.clone());
            }
        })
    }

    /// An accumulate, which fetches into `old` if there is one. A long one takes several commands.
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
                    wire::append(&mut queue.batch, operand, skip, fragment);
                }
                if let Some(old) = old {
                    queue.fetch_into(|| old.slice(skip..skip + fragment));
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
            queue.fetch_into(|| old);
        })
    }

    pub fn atomic(&self, target: &Remote<'_>, atomic: Atomic, old: Option<Buffer>) -> Result<()> {
        let action = if old.is_some() { Action::FetchingAtomic } else { Action::Atomic };
        let operands = [atomic.value, atomic.expected];
        self.issue(target.rank, false, size_of_val(&operands) as u64, |queue| {
            queue.push(target, Command { op: atomic.op as u8, ..command(action) }, 0, target.count);
            queue.batch.extend_from_slice(bytemuck::bytes_of(&operands));
            old.into_iter().for_each(|old| queue.fetch_into(|| old));
        })
    }

    /// Has `add` put one command with `operands` bytes into the batch for `rank`. An `urgent` one
    /// leaves at once, since its data is already on the way.
    #[inline(always)]
    fn issue(
        &self,
        rank: u32,
        urgent: bool,
        operands: u64,
        add: impl FnOnce(&mut TargetQueue),
    ) -> Result<()> {
        let mut queues = self.queues();
        let queue = queues.activate(rank);
        queue.reserve(operands)?;
        add(queue);
        let is_only = [NOBODY, rank].contains(&self.batched_for.load(Relaxed));
        self.batched_for.store(if is_only { rank } else { SEVERAL }, Relaxed);
        if urgent || queue.is_full() {
            self.dispatch(rank, queue, 0);
            if queue.requested - queue.answered > MAX_UNANSWERED {
                let (reply, seen) = (queue.requested - MAX_UNANSWERED, self.replies.load(Relaxed));
                drop(queues);
                self.await_reply(rank, reply, seen);
            }
        }
        Ok(())
    }
}
