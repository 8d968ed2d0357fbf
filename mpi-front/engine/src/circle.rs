//! Rounds in which all ranks of a communicator write to shared memory and read each other's.

use std::time::{Duration, Instant};

use muster_transport::shm::{self, Post};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::{Comm, Error, ErrorClass, Plane, Result, process, progress};

/// On an oversubscribed node, how long the last rank of one core waits for the other cores before it
/// yields all the same. They need a context switch for each of their ranks.
const OVERSUBSCRIBED_SPIN_TIME: Duration = Duration::from_micros(25);
/// Looks at the posts between looks at the clock.
const OVERSUBSCRIBED_SPINS: u32 = 32;

/// What stands for "none" among desk numbers.
const NO_DESK: u32 = u32::MAX;

/// The ranks of an intra-communicator, with a desk each in their node's segment.
pub struct Circle {
    members: SpinMutex<shm::Circle<'static>>,
    context: u32,
    oversubscribed: bool,
}

impl Circle {
    /// Whether the ranks of `comm` could form one. They all get the same answer.
    pub fn is_possible(comm: &Comm) -> bool {
        !comm.is_inter() && comm.size() > 1 && comm.group().peers().all(process::shares_memory)
    }

    /// Forms the circle of `comm`, unless one of its ranks has no desk to spare.
    ///
    /// # Safety
    /// All ranks call this together, and `all_gather` gives what each has passed to it.
    pub unsafe fn form(
        comm: &Comm,
        all_gather: impl FnOnce(u32) -> Result<Vec<u32>>,
    ) -> Result<Option<Self>> {
        let node = process::node();
        let desks = all_gather(node.claim_desk(comm.size()).unwrap_or(NO_DESK))?;
        if desks.contains(&NO_DESK) {
            for desk in desks.into_iter().filter(|&desk| desk != NO_DESK) {
                // SAFETY: it was claimed for these ranks, each of which comes here once.
                unsafe { node.leave_desk(desk) };
            }
            return Ok(None);
        }
        // SAFETY: as above.
        let members = unsafe { shm::Circle::new(node, &desks, comm.rank() as usize) };
        Ok(Some(Self {
            members: SpinMutex::new(members),
            context: comm.own_context() + Plane::Collective as u32,
            oversubscribed: process::is_oversubscribed(),
        }))
    }

    /// Begins the collective call with this `tag`.
    #[inline]
    pub fn meet(&self, tag: i32) -> Result<Meeting<'_>> {
        let members = self.members.try_lock().ok_or_else(two_at_once)?;
        Ok(Meeting { circle: self, members, topic: tag as u32 })
    }
}

#[cold]
fn two_at_once() -> Error {
    Error::new(ErrorClass::Other, "another thread is in a collective call on this communicator")
}

/// One collective call's use of a [`Circle`].
pub struct Meeting<'a> {
    circle: &'a Circle,
    members: SpinMutexGuard<'a, shm::Circle<'static>>,
    topic: u32,
}

impl Meeting<'_> {
    /// Posts `len` bytes of a `total`, which `fill` writes. [`close`](Self::close) must follow.
    #[inline(always)]
    pub fn post(&mut self, total: u64, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.members.post(self.topic, total, len, fill);
    }

    /// Makes progress until every rank has posted.
    #[inline]
    pub fn close(&mut self) {
        if self.circle.oversubscribed {
            self.spin_unless_in_the_way();
        }
        while let Some(post) = self.members.awaited() {
            progress::wait_for_post(post, self.circle.context);
        }
        self.members.wake_sleepers();
    }

    /// Lets a round cost each rank at most one turn on its core, and the last of each core none.
    #[inline(never)]
    fn spin_unless_in_the_way(&mut self) {
        if self.members.holds_up_a_member() {
            return;
        }
        let mut start = None;
        while (0..OVERSUBSCRIBED_SPINS).all(|_| self.members.awaited().is_some())
            && start.get_or_insert_with(Instant::now).elapsed() < OVERSUBSCRIBED_SPIN_TIME
        {}
    }

    /// What `rank` has posted in the round that has just closed.
    #[inline(always)]
    pub fn read(&self, rank: u32) -> Post<'_> {
        self.members.read(rank)
    }
}
