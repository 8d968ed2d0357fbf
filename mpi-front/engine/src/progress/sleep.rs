//! Sleeping until there is work.
//!
//! Of the threads that sleep, one watches the doorbell and the network. The rest wait for news
//! from whichever thread next holds the engine.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::{Engine, Locked, engine, os};
use crate::process;

/// Changes whenever the threads that do not watch should look again.
static NEWS: AtomicU32 = AtomicU32::new(0);

/// A copy of [`Sleepers::count`] for the helper thread, which stays away while it is not zero.
pub(super) static SLEEPING: AtomicU32 = AtomicU32::new(0);

/// The application's threads that sleep inside MPI.
#[derive(Default)]
pub(crate) struct Sleepers {
    count: u32,
    has_watcher: bool,
    /// The engine's count of events when they last looked, unless they have all been woken since.
    seen: Option<u64>,
}

impl Sleepers {
    #[inline(always)]
    pub(super) fn need_news(&self) -> bool {
        self.seen.is_some()
    }

    pub(crate) fn any(&self) -> bool {
        self.count > 0
    }
}

/// What to sleep on, and for how long at most.
pub(super) struct Watchlist {
    pub(super) doorbell: RawFd,
    pub(super) network: Option<RawFd>,
    pub(super) limit: Duration,
}

impl Engine {
    /// Asks peers for a wake-up and looks for work once more. `None` if there was some.
    pub(super) fn arm(&mut self) -> Option<Watchlist> {
        let node = process::node();
        node.arm_doorbell();
        self.protocol.backlogged().iter().for_each(|&peer| self.transports.request_room(peer));
        self.slot_waits.iter().for_each(|wait| wait.awaited.request_wake());
        if self.poll_everything() {
            node.disarm_doorbell();
            return None;
        }
        let (network, limit) = self.transports.prepare_to_sleep();
        Some(Watchlist { doorbell: node.doorbell().as_raw_fd(), network, limit })
    }

    #[cold]
    pub(super) fn tell_sleepers(&mut self) {
        if self.sleepers.seen != Some(self.protocol.requests.events) {
            self.sleepers.seen = None;
            if self.sleepers.has_watcher {
                process::node().ring_own_doorbell();
            }
            os::announce_change(&NEWS);
        }
    }
}

/// Sleeps for at most `limit`. The caller has seen, under this lock, that it must wait.
/// Also says whether the sleep was cut short by work.
pub(super) fn sleep(mut locked: Locked, limit: Duration) -> (Locked, bool) {
    let watchlist = if locked.sleepers.has_watcher {
        None
    } else {
        let Some(watchlist) = locked.arm() else { return (locked, true) };
        Some(watchlist)
    };
    if locked.sleepers.need_news() {
        locked.tell_sleepers();
    }
    let events = locked.protocol.requests.events;
    let sleepers = &mut locked.sleepers;
    sleepers.seen = Some(events);
    sleepers.has_watcher = true;
    sleepers.count += 1;
    SLEEPING.store(sleepers.count, Ordering::Relaxed);
    let news = NEWS.load(Ordering::Relaxed);
    drop(locked);

    match &watchlist {
        Some(watch) => {
            _ = os::await_readable([Some(watch.doorbell), watch.network], limit.min(watch.limit))
        }
        None => os::await_change(&NEWS, news, limit),
    }

    let mut locked = engine();
    let sleepers = &mut locked.sleepers;
    sleepers.count -= 1;
    SLEEPING.store(sleepers.count, Ordering::Relaxed);
    if sleepers.count == 0 {
        sleepers.seen = None;
    }
    // The doorbell stays armed, so that only the first of several naps can miss a sender.
    sleepers.has_watcher &= watchlist.is_none();
    let moved = locked.poll_everything();
    (locked, moved)
}

/// A thread that has slept leaves its wait: another must take over the watching.
pub(super) fn hand_over(engine: &Engine) {
    if engine.sleepers.any() && !engine.sleepers.has_watcher {
        os::announce_change(&NEWS);
    }
}
