//! The shared-memory slots of a communicator's ranks on one node, and waiting on them.

use std::ops::Range;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use muster_rte::cpus::{self, Part};
use muster_transport::shm::{self, Awaited, Readers};
use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::protocol::DONE;
use crate::{
    Buffer, Channel, Comm, Error, ErrorClass, Plane, Request, Result, float, process, progress,
};

/// On an oversubscribed node, how long the last rank of one core waits for the other cores before
/// it yields all the same. They need a context switch for each of their ranks.
const OVERSUBSCRIBED_SPIN_TIME: Duration = Duration::from_micros(25);
/// Looks at the slots between looks at the clock.
const OVERSUBSCRIBED_SPINS: u32 = 128;
/// Yields before the engine takes over the wait, which would make each turn a fifth longer.
const OVERSUBSCRIBED_TURNS: u32 = 3;
/// With a core for each rank, looks before the engine takes over the wait: about a microsecond.
const SPINS: u32 = 2048;
/// A nonblocking call looks for about as long as suspending and resuming it would take.
const NONBLOCKING_SPINS: u32 = 512;

/// What stands for "none" among the numbers of slots.
const NO_SLOTS: u32 = u32::MAX;

/// The socket and the last-level cache that this process is bound to, each 0 if it is not.
pub fn socket_and_cache() -> [u32; 2] {
    static FOUND: OnceLock<[u32; 2]> = OnceLock::new();
    let number = |part| cpus::confined_to(part).map_or(0, |number| number + 1);
    *FOUND.get_or_init(|| [Part::Package, Part::Cache(3)].map(number))
}

/// Slots for some ranks of a communicator that share memory. Members are numbered from 0.
pub struct SlotGroup {
    slots: SpinMutex<shm::SlotGroup<'static>>,
    /// Each member's rank, for reports.
    ranks: Vec<u32>,
    is_oversubscribed: bool,
}

impl SlotGroup {
    /// Takes slots for a group of `members`, and gives a number to tell them all, even if there are none.
    pub fn claim(members: u32) -> u32 {
        process::node().claim_slots(members).unwrap_or(NO_SLOTS)
    }

    /// The group of these `ranks` of a communicator, of which the caller is number `own`. There is none if a
    /// member had no slots to spare.
    ///
    /// # Safety
    /// `numbers` are what the members [claimed](Self::claim) for this group, and each comes here once.
    pub unsafe fn join(ranks: Vec<u32>, own: u32, numbers: &[u32]) -> Option<Self> {
        let node = process::node();
        if numbers.contains(&NO_SLOTS) {
            for &number in numbers.iter().filter(|&&number| number != NO_SLOTS) {
                // SAFETY: the caller vouches for it.
                unsafe { node.leave_slots(number) };
            }
            return None;
        }
        Some(Self {
            // SAFETY: as above.
            slots: SpinMutex::new(unsafe { shm::SlotGroup::new(node, numbers, own) }),
            ranks,
            is_oversubscribed: process::is_oversubscribed(),
        })
    }

    /// Begins a call with this `tag` on the communicator's collective `channel`. One that `is_blocking` waits inside its polls.
    #[inline(always)]
    pub fn begin<'a>(
        &'a self,
        channel: Channel<'a>,
        tag: i32,
        is_blocking: bool,
    ) -> Result<SlotCall<'a>> {
        let slots = self.slots.try_lock().ok_or_else(two_at_once)?;
        Ok(SlotCall {
            group: self,
            comm: channel.comm(),
            slots,
            tag: tag as u32,
            is_blocking,
            wait: Request::done(),
        })
    }
}

#[cold]
fn two_at_once() -> Error {
    Error::new(ErrorClass::Other, "another thread is in a collective call on this communicator")
}

/// One call's use of a [`SlotGroup`], in the steps that [`shm::SlotGroup`] describes.
pub struct SlotCall<'a> {
    group: &'a SlotGroup,
    comm: &'a Comm,
    slots: SpinMutexGuard<'a, shm::SlotGroup<'static>>,
    tag: u32,
    is_blocking: bool,
    wait: Request,
}

impl SlotCall<'_> {
    /// The number of the current step.
    #[inline(always)]
    pub fn step(&self) -> u64 {
        self.slots.step()
    }

    /// Room for this step's `len` bytes, which stays the caller's until it publishes them.
    #[inline(always)]
    pub fn poll_reserve(&mut self, context: &mut Context<'_>, len: usize) -> Poll<Result<*mut u8>> {
        loop {
            if self.wait.0 != DONE {
                ready!(self.poll_wait(context))?;
            }
            match self.slots.reserve(len) {
                Ok(room) => return Poll::Ready(Ok(room.as_mut_ptr())),
                Err(missing) => self.wait_for(missing)?,
            }
        }
    }

    #[inline(never)]
    fn poll_wait(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.wait).poll(context).map(|status| status.result().map(drop))
    }

    /// Copies `data` to just as much of the reserved room.
    #[inline(always)]
    pub fn fill(&mut self, data: &Buffer, room: &mut [u8]) {
        self.slots.fill(&data.fragment(0, room.len()), room);
    }

    /// Publishes the reserved bytes, a part of `total`. After a failure they may be wrong, so it does not.
    #[inline(always)]
    pub fn publish(&mut self, total: u64, readers: Readers) {
        if !self.comm.are_collectives_closed() {
            self.slots.publish(self.tag, total, readers);
        }
    }

    /// Removes the leading `writers` that have published in this step, until none is left.
    #[inline(always)]
    pub fn poll_published(
        &mut self,
        context: &mut Context<'_>,
        writers: &mut &[u32],
    ) -> Poll<Result<()>> {
        if self.is_blocking {
            // Some calls come without `block_on`, and here its cost is hidden by the wait.
            float::publish();
        }
        if self.wait.0 == DONE && !self.group.is_oversubscribed {
            // Most waits are over sooner than the engine could be set up for them.
            let spins = if self.is_blocking { SPINS } else { NONBLOCKING_SPINS };
            if self.slots.skip_published(self.tag, writers, spins).is_ok() {
                return Poll::Ready(Ok(()));
            }
        }
        self.poll_published_slowly(context, writers)
    }

    #[inline(never)]
    fn poll_published_slowly(
        &mut self,
        context: &mut Context<'_>,
        writers: &mut &[u32],
    ) -> Poll<Result<()>> {
        if self.is_blocking && self.group.is_oversubscribed && self.take_turns(writers) {
            return Poll::Ready(Ok(()));
        }
        loop {
            ready!(self.poll_wait(context))?;
            match self.slots.skip_published(self.tag, writers, 0) {
                Ok(()) => return Poll::Ready(Ok(())),
                Err(missing) => self.wait_for(missing)?,
            }
        }
    }

    /// The start of a wait on an oversubscribed node, where a step costs each rank at most one turn
    /// on its core, and the last of each core none. True if all `writers` have published.
    #[inline(always)]
    fn take_turns(&self, writers: &mut &[u32]) -> bool {
        if !self.slots.holds_up(self.tag, writers) {
            let mut start = None;
            while self.slots.skip_published(self.tag, writers, OVERSUBSCRIBED_SPINS).is_err()
                && start.get_or_insert_with(Instant::now).elapsed() < OVERSUBSCRIBED_SPIN_TIME
            {
            }
        }
        for _ in 0..OVERSUBSCRIBED_TURNS {
            if self.slots.skip_published(self.tag, writers, 0).is_ok() {
                return true;
            }
            progress::end_turn();
        }
        false
    }

    #[inline(never)]
    fn wait_for(&mut self, (member, awaited): (u32, Awaited<'static>)) -> Result<()> {
        let (channel, rank) =
            (self.comm.channel(Plane::Collective), self.group.ranks[member as usize]);
        let (pattern, mut engine) = (channel.pattern(Some(rank), None), progress::engine());
        if let Err(error) = channel.check_source(&mut engine.protocol, Some(rank)) {
            return if awaited.has_come() { Ok(()) } else { Err(error) };
        }
        let id = progress::start_slot_wait(&mut engine, awaited, pattern);
        if self.is_blocking {
            return progress::wait_for_slot(engine, id, pattern).result().map(drop);
        }
        drop(engine);
        self.wait = Request(id);
        Ok(())
    }

    /// The total and the bytes that `writer` has published in this step.
    ///
    /// # Safety
    /// As for [`shm::SlotGroup::read`].
    #[inline(always)]
    pub unsafe fn read(&self, writer: u32) -> (u64, &[u8]) {
        // SAFETY: the caller vouches for it.
        unsafe { self.slots.read(writer) }
    }

    /// Frees the slots that this member has read.
    #[inline(always)]
    pub fn next_step(&mut self) {
        self.slots.advance(false);
    }

    /// # Safety
    /// As for [`shm::SlotGroup::all_reached`].
    #[inline(always)]
    pub unsafe fn all_reached(&mut self, members: Range<u32>, step: u64) {
        // SAFETY: the caller vouches for it.
        unsafe { self.slots.all_reached(members, step) };
    }
}

impl Drop for SlotCall<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.slots.advance(true);
    }
}
