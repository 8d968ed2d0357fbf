//! Operations in progress that borrow their buffers.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use muster_engine as engine;
use muster_hook::Key;

use crate::element::{readable, writable};
use crate::hook::{Description, hooked};
use crate::job::{enter, or_abort};
use crate::{Communicator, Element, Intra, Result, Status};

/// An operation, and what tools know it by.
type Open = (engine::Request, Option<Key>);

/// Starts sends and receives on borrowed slices. See [`Communicator::scope`].
#[derive(Debug)]
pub struct Scope<'env, Kind = Intra> {
    comm: &'env Communicator<Kind>,
    open: RefCell<Vec<Option<Open>>>,
    /// Invariant, so that no shorter borrow can pass for `'env`.
    borrows: PhantomData<&'env mut &'env ()>,
}

/// A receive within a [`Scope`]. It need not be waited for.
#[derive(Debug)]
pub struct Arrival<'scope, 'env, T> {
    open: &'scope RefCell<Vec<Option<Open>>>,
    index: usize,
    buffer: NonNull<[T]>,
    borrow: PhantomData<&'env mut [T]>,
}

impl<Kind> Communicator<Kind> {
    /// Runs `code`, and then waits for every operation that it has started. If it fails, or one of
    /// them does, those that have not matched are cancelled first. A panic in it ends the job.
    ///
    /// ```
    /// # muster_mpi::run(|world| {
    /// let (mine, mut theirs) = ([world.rank()], [0]);
    /// world.scope(|scope| {
    ///     scope.receive(&mut theirs, None, 0)?;
    ///     scope.send(&mine, (world.rank() + 1) % world.size(), 0)
    /// })?;
    /// assert_eq!((theirs[0] + 1) % world.size(), world.rank());
    /// # Ok(()) });
    /// ```
    ///
    /// A buffer stays borrowed to the end of the scope, whatever becomes of its [`Arrival`]:
    ///
    /// ```compile_fail,E0506
    /// # muster_mpi::run(|world| {
    /// let mut theirs = [0];
    /// world.scope(|scope| {
    ///     std::mem::forget(scope.receive(&mut theirs, None, 0)?);
    ///     theirs[0] = 1;
    ///     Ok(())
    /// })?;
    /// # Ok(()) });
    /// ```
    ///
    /// And it must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # muster_mpi::run(|world| {
    /// world.scope(|scope| {
    ///     let mine = [world.rank()];
    ///     scope.send(&mine, 0, 0)
    /// })?;
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn scope<'env, R>(
        &'env self,
        code: impl FnOnce(&Scope<'env, Kind>) -> Result<R>,
    ) -> Result<R> {
        let scope = Scope { comm: self, open: RefCell::default(), borrows: PhantomData };
        let mut outcome = or_abort(|| code(&scope));
        _ = enter(&"scope");
        let open: Vec<_> = scope.open.take().into_iter().flatten().collect();
        hooked!("scope", Wait, Description::requests(open.iter().map(|it| it.1)), |mut step| {
            if outcome.is_err() || !end_without_failure(&open) {
                open.iter().for_each(cancel);
            }
            for (request, key) in open {
                let ended = step.completed(key, request.wait()).result();
                outcome = outcome.and_then(|value| ended.map(|_| value));
            }
            outcome
        })
    }
}

fn cancel((request, key): &Open) {
    _ = hooked!("cancel", Cancel, Description::requests([*key]), |_| {
        request.cancel();
        Result::Ok(())
    });
}

/// Waits for all of `requests`, but not once one has failed: the others may then never end.
fn end_without_failure(requests: &[Open]) -> bool {
    let mut failures = engine::Failures::default();
    requests.iter().all(|(request, _)| {
        while !failures.wait_for(request.id()) {
            if requests.iter().any(|(it, _)| it.has_failed()) {
                return false;
            }
        }
        !request.has_failed()
    })
}

impl<'env, Kind> Scope<'env, Kind> {
    /// Starts to send `data`.
    #[track_caller]
    pub fn send<T: Element>(&self, data: &'env [T], to: usize, tag: u32) -> Result<()> {
        let (channel, to, tag) = self.comm.route(&"send", to, tag)?;
        hooked!("send", Send Nonblocking, self.comm.sending(data, to, tag), |step| {
            let running = channel.send(&readable(data), to, tag, step.mode());
            self.open.borrow_mut().push(Some((running, step.key())));
            Ok(())
        })
    }

    /// Starts to receive into `buffer`.
    #[track_caller]
    pub fn receive<T: Element>(
        &self,
        buffer: &'env mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Arrival<'_, 'env, T>> {
        let (channel, from, tag) = self.comm.pattern(&"receive", from, tag)?;
        hooked!("receive", Recv Nonblocking, self.comm.receiving(buffer, from, tag), |step| {
            let mut buffer = NonNull::from(buffer);
            let mut open = self.open.borrow_mut();
            // SAFETY: it was an exclusive borrow a moment ago.
            let running = channel.receive(writable(unsafe { buffer.as_mut() }), from, tag);
            open.push(Some((running, step.key())));
            Ok(Arrival { open: &self.open, index: open.len() - 1, buffer, borrow: PhantomData })
        })
    }
}

impl<'env, T: Element> Arrival<'_, 'env, T> {
    /// Waits for the message, and gives back the part of the buffer that it has filled.
    #[track_caller]
    pub fn wait(mut self) -> Result<(&'env mut [T], Status)> {
        enter(&"wait")?;
        let (request, key) =
            self.open.borrow_mut()[self.index].take().expect("an arrival is waited for once");
        let status = hooked!("wait", Wait, Description::requests([key]), |mut step| {
            Status::new::<T>(step.completed(key, request.wait()))
        })?;
        // SAFETY: the buffer is borrowed for 'env, and the receive has let go of it.
        Ok((&mut unsafe { self.buffer.as_mut() }[..status.len], status))
    }
}
