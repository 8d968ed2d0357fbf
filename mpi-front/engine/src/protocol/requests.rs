//! The table of operations in progress.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;

use muster_matching::Envelope;
use muster_transport::Peer;

use super::exchange::Exchange;
use super::receive::{Inflow, Receive, Target};
use super::remote::Step;
use super::send::Outflow;
use crate::{Buffer, Status};

/// An index into the table.
pub(crate) type Id = u32;

/// Stands for every operation that finished at once, and for "no task".
pub(crate) const DONE: Id = 0;

pub(crate) type BoxedFuture = Pin<Box<dyn Future<Output = Status> + Send>>;

pub(crate) struct Requests {
    /// Not a `Slab`, which would copy a whole slot where a few fields are written here.
    slots: Vec<Slot>,
    /// The head of the list of vacant slots, which ends at [`DONE`].
    first_vacant: Id,
    /// Counts whatever might end a wait: completions, arrivals and wakes.
    pub(crate) events: u64,
    /// Counts the operations that have ended with an error.
    pub(crate) failures: u64,
    /// The number of operations that hold a slot.
    live: usize,
    /// Tasks that are due a poll.
    ready: VecDeque<Id>,
    /// What the next flush must do, because it needs the wire.
    pub(super) steps: Vec<Step>,
}

pub(crate) struct Slot {
    pub(crate) work: Work,
    pub(crate) label: u32,
    /// The task, exchange or watch to tell at completion. In a vacant slot, the next vacant one.
    pub(crate) waiter: Id,
    pub(crate) interest: Interest,
}

/// Whether the request is awaited, merely held, or freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    Held,
    Awaited,
    Detached,
}

#[repr(u8)]
pub(crate) enum Work {
    Vacant,
    Posted(Receive),
    /// A receive whose target is with the message that it matched.
    Matched,
    Receiving(Inflow),
    Sending(Outflow),
    /// A call, with the memory for its answer, and who is to give that.
    Calling(Buffer, Peer),
    Task(Task),
    Exchange(Exchange),
    /// The operations that have told it of their end.
    Watch(Vec<Id>),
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

impl Slot {
    const VACANT: Self =
        Self { work: Work::Vacant, label: 0, waiter: DONE, interest: Interest::Held };

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        matches!(self.work, Work::Vacant)
    }

    #[inline(never)]
    fn clear(&mut self) {
        self.work = Work::Manual;
    }

    /// Replaces work that is known to own nothing, which saves every message the drop glue.
    #[inline(always)]
    fn overwrite(&mut self, work: Work) {
        mem::forget(mem::replace(&mut self.work, work));
    }
}

impl Requests {
    pub(super) fn new() -> Self {
        let done = Slot { work: Work::Done(Status::EMPTY), ..Slot::VACANT };
        Self {
            slots: vec![done],
            first_vacant: DONE,
            events: 0,
            failures: 0,
            live: 0,
            ready: VecDeque::new(),
            steps: Vec::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, work: Work, label: u32) -> Id {
        self.insert_with(|| work, label)
    }

    /// Calls `make` last, so that the work is built in its slot and not copied there.
    #[inline(always)]
    pub(super) fn insert_with(&mut self, make: impl FnOnce() -> Work, label: u32) -> Id {
        if self.first_vacant == DONE {
            self.grow();
        }
        self.live += 1;
        let id = self.first_vacant;
        let slot = &mut self.slots[id as usize];
        self.first_vacant = mem::replace(&mut slot.waiter, DONE);
        (slot.label, slot.interest) = (label, Interest::Held);
        slot.overwrite(make());
        id
    }

    #[cold]
    fn grow(&mut self) {
        self.first_vacant = self.slots.len() as Id;
        self.slots.push(Slot::VACANT);
    }

    /// Frees a slot whose work owns nothing.
    #[inline(always)]
    fn vacate(&mut self, id: Id) {
        self.live -= 1;
        let slot = &mut self.slots[id as usize];
        slot.overwrite(Work::Vacant);
        slot.waiter = mem::replace(&mut self.first_vacant, id);
    }

    fn remove(&mut self, id: Id) -> Work {
        let work = mem::replace(&mut self.slot(id).work, Work::Vacant);
        self.vacate(id);
        work
    }

    #[inline(always)]
    pub(crate) fn slot(&mut self, id: Id) -> &mut Slot {
        &mut self.slots[id as usize]
    }

    #[inline(always)]
    pub(crate) fn is_held(&self, id: Id) -> bool {
        let slot = self.slots.get(id as usize);
        slot.is_some_and(|slot| !slot.is_vacant() && slot.interest != Interest::Detached)
    }

    #[inline(always)]
    pub(crate) fn is_pending(&self, id: Id) -> bool {
        self.is_held(id) && self.status(id).is_none()
    }

    /// Has a pending operation tell `to` of its end, and no longer `from`. False if it has ended.
    pub(crate) fn redirect(&mut self, id: Id, from: Id, to: Id) -> bool {
        let is_pending = self.is_pending(id);
        if is_pending && (from == DONE || self.slot(id).waiter == from) {
            self.slot(id).waiter = to;
        }
        is_pending
    }

    pub(super) fn await_for(&mut self, id: Id, waiter: Id) {
        let slot = self.slot(id);
        (slot.waiter, slot.interest) = (waiter, Interest::Awaited);
    }

    /// What a watch has been told since the last look, if anything.
    pub(crate) fn take_ended(&mut self, watch: Id) -> Option<Vec<Id>> {
        let Work::Watch(ended) = self.work(watch)? else { return None };
        (!ended.is_empty()).then(|| mem::take(ended))
    }

    /// The work at an id that may be stale, or come from a peer.
    #[inline(always)]
    pub(super) fn work(&mut self, id: Id) -> Option<&mut Work> {
        self.slots.get_mut(id as usize).map(|slot| &mut slot.work)
    }

    /// Takes the target of a receive that has just matched.
    pub(super) fn unpost(&mut self, id: Id) -> Option<Target> {
        match mem::replace(&mut self.slot(id).work, Work::Matched) {
            Work::Posted(receive) => Some(receive.target),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn complete(&mut self, id: Id, status: Status) {
        self.finish(id, Work::Done(status));
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, id: Id, outcome: Work) {
        self.note_failure(&outcome);
        // Inlined, this writes only the fields of the outcome, and not the hundred bytes of any work.
        self.slot(id).clear();
        self.slot(id).overwrite(outcome);
        self.announce(id);
    }

    /// Adds an operation that has ended already.
    #[inline(always)]
    pub(crate) fn insert_ended(&mut self, outcome: Work, label: u32) -> Id {
        self.note_failure(&outcome);
        self.insert(outcome, label)
    }

    #[inline(always)]
    fn note_failure(&mut self, outcome: &Work) {
        self.failures += u64::from(matches!(outcome, Work::Done(Status { error: Some(_), .. })));
    }

    /// Completes a receive whose buffer is one run that holds the message. False for any other.
    #[inline(always)]
    pub(super) fn fill_run(&mut self, id: Id, envelope: Envelope, payload: &[u8]) -> bool {
        let bytes = payload.len() as u64;
        let slot = self.slot(id);
        match &slot.work {
            Work::Posted(Receive { target: Target::Copy(buffer), .. })
                if buffer.as_run().is_some() && bytes <= buffer.len() =>
            {
                buffer.write(0, payload);
            }
            _ => return false,
        }
        let Envelope { source, tag, .. } = envelope;
        slot.overwrite(Work::Done(Status { source, tag, bytes, cancelled: false, error: None }));
        self.announce(id);
        true
    }

    /// Completes a call. `None` if `id` is no call, or expects an answer of another length.
    #[inline(always)]
    pub(super) fn answer(&mut self, id: Id, answer: &[u8]) -> Option<()> {
        let slot = self.slots.get_mut(id as usize)?;
        let Work::Calling(buffer, _) = &mut slot.work else { return None };
        (buffer.len() == answer.len() as u64).then(|| buffer.write(0, answer))?;
        drop(mem::replace(buffer, Buffer::empty()));
        slot.overwrite(const { Work::Done(Status::EMPTY) });
        self.announce(id);
        Some(())
    }

    /// Notifies the task, exchange or watch that waits for an operation which has ended.
    #[inline(always)]
    fn announce(&mut self, id: Id) {
        self.events += 1;
        let Slot { waiter, interest, .. } = *self.slot(id);
        if interest == Interest::Detached {
            self.discard(id);
        } else if waiter != DONE {
            self.tell(waiter, id);
        }
    }

    #[inline(never)]
    fn tell(&mut self, waiter: Id, ended: Id) {
        match self.work(waiter) {
            Some(Work::Exchange(_)) => self.advance_exchange(waiter),
            Some(Work::Watch(list)) => {
                list.push(ended);
                let task = self.slot(waiter).waiter;
                self.wake(task);
            }
            _ => self.wake(waiter),
        }
    }

    #[inline(always)]
    pub(crate) fn status(&self, id: Id) -> Option<&Status> {
        match &self.slots[id as usize].work {
            Work::Done(status) | Work::Collected(status, _) => Some(status),
            _ => None,
        }
    }

    /// Frees the slot of a finished operation, and gives its status.
    #[inline(always)]
    pub(crate) fn take(&mut self, id: Id) -> Option<Status> {
        let Work::Done(status) = self.work(id)? else { return None };
        // Field by field: a wider load would stall on the stores that have just written them.
        let status = Status { error: status.error.take(), ..*status };
        self.vacate(id);
        Some(status)
    }

    /// Frees the slot of an operation that has succeeded, if `accepts` its label.
    #[inline(always)]
    pub(crate) fn free_if_succeeded(&mut self, id: Id, accepts: impl FnOnce(u32) -> bool) -> bool {
        let Some(Slot { work: Work::Done(Status { error: None, .. }), label, .. }) =
            self.slots.get(id as usize)
        else {
            return false;
        };
        accepts(*label).then(|| self.vacate(id)).is_some()
    }

    /// As [`take`](Self::take), for a receive that collects its message.
    pub(crate) fn take_collected(&mut self, id: Id) -> Option<(Status, Vec<u8>)> {
        self.status(id)?;
        match self.remove(id) {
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
    pub(crate) fn discard(&mut self, id: Id) {
        self.remove(id);
    }

    /// Schedules a task. A stale id at worst causes one needless poll.
    pub(crate) fn wake(&mut self, id: Id) {
        self.events += 1;
        if let Some(Work::Task(task)) = self.work(id)
            && !mem::replace(&mut task.woken, true)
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
        self.slots.iter().filter(|slot| !slot.is_vacant())
    }

    /// The operations whose work `picks` picks.
    pub(super) fn ids(&self, picks: impl Fn(&Work) -> bool) -> Vec<Id> {
        (0..).zip(&self.slots).filter(|(_, slot)| picks(&slot.work)).map(|(id, _)| id).collect()
    }

    /// The number of operations that hold a slot.
    pub(super) fn count(&self) -> usize {
        self.live
    }
}
