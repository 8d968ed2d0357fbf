//! Windows whose parts are private memory, reached by messages.
//!
//! An origin gathers the commands for one target into a batch, which leaves when it is full or the
//! application synchronises. A shared lock, operations and unlock can thus share one round trip. A
//! batch may ask for a reply, which carries fetched values and says that everything so far is
//! complete. Large puts and gets travel beside their batch, straight between the buffers.

mod call;
mod lease;
mod operate;
mod origin;
mod queue;
mod queues;
mod service;
mod wire;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use muster_datatype::Datatype;
use muster_engine::{Channel, Comm, Error, ErrorClass, Plane, Request, spawn};

use self::lease::Lease;
pub use self::origin::{Flush, Ranks};
use self::queues::TargetQueues;
use self::wire::Flags;
use crate::attachments::Attachments;
use crate::control::Control;
use crate::memory::Allocation;
use crate::{Part, locked, tag};

/// Allocating costs a short message a fifth of its time. A long one's memory is not worth keeping.
const KEPT_CAPACITY: usize = 256;

/// What the application's calls and the window's task share.
pub struct ActiveMessages {
    comm: Comm,
    part: Part,
    /// Keeps the part alive for as long as it is served.
    _allocation: Option<Allocation>,
    pub control: Control,
    /// Present in a dynamic window.
    pub attachments: Option<Mutex<Attachments>>,
    lease: Mutex<Lease>,
    queues: Mutex<TargetQueues>,
    /// The rank whose batch may be unsent. It changes only under the lock of `queues`.
    batched_for: AtomicU32,
    /// The replies taken from all ranks. It changes only under the lock of `queues`.
    replies: AtomicU64,
    /// Counts the starts and the ends of calls, so it is odd during one.
    call_edges: AtomicU64,
    task: Mutex<Option<Request>>,
}

impl ActiveMessages {
    pub fn start(
        comm: Comm,
        part: Part,
        allocation: Option<Allocation>,
        dynamic: bool,
    ) -> Arc<Self> {
        let am = Arc::new(Self {
            queues: Mutex::new(TargetQueues::new(comm.size())),
            lease: Mutex::default(),
            comm,
            part,
            _allocation: allocation,
            control: Control::default(),
            attachments: dynamic.then(Mutex::default),
            batched_for: AtomicU32::new(origin::NOBODY),
            replies: AtomicU64::new(0),
            call_edges: AtomicU64::new(0),
            task: Mutex::default(),
        });
        am.channel().set_responder(Some(am.clone()));
        let task = spawn(service::run(am.clone()));
        *locked(&am.task) = Some(task);
        am
    }

    /// Ends the task, once no rank has anything under way.
    pub fn stop(&self) {
        let task = locked(&self.task).take();
        if let Some(task) = task {
            self.send(&mut vec![Flags::STOP.0], self.comm.rank());
            task.wait();
            self.channel().set_responder(None);
        }
    }

    /// Whether these packed `bytes` of `count` elements at `address` may be accessed. Origins check
    /// all but dynamic windows.
    pub fn exposes(
        &self,
        address: i64,
        count: u64,
        datatype: &Datatype,
        bytes: Range<u64>,
    ) -> bool {
        self.attachments.as_ref().is_none_or(|it| locked(it).hold(address, count, datatype, bytes))
    }

    fn channel(&self) -> Channel<'_> {
        self.comm.channel(Plane::Service)
    }

    /// Leaves `message` empty, with the memory for another if it was short.
    #[inline]
    fn send(&self, message: &mut Vec<u8>, to: u32) {
        self.channel().send_draining(message, to, tag::SERVICE);
        trim(message);
    }
}

#[inline]
fn trim(spare: &mut Vec<u8>) {
    if spare.capacity() > KEPT_CAPACITY {
        *spare = Vec::new();
    }
}

#[cold]
pub fn unattached(rank: u32, address: i64) -> Error {
    let message =
        format!("an access at {address:#x} lies outside the memory that rank {rank} attached");
    Error::new(ErrorClass::RmaRange, message)
}
