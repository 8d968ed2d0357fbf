//! The stacks in the reports of a crash and of a timeout.
//!
//! A signal handler only records addresses. Naming them needs the allocator and the loader, whose
//! locks the interrupted thread may hold, so the helper thread does that, or else a new one.

mod crash;
mod signals;
mod symbols;
mod threads;
mod trace;

pub use crash::follow_rust_runtime;
pub(crate) use crash::{catch_crashes, report_crash, set_reporter};
pub use symbols::demangle;

use crate::process;

/// Answers the launcher's question at a timeout. The application's threads never run again.
pub(crate) fn report_with_stacks(state: &str) {
    let (client, has_stacks) = (process::client(), process::process().settings.stacks);
    let is_awaited = has_stacks && client.report_stack("");
    client.report_state(state);
    if is_awaited {
        symbols::avoid_other_arenas();
        client.report_stack(&threads::describe());
    }
}
