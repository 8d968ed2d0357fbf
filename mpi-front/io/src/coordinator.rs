//! The state that a file's ranks share, served by the first: the shared pointer and range locks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use muster_engine::{Comm, Plane, Request, spawn};

use crate::semaphore::Semaphore;

const SERVER: u32 = 0;
/// The locks that a rank may hold or ask for at once. The server compares a new lock with each that
/// is held, so its work would otherwise grow with the square of the pending accesses.
const LOCKS_PER_RANK: u32 = 8;
/// Replies take the tags above this one.
const CALL_TAG: i32 = 0;

const ADVANCE: u64 = 0;
const LOCK_TO_READ: u64 = 1;
const LOCK_TO_WRITE: u64 = 2;
const UNLOCK: u64 = 3;
const STOP: u64 = 4;

/// The kind of call, the tag of its reply, and two arguments.
type Call = [u64; 4];

pub(crate) struct Coordinator {
    comm: Comm,
    /// Meaningful at the server only.
    pointer: Arc<AtomicU64>,
    /// It may wrap.
    calls: AtomicU32,
    locks: Semaphore,
    server: Mutex<Option<Request>>,
}

/// A granted lock, to be given to [`Coordinator::unlock`].
#[must_use]
pub(crate) struct Grant(u64);

impl Coordinator {
    pub fn start(comm: &Comm, pointer: u64) -> Self {
        let pointer = Arc::new(AtomicU64::new(pointer));
        let server = (comm.rank() == SERVER).then(|| spawn(serve(comm.clone(), pointer.clone())));
        let locks = Semaphore::new(LOCKS_PER_RANK);
        Self { comm: comm.clone(), pointer, calls: 0.into(), locks, server: server.into() }
    }

    /// Call it once no rank has a call outstanding.
    pub async fn stop(&self) {
        let server = crate::lock(&self.server).take();
        if let Some(server) = server {
            self.call([STOP, self.fresh_tag(), 0, 0]).await;
            server.await;
        }
    }

    /// Moves the shared pointer. It has effect at the first rank, while no call is outstanding.
    pub fn set_pointer(&self, position: u64) {
        self.pointer.store(position, SeqCst);
    }

    /// Advances the shared pointer, and returns where it was.
    pub async fn advance(&self, units: u64) -> u64 {
        if self.comm.rank() == SERVER {
            return advance(&self.pointer, units);
        }
        self.call([ADVANCE, self.fresh_tag(), units, 0]).await
    }

    pub async fn lock(&self, span: Range<u64>, exclusive: bool) -> Grant {
        self.locks.acquire().await;
        let (kind, tag) = (if exclusive { LOCK_TO_WRITE } else { LOCK_TO_READ }, self.fresh_tag());
        self.call([kind, tag, span.start, span.end]).await;
        Grant(tag)
    }

    pub async fn unlock(&self, Grant(tag): Grant) {
        self.call([UNLOCK, tag, 0, 0]).await;
        self.locks.release();
    }

    fn fresh_tag(&self) -> u64 {
        u64::from(self.calls.fetch_add(1, SeqCst) % (1 << 30) + 1)
    }

    async fn call(&self, call: Call) -> u64 {
        let channel = self.comm.channel(Plane::Service);
        drop(channel.send_vec(bytemuck::bytes_of(&call).into(), SERVER, CALL_TAG));
        let (_, reply) = channel.receive_vec(Some(SERVER), Some(call[1] as i32)).await;
        bytemuck::pod_read_unaligned(&reply)
    }
}

fn advance(pointer: &AtomicU64, units: u64) -> u64 {
    let (Ok(before) | Err(before)) =
        pointer.fetch_update(SeqCst, SeqCst, |at| Some(at.saturating_add(units)));
    before
}

async fn serve(comm: Comm, pointer: Arc<AtomicU64>) {
    let channel = comm.channel(Plane::Service);
    let reply = |(rank, tag): Caller, value: u64| {
        drop(channel.send_vec(value.to_ne_bytes().into(), rank, tag))
    };
    let mut locks = Locks::default();
    loop {
        let (status, message) = channel.receive_vec(None, Some(CALL_TAG)).await;
        let Ok([kind, tag, first, second]) = bytemuck::try_pod_read_unaligned::<Call>(&message)
        else {
            return;
        };
        let caller = (status.source, tag as i32);
        match kind {
            ADVANCE => reply(caller, advance(&pointer, first)),
            LOCK_TO_READ | LOCK_TO_WRITE => {
                locks.waiting.push_back(Lock {
                    caller,
                    span: first..second,
                    exclusive: kind == LOCK_TO_WRITE,
                });
            }
            UNLOCK => {
                locks.held.retain(|lock| lock.caller != caller);
                reply(caller, 0);
            }
            _ => return reply(caller, 0),
        }
        while let Some(granted) = locks.grant() {
            reply(granted, 0);
        }
    }
}

/// A rank, and the tag on which it awaits a reply.
type Caller = (u32, i32);

struct Lock {
    caller: Caller,
    span: Range<u64>,
    exclusive: bool,
}

/// Locks are granted in order of arrival, so that no one starves.
#[derive(Default)]
struct Locks {
    held: Vec<Lock>,
    waiting: VecDeque<Lock>,
}

impl Locks {
    fn grant(&mut self) -> Option<Caller> {
        let conflict = |a: &Lock, b: &Lock| {
            (a.exclusive || b.exclusive) && a.span.start < b.span.end && b.span.start < a.span.end
        };
        let next =
            self.waiting.pop_front_if(|next| !self.held.iter().any(|held| conflict(held, next)))?;
        let caller = next.caller;
        self.held.push(next);
        Some(caller)
    }
}
