//! The table of operations in progress.

use std::collections::VecDeque;
use std::pin::Pin;

use slab::Slab;

use super::receive::{Inflow, Receive, Target};
use super::send::Outflow;
use crate::Status;

/// A place in the table.
pub(crate) type Id = u32;

/// Stands for every operation that finished at once, and for "no task".
pub(crate) const DONE: Id = 0;

pub(crate) type BoxedFuture = Pin<Box<dyn Future<Output = Status> + Send>>;

pub(crate) struct Requests {
    slots: Slab<Slot>,
    /// Counts whatever might end a wait: completions, arrivals and wakes.
    pub(crate) events: u64,
    /// Tasks that are due a poll.
    ready: VecDeque<Id>,
}

pub(crate) struct Slot {
    pub(crate) work: Work,
    pub(crate) label: u32,
    /// The task to wake at completion.
    pub(crate) waiter: Id,
    pub(crate) interest: Interest,
}

/// How much the holder of the request cares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    Held,
    Awaited,
    Detached,
}

pub(crate) enum Work {
    Posted(Receive),
    /// A receive whose target is with the message that it matched.
    Matched,
    Receiving(Inflow),
    Sending(Outflow),
    Task(Task),
    /// Completed from outside the protocol.
    Manual,
    Done(Status),
    /// Done, with the message that it received.
    Collected(Status, Vec<u8>),
}

pub(crate) struct Task {
    /// Absent while some thread polls it.
    pub(crate) future: Option<BoxedFuture>,
    /// It calls user code, which expects to be on one of the user's threads.
    pub(crate) foreground: bool,
    pub(crate) woken: bool,
}

impl Requests {
    pub(super) fn new() -> Self {
        let mut requests = Self { slots: Slab::new(), events: 0, ready: VecDeque::new() };
        requests.insert(Work::Done(Status::EMPTY), 0);
        requests
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, work: Work, label: u32) -> Id {
        self.slots.insert(Slot { work, label, waiter: DONE, interest: Interest::Held }) as Id
    }

    #[inline(always)]
    pub(crate) fn slot(&mut self, id: Id) -> &mut Slot {
        &mut self.slots[id as usize]
    }

    #[inline(always)]
    pub(crate) fn is_held(&self, id: Id) -> bool {
        self.slots.get(id as usize).is_some_and(|slot| slot.interest != Interest::Detached)
    }

    /// The work at an id that may be stale, or come from a peer.
    #[inline(always)]
    pub(super) fn work(&mut self, id: Id) -> Option<&mut Work> {
        self.slots.get_mut(id as usize).map(|slot| &mut slot.work)
    }

    /// Takes the target of a receive that has just matched.
    pub(super) fn unpost(&mut self, id: Id) -> Option<Target> {
        match std::mem::replace(&mut self.slot(id).work, Work::Matched) {
            Work::Posted(receive) => Some(receive.target),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn complete(&mut self, id: Id, status: Status) {
        self.settle(id, Work::Done(status));
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, id: Id, outcome: Work) {
        self.events += 1;
        let slot = self.slot(id);
        slot.work = outcome;
        let waiter = slot.waiter;
        if slot.interest == Interest::Detached {
            self.discard(id);
        } else if waiter != DONE {
            self.wake(waiter);
        }
    }

    #[inline(always)]
    pub(crate) fn status(&self, id: Id) -> Option<&Status> {
        match &self.slots[id as usize].work {
            Work::Done(status) | Work::Collected(status, _) => Some(status),
            _ => None,
        }
    }

    /// Frees the place of a finished operation, and gives its status.
    #[inline(always)]
    pub(crate) fn take(&mut self, id: Id) -> Option<Status> {
        let Work::Done(status) = &mut self.slot(id).work else { return None };
        let status = std::mem::replace(status, Status::EMPTY);
        // What is left owns nothing, and looking through it again would cost on every message.
        std::mem::forget(self.slots.try_remove(id as usize));
        Some(status)
    }

    /// As [`take`](Self::take), for a receive that collects its message.
    pub(crate) fn take_collected(&mut self, id: Id) -> Option<(Status, Vec<u8>)> {
        self.status(id)?;
        match self.slots.remove(id as usize).work {
            Work::Collected(status, bytes) => Some((status, bytes)),
            Work::Done(status) => Some((status, Vec::new())),
            _ => None,
        }
    }

    /// Lets the operation finish unobserved.
    pub(crate) fn detach(&mut self, id: Id) {
        match self.status(id) {
            Some(_) => self.discard(id),
            None => self.slot(id).interest = Interest::Detached,
        }
    }

    #[inline(never)]
    fn discard(&mut self, id: Id) {
        self.slots.remove(id as usize);
    }

    /// Schedules a task. A stale id at worst causes one needless poll.
    pub(crate) fn wake(&mut self, id: Id) {
        self.events += 1;
        if let Some(Work::Task(task)) = self.work(id)
            && !std::mem::replace(&mut task.woken, true)
            && task.future.is_some()
        {
            self.ready.push_back(id);
        }
    }

    #[inline(always)]
    pub(crate) fn ready_tasks(&self) -> usize {
        self.ready.len()
    }

    /// Lends out the next ready task, or sends it to the back if this thread may not poll it.
    pub(crate) fn begin_poll(&mut self, in_foreground: bool) -> Option<(Id, BoxedFuture)> {
        let id = self.ready.pop_front()?;
        let Work::Task(task) = &mut self.slot(id).work else { return None };
        if task.foreground && !in_foreground {
            self.ready.push_back(id);
            return None;
        }
        task.woken = false;
        Some((id, task.future.take()?))
    }

    /// Takes back a task that is still pending.
    pub(crate) fn end_poll(&mut self, id: Id, future: BoxedFuture) {
        self.events += 1;
        if let Work::Task(task) = &mut self.slot(id).work {
            task.future = Some(future);
            if task.woken {
                self.ready.push_back(id);
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().map(|(_, slot)| slot)
    }

    /// The number of operations that hold a place.
    pub(super) fn count(&self) -> usize {
        self.slots.len() - 1
    }
}
