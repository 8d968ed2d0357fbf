//! Operations in progress that own their buffers.

use std::fmt;
use std::mem::{self, ManuallyDrop};

use muster_engine as engine;

use crate::Result;
use crate::job::enter;

/// Owns the operation's memory, and turns it into the outcome.
type Finish<T> = Box<dyn FnOnce(engine::Status) -> Result<T> + Send>;

/// An operation in progress, which yields a `T`.
///
/// It owns its buffers until it ends. Dropping it lets it end in the background, and forgetting it
/// only leaks them. To lend a slice instead, see [`Communicator::scope`](crate::Communicator::scope).
///
/// ```
/// # muster_mpi::run(|world| {
/// let data = vec![1, 2, 3];
/// let request = world.start_broadcast(data, 0)?;
/// let data = request.wait()?;
/// assert_eq!(data[0], 1);
/// # Ok(()) });
/// ```
/// ```compile_fail,E0382
/// # muster_mpi::run(|world| {
/// let data = vec![1, 2, 3];
/// let request = world.start_broadcast(data, 0)?;
/// std::mem::forget(request);
/// assert_eq!(data[0], 1);
/// # Ok(()) });
/// ```
#[must_use = "only the request can tell when the operation has ended"]
pub struct Request<T: 'static> {
    running: engine::Request,
    /// Never dropped while the operation runs.
    finish: Option<ManuallyDrop<Finish<T>>>,
    cancel_on_drop: bool,
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Request").finish_non_exhaustive()
    }
}

impl<T: 'static> Request<T> {
    pub(crate) fn new(
        running: engine::Request,
        finish: impl FnOnce(engine::Status) -> Result<T> + Send + 'static,
    ) -> Self {
        Self { running, finish: Some(ManuallyDrop::new(Box::new(finish))), cancel_on_drop: false }
    }

    pub(crate) fn cancellable(
        running: engine::Request,
        finish: impl FnOnce(engine::Status) -> Result<T> + Send + 'static,
    ) -> Self {
        let mut request = Self::new(running, finish);
        request.cancel_on_drop = true;
        request
    }

    /// `outcome` owns the heap memory that the operation uses.
    pub(crate) fn holding(running: engine::Request, outcome: T) -> Self
    where
        T: Send,
    {
        Self::new(running, |status| status.result().map(|_| outcome))
    }

    fn take(&mut self) -> Option<(engine::Request, ManuallyDrop<Finish<T>>)> {
        self.finish
            .take()
            .map(|finish| (mem::replace(&mut self.running, engine::Request::done()), finish))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        enter(&"is_complete").map(|()| engine::progress()).is_err() || self.running.is_complete()
    }

    /// Waits for the outcome.
    pub fn wait(mut self) -> Result<T> {
        enter(&"wait")?;
        let (running, finish) = self.take().expect("a request is waited for once");
        let status = running.wait();
        ManuallyDrop::into_inner(finish)(status)
    }

    /// Waits until one of `requests` has ended, and removes it. Returns where it was and its
    /// outcome, or `None` if there are none.
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<Option<(usize, T)>> {
        enter(&"wait_any")?;
        let find = |all: &[Self]| all.iter().position(|request| request.running.is_complete());
        let mut ended = find(requests);
        while ended.is_none() && !requests.is_empty() {
            engine::wait_for_any(&Vec::from_iter(requests.iter().map(|it| it.running.id())));
            ended = find(requests);
        }
        ended.map(|index| Ok((index, requests.remove(index).wait()?))).transpose()
    }
}

impl<T: 'static> Drop for Request<T> {
    fn drop(&mut self) {
        let Some((running, finish)) = self.take() else { return };
        if enter(&"drop").is_err() {
            return mem::forget(running);
        }
        if self.cancel_on_drop {
            running.cancel();
        }
        drop(engine::spawn(async move {
            running.await;
            drop(ManuallyDrop::into_inner(finish));
        }));
    }
}
