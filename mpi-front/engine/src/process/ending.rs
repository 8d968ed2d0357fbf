//! Tells a tool that the job is ending, while the other ranks and the launcher are still there.

use std::sync::OnceLock;

static LISTENER: OnceLock<fn(Ending<'_>)> = OnceLock::new();

/// Why the job ends.
#[derive(Clone, Copy, Debug)]
pub enum Ending<'a> {
    /// All ranks have passed the last barrier.
    Finalized,
    /// This rank aborts it with this message, which is empty for `MPI_Abort`.
    Aborted(&'a str),
    /// The launcher's time limit has passed.
    TimedOut,
    /// The launcher ends it for another reason: a rank has died, or a signal has come.
    Failed,
}

/// Has `listener` called at each ending. It may run on several threads at once, and under the
/// engine's lock, so it must not use the engine. It must have a deadline.
pub fn on_ending(listener: fn(Ending<'_>)) {
    LISTENER.get_or_init(|| listener);
}

pub(crate) fn announce(ending: Ending<'_>) {
    if let Some(listener) = LISTENER.get().filter(|_| !super::is_forked_child()) {
        listener(ending);
    }
}
