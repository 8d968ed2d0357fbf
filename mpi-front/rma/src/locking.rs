//! Taking the locks of passive-target epochs, fairly and in the program's order.
//!
//! The locks have two levels. `MPI_Win_lock_all` shares the window's lock, and takes no other. A
//! shared lock is only its part's. An exclusive lock is its part's, with an intent hold on the
//! window's. So `MPI_Win_lock_all` is one step, which cannot deadlock with any order of other locks.
//!
//! The dead may hold locks. So after a death every wait ends, with or without its lock, and no lock is
//! released any more. The caller then reports the death.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use muster_engine::{poll_for_ranks, poll_until};
use muster_shm_core::{FairLock, LockMode, Ticket, Turn};

use crate::Lock;
use crate::am::{ActiveMessages, LEASE_MANAGER};
use crate::window::{Locks, Route, Window};

/// How long an exclusive locker first keeps one of its two locks while it waits for the other.
const FIRST_BACK_OFF: Duration = Duration::from_millis(100);

/// The locked epochs of this process, on all windows.
static OPEN_EPOCHS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The shared lock that this thread has deferred to its epoch's first operation.
    static DEFERRED: Cell<Option<(Weak<ActiveMessages>, u32)>> = const { Cell::new(None) };
}

/// The clock of lock tickets.
pub fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// What a lock covers.
#[derive(Clone, Copy)]
enum Scope {
    Window,
    Part(u32),
}

/// A request that has not been granted yet.
enum Pending<'a> {
    Ticket(&'a FairLock, Ticket),
    Lease(&'a ActiveMessages),
    Reply(&'a ActiveMessages, u32, u64),
}

/// Counts an epoch, and says whether it is the only one. If not, earlier locks are taken first.
fn open_epoch() -> bool {
    let is_only = OPEN_EPOCHS.fetch_add(1, Relaxed) == 0;
    if !is_only
        && let Ok(Some((window, rank))) = DEFERRED.try_with(Cell::take)
        && let Some(window) = window.upgrade()
    {
        window.take_deferred_lock(rank);
    }
    is_only
}

impl Window {
    /// Waits for the lock on `rank`. A process's only lock, if shared and reached by messages, can
    /// go with the first operation instead: that saves a round trip, and keeps the order.
    pub(crate) fn acquire(&self, lock: Lock, rank: u32) {
        let is_only = open_epoch();
        match (lock, self.locks()) {
            (Lock::Exclusive, _) => self.acquire_exclusive(rank),
            (Lock::Shared, Locks::Handlers(am))
                if is_only
                    && matches!(self.route(rank), Route::Remote(_))
                    && DEFERRED.try_with(|it| it.set(Some((Arc::downgrade(am), rank)))).is_ok() =>
            {
                am.defer_lock(rank);
            }
            (Lock::Shared, _) => {
                self.wait_for(self.request_lock(Scope::Part(rank), LockMode::Shared))
            }
        }
    }

    /// Takes the part's lock and the intent lock. Holding one while waiting for the other blocks
    /// ranks that conflict with no open epoch, which could deadlock. So after a timeout it releases
    /// the one that it holds, and retries in the opposite order.
    fn acquire_exclusive(&self, rank: u32) {
        let mut held = (Scope::Window, LockMode::Intent);
        let mut wanted = (Scope::Part(rank), LockMode::Exclusive);
        let mut timeout = FIRST_BACK_OFF;
        self.wait_for(self.request_lock(held.0, held.1));
        while let Some(mut pending) = self.request_lock(wanted.0, wanted.1) {
            if pending.wait(self, Some(now() + timeout)) || self.is_broken() {
                break;
            }
            self.release_lock(held.0);
            pending.wait(self, None);
            (held, wanted, timeout) = (wanted, held, timeout * 2);
        }
        self.intents.fetch_add(1, Relaxed);
    }

    pub(crate) fn acquire_all(&self) {
        open_epoch();
        self.wait_for(self.request_lock(Scope::Window, LockMode::Shared));
    }

    /// Ends what [`acquire`](Self::acquire) began. A lock at a handler completes the
    /// operations on `rank` too.
    pub(crate) fn release(&self, lock: Lock, rank: u32) {
        self.release_lock(Scope::Part(rank));
        if lock == Lock::Exclusive {
            self.intents.fetch_sub(1, Relaxed);
            self.release_lock(Scope::Window);
        }
        OPEN_EPOCHS.fetch_sub(1, Relaxed);
    }

    /// Ends what [`acquire_all`](Self::acquire_all) began. The operations are complete.
    pub(crate) fn release_all(&self) {
        self.release_lock(Scope::Window);
        OPEN_EPOCHS.fetch_sub(1, Relaxed);
    }

    #[inline(always)]
    fn is_broken(&self) -> bool {
        self.comm.check_members().is_err()
    }

    fn wait_for(&self, pending: Option<Pending<'_>>) {
        if let Some(mut pending) = pending {
            pending.wait(self, None);
        }
    }

    /// `None` if the lock is granted at once.
    fn request_lock(&self, scope: Scope, mode: LockMode) -> Option<Pending<'_>> {
        match (self.locks(), scope) {
            (Locks::SharedMemory(mapping), Scope::Part(rank)) => {
                enqueue(&mapping.controls()[rank as usize].lock, mode)
            }
            (Locks::SharedMemory(mapping), Scope::Window) => {
                let lock = mapping.window_lock();
                // The queue is waiting for this process's other exclusive locks.
                let is_nested = mode == LockMode::Intent && self.intents.load(Relaxed) > 0;
                if is_nested && lock.try_lock_unfairly(mode) { None } else { enqueue(lock, mode) }
            }
            (Locks::Handlers(am), Scope::Part(rank)) => {
                let lock = if mode == LockMode::Shared { Lock::Shared } else { Lock::Exclusive };
                Some(Pending::Reply(am, rank, am.request_lock(rank, lock)))
            }
            (Locks::Handlers(am), Scope::Window) => {
                (!am.use_lease(mode)).then_some(Pending::Lease(am))
            }
        }
    }

    fn release_lock(&self, scope: Scope) {
        if self.is_broken() {
            return;
        }
        match (self.locks(), scope) {
            (Locks::SharedMemory(mapping), Scope::Part(rank)) => {
                mapping.controls()[rank as usize].lock.unlock();
            }
            (Locks::SharedMemory(mapping), Scope::Window) => mapping.window_lock().unlock(),
            (Locks::Handlers(am), Scope::Part(rank)) => am.unlock(rank),
            (Locks::Handlers(am), Scope::Window) => am.leave_lease(),
        }
    }
}

impl From<Lock> for LockMode {
    fn from(lock: Lock) -> Self {
        match lock {
            Lock::Shared => Self::Shared,
            Lock::Exclusive => Self::Exclusive,
        }
    }
}

fn enqueue(lock: &FairLock, mode: LockMode) -> Option<Pending<'_>> {
    (!lock.try_lock(mode)).then(|| Pending::Ticket(lock, lock.enqueue(mode, now())))
}

impl Pending<'_> {
    /// False if the deadline comes first. Only a wait that no timeout can end may be reported as
    /// part of a deadlock.
    fn wait(&mut self, window: &Window, deadline: Option<Duration>) -> bool {
        let is_late = || deadline.is_some_and(|deadline| now() >= deadline) || window.is_broken();
        let by_message = |am: &ActiveMessages, rank, is_granted: &dyn Fn() -> bool| {
            match deadline {
                Some(_) => am.endpoint.poll_until(rank, || is_granted() || is_late()),
                None => _ = am.endpoint.wait_until(rank, is_granted),
            }
            is_granted()
        };
        match self {
            Self::Lease(am) => by_message(am, LEASE_MANAGER, &|| am.has_lease()),
            Self::Reply(am, rank, reply) => by_message(am, *rank, &|| am.has_reply(*rank, *reply)),
            Self::Ticket(lock, ticket) => {
                let mut turn = lock.poll(ticket, now());
                while turn != Turn::Granted && !is_late() {
                    // Each step of the queue starts a new wait, whose naps are short again.
                    let before = (turn, ticket.place());
                    let changes = || {
                        turn = lock.poll(ticket, now());
                        (turn, ticket.place()) != before || is_late()
                    };
                    match (before.0, deadline) {
                        (Turn::Blocked, None) => poll_for_ranks(changes),
                        _ => poll_until(changes),
                    }
                }
                turn == Turn::Granted
            }
        }
    }
}
