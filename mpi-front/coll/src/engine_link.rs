//! The algorithms' link, on the engine.

use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll};

use muster_engine::{
    Buffer, Channel, Combine, Comm, FloatMode, Mode, Readers, Request, Result, Side, SlotCall,
    SlotGroup, Status,
};
use muster_reduce::Kernel;

use crate::combiner::Combiner;
use crate::link::{Link, Slot, Slots};
use crate::memory::Span;

pub(crate) struct EngineLink<'a> {
    pub channel: Channel<'a>,
    /// The communicator of the call, which may have two channels.
    pub comm: &'a Comm,
    pub slots: Option<&'a SlotGroup>,
    pub tag: i32,
    /// Whether a transfer may hold up the caller.
    pub is_blocking: bool,
    /// That of the thread which began the call, if others may carry it on.
    pub float_mode: Option<FloatMode>,
}

impl EngineLink<'_> {
    #[inline(always)]
    fn transfer(&self, request: Request) -> Transfer {
        Transfer { request, is_blocking: self.is_blocking }
    }
}

/// In a blocking call it waits inside its poll, which is quicker than to suspend and resume the algorithm.
pub(crate) struct Transfer {
    request: Request,
    is_blocking: bool,
}

impl Future for Transfer {
    type Output = Status;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Status> {
        match self.is_blocking {
            true => Poll::Ready(std::mem::replace(&mut self.request, Request::done()).wait()),
            false => Pin::new(&mut self.request).poll(context),
        }
    }
}

impl<'a> Link for EngineLink<'a> {
    type Transfer = Transfer;
    type Slots = SlotCall<'a>;

    #[inline]
    fn send(&self, data: &Buffer, to: u32) -> Option<Transfer> {
        let request = self.channel.send(data, to, self.tag, Mode::Standard);
        (!request.is_trivial()).then(|| self.transfer(request))
    }

    fn send_synchronously(&self, data: &Buffer, to: u32) -> Option<Transfer> {
        Some(self.transfer(self.channel.send(data, to, self.tag, Mode::Synchronous)))
    }

    #[inline]
    fn receive(&self, into: Buffer, from: u32) -> Transfer {
        self.transfer(self.channel.receive(into, Some(from), Some(self.tag)))
    }

    #[inline]
    fn receive_promptly(&self, into: Buffer, from: u32) -> Transfer {
        self.transfer(self.channel.receive_promptly(into, from, self.tag))
    }

    fn receive_past_cache(&self, into: Buffer, from: u32) -> Transfer {
        self.transfer(self.channel.receive_past_cache(into, from, self.tag))
    }

    #[inline]
    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        (kernel, incoming): (Kernel, Side),
        own: Span<'_>,
    ) -> Transfer {
        let float_mode = self.float_mode.unwrap_or_else(FloatMode::current);
        let combine = Combine { kernel, own: own.buffer(), incoming, float_mode };
        self.transfer(self.channel.receive_combining(into.buffer(), from, self.tag, combine))
    }

    #[inline]
    fn receive_now(&self, into: &Buffer, from: u32) -> Option<Status> {
        self.is_blocking.then(|| self.channel.receive_blocking(into, Some(from), Some(self.tag)))
    }

    #[inline(always)]
    fn slots(&self) -> Result<SlotCall<'a>> {
        self.slots.expect("a team with a hierarchy has slots").begin(
            self.channel,
            self.tag,
            self.is_blocking,
        )
    }

    fn close(&self) {
        self.comm.close_collectives();
    }

    #[inline(always)]
    fn combine(&self, op: &Combiner, left: Span<'_>, right: Span<'_>, out: Span<'_>) -> Result<()> {
        match self.float_mode {
            None => op.combine(left, right, out),
            Some(mode) => mode.apply(|| op.combine(left, right, out)),
        }
    }
}

// The simulator checks that the algorithms keep to what the unsafe calls here ask.
impl Slots for SlotCall<'_> {
    #[inline(always)]
    fn step(&self) -> u64 {
        self.step()
    }

    #[inline(always)]
    fn poll_reserve(
        &mut self,
        context: &mut Context<'_>,
        len: usize,
    ) -> Poll<Result<Span<'static>>> {
        // SAFETY: the room is in the node's segment, which is never unmapped.
        self.poll_reserve(context, len).map_ok(|room| unsafe { Span::at(room, len) })
    }

    #[inline(always)]
    fn fill(&mut self, data: &Buffer, room: Span<'_>) {
        let room = room.slice(0..data.len() as usize);
        // SAFETY: the room is this rank's alone until it is published.
        self.fill(data, unsafe { std::slice::from_raw_parts_mut(room.start(), room.len()) });
    }

    #[inline(always)]
    fn publish(&mut self, total: u64, readers: Readers) {
        self.publish(total, readers);
    }

    #[inline(always)]
    fn poll_published(
        &mut self,
        context: &mut Context<'_>,
        writers: &mut &[u32],
    ) -> Poll<Result<()>> {
        self.poll_published(context, writers)
    }

    #[inline(always)]
    fn read(&self, writer: u32) -> Slot<'_> {
        // SAFETY: an algorithm reads only the slots that it has waited for, and that name it.
        let (total, bytes) = unsafe { self.read(writer) };
        Slot { total, bytes: Span::lent(bytes) }
    }

    #[inline(always)]
    fn next_step(&mut self) {
        self.next_step();
    }

    #[inline(always)]
    fn all_reached(&mut self, members: Range<u32>, step: u64) {
        // SAFETY: an algorithm says so only after an exchange among all those members.
        unsafe { self.all_reached(members, step) };
    }
}
