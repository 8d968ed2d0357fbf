//! The library's one thread. It makes progress while the application computes, and ends the
//! process when the job has ended without it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use muster_rte::Event;
use rustix::event::{EventfdFlags, eventfd};

use super::engine::LOCK;
use super::sleep::{SLEEPING, Watchlist};
use super::wait::ACTIVITY;
use super::{engine, float, os, task};
use crate::{deadlock, process};

/// The helper steps in once the application has made no progress for this long.
const TICK: Duration = Duration::from_millis(10);
/// The tick where many ranks share a core, whose helpers would otherwise keep it busy.
const LONGEST_TICK: Duration = Duration::from_millis(100);

/// The descriptor that comes with it only cuts the sleep short, and a sandbox may deny that.
static STOPPING: AtomicBool = AtomicBool::new(false);

static CHORES: Mutex<Vec<Weak<dyn Chore>>> = Mutex::new(Vec::new());

/// Something that the helper thread does at each tick, whatever the application is doing.
pub trait Chore: Send + Sync {
    /// Must not block.
    fn run(&self);
}

/// Has `chore` done until it is dropped.
pub fn add_chore(chore: Weak<dyn Chore>) {
    CHORES.lock().unwrap_or_else(PoisonError::into_inner).push(chore);
}

fn do_chores() {
    let mut chores = CHORES.lock().unwrap_or_else(PoisonError::into_inner);
    chores.retain(|chore| chore.upgrade().map(|chore| chore.run()).is_some());
}

pub(crate) struct Helper {
    stop: OwnedFd,
    thread: JoinHandle<()>,
}

impl Helper {
    pub(crate) fn start(ranks_per_core: u32) -> io::Result<Self> {
        let stop = eventfd(0, EventfdFlags::CLOEXEC)?;
        let (signal, tick) =
            (stop.as_raw_fd(), (TICK * ranks_per_core.div_ceil(2)).clamp(TICK, LONGEST_TICK));
        STOPPING.store(false, Ordering::Relaxed);
        let thread = os::spawn_thread("muster", move || {
            if catch_unwind(|| run(signal, tick)).is_err() {
                process::abort(1, "Muster's helper thread has failed");
            }
        })?;
        Ok(Self { stop, thread })
    }

    pub(crate) fn stop(self) {
        STOPPING.store(true, Ordering::Relaxed);
        _ = rustix::io::write(&self.stop, &1u64.to_ne_bytes());
        _ = self.thread.join();
    }
}

fn run(stop: RawFd, tick: Duration) {
    let client = process::client();
    let mut activity = ACTIVITY.load(Ordering::Relaxed);
    let mut last_active = Instant::now();
    let mut serving: Option<Watchlist> = None;
    let mut knows_of_leaving = false;
    loop {
        let launcher =
            client.descriptor().filter(|_| process::is_attached()).map(|fd| fd.as_raw_fd());
        let (doorbell, network, limit) = match &serving {
            Some(watch) => (Some(watch.doorbell), watch.network, watch.limit.min(tick)),
            None => (None, None, tick),
        };
        let [_, has_event, ..] =
            os::await_readable([Some(stop), launcher, doorbell, network], limit);
        if STOPPING.load(Ordering::Relaxed) {
            return;
        }
        process::exit_if_aborted();
        process::end_if_connected_job_is_lost();
        do_chores();
        let before = std::mem::replace(&mut activity, ACTIVITY.load(Ordering::Relaxed));
        if before != activity || SLEEPING.load(Ordering::Relaxed) > 0 || LOCK.is_held() {
            last_active = Instant::now();
        }
        let is_away = last_active.elapsed() >= tick;
        if has_event {
            while let Some(event) = client.poll_event() {
                match event {
                    Event::LauncherLost => process::lose_launcher(),
                    Event::ReportState => {
                        let state = deadlock::state(&engine(), is_away);
                        client.report_state(&state);
                    }
                }
            }
        }
        if client.has_rank_left() && !std::mem::replace(&mut knows_of_leaving, true) {
            // That ends the wait in the job's last barrier.
            engine().protocol.requests.events += 1;
        }
        serving = if is_away { serve(activity) } else { None };
    }
}

/// Makes progress until there is none to make, or the application is back.
fn serve(activity: u32) -> Option<Watchlist> {
    let mut locked = engine();
    let start = Instant::now();
    loop {
        if locked.sleepers.any() || ACTIVITY.load(Ordering::Relaxed) != activity {
            return None;
        }
        float::adopt();
        let moved = locked.poll_everything();
        let ran;
        (locked, ran) = task::run_ready(locked, false);
        if !moved && !ran {
            if let Some(watchlist) = locked.arm() {
                return Some(watchlist);
            }
        } else if LOCK.is_awaited() || start.elapsed() > TICK {
            // Come back at once, after a look at the launcher and a turn for the application.
            drop(locked);
            std::thread::yield_now();
            let doorbell = process::node().doorbell().as_raw_fd();
            return Some(Watchlist { doorbell, network: None, limit: Duration::ZERO });
        }
    }
}
