//! Runs futures. There is no executor thread: whoever makes progress polls the tasks that are due.

use std::pin::pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::{Locked, engine, progress, wait};
use crate::protocol::{BoxedFuture, DONE, Id, Interest, Requests, Task, Work};
use crate::{Error, ErrorClass, float};

/// A waker is just its task's id, so cloning and dropping it do nothing.
static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|id| RawWaker::new(id, &VTABLE), wake, wake, drop_nothing);

fn wake(id: *const ()) {
    engine().protocol.requests.wake(id.addr() as Id);
}

fn drop_nothing(_: *const ()) {}

#[inline]
fn waker(task: Id) -> Waker {
    // SAFETY: the table's functions are thread-safe, and never follow the pointer.
    unsafe { Waker::new(std::ptr::without_provenance(task as usize), &VTABLE) }
}

/// Polls `future` on this stack, making progress until it is ready. Inlining spares the
/// future a move, and most of its kilobytes are not yet in use.
#[inline(always)]
pub fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, waker) = (pin!(future), waker(DONE));
    // Most futures end in their first poll, and are spared a look at the count of events.
    let mut seen = None;
    float::publish();
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => {
                seen = Some(seen.map_or_else(wait::events, wait::wait_for_event));
            }
        }
    }
}

/// Adds a task, and polls it for the first time.
pub(crate) fn start_task(future: BoxedFuture, foreground: bool) -> Id {
    /// Frees the task's slot if the first poll unwinds, since nobody gets its id then.
    struct Detach(Id);

    impl Drop for Detach {
        fn drop(&mut self) {
            engine().protocol.requests.detach(self.0);
        }
    }

    float::publish();
    let task = Task { future: None, foreground, woken: false };
    let id = engine().protocol.requests.insert(Work::Task(task), 0);
    let unwinding = Detach(id);
    step(id, future);
    std::mem::forget(unwinding);
    id
}

/// Polls each task that is due, once. Also says whether any ran.
pub(super) fn run_ready(mut locked: Locked, in_foreground: bool) -> (Locked, bool) {
    let mut any = false;
    for _ in 0..locked.protocol.requests.ready_tasks() {
        if let Some((id, future)) = locked.protocol.requests.begin_poll(in_foreground) {
            drop(locked);
            if !in_foreground {
                float::adopt();
            }
            locked = step(id, future);
            any = true;
        }
    }
    (locked, any)
}

/// Polls a task outside the lock, and drops it there too, since it may hold requests.
fn step(id: Id, mut future: BoxedFuture) -> Locked {
    /// Fails the task's request if its poll unwinds, so that nobody waits for it for ever.
    struct Unwinding(Id);

    impl Drop for Unwinding {
        fn drop(&mut self) {
            let error =
                Error::new(ErrorClass::Intern, "a panic or an exception cut the operation short");
            engine().protocol.requests.complete(self.0, Err::<(), _>(error).into());
        }
    }

    let unwinding = Unwinding(id);
    let poll = future.as_mut().poll(&mut Context::from_waker(&waker(id)));
    std::mem::forget(unwinding);
    let Poll::Ready(status) = poll else {
        let mut locked = engine();
        locked.protocol.requests.end_poll(id, future);
        return locked;
    };
    drop(future);
    let mut locked = engine();
    locked.protocol.requests.complete(id, status);
    locked
}

/// Polls the request `id` on behalf of a future. Once `take` succeeds, `id` becomes `DONE`.
#[inline]
pub(crate) fn poll_request<T>(
    id: &mut Id,
    context: &mut Context<'_>,
    take: impl FnOnce(&mut Requests, Id) -> Option<T>,
) -> Poll<T> {
    let mut locked = engine();
    let requests = &mut locked.protocol.requests;
    if let Some(output) = take(requests, *id) {
        *id = DONE;
        return Poll::Ready(output);
    }
    let (slot, waker) = (requests.slot(*id), context.waker());
    slot.interest = Interest::Awaited;
    if std::ptr::eq(waker.vtable(), &VTABLE) {
        slot.waiter = waker.data().addr() as Id;
    } else {
        // Another executor makes no progress by itself, so it is kept polling.
        drop(locked);
        progress();
        waker.wake_by_ref();
    }
    Poll::Pending
}
