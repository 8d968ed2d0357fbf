//! The operations, as the bindings call them.

mod boxed;
mod movement;
mod reduction;

use muster_engine::{Comm, Error, ErrorClass, FloatMode, Result, block_on};

use crate::algorithms::{self, Vectors};
use crate::sequence::Kind;
use crate::state::{CommState, NodeSlots};
use crate::step::{Call, Step};
use crate::team::Team;
use crate::ticket::Ticket;

/// Where a rooted operation's data comes from, or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank: on an intercommunicator, of the other group.
    Rank(u32),
    /// On an intercommunicator, the caller.
    Here,
    /// On an intercommunicator, another member of the caller's group.
    Elsewhere,
}

impl From<u32> for Root {
    fn from(rank: u32) -> Self {
        Self::Rank(rank)
    }
}

impl Root {
    /// On an intracommunicator, where it has been checked to be a rank.
    #[inline]
    fn rank(self) -> u32 {
        if let Self::Rank(rank) = self { rank } else { 0 }
    }
}

/// One collective call, which may run any number of steps one after another.
///
/// A buffer given as `None` is in place, or is not significant on this rank.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    call: Call<'a>,
    ticket: Option<&'a Ticket>,
}

#[inline]
fn required<T>(buffer: Option<T>) -> Result<T> {
    buffer.ok_or_else(|| {
        Error::new(ErrorClass::Buffer, "this rank needs a buffer that is not in place")
    })
}

/// Keeps a future's kilobytes out of the caller's frame.
#[inline(never)]
fn block_on_made<F: Future>(make: impl FnOnce() -> F) -> F::Output {
    block_on(make())
}

impl<'a> Collective<'a> {
    /// Takes the next place in `comm`'s sequence of blocking collective calls.
    #[inline(always)]
    pub fn new(comm: &'a Comm) -> Self {
        let call = Call::new(comm, 0);
        let own = if comm.is_inter() { CommState::of(comm) } else { call.state };
        Self { call: Call { tag: own.sequences.next_blocking(), ..call }, ticket: None }
    }

    /// As [`new`](Self::new), for a caller that only waits for the result: its steps may wait
    /// inside `poll`, and use the slots of the blocking calls. All ranks must choose alike.
    #[inline(always)]
    pub fn blocking(comm: &'a Comm) -> Self {
        Self { call: Call { is_blocking: true, ..Self::new(comm).call }, ticket: None }
    }

    #[inline]
    pub(crate) fn with_ticket(ticket: &'a Ticket) -> Self {
        let float_mode = Some(FloatMode::current());
        Self {
            call: Call { float_mode, ..Call::new(&ticket.comm, ticket.tag) },
            ticket: Some(ticket),
        }
    }

    /// The communicator.
    #[inline]
    pub fn comm(self) -> &'a Comm {
        self.call.comm
    }

    /// The same call, within the caller's own group.
    pub(crate) fn local(self) -> Self {
        Self { call: Call { comm: self.comm().local(), ..self.call }, ..self }
    }

    /// The node's slots for a step, if there are any or it is time to set them up.
    #[inline(always)]
    fn slots(&self, kind: Kind) -> impl Future<Output = Result<Option<&'a NodeSlots>>> {
        #[inline(always)]
        async move {
            let Call { comm, state, is_blocking, .. } = self.call;
            comm.check_sound()?;
            let slots = match self.ticket {
                Some(ticket) => {
                    ticket.wait_for_turn(state.may_have_slots).await;
                    ticket.slots(state)
                }
                None if is_blocking => &state.blocking_slots,
                None => return Ok(None),
            };
            if slots.get().is_none() && state.may_have_slots && slots.is_due(kind) {
                self.set_up(slots).await?;
            }
            Ok(slots.get())
        }
    }

    /// Runs a blocking barrier or allreduce on one node at once, if it can.
    #[inline(always)]
    fn try_blocking(&self, kind: Kind, vectors: Vectors<'_>) -> Option<Result<()>> {
        let Call { comm, state, is_blocking, .. } = self.call;
        let is_one_node = state.placement.is_none() && !comm.is_inter();
        (is_blocking && is_one_node && comm.check_sound().is_ok()).then_some(())?;
        let common = self.call.common(comm, kind, Some(state.blocking_slots.get()?));
        let team = Team::new(&common, comm.rank(), comm.size(), None);
        Some(algorithms::try_blocking(&team, vectors)?.and_then(|()| team.outcome()))
    }

    /// In the root's group of an intercommunicator only the root takes part, so it counts no call.
    #[inline(always)]
    fn rooted_slots(
        &self,
        kind: Kind,
        root: Root,
    ) -> impl Future<Output = Result<Option<&'a NodeSlots>>> {
        #[inline(always)]
        async move {
            if let Root::Rank(_) = self.checked(root)? {
                return self.slots(kind).await;
            }
            self.no_slots().await
        }
    }

    #[inline(always)]
    fn step(&self, kind: Kind, slots: Option<&'a NodeSlots>) -> Step<'a> {
        self.call.step(kind, slots)
    }

    /// As [`slots`](Self::slots), for a step that never uses them.
    #[inline(always)]
    fn no_slots(&self) -> impl Future<Output = Result<Option<&'a NodeSlots>>> {
        #[inline(always)]
        async move {
            self.comm().check_sound()?;
            if let Some(ticket) = self.ticket {
                ticket.wait_for_turn(false).await;
            }
            Ok(None)
        }
    }

    #[inline]
    fn checked(self, root: Root) -> Result<Root> {
        let count = self.comm().target_count();
        match root {
            Root::Rank(rank) if rank < count => Ok(root),
            Root::Here | Root::Elsewhere if self.comm().is_inter() => Ok(root),
            Root::Rank(rank) => Err(Error::new(
                ErrorClass::Root,
                format!("root is {rank}, but must be below {count}"),
            )),
            _ => Err(Error::new(ErrorClass::Root, "the root must be a rank")),
        }
    }

    #[inline]
    pub(crate) fn intra_only(self) -> Result<()> {
        if self.comm().is_inter() {
            return Err(Error::new(
                ErrorClass::Comm,
                "this call is not defined on an intercommunicator",
            ));
        }
        Ok(())
    }
}
