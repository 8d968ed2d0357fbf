//! Operations in progress that own their buffers.

use std::fmt;
use std::mem::{self, ManuallyDrop};

use muster_engine as engine;
use muster_hook::Key;

use crate::Result;
use crate::hook::{Description, Step, hooked};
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
    /// What tools know it by.
    key: Option<Key>,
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
        step: Step<'_>,
        running: engine::Request,
        finish: impl FnOnce(engine::Status) -> Result<T> + Send + 'static,
    ) -> Self {
        Self {
            running,
            key: step.key(),
            finish: Some(ManuallyDrop::new(Box::new(finish))),
            cancel_on_drop: false,
        }
    }

    pub(crate) fn cancellable(
        step: Step<'_>,
        running: engine::Request,
        finish: impl FnOnce(engine::Status) -> Result<T> + Send + 'static,
    ) -> Self {
        let mut request = Self::new(step, running, finish);
        request.cancel_on_drop = true;
        request
    }

    /// `outcome` owns the heap memory that the operation uses.
    pub(crate) fn holding(step: Step<'_>, running: engine::Request, outcome: T) -> Self
    where
        T: Send,
    {
        Self::new(step, running, |status| status.result().map(|_| outcome))
    }

    /// As [`holding`](Self::holding), for an operation that also reads `input`.
    pub(crate) fn keeping(step: Step<'_>, running: engine::Request, outcome: T, input: T) -> Self
    where
        T: Send,
    {
        Self::new(step, running, |status| {
            drop(input);
            status.result().map(|_| outcome)
        })
    }

    fn take(&mut self) -> Option<(engine::Request, ManuallyDrop<Finish<T>>)> {
        self.finish
            .take()
            .map(|finish| (mem::replace(&mut self.running, engine::Request::done()), finish))
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[track_caller]
    pub fn is_complete(&self) -> bool {
        if enter(&"is_complete").is_err() {
            return true;
        }
        let is_complete = hooked!("is_complete", Other, Description::default(), |_| {
            engine::progress();
            Result::Ok(self.running.is_complete())
        });
        is_complete.unwrap_or(true)
    }

    /// Waits for the outcome.
    #[track_caller]
    pub fn wait(mut self) -> Result<T> {
        enter(&"wait")?;
        let (running, finish) = self.take().expect("a request is waited for once");
        let key = self.key;
        let status = hooked!("wait", Wait, Description::requests([key]), |mut step| {
            Result::Ok(step.completed(key, running.wait()))
        })?;
        ManuallyDrop::into_inner(finish)(status)
    }

    /// Waits until one of `requests` has ended, and removes it. Returns where it was and its
    /// outcome, or `None` if there are none.
    #[track_caller]
    pub fn wait_any(requests: &mut Vec<Self>) -> Result<Option<(usize, T)>> {
        enter(&"wait_any")?;
        let all = &requests[..];
        let ended = hooked!(
            "wait_any",
            Waitsome,
            Description::requests(all.iter().map(|it| it.key)),
            |mut step| {
                let find = || all.iter().position(|request| request.running.is_complete());
                let mut ended = find();
                while ended.is_none() && !all.is_empty() {
                    engine::wait_for_any(&Vec::from_iter(all.iter().map(|it| it.running.id())));
                    ended = find();
                }
                let status = ended.and_then(|index| all[index].running.status());
                Result::Ok(
                    ended
                        .zip(status)
                        .map(|(index, it)| (index, step.completed(all[index].key, it))),
                )
            }
        )?;
        let Some((index, status)) = ended else { return Ok(None) };
        let (_, finish) = requests.remove(index).take().expect("a request is waited for once");
        Ok(Some((index, ManuallyDrop::into_inner(finish)(status)?)))
    }
}

impl<T: 'static> Drop for Request<T> {
    fn drop(&mut self) {
        let Some((running, finish)) = self.take() else { return };
        if enter(&"drop").is_err() {
            return mem::forget(running);
        }
        _ = hooked!("drop", RequestFree, Description::requests([self.key]), |_| Result::Ok(()));
        if self.cancel_on_drop {
            running.cancel();
        }
        drop(engine::spawn(async move {
            running.await;
            drop(ManuallyDrop::into_inner(finish));
        }));
    }
}
