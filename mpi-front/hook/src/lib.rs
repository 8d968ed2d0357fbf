//! The hook at the entry points, through which tools see each MPI call.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! A binding describes a call as a [`Function`] and its [`Arguments`], and passes it to [`dispatch`].
//! Each [`Tool`] then runs around it. Arguments are decoded only when a tool asks for them.

mod arguments;
mod call;
mod function;
mod site;

use std::sync::OnceLock;

pub use arguments::{
    Arguments, Block, Handle, Integer, Key, Message, Operation, Passing, Rank, Side,
};
pub use call::{Binding, Call, dispatch, dispatch_alone};
pub use function::{Form, Function, Kind};
pub use site::{Caller, Site, Source, peek};

/// Something that watches a program's calls.
pub trait Tool: Sync {
    /// Surrounds one call, on the thread that makes it. It must use [`Call::run`] once.
    fn call(&self, call: &mut Call<'_>);

    /// Lines to add to the message of an error that ends the job, in this thread's current call.
    fn explain(&self) -> String {
        String::new()
    }

    /// Runs just before the engine stops. With sessions, other ranks may have left by then.
    fn stop(&self) {}
}

static TOOLS: OnceLock<Vec<&'static dyn Tool>> = OnceLock::new();

#[inline]
fn tools() -> &'static [&'static dyn Tool] {
    TOOLS.get().map_or(&[], Vec::as_slice)
}

/// Installs the tools that are on, the first outermost, unless that has been done. The engine has
/// started. Says whether there are any: the binding must then [`dispatch`] its calls.
pub fn start<const N: usize>(choose: impl FnOnce() -> [Option<&'static dyn Tool>; N]) -> bool {
    let is_on = !TOOLS.get_or_init(|| choose().into_iter().flatten().collect()).is_empty();
    if is_on {
        muster_engine::end_job_on_death("a job that is checked or profiled needs all its ranks");
    }
    is_on
}

/// Stops the tools. The binding dispatches no more calls, and stops the engine next.
pub fn stop() {
    tools().iter().for_each(|tool| tool.stop());
}

/// What the tools add to the message of an error that ends the job.
pub fn explain() -> String {
    tools().iter().map(|tool| tool.explain()).collect()
}
