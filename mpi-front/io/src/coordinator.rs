//! The state that a file's ranks share, served by the first: the shared pointer and range locks.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use muster_engine::am::{Endpoint, Handler, Token};
use muster_engine::{Comm, Result};

use crate::semaphore::Semaphore;

const SERVER: u32 = 0;
/// The locks that a rank may hold or ask for at once. The server compares a new lock with each that
/// is held, so its work would otherwise grow with the square of the pending accesses.
const LOCKS_PER_RANK: u32 = 8;

const ADVANCE: u64 = 0;
const LOCK_TO_READ: u64 = 1;
const LOCK_TO_WRITE: u64 = 2;
const UNLOCK: u64 = 3;

/// One of the operations above, and two arguments. The reply is one word.
type Operation = [u64; 3];

pub(crate) struct Coordinator {
    shared: Arc<Shared>,
    is_server: bool,
    locks: Semaphore,
}

/// What the application's calls share with the handler.
struct Shared {
    endpoint: Endpoint,
    /// Meaningful at the server only.
    pointer: AtomicU64,
}

/// The number of a granted lock, to be given to [`Coordinator::unlock`].
#[must_use]
pub(crate) struct Grant(u64);

impl Coordinator {
    pub fn start(comm: &Comm, pointer: u64) -> Self {
        let endpoint = Endpoint::new(comm.clone());
        let shared = Arc::new(Shared { endpoint, pointer: pointer.into() });
        let is_server = comm.rank() == SERVER;
        if is_server {
            shared.endpoint.serve(Server { shared: shared.clone(), locks: Locks::default() });
        }
        Self { shared, is_server, locks: Semaphore::new(LOCKS_PER_RANK) }
    }

    /// Call it once no rank has a request outstanding.
    pub fn stop(&self) {
        self.shared.endpoint.stop();
    }

    /// Moves the shared pointer. It has effect at the first rank, while no request is outstanding.
    pub fn set_pointer(&self, position: u64) {
        self.shared.pointer.store(position, SeqCst);
    }

    /// Advances the shared pointer, and returns where it was.
    pub async fn advance(&self, units: u64) -> Result<u64> {
        if self.is_server {
            return self
                .shared
                .endpoint
                .channel()
                .check_open()
                .map(|()| self.shared.advance(units));
        }
        self.request([ADVANCE, units, 0]).await
    }

    pub async fn lock(&self, span: Range<u64>, exclusive: bool) -> Result<Grant> {
        self.locks.acquire().await;
        let kind = if exclusive { LOCK_TO_WRITE } else { LOCK_TO_READ };
        self.request([kind, span.start, span.end])
            .await
            .map(Grant)
            .inspect_err(|_| self.locks.release())
    }

    pub async fn unlock(&self, Grant(number): Grant) -> Result<()> {
        let unlocked = self.request([UNLOCK, number, 0]).await;
        self.locks.release();
        unlocked.map(drop)
    }

    async fn request(&self, operation: Operation) -> Result<u64> {
        let reply = self.shared.endpoint.request(SERVER, bytemuck::bytes_of(&operation)).await?;
        Ok(bytemuck::pod_read_unaligned(&reply))
    }
}

impl Shared {
    fn advance(&self, units: u64) -> u64 {
        let (Ok(before) | Err(before)) =
            self.pointer.fetch_update(SeqCst, SeqCst, |at| Some(at.saturating_add(units)));
        before
    }
}

struct Server {
    shared: Arc<Shared>,
    locks: Locks,
}

impl Handler for Server {
    async fn handle(&mut self, from: u32, message: &mut Vec<u8>) {
        if self.execute(from, message).is_none() {
            muster_engine::abort(1, &format!("rank {from} of a file sent a malformed request"));
        }
    }
}

impl Server {
    fn execute(&mut self, from: u32, request: &[u8]) -> Option<()> {
        let Self { shared, locks } = self;
        let reply = |token, value: u64| shared.endpoint.reply(token, value.to_ne_bytes().into());
        let (token, operation) = Token::split(from, request)?;
        match bytemuck::try_pod_read_unaligned::<Operation>(operation).ok()? {
            [ADVANCE, units, _] => reply(token, shared.advance(units)),
            [kind @ (LOCK_TO_READ | LOCK_TO_WRITE), start, end] => {
                let lock = Lock { span: start..end, exclusive: kind == LOCK_TO_WRITE };
                locks.waiting.push_back((token, lock));
            }
            [UNLOCK, number, _] => {
                locks.held.retain(|&(held, _)| held != number);
                reply(token, 0);
            }
            _ => return None,
        }
        while let Some((token, number)) = locks.grant() {
            reply(token, number);
        }
        Some(())
    }
}

struct Lock {
    span: Range<u64>,
    exclusive: bool,
}

/// Locks are granted in order of arrival, so that no one starves.
#[derive(Default)]
struct Locks {
    held: Vec<(u64, Lock)>,
    waiting: VecDeque<(Token, Lock)>,
    granted: u64,
}

impl Locks {
    /// Grants the first waiting lock, if it conflicts with none that is held, and numbers it.
    fn grant(&mut self) -> Option<(Token, u64)> {
        let conflict = |a: &Lock, b: &Lock| {
            (a.exclusive || b.exclusive) && a.span.start < b.span.end && b.span.start < a.span.end
        };
        let (token, next) = self
            .waiting
            .pop_front_if(|(_, next)| !self.held.iter().any(|(_, held)| conflict(held, next)))?;
        self.granted += 1;
        self.held.push((self.granted, next));
        Some((token, self.granted))
    }
}
