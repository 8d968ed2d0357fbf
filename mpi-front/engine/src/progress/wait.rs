//! Waiting: spin, then yield, then sleep.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use muster_matching::Pattern;
use muster_transport::Peer;

use super::engine::LOCK;
use super::{Engine, Locked, Subject, WaitState, engine, sleep, task};
use crate::protocol::{DONE, Id, Interest};
use crate::{Buffer, Status};

/// Rounds between looks at the clock.
const BATCH: u32 = 256;
/// A reply from a peer with a core of its own comes well within this.
const SPIN_TIME: Duration = Duration::from_micros(20);
/// Waking from a sleep takes about 50 us, which is lost in a wait longer than this.
const YIELD_TIME: Duration = Duration::from_millis(2);
/// A yield that lasts this long has lost a whole time slice to another program. A sleeper gets its
/// core back as soon as it is woken, so waits then sleep instead of yielding, for
/// [`BACK_OFF_FACTOR`] times the time that was lost.
const LOST_SLICE: Duration = Duration::from_micros(700);
const BACK_OFF_FACTOR: u32 = 32;
/// The longest sleep, which is also how often the deadlock detector takes a step. With the helper
/// thread's one wake-up a second and TCP's timer, an idle rank is woken four times a second.
const LONGEST_NAP: Duration = Duration::from_millis(400);
/// The first sleep after the doorbell is armed anew, which a sender may have missed.
const FIRST_NAP: Duration = Duration::from_millis(1);
/// A wait for something that rings no doorbell must poll. It sleeps for the time that it has waited
/// divided by this, which adds 3% to a wait at most, and costs a long one next to no CPU time.
const POLLING_SHARE: u32 = 32;
const POLLING_NAPS: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(20));
/// On an oversubscribed node most waits end within so many yields, and are spared the clock.
const UNTIMED_TURNS: u8 = 8;
/// A loop of `MPI_Test` that finds nothing yields once in this many calls, which last about
/// [`SPIN_TIME`]: without a network, and with one, whose poll is a system call.
const IDLE_TESTS: [u32; 2] = [1024, 128];
/// Where ranks share cores. A program may work between its tests, and a yield takes as long as thirty.
const OVERSUBSCRIBED_IDLE_TESTS: u32 = 4;

/// A wait during which other threads have ended so many requests leaves progress to them.
const FOREIGN_EVENTS: u64 = 128;
/// It goes on doing so while they end so many more in each such time.
const STANDBY_EVENTS: u64 = 8;
const STANDBY_TIME: Duration = Duration::from_micros(200);

/// A target that is in MPI answers within this time, on the node and over a fast network. After it,
/// and after each doubling of it, the target is alerted.
const ANSWER_TIMES: (Duration, Duration) = (Duration::from_micros(15), Duration::from_micros(50));
/// Where ranks share cores, the target is likely to be waiting for its turn.
const OVERSUBSCRIBED_ANSWER_TIME: Duration = Duration::from_millis(1);
/// By then the target's helper thread has stepped in by itself.
const MOST_ALERTS: u8 = 8;

/// Changes while the application makes progress itself, which keeps the helper thread away.
pub(super) static ACTIVITY: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
fn note_activity() -> u32 {
    // A lost update does no harm, and a locked instruction would.
    let count = ACTIVITY.load(Ordering::Relaxed).wrapping_add(1);
    ACTIVITY.store(count, Ordering::Relaxed);
    count
}

/// How long one wait has found nothing to do.
struct Backoff {
    idle_since: Option<Instant>,
    /// Since when the protocol's activity count has had this value.
    quiet_since: Option<(Instant, u64)>,
    /// Nothing but the engine can end the wait.
    is_blocked: bool,
    /// Nothing outside the job can end the wait.
    may_deadlock: bool,
    has_slept: bool,
    /// The last sleep ended with the doorbell disarmed.
    must_rearm: bool,
    /// The observer's epoch before the latest look at the condition.
    epoch: Option<u64>,
    untimed_turns: u8,
    /// Those sent since the wait last saw anything move.
    alerts: u8,
    subject: Subject,
    /// The events that have come about while this thread paused.
    foreign_events: u64,
}

impl Backoff {
    #[inline(always)]
    fn new(is_blocked: bool, subject: Subject) -> Self {
        Self {
            idle_since: None,
            quiet_since: None,
            is_blocked,
            may_deadlock: is_blocked,
            has_slept: false,
            must_rearm: false,
            epoch: None,
            untimed_turns: UNTIMED_TURNS,
            alerts: 0,
            subject,
            foreign_events: 0,
        }
    }

    /// Lets tasks, other threads and other processes have their turn.
    #[inline(never)]
    fn pause(&mut self, locked: Locked, moved: bool) -> Locked {
        note_activity();
        match self.subject {
            Subject::Request(id) if LOCK.is_shared() && !moved => {
                self.pause_among_threads(locked, id)
            }
            _ => self.back_off(locked, moved),
        }
    }

    /// A thread that listens for a rare message should not take the lock from one that is busy.
    fn pause_among_threads(&mut self, mut locked: Locked, id: Id) -> Locked {
        let events = |locked: &Locked| locked.protocol.requests.events;
        let is_own_work = locked.protocol.requests.ready_tasks() > 0;
        if self.foreign_events < FOREIGN_EVENTS || is_own_work {
            let before = events(&locked);
            locked = self.back_off(locked, false);
            self.foreign_events += if is_own_work { 0 } else { events(&locked) - before };
            return locked;
        }
        self.foreign_events = 0;
        while locked.protocol.requests.is_pending(id) {
            let before = events(&locked);
            locked = sleep::stand_by(locked, id, STANDBY_TIME);
            if events(&locked) - before < STANDBY_EVENTS {
                break;
            }
        }
        locked
    }

    #[inline(always)]
    fn back_off(&mut self, mut locked: Locked, moved: bool) -> Locked {
        let has_tasks = locked.protocol.requests.ready_tasks() > 0;
        if moved || has_tasks {
            (self.idle_since, self.alerts) = (None, 0);
            return if has_tasks {
                task::run_ready(locked, true).0
            } else {
                yield_if_lock_is_wanted(locked)
            };
        }
        if locked.read_if_stalled() {
            self.idle_since = None;
            return yield_if_lock_is_wanted(locked);
        }
        if locked.transports.oversubscribed && self.untimed_turns > 0 {
            let is_first = self.untimed_turns == UNTIMED_TURNS;
            self.untimed_turns -= 1;
            if !is_first {
                return yield_core(locked);
            }
            yield_or_go_home(locked);
            return engine();
        }
        let now = Instant::now();
        let idle = now - *self.idle_since.get_or_insert(now);
        if let Subject::Target(peer) = self.subject {
            self.alert_if_late(&mut locked, peer, idle);
        }
        if idle < SPIN_TIME && !locked.transports.oversubscribed {
            return yield_if_lock_is_wanted(locked);
        }
        if idle < YIELD_TIME && now >= locked.yields_from {
            return timed_yield(locked, now);
        }
        self.nap(locked, now, idle)
    }

    fn alert_if_late(&mut self, engine: &mut Engine, peer: Peer, idle: Duration) {
        let answer_time = match engine.transports.is_neighbour(peer) {
            _ if engine.transports.oversubscribed => OVERSUBSCRIBED_ANSWER_TIME,
            true => ANSWER_TIMES.0,
            false => ANSWER_TIMES.1,
        };
        if self.alerts < MOST_ALERTS && idle >= answer_time * (1 << self.alerts) {
            self.alerts += 1;
            engine.alerts += 1;
            engine.transports.alert(peer);
        }
    }

    fn nap(&mut self, mut locked: Locked, now: Instant, idle: Duration) -> Locked {
        let activity = locked.protocol.activity();
        let quiet =
            self.quiet_since.filter(|&(_, seen)| seen == activity).unwrap_or((now, activity));
        self.quiet_since = Some(quiet);
        let state = match (self.is_blocked, self.may_deadlock) {
            (true, _) => WaitState::Blocked(locked.protocol.requests.events),
            (false, true) => self.epoch.map_or(WaitState::Free, WaitState::Polling),
            (false, false) => WaitState::Free,
        };
        let quiet = self.may_deadlock.then(|| now - quiet.0);
        locked.observe(|it, engine| it.before_sleep(engine, self.subject, state, quiet));
        let longest = match self.is_blocked {
            true => LONGEST_NAP,
            false => (idle / POLLING_SHARE).clamp(POLLING_NAPS.0, POLLING_NAPS.1),
        };
        // Naps grow with the wait, which bounds the cost of a wake-up that a full socket has lost.
        let nap = (idle / 2).min(if self.must_rearm { FIRST_NAP } else { longest });
        self.has_slept = true;
        (locked, self.must_rearm) = sleep::sleep(locked, nap);
        self.epoch = Some(locked.observe(|it, _| it.after_sleep()));
        if locked.protocol.activity() != activity {
            self.idle_since = None;
        }
        task::run_ready(locked, true).0
    }

    /// How many rounds to poll before the next pause.
    #[inline(always)]
    fn batch(&self, engine: &Engine) -> u32 {
        if engine.transports.oversubscribed || self.has_slept && self.idle_since.is_some() {
            1
        } else if engine.transports.network.is_some() {
            BATCH / 16
        } else {
            BATCH
        }
    }
}

fn timed_yield(locked: Locked, now: Instant) -> Locked {
    let mut locked = yield_core(locked);
    // On an oversubscribed node it is the job's own ranks that take the core.
    if !locked.transports.oversubscribed
        && let away = now.elapsed()
        && away >= LOST_SLICE
    {
        locked.yields_from = now + away.min(YIELD_TIME * 2) * BACK_OFF_FACTOR;
    }
    locked
}

fn yield_if_lock_is_wanted(locked: Locked) -> Locked {
    if LOCK.is_wanted() { yield_core(locked) } else { locked }
}

fn yield_core(locked: Locked) -> Locked {
    drop(locked);
    std::thread::yield_now();
    engine()
}

#[inline(always)]
fn yield_or_go_home(mut locked: Locked) {
    let home = locked.home_cpu.count_wait();
    drop(locked);
    home.map_or_else(std::thread::yield_now, crate::os::yield_towards);
}

/// One round of progress, after which the next rank gets this core.
#[inline(never)]
pub(crate) fn end_turn() {
    note_activity();
    let mut locked = engine();
    locked.poll();
    if locked.protocol.requests.ready_tasks() > 0 {
        locked = task::run_ready(locked, true).0;
    }
    yield_or_go_home(locked);
}

/// Makes progress until `check` gives something.
#[inline(always)]
pub(super) fn wait<T>(
    mut locked: Locked,
    subject: Subject,
    mut check: impl FnMut(&mut Engine) -> Option<T>,
) -> T {
    let mut backoff = Backoff::new(true, subject);
    note_activity();
    loop {
        let engine = &mut *locked;
        let mut moved = false;
        for _ in 0..backoff.batch(engine) {
            if let Some(value) = check(engine) {
                if backoff.has_slept {
                    sleep::hand_over(engine);
                }
                return value;
            }
            if engine.poll() {
                moved = true;
                if engine.protocol.requests.ready_tasks() > 0 {
                    break;
                }
            } else if LOCK.is_wanted() || engine.protocol.requests.ready_tasks() > 0 {
                break;
            }
        }
        locked = backoff.pause(locked, moved);
    }
}

#[inline(never)]
pub(crate) fn wait_for_request(mut locked: Locked, id: Id) -> Status {
    locked.protocol.requests.slot(id).interest = Interest::Awaited;
    wait(locked, Subject::Request(id), |engine| engine.protocol.requests.take(id))
}

/// Receives a message, on an engine that [may](Engine::may_receive_unposted) do so without a request.
#[inline(never)]
pub(crate) fn wait_unposted(
    mut locked: Locked,
    pattern: Pattern,
    buffer: &Buffer,
    label: u32,
) -> Status {
    note_activity();
    match locked.receive_unposted(pattern, buffer, label) {
        Ok(status) => status,
        Err(id) => wait_for_request(locked, id),
    }
}

/// True once a request has ended, and false as soon as the count of failures is no longer `seen`.
pub(crate) fn wait_for_request_or_failure(id: Id, seen: &mut u64) -> bool {
    if id == DONE {
        return true;
    }
    let mut locked = engine();
    if !locked.protocol.requests.is_pending(id) {
        return true;
    }
    locked.protocol.requests.slot(id).interest = Interest::Awaited;
    wait(locked, Subject::Unknown, |engine| {
        let requests = &mut engine.protocol.requests;
        if !requests.is_pending(id) {
            return Some(true);
        }
        (requests.failures != *seen).then(|| {
            (*seen, requests.slot(id).interest) = (requests.failures, Interest::Held);
            false
        })
    })
}

/// Waits for a request that ends with an answer from `target`. True if that had to be alerted, and
/// `None` if the request has failed.
#[inline]
pub(crate) fn wait_for_answer(target: Peer, id: Id) -> Option<bool> {
    let mut locked = engine();
    let alerts = locked.alerts;
    locked.protocol.requests.slot(id).interest = Interest::Awaited;
    wait(locked, Subject::Target(target), |engine| {
        engine
            .protocol
            .requests
            .take(id)
            .map(|status| status.error.is_none().then_some(engine.alerts != alerts))
    })
}

/// As [`wait_until`], for an answer from `target`. True if that had to be alerted.
#[inline]
pub(crate) fn wait_for_target(target: Peer, mut condition: impl FnMut() -> bool) -> bool {
    let (mut seen, mut was_late) = (events(), false);
    while !condition() {
        let locked = engine();
        let alerts = locked.alerts;
        seen = wait(locked, Subject::Target(target), |engine| {
            was_late |= engine.alerts != alerts;
            Some(engine.protocol.requests.events).filter(|&events| events != seen)
        });
    }
    was_late
}

/// Waits until `check` finds a message that `pattern` accepts.
pub(crate) fn wait_for_message<T>(
    pattern: Pattern,
    mut check: impl FnMut(&mut Engine) -> Option<T>,
) -> T {
    let mut found = None;
    wait_for(Subject::Message(pattern), &mut |engine| {
        found = check(engine);
        found.is_some()
    });
    found.expect("the wait ends when a message is found")
}

fn wait_for(subject: Subject, check: &mut dyn FnMut(&mut Engine) -> bool) {
    wait(engine(), subject, |engine| check(engine).then_some(()));
}

#[inline]
pub(super) fn events() -> u64 {
    engine().protocol.requests.events
}

/// Waits until the count of events is no longer `seen`, and gives the new count.
pub(super) fn wait_for_event(seen: u64) -> u64 {
    wait(engine(), Subject::Unknown, |engine| {
        Some(engine.protocol.requests.events).filter(|&events| events != seen)
    })
}

/// Makes progress until `condition` holds. Only a request, a task or a waker may make it true:
/// this wait can sleep for long, and counts as blocked when deadlocks are looked for.
#[inline]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let mut seen = events();
    while !condition() {
        seen = wait_for_event(seen);
    }
}

/// Makes progress until `condition` holds, whatever makes it true.
pub fn poll_until(condition: impl FnMut() -> bool) {
    Backoff::new(false, Subject::Unknown).poll_until(condition);
}

/// As [`poll_until`], for a condition that only an MPI call of this job can make true, such as
/// the release of a lock in shared memory. The wait can thus be part of a deadlock.
pub fn poll_for_ranks(condition: impl FnMut() -> bool) {
    Backoff { may_deadlock: true, ..Backoff::new(false, Subject::Unknown) }.poll_until(condition);
}

/// As [`poll_until`], for an answer from `target`, which is alerted if it is slow.
pub(crate) fn poll_for_target(target: Peer, condition: impl FnMut() -> bool) {
    Backoff::new(false, Subject::Target(target)).poll_until(condition);
}

impl Backoff {
    fn poll_until(mut self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.poll_and_pause();
        }
        if self.has_slept {
            let mut locked = engine();
            // No packet has shown the deadlock detector that this rank went on.
            locked.protocol.requests.events += 1;
            sleep::hand_over(&locked);
        }
    }

    fn poll_and_pause(&mut self) {
        let mut locked = engine();
        let moved = locked.poll();
        self.pause(locked, moved);
    }
}

/// Makes progress until the network has handed all completed sends to the system.
pub fn flush() {
    poll_until(|| !engine().transports.has_unsent());
}

/// Handles what has arrived, without waiting. True if there was anything.
pub fn catch_up() -> bool {
    catch_up_locked(engine()).1
}

#[inline(always)]
fn catch_up_locked(mut locked: Locked) -> (Locked, bool) {
    let engine = &mut *locked;
    let moved = engine.poll_while_busy() || engine.read_if_stalled();
    if engine.protocol.requests.ready_tasks() == 0 {
        return (locked, moved);
    }
    let (locked, any_ran) = task::run_ready(locked, true);
    (locked, moved || any_ran)
}

/// As [`catch_up`], for a call that a program may repeat in a loop: it also yields now and then.
pub fn progress() {
    after_progress(engine(), |_, _| ());
}

/// What `check` gives, if need be after some [`progress`].
#[inline(always)]
pub(crate) fn test<T>(mut check: impl FnMut(&mut Engine) -> Option<T>) -> Option<T> {
    let mut locked = engine();
    if let Some(found) = check(&mut locked) {
        return Some(found);
    }
    after_progress(locked, |engine, moved| if moved { check(engine) } else { None })
}

/// Makes [`progress`], and tells `look` whether anything has moved before the engine is unlocked.
#[inline(always)]
pub(crate) fn after_progress<T>(locked: Locked, look: impl FnOnce(&mut Engine, bool) -> T) -> T {
    let (calls, (mut locked, moved)) = (note_activity(), catch_up_locked(locked));
    let seen = look(&mut locked, moved);
    let period = match &locked.transports {
        transports if transports.oversubscribed => OVERSUBSCRIBED_IDLE_TESTS,
        transports => IDLE_TESTS[usize::from(transports.network.is_some())],
    };
    drop(locked);
    if !moved && (calls & (period - 1) == 0 || LOCK.is_wanted()) {
        std::thread::yield_now();
    }
    seen
}
