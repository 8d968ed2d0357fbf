//! Sends, receives and probes on one plane of a communicator.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use muster_matching::{Envelope, Pattern};

use crate::progress::{self, Engine, engine};
use crate::protocol::{Address, Arrival, DONE, Id, Outflow, Requests, Target};
use crate::{Buffer, CALL_LIMIT, Combine, Comm, Mode, Plane, Request, Responder, Status};

/// One plane of a communicator. The caller checks that ranks are in range and tags not negative.
/// `None` for a rank or a tag is a wildcard.
#[derive(Clone, Copy, Debug)]
pub struct Channel<'a> {
    comm: &'a Comm,
    plane: Plane,
}

impl Comm {
    /// Sends and receives on `plane`.
    #[inline]
    pub fn channel(&self, plane: Plane) -> Channel<'_> {
        Channel { comm: self, plane }
    }
}

impl Channel<'_> {
    /// Starts a send. One that finishes at once allocates nothing.
    #[inline(always)]
    pub fn send(self, buffer: &Buffer, to: u32, tag: i32, mode: Mode) -> Request {
        self.start_send(buffer, Vec::new, to, tag, mode)
    }

    /// Starts a send that keeps its own bytes, so the request may simply be dropped.
    pub fn send_vec(self, bytes: Vec<u8>, to: u32, tag: i32) -> Request {
        self.send_vec_in(Mode::Standard, bytes, to, tag)
    }

    /// As [`send_vec`](Self::send_vec), in either mode.
    pub fn send_vec_in(self, mode: Mode, mut bytes: Vec<u8>, to: u32, tag: i32) -> Request {
        // SAFETY: the send owns the vector until it completes, and a move leaves its bytes in place.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        self.start_send(&buffer, || bytes, to, tag, mode)
    }

    /// Sends `bytes`, and leaves the vector empty. It keeps its memory if they leave at once.
    #[inline]
    pub(crate) fn send_draining(self, bytes: &mut Vec<u8>, to: u32, tag: i32) {
        // SAFETY: a send that does not finish here takes the vector, whose bytes stay in place.
        let buffer = unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) };
        drop(self.start_send(&buffer, || std::mem::take(bytes), to, tag, Mode::Standard));
        bytes.clear();
    }

    #[inline(always)]
    fn start_send(
        self,
        buffer: &Buffer,
        owned: impl FnOnce() -> Vec<u8>,
        to: u32,
        tag: i32,
        mode: Mode,
    ) -> Request {
        let address = self.address(to, tag, mode);
        let engine = &mut *engine();
        if engine.protocol.try_send(&mut engine.transports, address, buffer) {
            return Request(engine.once_written());
        }
        Request(self.queue_send(engine, address, buffer, owned()))
    }

    #[inline(always)]
    fn address(self, to: u32, tag: i32, mode: Mode) -> Address {
        let (to, context) = self.comm.target(to);
        let envelope =
            Envelope { context: context + self.plane as u32, source: self.comm.rank(), tag };
        Address { to, envelope, mode }
    }

    #[inline(never)]
    fn queue_send(
        self,
        engine: &mut Engine,
        address: Address,
        buffer: &Buffer,
        owned: Vec<u8>,
    ) -> Id {
        let outflow = Outflow::new(address, self.context(), buffer.clone(), owned);
        engine.protocol.send(&mut engine.transports, outflow, self.comm.label())
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn receive(
        self,
        buffer: impl Borrow<Buffer>,
        from: Option<u32>,
        tag: Option<i32>,
    ) -> Request {
        Request(self.post_buffer(&mut engine(), buffer.borrow(), from, tag))
    }

    /// As [`receive`](Self::receive), in an operation that touches [`CACHE_BYTES`](crate::CACHE_BYTES)
    /// or more. A long message is written straight to memory.
    pub fn receive_past_cache(self, buffer: Buffer, from: u32, tag: i32) -> Request {
        Request(self.post(&mut engine(), Target::Stream(buffer), Some(from), Some(tag)))
    }

    /// Starts a receive, and looks once for its message. A task that finds it need not be suspended.
    #[inline]
    pub fn receive_promptly(self, buffer: Buffer, from: u32, tag: i32) -> Request {
        let engine = &mut *engine();
        let id = self.post(engine, Target::Copy(buffer), Some(from), Some(tag));
        engine.poll();
        Request(id)
    }

    /// As [`receive`](Self::receive) and a wait, with the engine locked once.
    #[inline(always)]
    pub fn receive_blocking(self, buffer: &Buffer, from: Option<u32>, tag: Option<i32>) -> Status {
        let mut engine = engine();
        let id = self.post_buffer(&mut engine, buffer, from, tag);
        progress::wait_for_request(engine, id)
    }

    /// Starts a receive of any length.
    pub fn receive_vec(self, from: Option<u32>, tag: Option<i32>) -> VecRequest {
        self.receive_reusing(Vec::new(), from, tag)
    }

    /// As [`receive_vec`](Self::receive_vec), in the memory of `spare` if that is large enough.
    #[inline]
    pub(crate) fn receive_reusing(
        self,
        mut spare: Vec<u8>,
        from: Option<u32>,
        tag: Option<i32>,
    ) -> VecRequest {
        spare.clear();
        VecRequest(Request(self.post(&mut engine(), Target::Collect(spare), from, tag)))
    }

    /// Starts a receive that reduces the message into `out`, which is one run of just its length.
    /// The kernel is one that [`Combine::takes`].
    #[inline(always)]
    pub fn receive_combining(self, out: Buffer, from: u32, tag: i32, combine: Combine) -> Request {
        assert!(Combine::takes(combine.kernel));
        let target = Target::Combine(out, combine);
        Request(self.post(&mut engine(), target, Some(from), Some(tag)))
    }

    #[inline(always)]
    fn post_buffer(
        self,
        engine: &mut Engine,
        buffer: &Buffer,
        from: Option<u32>,
        tag: Option<i32>,
    ) -> Id {
        let (pattern, label) = (self.pattern(from, tag), self.comm.label());
        engine.protocol.receive_into(&mut engine.transports, pattern, buffer, label)
    }

    #[inline(always)]
    fn post(self, engine: &mut Engine, target: Target, from: Option<u32>, tag: Option<i32>) -> Id {
        engine.protocol.receive(
            &mut engine.transports,
            self.pattern(from, tag),
            target,
            self.comm.label(),
        )
    }

    /// See [`Endpoint::call`](crate::am::Endpoint::call).
    #[inline(always)]
    pub(crate) fn call(self, arguments: &[u8], to: u32, reply: &Buffer) -> Request {
        assert!(arguments.len() <= CALL_LIMIT);
        let (peer, context) = self.comm.target(to);
        let (to, source) = ((peer, context + self.plane as u32), self.comm.rank());
        let Engine { protocol, transports, .. } = &mut *engine();
        Request(protocol.call(transports, to, source, arguments, || reply.clone()))
    }

    /// Chooses who answers [calls](Self::call), if anybody does.
    pub(crate) fn set_responder(self, responder: Option<Arc<dyn Responder>>) {
        // The old one is dropped outside the engine, which its parts may need.
        let _old = match responder {
            Some(responder) => engine().protocol.calls.responders.insert(self.context(), responder),
            None => engine().protocol.calls.responders.remove(&self.context()),
        };
    }

    /// Makes some progress, and describes the message that a receive would get now.
    pub fn probe(self, from: Option<u32>, tag: Option<i32>) -> Option<Status> {
        let look = || self.peek(&mut engine(), from, tag);
        look().or_else(|| {
            progress::progress();
            look()
        })
    }

    /// Waits for a message, and describes it.
    pub fn probe_blocking(self, from: Option<u32>, tag: Option<i32>) -> Status {
        progress::wait_for_message(self.pattern(from, tag), |engine| self.peek(engine, from, tag))
    }

    /// Makes some progress, and sets aside the message that a receive would get now.
    pub fn claim(self, from: Option<u32>, tag: Option<i32>) -> Option<Message> {
        let look = || self.take(&mut engine(), from, tag);
        look().or_else(|| {
            progress::progress();
            look()
        })
    }

    /// Waits for a message, and sets it aside.
    pub fn claim_blocking(self, from: Option<u32>, tag: Option<i32>) -> Message {
        progress::wait_for_message(self.pattern(from, tag), |engine| self.take(engine, from, tag))
    }

    fn peek(self, engine: &mut Engine, from: Option<u32>, tag: Option<i32>) -> Option<Status> {
        let (envelope, arrival) = engine.protocol.unexpected.peek(self.pattern(from, tag))?;
        Some(arrival.status(*envelope))
    }

    fn take(self, engine: &mut Engine, from: Option<u32>, tag: Option<i32>) -> Option<Message> {
        let (envelope, arrival) = engine.protocol.unexpected.take(self.pattern(from, tag))?;
        Some(Message { envelope, arrival, label: self.comm.label() })
    }

    #[inline(always)]
    fn context(self) -> u32 {
        self.comm.own_context() + self.plane as u32
    }

    #[inline(always)]
    fn pattern(self, from: Option<u32>, tag: Option<i32>) -> Pattern {
        Pattern::new(self.context(), from, tag)
    }
}

/// A message that only its holder can receive. Its sender may wait until it does.
pub struct Message {
    envelope: Envelope,
    arrival: Arrival,
    label: u32,
}

impl Message {
    /// Its source, tag and size.
    pub fn status(&self) -> Status {
        self.arrival.status(self.envelope)
    }

    /// The label of its communicator.
    pub fn label(&self) -> u32 {
        self.label
    }

    /// Starts to receive it.
    pub fn receive(self, buffer: Buffer) -> Request {
        let Engine { protocol, transports, .. } = &mut *engine();
        let target = Target::Copy(buffer);
        Request(protocol.receive_arrived(
            transports,
            self.envelope,
            self.arrival,
            target,
            self.label,
        ))
    }
}

/// A receive that gives its message as a vector. Dropping it cancels it.
#[derive(Debug)]
pub struct VecRequest(Request);

impl VecRequest {
    /// Whether the message has arrived. Makes no progress.
    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }
}

impl Future for VecRequest {
    type Output = (Status, Vec<u8>);

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        match self.0.0 {
            DONE => Poll::Ready((Status::EMPTY, Vec::new())),
            _ => progress::poll_request(&mut self.0.0, context, Requests::take_collected),
        }
    }
}

impl Drop for VecRequest {
    fn drop(&mut self) {
        if self.0.0 != DONE {
            self.0.cancel();
        }
    }
}
