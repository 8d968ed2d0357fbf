//! A clock for deadlines, which stands still while this process is stopped.
//!
//! No clock of the kernel's leaves out the time spent under `SIGSTOP`, a debugger or a frozen
//! cgroup. This one takes a long gap between two readings for such a stop, so whoever waits for a
//! deadline sleeps no longer than [`nap`] says, and then reads it again.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const LONGEST_NAP: Duration = Duration::from_millis(100);
/// The most that a gap between readings counts.
const LONGEST_GAP: Duration = Duration::from_millis(250);

/// In nanoseconds. It has no lock, because a signal handler or a forked child may read it.
#[derive(Default)]
struct Clock {
    last_read: AtomicU64,
    counted: AtomicU64,
}

impl Clock {
    fn read(&self, real: Duration) -> Duration {
        let real = real.as_nanos() as u64;
        let gap = real.saturating_sub(self.last_read.fetch_max(real, Ordering::Relaxed));
        let step = gap.min(LONGEST_GAP.as_nanos() as u64);
        Duration::from_nanos(self.counted.fetch_add(step, Ordering::Relaxed) + step)
    }
}

/// The time. It falls behind [`Instant::now`], and cannot be compared with that.
pub fn now() -> Instant {
    static CLOCK: LazyLock<(Instant, Clock)> = LazyLock::new(|| (Instant::now(), Clock::default()));
    let (origin, clock) = &*CLOCK;
    *origin + clock.read(origin.elapsed())
}

/// How long to sleep on the way to `deadline`. `None` once it has passed.
pub fn nap(deadline: Instant) -> Option<Duration> {
    deadline.checked_duration_since(now()).map(|left| left.min(LONGEST_NAP))
}

#[test]
fn naps_count_in_full_and_an_hour_s_stop_hardly_at_all() {
    let clock = Clock::default();
    (1..=50).for_each(|naps| assert_eq!(clock.read(LONGEST_NAP * naps), LONGEST_NAP * naps));
    let resumed = Duration::from_secs(3600);
    assert_eq!(clock.read(resumed), LONGEST_NAP * 50 + LONGEST_GAP);
    assert_eq!(clock.read(resumed + LONGEST_NAP), LONGEST_NAP * 51 + LONGEST_GAP);
}
