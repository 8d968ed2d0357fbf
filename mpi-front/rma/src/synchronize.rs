//! Opening and closing epochs.

use std::sync::atomic::{Ordering, fence};

use muster_coll::Collective;
use muster_engine::{Buffer, Error, ErrorClass, Group, Mode, Plane, Request, Result, progress};

use crate::am::{Flush, Ranks};
use crate::epoch::{Assertions, Lock, Members, Permit, out_of_order};
use crate::tag;
use crate::window::{Mechanism, Signals, Window};

/// On a shared-memory window, one flush in this many also serves messages, unless the node is oversubscribed.
const PROGRESS_INTERVAL: u32 = 256;

fn not_posted() -> Error {
    out_of_order("MPI_Win_post has not been called")
}

#[cold]
fn stranger(rank: u32) -> Error {
    Error::new(ErrorClass::Group, format!("rank {rank} of group is not in the window"))
}

impl Window {
    /// Completes every operation since the last fence, and opens the next epoch. Collective.
    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        self.check_members()?;
        self.expect_unexposed()?;
        self.epochs.fence(assertions)?;
        let settled = self.flush_queues(Ranks::All, Flush::Remotely);
        Collective::blocking(&self.comm).barrier_now().inspect_err(|_| _ = self.check_members())?;
        settled
    }

    /// Lets the ranks of `origins` access this one, until [`wait`](Self::wait).
    pub fn post(&self, origins: &Group, assertions: Assertions) -> Result<()> {
        self.check_members()?;
        self.expect_unexposed()?;
        let origins = self.ranks_of(origins)?;
        fence(Ordering::SeqCst);
        if !assertions.no_check {
            self.signal(&origins, tag::POST);
        }
        self.exposure.open(self.expect_signals(&origins, tag::COMPLETE));
        Ok(())
    }

    /// Opens an epoch on `targets`, once they have posted.
    pub fn start(&self, targets: &Group, assertions: Assertions) -> Result<()> {
        self.check_members()?;
        let targets = self.ranks_of(targets)?;
        self.epochs.start(Members::from_slice(&targets))?;
        if !assertions.no_check {
            let channel = self.comm.channel(Plane::Service);
            for &rank in &targets {
                channel.receive_blocking(&Buffer::empty(), Some(rank), Some(tag::POST));
            }
        }
        self.check_members()
    }

    /// Closes the epoch that [`start`](Self::start) opened.
    pub fn complete(&self) -> Result<()> {
        let targets = self.epochs.complete().map_err(|error| self.explain(error))?;
        let signal = || self.signal(&targets, tag::COMPLETE);
        if let (Mechanism::ActiveMessages(am), &[target]) = (&self.mechanism, &targets[..])
            && am.try_flush_ahead_of(target, signal)
        {
            return am.endpoint.check_members();
        }
        let settled = self.flush_queues(Ranks::All, Flush::Remotely);
        signal();
        settled
    }

    /// Waits until the origins of [`post`](Self::post) have completed.
    pub fn wait(&self) -> Result<()> {
        let awaited = self.exposure.close().ok_or_else(not_posted);
        let ended = awaited.map(|signals| signals.into_iter().for_each(|signal| _ = signal.wait()));
        self.check_members().and(ended)
    }

    /// Like [`wait`](Self::wait), but says false where that would block.
    pub fn test(&self) -> Result<bool> {
        progress();
        let ended = self.end_exposure();
        self.check_members().and(ended)
    }

    fn end_exposure(&self) -> Result<bool> {
        let mut awaited = self.exposure.close().ok_or_else(not_posted)?;
        while awaited.last().is_some_and(Request::is_complete) {
            awaited.pop();
        }
        let has_ended = awaited.is_empty();
        if !has_ended {
            self.exposure.open(awaited);
        }
        Ok(has_ended)
    }

    /// After a death, a program cannot know which epochs are open.
    #[cold]
    pub(crate) fn explain(&self, error: Error) -> Error {
        self.check_members().err().unwrap_or(error)
    }

    #[inline(always)]
    fn ranks_of(&self, group: &Group) -> Result<Members> {
        let mut ranks = Members::new();
        for rank in 0..group.size() {
            ranks.push(self.group().rank_of(group.peer(rank)).ok_or_else(|| stranger(rank))?);
        }
        Ok(ranks)
    }

    /// Does not wait for the sends: without eager credit, each ends only once it is matched.
    fn signal(&self, ranks: &[u32], tag: i32) {
        let channel = self.comm.channel(Plane::Service);
        for &rank in ranks {
            drop(channel.send(&Buffer::empty(), rank, tag, Mode::Standard));
        }
    }

    #[inline(always)]
    fn expect_signals(&self, ranks: &[u32], tag: i32) -> Signals {
        let (channel, mut signals) = (self.comm.channel(Plane::Service), Signals::new());
        for &rank in ranks {
            signals.push(channel.receive(Buffer::empty(), Some(rank), Some(tag)));
        }
        signals
    }

    /// Opens a passive-target epoch on `rank`. Locks are taken in the order of the calls.
    pub fn lock(&self, lock: Lock, rank: u32, assertions: Assertions) -> Result<()> {
        self.part(rank)?;
        let permit = Permit::passive(lock, assertions);
        self.epochs.lock(rank, permit).map_err(|error| self.explain(error))?;
        if let Some(lock) = permit.lock() {
            self.acquire(lock, rank);
        }
        self.sync();
        self.check_members()
    }

    /// Completes the operations on `rank`, and closes its epoch.
    pub fn unlock(&self, rank: u32) -> Result<()> {
        self.part(rank)?;
        let Some(lock) = self.epochs.unlock(rank).map_err(|error| self.explain(error))?.lock()
        else {
            return self.flush_queues(Ranks::One(rank), Flush::Remotely);
        };
        match &self.mechanism {
            Mechanism::SharedMemory(_) => {
                self.release(lock, rank);
                self.flush_queues(Ranks::One(rank), Flush::Remotely)
            }
            Mechanism::ActiveMessages(am) if am.locks.is_some() => {
                let flushed = self.flush_queues(Ranks::One(rank), Flush::Remotely);
                self.release(lock, rank);
                flushed
            }
            Mechanism::ActiveMessages(am) => {
                self.release(lock, rank);
                self.check_members().and(am.take_refusal(Ranks::One(rank)))
            }
        }
    }

    /// Opens a shared passive-target epoch on every rank.
    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        let permit = if assertions.no_check { Permit::Unchecked } else { Permit::All };
        self.epochs.lock_all(permit).map_err(|error| self.explain(error))?;
        if permit == Permit::All {
            self.acquire_all();
        }
        self.sync();
        self.check_members()
    }

    /// Completes every operation, and closes the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        let permit = self.epochs.unlock_all().map_err(|error| self.explain(error))?;
        let settled = self.flush_queues(Ranks::All, Flush::Remotely);
        if permit == Permit::All {
            self.release_all();
        }
        settled
    }

    /// Completes the operations on `rank`, at the origin and at the target.
    #[inline(always)]
    pub fn flush(&self, rank: u32) -> Result<()> {
        self.part(rank)?;
        self.epochs.expect_passive()?;
        self.flush_as(Ranks::One(rank), || {
            self.lock_at_target(self.epochs.permit(rank)).map_or(Flush::Remotely, Flush::Holding)
        })
    }

    /// Completes every operation, at the origin and at the target.
    pub fn flush_all(&self) -> Result<()> {
        self.epochs.expect_passive()?;
        self.flush_queues(Ranks::All, Flush::Remotely)
    }

    /// Waits until the operations on `rank` need their buffers no more.
    #[inline]
    pub fn flush_local(&self, rank: u32) -> Result<()> {
        self.part(rank)?;
        self.epochs.expect_passive()?;
        self.flush_queues(Ranks::One(rank), Flush::Locally)
    }

    /// Waits until no operation needs its buffers any more.
    pub fn flush_local_all(&self) -> Result<()> {
        self.epochs.expect_passive()?;
        self.flush_queues(Ranks::All, Flush::Locally)
    }

    /// Orders this process's loads and stores against other ranks' accesses.
    #[inline]
    pub fn sync(&self) {
        fence(Ordering::SeqCst);
        self.stay_responsive();
    }

    #[inline]
    fn flush_queues(&self, ranks: Ranks, how: Flush) -> Result<()> {
        self.flush_as(ranks, || how)
    }

    /// `how` is lazy, because a shared-memory window has no use for it.
    #[inline(always)]
    fn flush_as(&self, ranks: Ranks, how: impl FnOnce() -> Flush) -> Result<()> {
        match &self.mechanism {
            Mechanism::SharedMemory(_) => {
                self.sync();
                self.comm.check_members()
            }
            Mechanism::ActiveMessages(am) => am.flush(ranks, how()),
        }
    }

    /// Programs wait for each other by flushing in a loop. That must starve neither this rank's
    /// messages nor the rank that it waits for.
    #[inline]
    pub(crate) fn stay_responsive(&self) {
        match self.quiet_calls.load(Ordering::Relaxed) {
            0 => self.respond(),
            left => self.quiet_calls.store(left - 1, Ordering::Relaxed),
        }
    }

    #[cold]
    fn respond(&self) {
        match &self.mechanism {
            Mechanism::ActiveMessages(am) => am.dispatch_all(),
            Mechanism::SharedMemory(_) if muster_engine::is_oversubscribed() => {}
            Mechanism::SharedMemory(_) => {
                self.quiet_calls.store(PROGRESS_INTERVAL - 1, Ordering::Relaxed)
            }
        }
        progress();
    }
}
