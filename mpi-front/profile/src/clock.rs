//! The job's time: nanoseconds since rank 0 began to record, on rank 0's clock.
//!
//! Two readings of the kernel's clock would cost a call more than all the rest. So calls read the
//! processor's counter where the kernel trusts it, and the profiler's thread keeps that in step.

use crate::os;
pub use crate::os::time_without_core;

/// A time or a duration, in nanoseconds.
pub type Nanos = u64;

/// Over a shorter time, the counter's rate cannot be measured well.
const SHORTEST_BASE: i64 = 200_000;

/// This host's clock, in nanoseconds.
pub fn local_time() -> i64 {
    let now = muster_engine::monotonic_time();
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// What calls read.
#[derive(Clone, Copy)]
pub struct Counter {
    is_tsc: bool,
}

impl Counter {
    /// The kernel uses the time-stamp counter only if it is steady, and the same on all cores.
    pub fn choose() -> Self {
        Self { is_tsc: os::kernel_uses_tsc() }
    }

    #[inline(always)]
    pub fn read(self) -> i64 {
        match self.is_tsc {
            // SAFETY: every x86-64 processor has the instruction.
            #[cfg(target_arch = "x86_64")]
            true => unsafe { std::arch::x86_64::_rdtsc().cast_signed() },
            _ => local_time(),
        }
    }

    /// The counter and the local time at one moment, from the try that was least disturbed.
    fn pair(self) -> (i64, i64) {
        let attempt = |_| {
            let (before, time, after) = (self.read(), local_time(), self.read());
            (after - before, (before.midpoint(after), time))
        };
        (0..4).map(attempt).min().unwrap_or_default().1
    }
}

/// Turns readings of the counter into the job's time.
pub struct Clock {
    counter: Counter,
    anchor: (i64, i64),
    /// Nanoseconds a tick, times 2^56, so that a product's high word is the time.
    rate: i64,
    /// The job's time less the local time.
    offset: i64,
    latest: Nanos,
}

impl Clock {
    pub fn new(counter: Counter) -> Self {
        Self { counter, anchor: counter.pair(), rate: 1 << 56, offset: 0, latest: 0 }
    }

    /// Measures the counter's rate since the last call.
    pub fn calibrate(&mut self, offset: i64) {
        let mut now = self.counter.pair();
        while now.1 - self.anchor.1 < SHORTEST_BASE {
            now = self.counter.pair();
        }
        let (ticks, nanos) = (now.0 - self.anchor.0, now.1 - self.anchor.1);
        self.rate = ((i128::from(nanos) << 56) / i128::from(ticks.max(1))) as i64;
        (self.anchor, self.offset) = (now, offset);
    }

    /// It never goes back, whatever [`calibrate`](Self::calibrate) has found.
    #[inline(always)]
    pub fn time(&mut self, ticks: i64) -> Nanos {
        let passed = (i128::from((ticks - self.anchor.0) << 8) * i128::from(self.rate)) >> 64;
        let time = self.anchor.1 + passed as i64 + self.offset;
        self.latest = time.max(self.latest.cast_signed()).cast_unsigned();
        self.latest
    }

    pub fn now(&mut self) -> Nanos {
        self.time(self.counter.read())
    }
}

#[test]
fn the_counter_follows_the_kernel_s_clock() {
    let mut clock = Clock::new(Counter::choose());
    std::thread::sleep(std::time::Duration::from_millis(20));
    clock.calibrate(1000);
    std::thread::sleep(std::time::Duration::from_millis(20));
    let (before, time, after) = (local_time(), clock.now().cast_signed() - 1000, local_time());
    assert!((before - 200_000..after + 200_000).contains(&time), "{before} {time} {after}");
}
