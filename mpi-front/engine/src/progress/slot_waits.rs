//! Waits for what another rank does in its slots, which no packet announces.

use muster_matching::Pattern;
use muster_transport::shm::Awaited;

use super::{Engine, Locked, Subject, wait};
use crate::protocol::{Id, Requests, Work};
use crate::{Error, Status};

pub(crate) struct SlotWait {
    pub(crate) awaited: Awaited<'static>,
    /// For reports: the communicator, and the rank that is waited for.
    pub(crate) pattern: Pattern,
    request: Id,
}

/// Those of this process's threads and tasks.
#[derive(Default)]
pub(crate) struct SlotWaits(Vec<SlotWait>);

impl SlotWaits {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &SlotWait> {
        self.0.iter()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ends each wait that is not over with the error that `judge` has for it, if any.
    pub(crate) fn fail(
        &mut self,
        requests: &mut Requests,
        mut judge: impl FnMut(Pattern) -> Option<Error>,
    ) {
        self.0.retain(|wait| {
            let error = judge(wait.pattern).filter(|_| !wait.awaited.has_come());
            error.map(|error| requests.complete(wait.request, Status::failed(error))).is_none()
        });
    }

    /// Completes the waits that are over. True if there were any.
    #[inline(always)]
    pub(super) fn poll(&mut self, requests: &mut Requests) -> bool {
        !self.is_empty() && self.poll_each(requests)
    }

    #[inline(never)]
    fn poll_each(&mut self, requests: &mut Requests) -> bool {
        let Some(index) = self.0.iter().position(|it| it.awaited.has_come()) else { return false };
        requests.complete(self.0.swap_remove(index).request, Status::EMPTY);
        true
    }
}

/// A request that completes once `awaited` has come.
#[inline]
pub(crate) fn start_slot_wait(
    engine: &mut Engine,
    awaited: Awaited<'static>,
    pattern: Pattern,
) -> Id {
    let requests = &mut engine.protocol.requests;
    let request = requests.insert(Work::Manual, 0);
    // A thread that sleeps already must ask for this wake-up too.
    requests.events += 1;
    engine.slot_waits.0.push(SlotWait { awaited, pattern, request });
    request
}

/// Makes progress until that request has ended.
pub(crate) fn wait_for_slot(locked: Locked, id: Id, pattern: Pattern) -> Status {
    wait::wait(locked, Subject::Message(pattern), |engine| engine.protocol.requests.take(id))
}
