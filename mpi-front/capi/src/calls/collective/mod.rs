//! Collective communication. Each behaviour checks its arguments and names one operation, which
//! [`perform`] runs now, starts, or keeps for `MPI_Start`.

pub(super) mod arguments;
pub mod movement;
pub mod reduction;

use std::sync::Arc;

use muster_coll::{Collective, Ticket};

use crate::prelude::*;

/// What an operation needs while it runs.
pub(super) trait Arguments: Send + Sync + 'static {
    /// The user's code must not run on the helper thread.
    fn call_user_code(&self) -> bool {
        false
    }
}

impl Arguments for () {}
impl<A: Send + Sync + 'static, B: Send + Sync + 'static> Arguments for (A, B) {}
impl<A: Send + Sync + 'static, B: Send + Sync + 'static, C: Send + Sync + 'static> Arguments
    for (A, B, C)
{
}

/// An async function whose future may move between threads.
pub(super) trait Spawnable<'a, A: 'a>:
    Fn(Collective<'a>, &'a A) -> Self::Run + Copy + Send + Sync + 'static
{
    type Run: Future<Output = engine::Result<()>> + Send;
}

impl<'a, A: 'a, F, Run> Spawnable<'a, A> for F
where
    F: Fn(Collective<'a>, &'a A) -> Run + Copy + Send + Sync + 'static,
    Run: Future<Output = engine::Result<()>> + Send,
{
    type Run = Run;
}

#[inline(always)]
pub(super) fn perform<A: Arguments>(
    form: Form,
    comm: Obj<Communicator>,
    arguments: A,
    operation: impl for<'a> Spawnable<'a, A>,
) -> Result<()> {
    let foreground = arguments.call_user_code();
    match form {
        Form::Blocking => {
            Ok(engine::block_on(operation(Collective::blocking(&comm.engine), &arguments))?)
        }
        Form::Nonblocking(request) => {
            let ticket = Ticket::new(&comm.engine);
            let running = engine::spawn_with(foreground, || async move {
                operation(ticket.collective(), &arguments).await
            });
            request.start_direct(running, &comm);
            Ok(())
        }
        Form::Persistent(request) => {
            let kept = Arc::new((Ticket::persistent(&comm.engine)?, arguments));
            let start = move || {
                let kept = Arc::clone(&kept);
                Ok(engine::spawn_with(foreground, || async move {
                    operation(kept.0.collective(), &kept.1).await
                }))
            };
            request.start(Request::persistent(&comm, start))
        }
    }
}
