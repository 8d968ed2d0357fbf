//! Sends, receives and probes on one plane of a communicator.

use std::borrow::Borrow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use muster_matching::{Envelope, Pattern};
use muster_transport::Peer;

use crate::progress::{self, Engine, engine, with_engine};
use crate::protocol::{Address, Arrival, DONE, Id, Outflow, Protocol, Requests, Target, Work};
use crate::{
    Buffer, CALL_LIMIT, Combine, Comm, Error, Mode, Plane, Request, Responder, Result, Status,
};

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

impl<'a> Channel<'a> {
    /// Its communicator.
    #[inline(always)]
    pub fn comm(self) -> &'a Comm {
        self.comm
    }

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
        let Some(target) = self.comm.sound_target(to) else {
            return self.send_on_damaged(buffer, owned(), to, tag, mode);
        };
        self.send_to(self.address(target, tag, mode), buffer, owned)
    }

    #[cold]
    #[inline(never)]
    fn send_on_damaged(
        self,
        buffer: &Buffer,
        owned: Vec<u8>,
        to: u32,
        tag: i32,
        mode: Mode,
    ) -> Request {
        match self.check_open() {
            Ok(()) => self.send_to(self.address(self.comm.target(to), tag, mode), buffer, || owned),
            Err(error) => Request(self.failed(&mut engine(), error)),
        }
    }

    #[inline(always)]
    fn send_to(
        self,
        address: Address,
        buffer: &Buffer,
        owned: impl FnOnce() -> Vec<u8>,
    ) -> Request {
        with_engine(
            #[inline(always)]
            |engine| {
                if engine.protocol.try_send(&mut engine.transports, address, buffer) {
                    return Request(engine.once_written());
                }
                Request(self.queue_send(engine, address, buffer, owned()))
            },
        )
    }

    #[inline(always)]
    fn address(self, (to, context): (Peer, u32), tag: i32, mode: Mode) -> Address {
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
        // Under the lock, so that the plane's closing cannot miss this send.
        if let Err(error) = self.check_open() {
            return self.failed(engine, error);
        }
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

    /// Starts a receive from any source that a death only [interrupts](Request::is_interrupted).
    pub fn receive_resumable(self, buffer: &Buffer, tag: Option<i32>) -> Request {
        let (engine, target) = (&mut *engine(), Target::Copy(buffer.clone()));
        Request(self.post_on_damaged(engine, target, self.pattern(None, tag), true))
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
        if self.comm.health().is_sound()
            && engine.may_receive_unposted(|| Some(self.comm.sound_target(from?)?.0))
        {
            return progress::wait_unposted(
                engine,
                self.pattern(from, tag),
                buffer,
                self.comm.label(),
            );
        }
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
        if !self.comm.health().is_sound() {
            return self.post_on_damaged(engine, Target::Copy(buffer.clone()), pattern, false);
        }
        engine.protocol.receive_into(&mut engine.transports, pattern, buffer, label)
    }

    #[inline(always)]
    fn post(self, engine: &mut Engine, target: Target, from: Option<u32>, tag: Option<i32>) -> Id {
        let pattern = self.pattern(from, tag);
        if !self.comm.health().is_sound() {
            return self.post_on_damaged(engine, target, pattern, false);
        }
        engine.protocol.receive(&mut engine.transports, pattern, target, self.comm.label())
    }

    #[cold]
    #[inline(never)]
    fn post_on_damaged(
        self,
        engine: &mut Engine,
        target: Target,
        pattern: Pattern,
        is_resumable: bool,
    ) -> Id {
        if let Err(error) = self.check_open() {
            return self.failed(engine, error);
        }
        let id =
            engine.protocol.receive(&mut engine.transports, pattern, target, self.comm.label());
        if let Work::Posted(receive) = &mut engine.protocol.requests.slot(id).work {
            receive.is_resumable = is_resumable;
        }
        self.fail_if_in_vain(&mut engine.protocol, id);
        id
    }

    /// Ends a receive of this channel that has not matched, and waits for the dead.
    pub(crate) fn fail_if_in_vain(self, protocol: &mut Protocol, id: Id) {
        if let Work::Posted(receive) = &protocol.requests.slot(id).work
            && !receive.is_resumable
            && let from = receive.pattern.source()
            && let Err(error) = self.check_source(protocol, from)
        {
            protocol.fail_receive(id, error);
        }
    }

    /// Fails if a message from `from` that has not arrived may never do so.
    pub(crate) fn check_source(self, protocol: &mut Protocol, from: Option<u32>) -> Result<()> {
        if self.comm.health().is_sound() {
            return Ok(());
        }
        self.check_open()?;
        let error = match from {
            // The constructors without a parent share a context, whatever their sizes.
            Some(rank) if rank >= self.comm.target_count() => None,
            Some(rank) => protocol.death_of(self.comm.targets().peer(rank)),
            None => protocol
                .losses
                .unacknowledged
                .contains(&self.context())
                .then(|| self.comm.health().error()),
        };
        error.map_or(Ok(()), Err)
    }

    /// Fails if nothing can be sent or received here any more.
    #[inline(always)]
    pub fn check_open(self) -> Result<()> {
        self.comm.health().check_open(self.plane)
    }

    /// Fails if a send to `to` would.
    pub fn check_destination(self, to: u32) -> Result<()> {
        match self.comm.health().is_sound() {
            true => Ok(()),
            false => self.check_source(&mut engine().protocol, Some(to)),
        }
    }

    /// An operation that ends at once with `error`.
    #[cold]
    fn failed(self, engine: &mut Engine, error: Error) -> Id {
        engine.protocol.requests.insert_ended(Work::Done(Status::failed(error)), self.comm.label())
    }

    /// See [`Endpoint::call`](crate::am::Endpoint::call).
    #[inline(always)]
    pub(crate) fn call(self, arguments: &[u8], to: u32, reply: &Buffer) -> Request {
        assert!(arguments.len() <= CALL_LIMIT);
        let (peer, context) = self.comm.target(to);
        let (to, source) = ((peer, context + self.plane as u32), self.comm.rank());
        let engine = &mut *engine();
        if let Err(error) = self.check_open() {
            return Request(self.failed(engine, error));
        }
        let Engine { protocol, transports, .. } = engine;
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
    #[inline(always)]
    pub fn probe(self, from: Option<u32>, tag: Option<i32>) -> Option<Status> {
        progress::test(
            #[inline(always)]
            |engine| self.peek(engine, from, tag),
        )
    }

    /// Waits for a message, and describes it.
    pub fn probe_blocking(self, from: Option<u32>, tag: Option<i32>) -> Status {
        progress::wait_for_message(self.pattern(from, tag), |engine| self.peek(engine, from, tag))
    }

    /// Makes some progress, and sets aside the message that a receive would get now.
    pub fn claim(self, from: Option<u32>, tag: Option<i32>) -> Option<Result<Message>> {
        progress::test(|engine| self.take(engine, from, tag))
    }

    /// Waits for a message, and sets it aside.
    pub fn claim_blocking(self, from: Option<u32>, tag: Option<i32>) -> Result<Message> {
        progress::wait_for_message(self.pattern(from, tag), |engine| self.take(engine, from, tag))
    }

    /// A loop of probes mostly finds no message at all, and is spared the search.
    #[inline(always)]
    fn peek(self, engine: &mut Engine, from: Option<u32>, tag: Option<i32>) -> Option<Status> {
        if engine.protocol.unexpected.count() == 0 && self.comm.health().is_sound() {
            return None;
        }
        self.describe(engine, from, tag)
    }

    fn describe(self, engine: &mut Engine, from: Option<u32>, tag: Option<i32>) -> Option<Status> {
        let found = self.find(&mut engine.protocol, from, |protocol| {
            let (envelope, arrival) = protocol.unexpected.peek(self.pattern(from, tag))?;
            Some(arrival.status(*envelope))
        });
        found.map(Status::from)
    }

    fn take(
        self,
        engine: &mut Engine,
        from: Option<u32>,
        tag: Option<i32>,
    ) -> Option<Result<Message>> {
        self.find(&mut engine.protocol, from, |protocol| {
            let (envelope, arrival) = protocol.unexpected.take(self.pattern(from, tag))?;
            Some(Message { envelope, arrival, label: self.comm.label() })
        })
    }

    /// What `search` finds, or else the error that says why it never will.
    #[inline(always)]
    fn find<T>(
        self,
        protocol: &mut Protocol,
        from: Option<u32>,
        search: impl FnOnce(&mut Protocol) -> Option<T>,
    ) -> Option<Result<T>> {
        if let Err(error) = self.check_open() {
            return Some(Err(error));
        }
        search(protocol).map(Ok).or_else(|| self.check_source(protocol, from).err().map(Err))
    }

    #[inline(always)]
    pub(crate) fn context(self) -> u32 {
        self.comm.own_context() + self.plane as u32
    }

    #[inline(always)]
    pub(crate) fn pattern(self, from: Option<u32>, tag: Option<i32>) -> Pattern {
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
