//! Waiting on many requests, at a cost that does not grow with their number at each event.

use std::task::{self, Poll};

use crate::progress::{self, engine};
use crate::protocol::{DONE, Id, Work};
use crate::{Request, RequestId, wait_until};

/// A completion queue: it collects those of some requests that have ended.
#[derive(Debug)]
pub struct Watch(Id);

impl Default for Watch {
    fn default() -> Self {
        Self(engine().protocol.requests.insert(Work::Watch(Vec::new()), 0))
    }
}

impl Watch {
    /// Adds a request, which nothing else may await. False if it has ended already.
    pub fn add(&self, request: &Request) -> bool {
        engine().protocol.requests.redirect(request.0, DONE, self.0)
    }

    /// The requests that have ended since the last look. Makes no progress.
    pub fn take_ended(&self) -> Vec<RequestId> {
        let ended = engine().protocol.requests.take_ended(self.0);
        ended.into_iter().flatten().map(RequestId).collect()
    }

    /// As [`take_ended`](Self::take_ended), but wakes the latest task to ask once there are some.
    pub fn poll_ended(&self, context: &mut task::Context<'_>) -> Poll<Vec<RequestId>> {
        progress::poll_request(&mut { self.0 }, context, |requests, id| requests.take_ended(id))
            .map(|ended| ended.into_iter().map(RequestId).collect())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        engine().protocol.requests.discard(self.0);
    }
}

/// Makes progress until one of `requests` has ended or is interrupted, unless there are none.
pub fn wait_for_any(requests: &[RequestId]) {
    let watch = Watch::default();
    let redirect = |from, to| {
        let table = &mut engine().protocol.requests;
        requests.iter().filter(|request| table.redirect(request.0, from, to)).count()
    };
    if !requests.is_empty() && redirect(DONE, watch.0) == requests.len() {
        wait_until(|| {
            let protocol = &mut engine().protocol;
            protocol.requests.take_ended(watch.0).is_some()
                || !protocol.losses.unacknowledged.is_empty()
                    && requests.iter().any(|request| protocol.is_interrupted(request.0))
        });
    }
    redirect(watch.0, DONE);
}

/// Lets a call that waits for many requests in turn notice that a later one has failed.
#[derive(Debug, Default)]
pub struct Failures {
    seen: u64,
}

impl Failures {
    /// Whether some operation has failed that this has not told of.
    pub fn are_new(&mut self) -> bool {
        let count = engine().protocol.requests.failures;
        std::mem::replace(&mut self.seen, count) != count
    }

    /// Makes progress until `request` has ended, or some other operation has failed that this has
    /// not told of. True in the first case.
    pub fn wait_for(&mut self, RequestId(id): RequestId) -> bool {
        progress::wait_for_request_or_failure(id, &mut self.seen)
    }
}
