//! Active-message windows, whose parts are private memory.
//!
//! An origin gathers the commands for one target into a batch, which leaves when it is full or the
//! application synchronises. A shared lock, operations and unlock can thus share one round trip. A
//! batch may ask for a reply, which carries fetched values and says that everything so far is
//! complete. The data of a long put or get is a message of its own, straight between the buffers.
//! Some puts and gets need no batch: see `origin::one_sided`.

mod lease;
mod lock_queue;
mod operate;
mod origin;
mod target;
mod wire;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use muster_datatype::Datatype;
use muster_engine::am::Endpoint;
use muster_engine::tool::{BiasedGuard, BiasedLock, SystemThreads};
use muster_engine::{Comm, Error, ErrorClass};

use self::lease::Lease;
pub use self::lease::MANAGER as LEASE_MANAGER;
use self::origin::TargetQueues;
pub use self::origin::{Flush, INLINE_LIMIT, Ranks};
use self::target::Target;
use crate::attachments::Attachments;
use crate::control::Control;
use crate::memory::{Backing, Mapping};
use crate::{Part, locked};

/// What the application's calls and the window's handler share.
pub struct ActiveMessages {
    pub endpoint: Endpoint,
    rank: u32,
    part: Part,
    /// Keeps the part alive for as long as it is served.
    pub backing: Backing,
    /// Unless the backing has one.
    own_control: Control,
    /// The window's locks, if they are in shared memory and not with the handlers.
    pub locks: Option<Mapping>,
    /// Present in a dynamic window.
    pub attachments: Option<Mutex<Attachments>>,
    lease: Mutex<Lease>,
    /// The locked instructions of a mutex would each wait for the last packet to leave this core.
    queues: BiasedLock<TargetQueues>,
    /// The one rank whose batch may be unsent, or `NOBODY` or `SEVERAL`. It changes only under the
    /// lock of `queues`, and lets a flush skip the list of queues.
    batched_for: AtomicU32,
    /// Counts the replies from all ranks, so that a waiter locks `queues` only when one has come.
    /// It changes only under that lock.
    replies: AtomicU64,
    /// Grows when a call starts and when it ends, so it is odd during one.
    call_sequence: AtomicU64,
    /// How many targets count as busy. It changes only under the lock of `queues`.
    busy_targets: AtomicU32,
    /// Whether a one-sided transfer has ever been pending, which spares other windows' flushes a look.
    has_transfers: AtomicBool,
}

impl ActiveMessages {
    #[inline(always)]
    fn queues(&self) -> BiasedGuard<'_, TargetQueues, SystemThreads> {
        // SAFETY: no function waits or makes progress while it holds this, or calls one that takes it.
        unsafe { self.queues.lock() }
    }

    pub fn start(
        comm: Comm,
        part: Part,
        backing: Backing,
        locks: Option<Mapping>,
        dynamic: bool,
    ) -> Arc<Self> {
        let am = Arc::new(Self {
            queues: BiasedLock::new(TargetQueues::new(comm.size())),
            lease: Mutex::default(),
            rank: comm.rank(),
            endpoint: Endpoint::new(comm),
            part,
            backing,
            own_control: Control::default(),
            locks,
            attachments: dynamic.then(Mutex::default),
            batched_for: AtomicU32::new(origin::NOBODY),
            replies: AtomicU64::new(0),
            call_sequence: AtomicU64::new(0),
            busy_targets: AtomicU32::new(0),
            has_transfers: AtomicBool::new(false),
        });
        // SAFETY: nobody holds it yet.
        unsafe { am.queues.favour_this_thread() };
        am.endpoint.serve_calls(am.clone());
        am.endpoint.serve(Target::new(am.clone()));
        am
    }

    /// That of this rank's part.
    #[inline]
    pub fn control(&self) -> &Control {
        self.backing.control(self.rank).unwrap_or(&self.own_control)
    }

    /// Stops serving, once no rank has anything under way.
    pub fn stop(&self) {
        self.endpoint.stop();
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
}

#[cold]
pub fn unattached(rank: u32, address: i64) -> Error {
    let message =
        format!("an access at {address:#x} lies outside the memory that rank {rank} attached");
    Error::new(ErrorClass::RmaRange, message)
}
