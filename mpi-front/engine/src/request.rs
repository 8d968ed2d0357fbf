//! The handle to an operation in progress.

use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::task::{self, Poll};

use crate::Status;
use crate::progress::{self, engine};
use crate::protocol::{DONE, Id, Protocol, Work};

/// An operation in progress. If this is dropped, the operation goes on unobserved.
#[derive(Debug)]
pub struct Request(pub(crate) Id);

/// Names a [`Request`] for as long as that exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub(crate) Id);

/// Completes a [`Request::manual`].
#[derive(Debug)]
pub struct Completer(Id);

impl Request {
    /// An operation that has succeeded with nothing to tell. It takes no memory.
    #[inline]
    pub const fn done() -> Self {
        Self(DONE)
    }

    /// An operation that has ended with `status`.
    pub fn finished(status: Status) -> Self {
        Self(engine().protocol.requests.insert_ended(Work::Done(status), 0))
    }

    /// An operation that the caller carries out.
    pub fn manual() -> (Self, Completer) {
        let id = engine().protocol.requests.insert(Work::Manual, 0);
        (Self(id), Completer(id))
    }

    /// A send and a receive as one operation, with the status of the receive. `only_sends` says
    /// that the receive stands for no message.
    pub fn exchange(send: Self, receive: Self, only_sends: bool) -> Self {
        let (send, receive) = (send.into_raw(), receive.into_raw());
        let engine = &mut *engine();
        let id = engine.protocol.requests.exchange(send, receive, only_sends);
        engine.protocol.flush(&mut engine.transports);
        Self(id)
    }

    /// Its name, for waits that do not own it.
    #[inline]
    pub fn id(&self) -> RequestId {
        RequestId(self.0)
    }

    /// Whether the operation has ended with an error. Makes no progress.
    pub fn has_failed(&self) -> bool {
        engine().protocol.requests.status(self.0).is_some_and(|status| status.error.is_some())
    }

    /// Whether this is a [resumable](crate::Channel::receive_resumable) receive that has not matched,
    /// on a communicator with a death that has not been acknowledged.
    pub fn is_interrupted(&self) -> bool {
        engine().protocol.is_interrupted(self.0)
    }

    /// Whether it is [`done`](Self::done).
    #[inline(always)]
    pub fn is_trivial(&self) -> bool {
        self.0 == DONE
    }

    /// Whether the operation is a future that has not ended, which nothing can cancel.
    pub fn is_running_task(&self) -> bool {
        matches!(engine().protocol.requests.slot(self.0).work, Work::Task(_))
    }

    /// Returns once the buffer of this send may be reused. If the send has not matched, it goes on
    /// from a copy, so that the receiver's application is not waited for.
    pub fn release_buffer(self) {
        progress::wait_until(|| {
            self.is_complete() || engine().protocol.requests.send_from_copy(self.0)
        });
    }

    /// Whether the operation has ended. Makes no progress.
    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        self.0 == DONE || engine().protocol.requests.status(self.0).is_some()
    }

    /// Whether the operation has ended, if need be after some progress.
    #[inline]
    pub fn test(&self) -> bool {
        progress::test(|engine| engine.protocol.requests.status(self.0).map(drop)).is_some()
    }

    /// How the operation ended, if it has. Makes no progress.
    pub fn status(&self) -> Option<Status> {
        engine().protocol.requests.status(self.0).cloned()
    }

    /// Makes progress until the operation ends.
    #[inline]
    pub fn wait(self) -> Status {
        match self.into_raw() {
            DONE => Status::EMPTY,
            id => progress::wait_for_request(engine(), id),
        }
    }

    /// Cancels a send or a receive that has not matched. It must still be waited for.
    pub fn cancel(&self) {
        let engine = &mut *engine();
        engine.protocol.cancel(&mut engine.transports, self.0);
    }

    /// The label of the communicator that the operation started on, or the one set since.
    pub fn label(&self) -> u32 {
        engine().protocol.requests.slot(self.0).label
    }

    /// Sets the [`label`](Self::label), except on [`done`](Self::done).
    pub fn set_label(&self, label: u32) {
        if self.0 != DONE {
            engine().protocol.requests.slot(self.0).label = label;
        }
    }

    /// A small number that stands for this request. It is zero for [`done`](Self::done).
    #[inline]
    pub fn into_raw(self) -> u32 {
        ManuallyDrop::new(self).0
    }

    /// Whether `raw` stands for a request that has been neither waited for nor dropped.
    #[inline(always)]
    pub fn exists(raw: u32) -> bool {
        raw == DONE || engine().protocol.requests.is_held(raw)
    }

    /// If the request that `raw` stands for has ended, frees it, and gives its status and label.
    ///
    /// # Safety
    /// If `raw` stands for a request, no other is made from it once this has succeeded.
    #[inline(always)]
    pub unsafe fn take_if_complete(raw: u32) -> Option<(Status, u32)> {
        if raw == DONE {
            return Some((Status::EMPTY, 0));
        }
        let requests = &mut engine().protocol.requests;
        let status = requests.take(raw)?;
        Some((status, requests.slot(raw).label))
    }

    /// As [`take_if_complete`](Self::take_if_complete), but waits for it. `None` if there is no such
    /// request, or a death could [interrupt](Self::is_interrupted) it.
    ///
    /// # Safety
    /// The same.
    #[inline(always)]
    pub unsafe fn take_when_complete(raw: u32) -> Option<(Status, u32)> {
        if raw == DONE {
            return Some((Status::EMPTY, 0));
        }
        let mut engine = engine();
        let requests = &mut engine.protocol.requests;
        if let Some(status) = requests.take(raw) {
            return Some((status, requests.slot(raw).label));
        }
        requests.is_held(raw).then_some(())?;
        let slot = requests.slot(raw);
        let is_resumable = matches!(&slot.work, Work::Posted(receive) if receive.is_resumable);
        let label = (!is_resumable).then_some(slot.label)?;
        Some((progress::wait_for_request(engine, raw), label))
    }

    /// # Safety
    /// `raw` came from [`into_raw`](Self::into_raw), and no other request is made from it.
    #[inline]
    pub unsafe fn from_raw(raw: u32) -> Self {
        Self(raw)
    }
}

/// All requests, by their [raw](Request::into_raw) numbers, for a caller that has a list of them and
/// locks the engine only once.
pub struct RequestTable<'a>(&'a mut Protocol);

impl RequestTable<'_> {
    /// Lends the table to `act`. If this `makes_progress`, that comes first.
    ///
    /// # Safety
    /// `act` does not use the engine itself, and no request is made from a number that it has freed.
    #[inline(always)]
    pub unsafe fn with<T>(makes_progress: bool, act: impl FnOnce(&mut RequestTable<'_>) -> T) -> T {
        match makes_progress {
            true => progress::after_progress(
                engine(),
                #[inline(always)]
                |engine, _| act(&mut RequestTable(&mut engine.protocol)),
            ),
            false => progress::with_engine(
                #[inline(always)]
                |engine| act(&mut RequestTable(&mut engine.protocol)),
            ),
        }
    }

    /// False if no request [is interrupted](Request::is_interrupted).
    #[inline(always)]
    pub fn may_have_interruptions(&self) -> bool {
        !self.0.losses.unacknowledged.is_empty()
    }

    /// Whether `raw` stands for a request that has not ended.
    #[inline(always)]
    pub fn is_pending(&self, raw: u32) -> bool {
        self.0.requests.is_pending(raw)
    }

    /// Frees the request that `raw` stands for, if it has succeeded and `accepts` its label.
    #[inline(always)]
    pub fn free_if_succeeded(&mut self, raw: u32, accepts: impl FnOnce(u32) -> bool) -> bool {
        raw == DONE || self.0.requests.free_if_succeeded(raw, accepts)
    }
}

impl Future for Request {
    type Output = Status;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Status> {
        match self.0 {
            DONE => Poll::Ready(Status::EMPTY),
            _ => progress::poll_request(&mut self.0, context, |requests, id| requests.take(id)),
        }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        fn detach(id: Id) {
            engine().protocol.requests.detach(id);
        }
        if self.0 != DONE {
            detach(self.0);
        }
    }
}

impl Completer {
    /// Ends the operation with `status`.
    pub fn complete(self, status: Status) {
        engine().protocol.requests.complete(self.0, status);
        mem::forget(self);
    }
}

impl Drop for Completer {
    /// An operation that nobody can complete any more counts as cancelled.
    fn drop(&mut self) {
        engine().protocol.requests.complete(self.0, Status::CANCELLED);
    }
}

/// Polls `future` now, and again whenever it is woken, on any thread that makes progress.
pub fn spawn(future: impl Future<Output: Into<Status>> + Send + 'static) -> Request {
    spawn_with(false, || future)
}

/// As [`spawn`], but only the application's threads poll it. For futures that call user code.
pub fn spawn_foreground(future: impl Future<Output: Into<Status>> + Send + 'static) -> Request {
    spawn_with(true, || future)
}

/// As either of those, for a large future, which `make` then builds in its place.
#[inline(always)]
pub fn spawn_with<F>(in_foreground: bool, make: impl FnOnce() -> F) -> Request
where
    F: Future<Output: Into<Status>> + Send + 'static,
{
    let future = Box::write(Box::new_uninit(), Converted(make()));
    Request(progress::start_task(Box::into_pin(future), in_foreground))
}

/// Converts a future's output. An `async` block would hold two copies of the future.
struct Converted<F>(F);

impl<F: Future<Output: Into<Status>>> Future for Converted<F> {
    type Output = Status;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Status> {
        // SAFETY: the field is never moved out of its pinned wrapper.
        unsafe { self.map_unchecked_mut(|this| &mut this.0) }.poll(context).map(Into::into)
    }
}
