//! Notices that a job can never go on, and says why.

mod call;
mod describe;
mod report;
mod waves;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(crate) use call::favour_this_thread;
use call::{Call, latest_call};
pub use call::{current_call, enter};
use describe::Wait;
use muster_matching::Pattern;
use muster_transport::Peer;
use waves::{Tally, Waves};

use crate::process;
use crate::progress::{Engine, LOCK, os};
use crate::protocol::{Control, Id, Work};

/// A rank takes part once it has been blocked for this long, with nothing happening.
const QUIET_TIME: Duration = Duration::from_millis(500);
const WAVE_INTERVAL: Duration = Duration::from_millis(400);

static HAS_SESSIONS: AtomicBool = AtomicBool::new(false);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static BYSTANDERS: AtomicUsize = AtomicUsize::new(0);
static EXPECTING: AtomicUsize = AtomicUsize::new(0);

/// Says that any thread may call MPI. A rank then counts as blocked only if all its threads are.
pub fn allow_threads() {
    HAS_THREADS.store(true, Ordering::Relaxed);
}

/// Says that this process has begun a session. A thread level binds only one session, and any
/// thread of any rank may begin another, so the job is then stuck only if all its threads are.
pub fn allow_sessions() {
    HAS_SESSIONS.store(true, Ordering::Relaxed);
}

/// Says, before MPI starts, that all threads but the caller only wait for it to end the process.
pub fn disregard_other_threads() {
    BYSTANDERS
        .store(os::thread_count().map_or(0, |count| count.saturating_sub(1)), Ordering::Relaxed);
}

/// While this lives, no deadlock is reported.
#[derive(Debug)]
#[must_use]
pub struct ExpectingConnections(());

/// Says that something other than a packet of this job could end a wait: a client of an open
/// port, or whatever completes a generalized request.
pub fn expect_connections() -> ExpectingConnections {
    EXPECTING.fetch_add(1, Ordering::Relaxed);
    ExpectingConnections(())
}

impl Drop for ExpectingConnections {
    fn drop(&mut self) {
        EXPECTING.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The one thing that a thread waits for.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Request(Id),
    /// A probed message, or a slot in shared memory.
    Message(Pattern),
    /// Some of the pending requests, or something else.
    Unknown,
}

/// A thread that sleeps inside MPI.
struct Waiter {
    thread: usize,
    call: Call,
    wait: Option<Wait>,
    state: State,
}

/// What shows that a sleeping thread cannot go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// Only the engine can wake it, and it had seen this many events.
    Blocked(u64),
    /// It polls memory that other ranks write, and has looked since this many waves had begun.
    Polling(u64),
    /// Nothing does: something outside the job may end its wait.
    Free,
}

/// The detector's part of the engine.
pub(crate) struct Watch {
    waves: Waves,
    is_on: bool,
    last_wave: Instant,
    waiters: Vec<Waiter>,
}

impl Watch {
    pub(crate) fn new(rank: u32, size: u32, is_on: bool) -> Self {
        Self {
            waves: Waves::new(rank, size),
            is_on,
            last_wave: Instant::now(),
            waiters: Vec::new(),
        }
    }

    /// The number of waves that have reached this rank.
    pub(crate) fn waves_begun(&self) -> u64 {
        self.waves.begun()
    }
}

/// Lists this thread as a waiter, until [`remove_waiter`].
pub(crate) fn add_waiter(engine: &mut Engine, subject: Subject, state: State) {
    let wait = match subject {
        Subject::Request(id) => Wait::of(engine.protocol.requests.slot(id)),
        Subject::Message(pattern) => Some(Wait::message(pattern)),
        Subject::Unknown => None,
    };
    engine.watch.waiters.push(Waiter {
        thread: os::thread_id(),
        call: current_call(),
        wait,
        state,
    });
}

pub(crate) fn remove_waiter(engine: &mut Engine) {
    engine.watch.waiters.retain(|waiter| waiter.thread != os::thread_id());
}

/// Called by a waiter that is about to sleep, and has seen nothing happen for `quiet`.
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
    if !watch.waves.can_step() || !is_blocked(engine) {
        return;
    }
    // The one more is the helper.
    let known_threads = engine.watch.waiters.len() + BYSTANDERS.load(Ordering::Relaxed) + 1;
    let has_free_threads = os::thread_count() != Some(known_threads);
    if has_free_threads && (HAS_THREADS.load(Ordering::Relaxed) || LOCK.is_shared()) {
        return;
    }
    let traffic = &engine.protocol.traffic;
    let own = Tally {
        in_flight: traffic.sent.wrapping_sub(traffic.received),
        pulse: engine.protocol.pulse(),
        with_sessions: HAS_SESSIONS.load(Ordering::Relaxed).into(),
        with_free_threads: has_free_threads.into(),
    };
    let mut waves = std::mem::replace(&mut engine.watch.waves, Waves::new(0, 1));
    let outcome = waves.step(own, || describe::describe(engine));
    engine.watch.waves = waves;
    if let Some(states) = outcome.deadlock {
        process::abort(1, &states.report(process::job().size));
    }
    for (rank, notice) in outcome.notices {
        engine.protocol.tell(Peer(rank), Control::Notice(notice));
    }
}

/// Whether only a packet from this job could make the waiters or the helper do anything.
fn is_blocked(engine: &Engine) -> bool {
    let (requests, watch) = (&engine.protocol.requests, &engine.watch);
    // One that has been woken, but has yet to get a core, has seen fewer events.
    let stuck = [State::Blocked(requests.events), State::Polling(watch.waves_begun())];
    // The helper may be in a long step of a task, such as a write to a file.
    let is_running = |work: &Work| matches!(work, Work::Task(task) if task.future.is_none());
    EXPECTING.load(Ordering::Relaxed) == 0
        && !process::has_connected_processes()
        && !process::client().has_rank_left()
        && engine.protocol.backlogged().is_empty()
        && requests.ready_tasks() == 0
        && !requests.iter().any(|slot| is_running(&slot.work))
        && !engine.slot_waits.iter().any(|wait| wait.awaited.has_come())
        && watch.waiters.iter().all(|waiter| stuck.contains(&waiter.state))
}

/// One line on what this rank is doing. It `is_away` if it has not made progress of late.
pub(crate) fn state(engine: &Engine, is_away: bool) -> String {
    if engine.sleepers.any() {
        format!("waits in {}", describe::describe(engine).text)
    } else if is_away {
        format!("is outside MPI, last in {}", latest_call())
    } else {
        format!("is running, last in {}", latest_call())
    }
}
