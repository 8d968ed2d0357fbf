//! What the program's threads share with the profiler's.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_engine::Job;
use muster_engine::tool::{BiasedGuard, BiasedLock, Ending, SystemThreads};
use muster_session::clock::now;
use muster_transport::Notifier;

use crate::clock::{Clock, Counter};
use crate::output::Output;
use crate::recorder::Recorder;
use crate::sites::Sites;
use crate::trace::Log;

/// How long a rank waits for the report: after a failure, and after the last barrier.
const FAILURE_WAIT: Duration = Duration::from_secs(18);
const FINAL_WAIT: Duration = Duration::from_secs(120);
/// How long a call waits for room in the trace's log, before its rank gives up the trace.
const TRACE_WAIT: Duration = Duration::from_secs(20);

/// The tool that profiles and traces this rank.
pub struct Profiler {
    pub(crate) counter: Counter,
    state: BiasedLock<State>,
    /// Wakes the profiler's thread.
    pub(crate) wake_up: Notifier,
    progress: Mutex<Progress>,
    changed: Condvar,
}

pub struct State {
    /// From when the clock is aligned until the job ends.
    pub is_on: bool,
    pub clock: Clock,
    pub sites: Sites,
    pub recorder: Recorder,
}

#[derive(Default)]
pub struct Progress {
    pub has_started: bool,
    pub must_end: bool,
    /// Why, if this rank knows of a failure.
    pub failure: Option<String>,
    pub is_done: bool,
}

impl Profiler {
    pub(crate) fn new(job: &Job, output: &Output) -> io::Result<Self> {
        let (counter, trace) =
            (Counter::choose(), output.trace.as_ref().map(|_| Log::new(job.size)));
        let recorder = Recorder::new(job.rank, job.size, output.has_profile(), trace);
        let state =
            State { is_on: false, clock: Clock::new(counter), sites: Sites::default(), recorder };
        Ok(Self {
            counter,
            state: BiasedLock::new(state),
            wake_up: Notifier::new()?,
            progress: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    pub(crate) fn favour_this_thread(&self) {
        // SAFETY: as in `state`.
        unsafe { self.state.favour_this_thread() }
    }

    /// No call runs while this is held.
    #[inline(always)]
    pub(crate) fn state(&self) -> BiasedGuard<'_, State, SystemThreads> {
        // SAFETY: no function of this crate asks for it while it has it.
        unsafe { self.state.lock() }
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn advance(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress());
        self.changed.notify_all();
    }

    /// Waits until `is_reached`, or the profiler's thread has ended. False if the time has run out.
    pub(crate) fn wait(&self, limit: Duration, is_reached: impl Fn(&Progress) -> bool) -> bool {
        let (deadline, mut progress) = (now() + limit, self.progress());
        while !progress.is_done && !is_reached(&progress) {
            if now() >= deadline {
                return false;
            }
            let woken = self.changed.wait_timeout(progress, Duration::from_millis(100));
            progress = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }

    fn wake(&self) {
        self.wake_up.notify();
    }

    /// Holds the program up until the trace's log has room again.
    #[cold]
    pub(crate) fn make_room(&self) {
        self.wake();
        if !self
            .wait(TRACE_WAIT, |_| !self.state().recorder.trace.as_ref().is_some_and(Log::is_full))
        {
            self.state().recorder.trace = None;
            let rank = muster_engine::job().rank;
            crate::output::print(&format!(
                "muster: rank {rank} leaves the trace, which is stuck\n"
            ));
        }
    }

    /// Has the report written, and waits for that.
    pub(crate) fn end(&self, ending: Ending<'_>) {
        let rank = muster_engine::job().rank;
        let failure = match ending {
            Ending::Finalized => None,
            Ending::Aborted("") => Some(format!("rank {rank} called MPI_Abort")),
            Ending::Aborted(message) => Some(format!("rank {rank}: {message}")),
            Ending::TimedOut => Some("it timed out".into()),
            Ending::Failed => Some("a rank died, or mpiexec was interrupted".into()),
        };
        let limit = if failure.is_some() { FAILURE_WAIT } else { FINAL_WAIT };
        self.advance(|progress| {
            progress.must_end = true;
            progress.failure = progress.failure.take().or(failure);
        });
        self.wake();
        self.wait(limit, |_| false);
    }
}
