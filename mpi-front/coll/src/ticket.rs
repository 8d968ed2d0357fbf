//! The place that a nonblocking or persistent collective has among its communicator's calls.

use std::future::poll_fn;
use std::task::Waker;

use muster_engine::{Comm, Error, ErrorClass, Result, block_on};
use muster_reduce::Op;

use crate::Collective;
use crate::sequence::{Sequences, common_free_run};
use crate::state::{CommState, LazySlots};

/// The tag of one nonblocking call or persistent operation, which is free again once this is dropped.
pub struct Ticket {
    pub(crate) comm: Comm,
    pub(crate) tag: i32,
    number: Number,
    /// No nonblocking call was running when this one began.
    is_first: bool,
}

enum Number {
    Nonblocking(u64),
    /// Ranks may start these in different orders, so each has slots of its own.
    Persistent(u32, LazySlots),
}

#[inline]
fn sequences(comm: &Comm) -> &Sequences {
    &CommState::of(comm).sequences
}

impl Ticket {
    /// Takes the next place among the nonblocking calls.
    #[inline]
    pub fn new(comm: &Comm) -> Self {
        let mut calls = sequences(comm).nonblocking.lock();
        let (is_first, (number, tag)) = (calls.is_empty(), calls.begin());
        Self { comm: comm.clone(), tag, number: Number::Nonblocking(number), is_first }
    }

    /// Takes a place for an operation that will run many times. Once in 2^25 calls, this waits
    /// for the other ranks, as the standard allows.
    pub fn persistent(comm: &Comm) -> Result<Self> {
        let numbers = &sequences(comm).persistent;
        if numbers.lock().free_everywhere.is_empty() {
            let agreement = Self::new(comm);
            let run = common_free_run(|first| {
                let own = numbers.lock().free_run(first);
                let mut ends = [i64::from(own.start), -i64::from(own.end)];
                block_on(agreement.collective().all_reduce_both_groups(&mut ends, Op::Max))
                    .map(|()| ends[0] as u32..-ends[1] as u32)
            })?;
            numbers.lock().free_everywhere = run;
        }
        let (number, tag) = numbers.lock().begin().ok_or_else(|| {
            Error::new(ErrorClass::Other, "the communicator has too many persistent collectives")
        })?;
        Ok(Self {
            comm: comm.clone(),
            tag,
            number: Number::Persistent(number, LazySlots::default()),
            is_first: false,
        })
    }

    /// The call that runs in this place.
    #[inline]
    pub fn collective(&self) -> Collective<'_> {
        Collective::with_ticket(self)
    }

    /// Waits until no other call has the tag. Nonblocking calls take turns at their slots, so one
    /// that `uses_slots` waits for all before it.
    #[inline(always)]
    pub(crate) fn wait_for_turn(&self, uses_slots: bool) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if let Number::Nonblocking(number) = self.number
                && !self.is_first
            {
                let calls = &sequences(&self.comm).nonblocking;
                poll_fn(|context| calls.lock().poll_turn(number, uses_slots, context)).await;
            }
        }
    }

    #[inline]
    pub(crate) fn slots<'a>(&'a self, state: &'a CommState) -> &'a LazySlots {
        match &self.number {
            Number::Nonblocking(_) => &state.nonblocking_slots,
            Number::Persistent(_, slots) => slots,
        }
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        match self.number {
            Number::Nonblocking(number) => {
                let due = sequences(&self.comm).nonblocking.lock().end(number);
                due.into_iter().for_each(Waker::wake);
            }
            Number::Persistent(number, _) => sequences(&self.comm).persistent.lock().end(number),
        }
    }
}
