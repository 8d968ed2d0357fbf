//! Puts and gets that use remote memory, so that the target takes no part in them.
//!
//! Between nodes, long ones always do. For the others, messages are faster while the target is in MPI:
//! short ones share a batch, and on a node both ranks copy. So they use remote memory only for a while
//! after the target has been slow to answer, and each time for longer if it stays so.
//!
//! An origin asks for the key when it first has a use for it. So a window is pinned only if it gains.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use muster_engine::{Buffer, Direction, RemoteAddress, Request, Status, remote, spawn};

use super::queue::INLINE_LIMIT;
use super::queues::Need;
use crate::access::Remote;
use crate::am::ActiveMessages;
use crate::am::wire::Flags;

/// For how many short operations a target counts as busy, at first and at most. A late answer costs as
/// much as a hundred of them lose by a single copy.
const BUSY_SPANS: (u64, u64) = (16, 4096);
/// A slow single copy of so much loses more than a late answer would, and makes its origin late in turn.
const SLOW_COPY_LIMIT: u64 = 128 << 10;
/// A target stays slow if it is late again within so many exchanges.
const STREAK_GAP: u64 = 16;
/// Flow control: an origin with more transfers pending waits, which bounds the memory that is pinned.
const MOST_PENDING: usize = 256;

#[derive(Clone, Copy, Default)]
enum Key {
    #[default]
    Unknown,
    /// Asked for, or refused.
    Lacking,
    Known(RemoteAddress),
}

/// What an origin knows of one target's remote memory.
#[derive(Default)]
pub struct OneSided {
    key: Key,
    /// For how many more short operations the target counts as busy, of how many.
    busy_left: u64,
    busy_span: u64,
    /// The window's count of exchanges when the target was last late.
    late_at: u64,
    /// The pending transfers, in order, each with its number.
    transfers: VecDeque<(u64, Request)>,
    started: u64,
}

impl OneSided {
    /// Whether the first `count` transfers have ended.
    fn has_ended(&mut self, count: u64) -> bool {
        while self.transfers.pop_front_if(|(_, transfer)| transfer.is_complete()).is_some() {}
        self.transfers.front().is_none_or(|&(number, _)| number >= count)
    }
}

impl ActiveMessages {
    /// Starts a put or a get by remote memory, if that is possible and better than a batch.
    #[inline(always)]
    pub(super) fn try_one_sided(
        &self,
        direction: Direction,
        target: &Remote<'_>,
        data: &Buffer,
    ) -> bool {
        (data.len() > INLINE_LIMIT || self.busy_targets.load(Relaxed) > 0)
            && self.start_one_sided(direction, target, data).is_some()
    }

    #[inline(never)]
    fn start_one_sided(
        &self,
        direction: Direction,
        target: &Remote<'_>,
        data: &Buffer,
    ) -> Option<()> {
        // Only the target knows what a dynamic window exposes.
        let local = data.as_memory().filter(|_| self.attachments.is_none())?;
        let (start, _) = target.datatype.run(target.count)?;
        let (rank, peer) = (target.rank, self.endpoint.peer(target.rank));
        let is_rdma = data.len() > INLINE_LIMIT && !muster_engine::shares_memory(peer);
        let mut queues = self.queues();
        let queue = queues.activate(rank);
        let is_busy = self.spend_busy_span(&mut queue.one_sided, 1 + data.len() / INLINE_LIMIT);
        // A short operation is better sent together with its lock.
        (is_rdma || is_busy && !queue.is_deferred).then_some(())?;
        (is_rdma || data.len() < SLOW_COPY_LIMIT || remote::prefers_single_copy()).then_some(())?;
        let address = match queue.one_sided.key {
            Key::Known(address) => address.offset(target.offset.wrapping_add(start) as u64),
            Key::Lacking => return None,
            Key::Unknown => {
                queue.one_sided.key = Key::Lacking;
                queue.await_other_message();
                self.endpoint.send(rank, &mut vec![Flags::KEY.0]);
                return None;
            }
        };
        if queue.is_deferred {
            drop(queues);
            self.take_deferred_lock(rank);
            queues = self.queues();
        }
        // SAFETY: an operation may use its buffer until a flush, which waits for the transfer.
        let transfer = unsafe { remote::transfer(direction, local, peer, address) }?;
        if !transfer.is_complete() {
            self.has_transfers.store(true, Relaxed);
            let state = &mut queues.activate(rank).one_sided;
            state.transfers.push_back((state.started, transfer));
            state.started += 1;
            if state.transfers.len() > MOST_PENDING {
                let count = state.started - MOST_PENDING as u64 / 2;
                drop(queues);
                self.await_first_transfers(rank, count);
            }
        }
        Some(())
    }

    /// Whether the target still counted as busy. The caller has locked the queues.
    fn spend_busy_span(&self, state: &mut OneSided, operations: u64) -> bool {
        let was_busy = state.busy_left > 0;
        state.busy_left = state.busy_left.saturating_sub(operations);
        if was_busy && state.busy_left == 0 {
            self.busy_targets.fetch_sub(1, Relaxed);
        }
        was_busy
    }

    /// Notes that `rank` had to be alerted.
    #[cold]
    pub(super) fn note_late_answer(&self, rank: u32) {
        let mut queues = self.queues();
        let state = &mut queues.open(rank).one_sided;
        let now = self.replies.load(Relaxed).wrapping_add(self.call_sequence.load(Relaxed));
        let stays_slow = now.wrapping_sub(std::mem::replace(&mut state.late_at, now)) <= STREAK_GAP;
        let span = if stays_slow { 4 * state.busy_span } else { 0 };
        state.busy_span = span.clamp(BUSY_SPANS.0, BUSY_SPANS.1);
        if std::mem::replace(&mut state.busy_left, state.busy_span) == 0 {
            self.busy_targets.fetch_add(1, Relaxed);
        }
    }

    pub(in crate::am) fn take_key(&self, rank: u32, address: Option<RemoteAddress>) {
        self.queues().open(rank).one_sided.key = address.map_or(Key::Lacking, Key::Known);
    }

    /// Waits for the transfers so far with `rank`, or with all ranks.
    #[inline(always)]
    pub(super) fn await_transfers(&self, rank: Option<u32>) {
        if self.has_transfers.load(Relaxed) {
            self.await_pending_transfers(rank);
        }
    }

    #[inline(never)]
    fn await_pending_transfers(&self, rank: Option<u32>) {
        let (mut queues, mut counts) = (self.queues(), Vec::new());
        match rank {
            Some(rank) => counts.push((rank, queues.open(rank).one_sided.started)),
            None => queues.visit(Need::Transfers, |rank, queue| {
                let is_pending = !queue.one_sided.has_ended(u64::MAX);
                counts.extend(is_pending.then_some((rank, queue.one_sided.started)));
                is_pending
            }),
        }
        drop(queues);
        counts.into_iter().for_each(|(rank, count)| self.await_first_transfers(rank, count));
    }

    /// The target is alerted, since a provider may need it to connect, or to do its side in software.
    fn await_first_transfers(&self, rank: u32, count: u64) {
        self.endpoint.wait_until(rank, || self.queues().open(rank).one_sided.has_ended(count));
    }

    /// Completes when `batches` has, and the transfers so far with `rank`.
    pub(super) fn with_transfers(&self, rank: u32, batches: Request) -> Request {
        if !self.has_transfers.load(Relaxed) {
            return batches;
        }
        let mut queues = self.queues();
        let state = &mut queues.open(rank).one_sided;
        let Some(&(first, _)) = state.transfers.front() else { return batches };
        let (transfers, (request, completer)) =
            (std::mem::take(&mut state.transfers), Request::manual());
        let all = spawn(async move {
            for (_, transfer) in transfers {
                transfer.await;
            }
            batches.await;
            completer.complete(Status::EMPTY);
        });
        state.transfers.push_back((first, all));
        request
    }
}
