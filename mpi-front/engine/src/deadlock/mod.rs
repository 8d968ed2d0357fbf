//! Notices that a job can never go on, and says why.

mod call;
mod describe;
mod report;
mod waves;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(crate) use call::favour_this_thread;
pub use call::{Annotation, annotate, current_call, enter};
use call::{Call, current_annotation, latest_call};
use describe::Wait;
use muster_transport::Peer;
use waves::{Tally, Waves};

use crate::process::Survivors;
use crate::progress::{Engine, LOCK, Observer, Subject, WaitState};
use crate::protocol::{Control, Work};
use crate::{os, process};

/// A rank takes part once it has been blocked for this long, with nothing happening.
const QUIET_TIME: Duration = Duration::from_millis(500);
const WAVE_INTERVAL: Duration = Duration::from_millis(400);

static HAS_SESSIONS: AtomicBool = AtomicBool::new(false);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static IGNORED_THREADS: AtomicUsize = AtomicUsize::new(0);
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
    IGNORED_THREADS
        .store(os::thread_count().map_or(0, |count| count.saturating_sub(1)), Ordering::Relaxed);
}

/// Whether the caller is known to be the application's only thread. The engine has started.
pub fn is_only_thread() -> bool {
    // The other is the helper.
    os::thread_count() == Some(2)
}

/// Whether a deadlock would be reported if this thread blocked now, as far as this rank can tell.
/// It may take a few system calls.
pub fn detects_deadlock() -> bool {
    let allows_threads = HAS_THREADS.load(Ordering::Relaxed)
        || HAS_SESSIONS.load(Ordering::Relaxed)
        || LOCK.is_shared();
    // This thread and the helper.
    let known_threads = IGNORED_THREADS.load(Ordering::Relaxed) + 2;
    process::process().settings.deadlock
        && !process::has_connected_processes()
        && (!allows_threads || os::thread_count() == Some(known_threads))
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

/// A thread that sleeps inside MPI.
struct Waiter {
    thread: usize,
    call: Call,
    annotation: Option<Annotation>,
    wait: Option<Wait>,
    state: WaitState,
}

impl Waiter {
    fn spell_call(&self) -> String {
        let words = self.annotation.map(|it| (it.spell)(it.data));
        format!("{}{}", self.call, words.unwrap_or_default())
    }
}

/// Follows this rank's sleeping threads, and takes part in the waves while all are blocked.
pub(crate) struct Detector {
    /// The waves run among these, by their places.
    survivors: Survivors,
    waves: Waves,
    is_on: bool,
    last_wave: Instant,
    waiters: Vec<Waiter>,
}

impl Observer for Detector {
    fn before_sleep(
        &mut self,
        engine: &mut Engine,
        subject: Subject,
        state: WaitState,
        quiet: Option<Duration>,
    ) {
        let wait = match subject {
            Subject::Request(id) => Wait::of(engine.protocol.requests.slot(id)),
            Subject::Message(pattern) => Some(Wait::message(pattern)),
            Subject::Target(_) | Subject::Unknown => None,
        };
        let (call, annotation) = (current_call(), current_annotation());
        self.waiters.push(Waiter { thread: os::thread_id(), call, annotation, wait, state });
        if self.is_on && quiet.is_some_and(|quiet| quiet >= QUIET_TIME) {
            self.step(engine);
        }
    }

    /// The epoch is the number of waves that have reached this rank.
    fn after_sleep(&mut self) -> u64 {
        self.waiters.retain(|waiter| waiter.thread != os::thread_id());
        self.waves.begun()
    }

    fn describe(&self, engine: &Engine, is_away: bool) -> String {
        if engine.sleepers.any() {
            format!("waits in {}", describe::describe(engine, &self.waiters).text)
        } else if is_away {
            format!("is outside MPI, last in {}", latest_call())
        } else {
            format!("is running, last in {}", latest_call())
        }
    }
}

impl Detector {
    pub(crate) fn new(rank: u32, size: u32, is_on: bool) -> Self {
        Self {
            survivors: Survivors::new(size, Vec::new()),
            waves: Waves::new(rank, size),
            is_on,
            last_wave: Instant::now(),
            waiters: Vec::new(),
        }
    }

    /// Advances the current wave, if this rank is blocked.
    fn step(&mut self, engine: &mut Engine) {
        self.leave_out_the_dead(engine);
        let view = self.view();
        // A notice from a rank that knows of other deaths waits until this one does too.
        engine.protocol.notices.retain(|notice| match notice.split_first_chunk() {
            Some((&theirs, body)) if u64::from_le_bytes(theirs) == view => {
                self.waves.hear(body);
                false
            }
            other => {
                other.is_some_and(|(&theirs, _)| u64::from_le_bytes(theirs) >> 32 >= view >> 32)
            }
        });
        if self.last_wave.elapsed() >= WAVE_INTERVAL {
            self.last_wave = Instant::now();
            self.waves.launch();
        }
        if !self.waves.can_step() || !self.is_blocked(engine) {
            return;
        }
        // The helper thread counts too.
        let known_threads = self.waiters.len() + IGNORED_THREADS.load(Ordering::Relaxed) + 1;
        let has_free_threads = os::thread_count() != Some(known_threads);
        if has_free_threads && (HAS_THREADS.load(Ordering::Relaxed) || LOCK.is_shared()) {
            return;
        }
        let own = Tally {
            in_flight: engine.protocol.balance(),
            activity: engine.protocol.activity(),
            with_sessions: HAS_SESSIONS.load(Ordering::Relaxed).into(),
            with_free_threads: has_free_threads.into(),
        };
        let outcome = self.waves.step(own, || describe::describe(engine, &self.waiters));
        if let Some(states) = outcome.deadlock {
            process::abort(1, &states.report(self.survivors.count()));
        }
        for (place, notice) in outcome.notices {
            let notice = [&view.to_le_bytes(), &notice[..]].concat();
            engine.protocol.tell(Peer(self.survivors.at(place)), Control::Notice(notice));
        }
    }

    /// Starts afresh if ranks have died.
    fn leave_out_the_dead(&mut self, engine: &Engine) {
        let job = process::job();
        let dead =
            engine.protocol.losses.dead.iter().map(|peer| peer.0).filter(|&it| it < job.size);
        let survivors = Survivors::new(job.size, dead.collect());
        if survivors != self.survivors {
            self.waves.restart(survivors.place_of(job.rank), survivors.count());
            self.survivors = survivors;
        }
    }

    /// The number of the dead, above a hash of them.
    fn view(&self) -> u64 {
        let dead = self.survivors.dead();
        let hash = dead.iter().fold(0_u32, |hash, &rank| (hash ^ rank).wrapping_mul(0x9e37_79b1));
        (dead.len() as u64) << 32 | u64::from(hash)
    }

    /// Whether only a packet from this job could make the waiters or the helper do anything.
    fn is_blocked(&self, engine: &Engine) -> bool {
        let requests = &engine.protocol.requests;
        // A waiter that has been woken, but has yet to get a core, has seen fewer events.
        let stuck = [WaitState::Blocked(requests.events), WaitState::Polling(self.waves.begun())];
        // The helper may be in a long step of a task, such as a write to a file.
        let is_running = |work: &Work| matches!(work, Work::Task(task) if task.future.is_none());
        EXPECTING.load(Ordering::Relaxed) == 0
            && !process::has_connected_processes()
            && !process::client().has_rank_left()
            && engine.protocol.backlogged().is_empty()
            && requests.ready_tasks() == 0
            && !requests.iter().any(|slot| is_running(&slot.work))
            && !engine.slot_waits.iter().any(|wait| wait.awaited.has_come())
            && self.waiters.iter().all(|waiter| stuck.contains(&waiter.state))
    }
}
