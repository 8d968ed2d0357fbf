//! How the algorithms move data. The engine implements these traits, and so do the simulators.

use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use muster_engine::{Buffer, Readers, Result, Side, Status};
use muster_reduce::Kernel;

use crate::combiner::Combiner;
use crate::memory::Span;

/// Moves the data of one collective. Messages between two ranks match in the order they were
/// started, and a send need not finish before its receive has started.
pub(crate) trait Link {
    type Transfer: Future<Output = Status>;
    type Slots: Slots;

    /// `None` if the send has finished already.
    fn send(&self, data: &Buffer, to: u32) -> Option<Self::Transfer>;
    /// As `send`, but the data stays here until its receive has started, and may then be read in place.
    fn send_synchronously(&self, data: &Buffer, to: u32) -> Option<Self::Transfer> {
        self.send(data, to)
    }
    fn receive(&self, into: Buffer, from: u32) -> Self::Transfer;
    /// As `receive`, for a message that is awaited at once.
    fn receive_promptly(&self, into: Buffer, from: u32) -> Self::Transfer {
        self.receive(into, from)
    }
    /// As `receive`, for a part of something that is too long for the cache.
    fn receive_past_cache(&self, into: Buffer, from: u32) -> Self::Transfer {
        self.receive(into, from)
    }
    /// Combines the message with `own`, and leaves the result in `into`.
    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        how: (Kernel, Side),
        own: Span<'_>,
    ) -> Self::Transfer;
    /// Receives without a transfer, if this link may hold up its caller.
    fn receive_now(&self, _into: &Buffer, _from: u32) -> Option<Status> {
        None
    }

    /// Begins a call on the node's slots, which the team must have. All of the communicator's
    /// ranks on the node make the same number of such calls.
    fn slots(&self) -> Result<Self::Slots>;

    /// Sends nothing more, since what follows a death or a revocation could be wrong.
    fn close(&self) {}

    /// Copies as much as fits. Local work passes through the link so that it can be counted.
    #[inline(always)]
    fn copy(&self, data: &Buffer, into: &Buffer) {
        into.copy_from(data);
    }

    /// As `copy`, for what another rank has just written.
    #[inline(always)]
    fn copy_from_slot(&self, bytes: Span<'_>, into: &Buffer) {
        bytes.write_to(into);
    }

    /// Sets `out` to `left op right`. `out` is either of them, or apart from both.
    #[inline(always)]
    fn combine(&self, op: &Combiner, left: Span<'_>, right: Span<'_>, out: Span<'_>) -> Result<()> {
        op.combine(left, right, out)
    }
}

/// What a member has published in the current step.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    /// The length that all steps add up to, by which ranks notice that their counts differ.
    pub total: u64,
    /// Only to be read.
    pub bytes: Span<'a>,
}

/// One call's use of the shared-memory slots of a node's ranks, which are numbered from 0.
///
/// A call is a series of steps. In each, a member may publish one slot, and read those in which it
/// is named as a reader. Dropping this ends the call.
pub(crate) trait Slots {
    /// The number of the current step, among those of all calls.
    fn step(&self) -> u64;
    /// Room for `len` bytes, up to `SLOT_BYTES`, once the readers of older slots have freed it.
    fn poll_reserve(
        &mut self,
        context: &mut Context<'_>,
        len: usize,
    ) -> Poll<Result<Span<'static>>>;
    /// Copies `data` to a part of the reserved room that is at least as long.
    fn fill(&mut self, data: &Buffer, room: Span<'_>);
    /// Publishes what was written to the reserved room.
    fn publish(&mut self, total: u64, readers: Readers);
    /// Removes the leading `writers` that have published, until none is left. It skips the caller.
    fn poll_published(
        &mut self,
        context: &mut Context<'_>,
        writers: &mut &[u32],
    ) -> Poll<Result<()>>;
    fn read(&self, writer: u32) -> Slot<'_>;
    /// Frees the slots that this member has read.
    fn next_step(&mut self);
    /// All `members` are known to have come to `step`, so nobody need ask them about earlier ones.
    fn all_reached(&mut self, members: Range<u32>, step: u64);
}

#[inline(always)]
pub(crate) fn reserve(
    slots: &mut impl Slots,
    len: usize,
) -> impl Future<Output = Result<Span<'static>>> {
    Polled(
        #[inline(always)]
        move |context: &mut Context<'_>| slots.poll_reserve(context, len),
    )
}

#[inline(always)]
pub(crate) fn wait_for(
    slots: &mut impl Slots,
    mut writers: &[u32],
) -> impl Future<Output = Result<()>> {
    Polled(
        #[inline(always)]
        move |context: &mut Context<'_>| slots.poll_published(context, &mut writers),
    )
}

/// As `poll_fn`, but always inlined.
struct Polled<F>(F);

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T> + Unpin> Future for Polled<F> {
    type Output = T;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        self.0(context)
    }
}
