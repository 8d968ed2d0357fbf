//! Active messages: a rank sends, and a handler runs at the target, even while that computes.
//!
//! Each window and each file has an [`Endpoint`] on a communicator of its own.
//!
//! | To send | At the target | The reply |
//! |-|-|-|
//! | [`send`](Endpoint::send) | The [`Handler`], in a task | None, or another message |
//! | [`request`](Endpoint::request) | The same | At any later time, through a [`Token`] |
//! | [`call`](Endpoint::call) | The [`Responder`], inside the progress engine | At once |
//!
//! The handler gets one origin's messages in order, and one message at a time.
//!
//! If the communicator is [indivisible](Comm::make_indivisible), any member's death stops the handler
//! and ends every wait.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use crate::{Buffer, Channel, Comm, Peer, Plane, Request, Responder, Result, progress, spawn};

const MESSAGE_TAG: i32 = 0;
/// The tags between [`MESSAGE_TAG`] and these are for [`Endpoint::channel`]. Those above them are
/// for partitioned messages.
const REPLY_TAGS: std::ops::Range<u32> = 16..1 << 30;

/// Allocating costs a short message a fifth of its time. A long one's memory is not worth keeping.
const KEPT_CAPACITY: usize = 256;

/// Handles the messages that reach an [`Endpoint`]. It runs outside the engine's lock.
pub trait Handler: Send + 'static {
    /// Handles `message` from the rank `from`, and may take its bytes. Later messages wait for this.
    fn handle(&mut self, from: u32, message: &mut Vec<u8>) -> impl Future<Output = ()> + Send;

    /// Whether time alone may give it work. [`poll`](Self::poll) is then called between messages.
    fn needs_polling(&self) -> bool {
        false
    }

    /// Ends what is under way, after a death. No message follows.
    fn abandon(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Does the work that has become due.
    fn poll(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// One rank's end of a service. It takes over the communicator's service plane.
pub struct Endpoint {
    comm: Comm,
    /// Counts requests, to give each a reply tag. It may wrap.
    requests: AtomicU32,
    server: Mutex<Option<Request>>,
}

/// Where the reply to a [request](Endpoint::request) goes.
#[derive(Debug)]
#[must_use]
pub struct Token {
    rank: u32,
    tag: i32,
}

impl Token {
    /// Splits a request from the rank `from` into its token and its arguments.
    pub fn split(from: u32, request: &[u8]) -> Option<(Self, &[u8])> {
        let (tag, arguments) = request.split_first_chunk()?;
        Some((Self { rank: from, tag: i32::from_le_bytes(*tag) }, arguments))
    }
}

impl Endpoint {
    /// An endpoint that can send. Messages for it wait until it [serves](Self::serve).
    pub fn new(comm: Comm) -> Self {
        Self { comm, requests: AtomicU32::new(0), server: Mutex::default() }
    }

    /// Gives arriving messages to `handler`, until [`stop`](Self::stop).
    pub fn serve(&self, handler: impl Handler) {
        let task = spawn(run(self.comm.clone(), handler));
        *self.server() = Some(task);
    }

    /// Has `responder` answer [calls](Self::call), until [`stop`](Self::stop).
    pub fn serve_calls(&self, responder: Arc<dyn Responder>) {
        self.channel().set_responder(Some(responder));
    }

    /// Drops the handler and the responder. No rank may have anything under way to this one.
    pub fn stop(&self) {
        let task = self.server().take();
        if let Some(task) = task {
            self.channel().send_vec(Vec::new(), self.comm.rank(), MESSAGE_TAG);
            task.wait();
        }
        self.channel().set_responder(None);
    }

    /// Sends `message`, which is not empty. It is left empty, with its memory if it was short.
    #[inline]
    pub fn send(&self, to: u32, message: &mut Vec<u8>) {
        debug_assert!(!message.is_empty(), "an empty message stops the handler");
        self.channel().send_draining(message, to, MESSAGE_TAG);
        trim(message);
    }

    /// Sends `arguments` behind a [`Token`], and gives the reply. Replies may come in any order.
    pub async fn request(&self, to: u32, arguments: &[u8]) -> Result<Vec<u8>> {
        let count = self.requests.fetch_add(1, Ordering::Relaxed);
        let tag = (REPLY_TAGS.start + count % (REPLY_TAGS.end - REPLY_TAGS.start)) as i32;
        self.send(to, &mut [&tag.to_le_bytes(), arguments].concat());
        let (status, reply) = self.channel().receive_vec(Some(to), Some(tag)).await;
        status.result().map(|_| reply)
    }

    /// Answers the request that `token` came with.
    pub fn reply(&self, token: Token, reply: Vec<u8>) {
        self.channel().send_vec(reply, token.rank, token.tag);
    }

    /// Calls the responder of `to`, which must have one by now. A call skips matching and the task
    /// at both ends, so it overtakes messages that wait for the handler. Neither `arguments` nor
    /// the reply, which fills `reply`, may be longer than [`CALL_LIMIT`](crate::CALL_LIMIT).
    #[inline(always)]
    pub fn call(&self, to: u32, arguments: &[u8], reply: &Buffer) -> Request {
        self.channel().call(arguments, to, reply)
    }

    /// Waits for a [`call`](Self::call) to `rank`, as [`wait_until`](Self::wait_until) does.
    #[inline(always)]
    pub fn wait_for_call(&self, rank: u32, call: Request) -> bool {
        // The target may have heard of the death first.
        progress::wait_for_answer(self.peer(rank), call.into_raw())
            .unwrap_or_else(|| self.wait_until(rank, || false))
    }

    /// As [`wait_until`](crate::wait_until), for something that `rank` must do. If that is slow to
    /// answer, its helper thread is alerted, and this says true.
    #[inline]
    pub fn wait_until(&self, rank: u32, mut condition: impl FnMut() -> bool) -> bool {
        progress::wait_for_target(self.peer(rank), || condition() || self.is_closed())
    }

    /// The same for [`poll_until`](crate::poll_until).
    pub fn poll_until(&self, rank: u32, mut condition: impl FnMut() -> bool) {
        progress::poll_for_target(self.peer(rank), || condition() || self.is_closed());
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.channel().check_open().is_err()
    }

    /// Fails if a member has died, but only once the handler has abandoned its work.
    #[inline(always)]
    pub fn check_members(&self) -> Result<()> {
        self.comm.check_members().inspect_err(|_| self.wait_for_handler())
    }

    #[cold]
    fn wait_for_handler(&self) {
        progress::wait_until(|| self.server().as_ref().is_none_or(Request::is_complete));
    }

    /// The process that is `rank`.
    #[inline(always)]
    pub fn peer(&self, rank: u32) -> Peer {
        self.comm.target(rank).0
    }

    /// For bulk data that a message announces, with the tags 1 to 15.
    #[inline(always)]
    pub fn channel(&self) -> Channel<'_> {
        self.comm.channel(Plane::Service)
    }

    fn server(&self) -> MutexGuard<'_, Option<Request>> {
        self.server.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn run(comm: Comm, mut handler: impl Handler) {
    let mut message = Vec::new();
    loop {
        trim(&mut message);
        let channel = comm.channel(Plane::Service);
        let receive = channel.receive_reusing(message, None, Some(MESSAGE_TAG));
        while handler.needs_polling() && !receive.is_complete() {
            yield_now().await;
            handler.poll().await;
        }
        let status;
        (status, message) = receive.await;
        if status.error.is_some_and(|error| error.is_failure()) {
            return handler.abandon().await;
        }
        if message.is_empty() {
            return;
        }
        handler.handle(status.source, &mut message).await;
    }
}

#[inline]
fn trim(spare: &mut Vec<u8>) {
    if spare.capacity() > KEPT_CAPACITY {
        *spare = Vec::new();
    }
}

/// Lets others run, and has the task polled again. Tasks have no timers, and a rank with a task
/// that is due does not count as deadlocked.
async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        std::thread::yield_now();
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
