//! Notices that a job can never go on, and says why.

mod describe;
mod report;
mod waves;

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use muster_matching::Pattern;
use muster_transport::Peer;
use waves::{Tally, Waves};

use crate::process;
use crate::progress::{Engine, LOCK, os};
use crate::protocol::{Control, Work};

/// A rank takes part once it has been blocked for this long, with nothing happening.
const QUIET_TIME: Duration = Duration::from_millis(500);
const WAVE_INTERVAL: Duration = Duration::from_millis(400);

static CALL: AtomicPtr<&'static str> =
    AtomicPtr::new(std::ptr::from_ref(&"an MPI call").cast_mut());
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static BYSTANDERS: AtomicUsize = AtomicUsize::new(0);
static EXPECTING: AtomicUsize = AtomicUsize::new(0);

/// Names the call that this process is in, for reports.
#[inline(always)]
pub fn enter(call: &'static &'static str) {
    CALL.store(std::ptr::from_ref(call).cast_mut(), Ordering::Relaxed);
}

fn last_call() -> &'static str {
    // SAFETY: only references to statics are ever stored.
    unsafe { *CALL.load(Ordering::Relaxed) }
}

/// Says that any thread may call MPI. A rank then counts as blocked only if all its threads are.
pub fn allow_threads() {
    HAS_THREADS.store(true, Ordering::Relaxed);
}

/// Says, before MPI starts, that all threads but the caller only wait for it to end the process.
pub fn disregard_other_threads() {
    BYSTANDERS.store(os::thread_count().map_or(0, |count| count - 1), Ordering::Relaxed);
}

/// While this lives, no deadlock is reported.
#[derive(Debug)]
#[must_use]
pub struct ExpectingOutsiders(());

/// Says that something other than a packet of this job could end a wait: a client of an open
/// port, or whatever completes a generalized request.
pub fn expect_outsiders() -> ExpectingOutsiders {
    EXPECTING.fetch_add(1, Ordering::Relaxed);
    ExpectingOutsiders(())
}

impl Drop for ExpectingOutsiders {
    fn drop(&mut self) {
        EXPECTING.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The detector's part of the engine.
pub(crate) struct Watch {
    waves: Waves,
    is_on: bool,
    last_wave: Instant,
    /// What a blocking probe waits for, since that has no request.
    pub(crate) probing: Option<Pattern>,
}

impl Watch {
    pub(crate) fn new(rank: u32, size: u32, is_on: bool) -> Self {
        Self { waves: Waves::new(rank, size), is_on, last_wave: Instant::now(), probing: None }
    }
}

/// Called by a thread that is about to sleep, and has seen nothing happen for `quiet`.
pub(crate) fn look(engine: &mut Engine, quiet: Duration) {
    let watch = &mut engine.watch;
    if !watch.is_on || quiet < QUIET_TIME {
        return;
    }
    engine.protocol.notices.drain(..).for_each(|notice| watch.waves.hear(&notice));
    if watch.last_wave.elapsed() >= WAVE_INTERVAL {
        watch.last_wave = Instant::now();
        watch.waves.launch();
    }
    if !watch.waves.is_under_way() || !is_blocked(engine) {
        return;
    }
    let traffic = &engine.protocol.traffic;
    let own = Tally {
        in_flight: traffic.sent.wrapping_sub(traffic.received),
        pulse: engine.protocol.pulse(),
    };
    let mut waves = std::mem::replace(&mut engine.watch.waves, Waves::new(0, 1));
    let outcome = waves.step(own, || describe::describe(engine, last_call()));
    engine.watch.waves = waves;
    if let Some(states) = outcome.deadlock {
        process::abort(1, &states.report(process::job().size));
    }
    for (rank, notice) in outcome.notices {
        engine.protocol.tell(Peer(rank), Control::Notice(notice));
    }
}

/// Whether only a packet from this job could make this process do anything.
fn is_blocked(engine: &Engine) -> bool {
    let requests = &engine.protocol.requests;
    let sleepers = engine.sleepers.blocked_after(requests.events) as usize;
    let has_threads = HAS_THREADS.load(Ordering::Relaxed) || LOCK.is_shared();
    // The other two are the caller and the helper.
    let are_all_threads_blocked =
        || os::thread_count() == Some(sleepers + BYSTANDERS.load(Ordering::Relaxed) + 2);
    // The helper may be in a long step of a task, such as a write to a file.
    let is_running = |work: &Work| matches!(work, Work::Task(task) if task.future.is_none());
    EXPECTING.load(Ordering::Relaxed) == 0
        && !process::has_met_outsiders()
        && engine.protocol.backlogged().is_empty()
        && requests.ready_tasks() == 0
        && !requests.iter().any(|slot| is_running(&slot.work))
        && !engine.signs.iter().any(|sign| sign.post.has_come())
        && (!has_threads || are_all_threads_blocked())
}

/// One line on what this rank is doing. It `is_away` if it has not made progress of late.
pub(crate) fn state(engine: &Engine, is_away: bool) -> String {
    if engine.sleepers.any() {
        format!("waits in {}", describe::describe(engine, last_call()).text)
    } else if is_away {
        format!("is outside MPI, last in {}", last_call())
    } else {
        format!("is running, last in {}", last_call())
    }
}
