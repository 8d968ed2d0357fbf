//! Sleeping until there is work.
//!
//! Of the application's threads that sleep, one, the watcher, polls the doorbell and the network.
//! The rest wait for a word to change, and whichever thread unlocks the engine after an event wakes them.
//!
//! A thread that waits for one request while others keep making progress stands by instead. It leaves
//! the doorbell alone, and only the end of its request wakes it early.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use muster_transport::{Descriptors, Notifier};

use super::{Engine, Locked, engine};
use crate::protocol::Id;
use crate::{os, process};

/// What the threads that do not watch wait on.
static WAKE_UPS: AtomicU32 = AtomicU32::new(0);

/// What the threads that stand by wait on.
static REQUESTS_ENDED: AtomicU32 = AtomicU32::new(0);

/// A copy of [`Sleepers::count`] for the helper thread, which stays away while it is not zero.
pub(super) static SLEEPING: AtomicU32 = AtomicU32::new(0);

/// Whether the helper thread may stop ticking. It changes only under the engine's lock.
pub(super) static HELPER_IS_PARKED: AtomicBool = AtomicBool::new(false);

/// A sleep this long parks the helper thread. The naps of a polling wait are all shorter.
const PARKING_NAP: Duration = Duration::from_millis(50);

/// The threads that an unlock of the engine may have to wake.
#[derive(Default)]
pub(crate) struct Sleepers {
    /// The application's threads that sleep inside MPI.
    count: u32,
    has_watcher: bool,
    /// The engine's state when they last looked, unless they have all been woken since.
    seen: Option<Seen>,
    /// The requests of the threads that stand by.
    standing_by: Vec<Id>,
    /// `seen` is set, a thread stands by or the helper is parked. It is the one flag that every unlock tests.
    may_need_waking: bool,
    /// What wakes the helper thread, while that runs.
    pub(super) helper: Option<&'static Notifier>,
}

/// What a sleeper must hear of: events, and sends that another thread has left unfinished.
#[derive(Clone, Copy)]
struct Seen {
    events: u64,
    backlogs: usize,
    has_unsent: bool,
}

impl Sleepers {
    #[inline(always)]
    pub(super) fn may_need_waking(&self) -> bool {
        self.may_need_waking
    }

    pub(crate) fn any(&self) -> bool {
        self.count > 0
    }

    /// Lets the helper thread stop ticking, until the application next unlocks the engine while none
    /// of its threads sleeps in MPI. It may have left work behind then that rings no doorbell.
    pub(super) fn park_helper(&mut self) {
        HELPER_IS_PARKED.store(true, Ordering::Relaxed);
        self.may_need_waking = true;
    }
}

/// What to sleep on, and for how long at most.
pub(super) struct Watchlist {
    pub(super) doorbell: RawFd,
    pub(super) network: Descriptors,
    pub(super) limit: Duration,
}

impl Engine {
    /// Asks peers for a wake-up and looks for work once more. `None` if there was some.
    pub(super) fn arm(&mut self) -> Option<Watchlist> {
        let node = process::node();
        node.arm_doorbell();
        self.exit_if_aborted();
        self.protocol.backlogged().iter().for_each(|&peer| self.transports.request_room(peer));
        self.slot_waits.iter().for_each(|wait| wait.awaited.request_wake());
        if self.poll_everything() {
            node.disarm_doorbell();
            return None;
        }
        if self.protocol.has_readable() {
            self.protocol.read_stalled(&mut self.transports);
            node.disarm_doorbell();
            return None;
        }
        let (network, limit) = self.transports.prepare_to_sleep();
        Some(Watchlist { doorbell: node.doorbell().as_raw_fd(), network, limit })
    }

    /// Called before the engine is unlocked.
    #[cold]
    pub(super) fn wake_sleepers(&mut self) {
        self.wake_waiters();
        let (sleepers, requests) = (&mut self.sleepers, &self.protocol.requests);
        if !sleepers.standing_by.iter().all(|&id| requests.is_pending(id)) {
            sleepers.standing_by.clear();
            os::announce_change(&REQUESTS_ENDED);
        }
        let mut is_parked = HELPER_IS_PARKED.load(Ordering::Relaxed);
        if is_parked && !sleepers.any() && !os::is_library_thread() {
            is_parked = false;
            HELPER_IS_PARKED.store(false, Ordering::Relaxed);
            sleepers.helper.map(Notifier::notify);
        }
        sleepers.may_need_waking =
            is_parked || sleepers.seen.is_some() || !sleepers.standing_by.is_empty();
    }

    fn seen(&self) -> Seen {
        Seen {
            events: self.protocol.requests.events,
            backlogs: self.protocol.backlogged().len(),
            has_unsent: self.transports.has_unsent(),
        }
    }

    /// Wakes the application's threads if something has changed since they went to sleep.
    fn wake_waiters(&mut self) {
        let now = self.seen();
        let is_stale = |seen: &mut Seen| {
            now.events != seen.events
                || now.backlogs > seen.backlogs
                || now.has_unsent && !seen.has_unsent
        };
        if self.sleepers.seen.take_if(is_stale).is_some() {
            if self.sleepers.has_watcher {
                process::node().ring_own_doorbell();
            }
            os::announce_change(&WAKE_UPS);
        }
    }
}

/// Sleeps for at most `limit`. The caller has seen, under this lock, that it must wait.
/// Also says whether the doorbell may have been disarmed, by a sender or for work that was found.
pub(super) fn sleep(mut locked: Locked, limit: Duration) -> (Locked, bool) {
    let watchlist = if locked.sleepers.has_watcher {
        None
    } else {
        let Some(watchlist) = locked.arm() else { return (locked, true) };
        Some(watchlist)
    };
    locked.wake_waiters();
    let seen = locked.seen();
    let sleepers = &mut locked.sleepers;
    (sleepers.seen, sleepers.may_need_waking) = (Some(seen), true);
    if limit >= PARKING_NAP {
        sleepers.park_helper();
    }
    sleepers.has_watcher = true;
    sleepers.count += 1;
    SLEEPING.store(sleepers.count, Ordering::Relaxed);
    let wake_ups = WAKE_UPS.load(Ordering::Relaxed);
    drop(locked);

    let mut has_rung = false;
    let was_watcher = watchlist.is_some();
    match watchlist {
        Some(watch) => {
            (_, [has_rung]) = watch.network.sleep([Some(watch.doorbell)], limit.min(watch.limit));
        }
        None => os::await_change(&WAKE_UPS, wake_ups, limit),
    }

    let mut locked = engine();
    let sleepers = &mut locked.sleepers;
    sleepers.count -= 1;
    SLEEPING.store(sleepers.count, Ordering::Relaxed);
    if sleepers.count == 0 {
        sleepers.seen = None;
    }
    // The doorbell stays armed, so that only the first of several naps can miss a sender.
    sleepers.has_watcher &= !was_watcher;
    let moved = locked.poll_everything();
    (locked, moved || has_rung)
}

/// Leaves progress to other threads until the request ends, or for `limit`.
pub(super) fn stand_by(mut locked: Locked, request: Id, limit: Duration) -> Locked {
    hand_over(&locked);
    locked.sleepers.standing_by.push(request);
    locked.sleepers.may_need_waking = true;
    let ended = REQUESTS_ENDED.load(Ordering::Relaxed);
    drop(locked);
    os::await_change(&REQUESTS_ENDED, ended, limit);
    let mut locked = engine();
    locked.sleepers.standing_by.retain(|&id| id != request);
    locked
}

/// Called by a thread that leaves its wait, so that another sleeper becomes the watcher.
pub(super) fn hand_over(engine: &Engine) {
    if engine.sleepers.any() && !engine.sleepers.has_watcher {
        os::announce_change(&WAKE_UPS);
    }
}
