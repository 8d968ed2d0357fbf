//! The helper thread. It makes progress while the application computes, and ends the process when
//! the job has ended without it.
//!
//! | The application | The helper |
//! |-|-|
//! | Makes progress itself | Ticks, to notice when that stops |
//! | Has not for a tick, or is outside MPI when a peer sends an alert | Makes progress, and sleeps on the doorbell and the network |
//! | Has not, and a further tick brought no work | The same, but parked: it does not tick |
//! | Sleeps in MPI | Is parked, and watches only the launcher |
//!
//! The application's next use of the engine unparks it.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError, Weak, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use muster_rte::Event;
use muster_transport::net::Alerts;
use muster_transport::{Descriptors, Notifier};

use super::engine::LOCK;
use super::sleep::{HELPER_IS_PARKED, SLEEPING, Watchlist};
use super::wait::ACTIVITY;
use super::{engine, task};
use crate::process::departures;
use crate::process::ending::{self, Ending};
use crate::{float, os, process, stacks};

/// The helper steps in once the application has made no progress for this long.
const TICK: Duration = Duration::from_millis(10);
/// The tick where many ranks share a core, whose helpers would otherwise keep it busy.
const LONGEST_TICK: Duration = Duration::from_millis(100);

/// The longest sleep of a parked helper, in case a wake-up is lost.
const PARKED_TICK: Duration = Duration::from_secs(1);
const LONGEST_START: Duration = Duration::from_secs(1);

static STOPPING: AtomicBool = AtomicBool::new(false);

/// It stays open, because a signal handler may use it at any moment.
static WAKE_UP: OnceLock<Notifier> = OnceLock::new();
static CHORES: Mutex<Vec<Weak<dyn Chore>>> = Mutex::new(Vec::new());

/// Something that the helper thread does at each tick, whatever the application is doing.
pub trait Chore: Send + Sync {
    /// Must not block.
    fn run(&self);
}

/// Has `chore` done until it is dropped.
pub fn add_chore(chore: Weak<dyn Chore>) {
    CHORES.lock().unwrap_or_else(PoisonError::into_inner).push(chore);
    // That unparks the helper.
    drop(engine());
}

/// True if there are any.
fn do_chores() -> bool {
    let mut chores = CHORES.lock().unwrap_or_else(PoisonError::into_inner);
    chores.retain(|chore| chore.upgrade().map(|chore| chore.run()).is_some());
    !chores.is_empty()
}

pub(crate) struct Helper(JoinHandle<()>);

impl Helper {
    pub(crate) fn start(ranks_per_core: u32) -> io::Result<Self> {
        let wake_up = Notifier::new().map(|new| WAKE_UP.get_or_init(|| new))?;
        let tick = (TICK * ranks_per_core.div_ceil(2)).clamp(TICK, LONGEST_TICK);
        STOPPING.store(false, Ordering::Relaxed);
        engine().sleepers.helper = Some(wake_up);
        stacks::set_reporter(Some(wake_up));
        process::client().on_departure(pass_on_news);
        if !process::client().departures(0).is_empty() {
            pass_on_news();
        }
        let alerts = engine().transports.network.as_ref().and_then(|network| network.alerts());
        let (starting, started) = mpsc::channel::<()>();
        let thread = os::spawn_thread("muster", move || {
            drop(starting);
            if catch_unwind(AssertUnwindSafe(|| run(wake_up, alerts.as_deref(), tick))).is_err() {
                process::abort(1, "Muster's helper thread has failed");
            }
        })?;
        // As a thread starts, glibc maps 128 MiB for its heap. That must not race with a limit or a
        // sandbox that the program sets next. The wait is bounded, because this thread may hold the
        // loader's lock.
        _ = started.recv_timeout(LONGEST_START);
        Ok(Self(thread))
    }

    pub(crate) fn stop(self) {
        STOPPING.store(true, Ordering::Relaxed);
        stacks::set_reporter(None);
        let wake_up = engine().sleepers.helper.take();
        wake_up.map(Notifier::notify);
        _ = self.0.join();
    }
}

fn pass_on_news() {
    departures::count_news();
    // Another thread may have read the launcher's news in the helper's place.
    WAKE_UP.get().filter(|_| !os::is_helper_thread()).map(Notifier::notify);
}

fn run(wake_up: &Notifier, network_alerts: Option<&Alerts>, tick: Duration) {
    let client = process::client();
    let mut activity = ACTIVITY.load(Ordering::Relaxed);
    let mut last_active = Instant::now();
    let mut serving: Option<Watchlist> = None;
    let (mut knows_of_leaving, mut knows_of_failure, mut needs_ticks) = (false, false, false);
    let alerts = [Some(process::node().alerts()), network_alerts.map(AsFd::as_fd)];
    let alerts = alerts.map(|fd| fd.map(|fd| fd.as_raw_fd()));
    let (mut is_alerted, mut news) = (false, 0);
    loop {
        let launcher =
            client.descriptor().filter(|_| process::is_attached()).map(|fd| fd.as_raw_fd());
        // Some thread must watch the doorbell meanwhile.
        let is_parked = HELPER_IS_PARKED.load(Ordering::Relaxed)
            && (serving.is_some() || SLEEPING.load(Ordering::Relaxed) > 0);
        let longest = if is_parked && !needs_ticks { PARKED_TICK } else { tick };
        let (doorbell, network, limit) = match &serving {
            Some(watch) => (Some(watch.doorbell), watch.network.clone(), watch.limit.min(longest)),
            None => (None, Descriptors::default(), longest),
        };
        let own = Some(wake_up.as_fd().as_raw_fd());
        let (has_traffic, [is_woken, has_event, has_rung, from_node, from_network]) =
            network.sleep([own, launcher, doorbell, alerts[0], alerts[1]], limit);
        if from_node {
            process::node().take_alerts();
        }
        let has_alert = from_node | (from_network && network_alerts.is_some_and(Alerts::take));
        let is_unparked = is_woken && wake_up.take();
        stacks::report_crash();
        if STOPPING.load(Ordering::Relaxed) {
            return;
        }
        process::exit_if_aborted();
        needs_ticks = process::end_if_peer_is_lost() | do_chores();
        let before = std::mem::replace(&mut activity, ACTIVITY.load(Ordering::Relaxed));
        let is_in_mpi = SLEEPING.load(Ordering::Relaxed) > 0 || LOCK.is_held();
        if before != activity || is_in_mpi {
            (last_active, is_alerted) = (Instant::now(), false);
        }
        is_alerted |= has_alert && !is_in_mpi;
        let is_away = is_alerted || last_active.elapsed() >= tick;
        if has_event {
            while let Some(event) = client.poll_event() {
                match event {
                    Event::LauncherLost => process::lose_launcher(),
                    Event::ReportState => {
                        let state = engine().observe(|it, engine| it.describe(engine, is_away));
                        ending::announce(Ending::TimedOut);
                        stacks::report_with_stacks(&state);
                    }
                }
            }
        }
        if std::mem::replace(&mut news, departures::news()) != news {
            engine().protocol.schedule_recovery();
        }
        if client.has_job_failed() && !std::mem::replace(&mut knows_of_failure, true) {
            ending::announce(Ending::Failed);
            client.report_state("");
        }
        if client.has_rank_left() && !std::mem::replace(&mut knows_of_leaving, true) {
            // That ends the wait in the job's last barrier.
            engine().protocol.requests.events += 1;
        }
        if !is_away {
            serving = None;
        } else if !is_unparked || has_alert {
            // An application that has only just returned gets a tick without contention.
            let was_quiet = doorbell.is_some() && !limit.is_zero() && !has_rung && !has_traffic;
            serving = serve(activity, was_quiet);
        }
    }
}

/// Makes progress until there is none to make, or the application is back. If the last sleep
/// `was_quiet`, the doorbell has stayed armed and no sender can miss it, so the helper may park.
fn serve(activity: u32, mut was_quiet: bool) -> Option<Watchlist> {
    let mut locked = engine();
    HELPER_IS_PARKED.store(false, Ordering::Relaxed);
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
                if was_quiet {
                    locked.sleepers.park_helper();
                }
                return Some(watchlist);
            }
        } else if LOCK.is_awaited() || start.elapsed() > TICK {
            // Come back at once, after a look at the launcher and a turn for the application.
            drop(locked);
            std::thread::yield_now();
            let doorbell = process::node().doorbell().as_raw_fd();
            return Some(Watchlist {
                doorbell,
                network: Descriptors::default(),
                limit: Duration::ZERO,
            });
        }
        was_quiet = false;
    }
}
