//! Spreads the ranks of an oversubscribed node over its cores round-robin, without binding them.
//!
//! The kernel evens out how many ranks each core has, but not which. Ranks that communicate are
//! fastest on different cores, so a rank goes to its home CPU while it mostly communicates. One that
//! computes stays where the kernel puts it, and so does one that has a core to itself.

use std::time::{Duration, Instant};

use crate::os;

/// A rank that waits so many times within this time mostly communicates.
const WAITS: u32 = 16;
const COMMUNICATING_TIME: Duration = Duration::from_millis(2);
/// The least time between moves. One takes about a hundredth of this, and the kernel may have reasons to undo it.
const MOVE_INTERVAL: Duration = Duration::from_millis(4);

pub(crate) struct HomeCpu {
    cpu: Option<usize>,
    waits: u32,
    counted_from: Instant,
    next_move: Instant,
}

impl HomeCpu {
    /// For the rank at `place` among a node's `ranks`. It has no home CPU unless they outnumber its
    /// processors: where only a CPU quota oversubscribes them, every job would pick the same few.
    pub(crate) fn new(place: usize, ranks: usize, cpus: &[usize]) -> Self {
        let cpu = (2..ranks).contains(&cpus.len()).then(|| cpus[place % cpus.len()]);
        Self::at(cpu, Instant::now())
    }

    fn at(cpu: Option<usize>, now: Instant) -> Self {
        Self { cpu, waits: 0, counted_from: now, next_move: now }
    }

    /// Counts a wait, and says where to go if it is time to.
    pub(super) fn count_wait(&mut self) -> Option<usize> {
        self.waits = (self.waits + 1) % WAITS;
        (self.waits == 0).then(|| self.review(Instant::now(), os::current_cpu()?)).flatten()
    }

    fn review(&mut self, now: Instant, here: usize) -> Option<usize> {
        let is_communicating =
            now - std::mem::replace(&mut self.counted_from, now) < COMMUNICATING_TIME;
        let cpu =
            self.cpu.filter(|&cpu| cpu != here && is_communicating && now >= self.next_move)?;
        self.next_move = now + MOVE_INTERVAL;
        Some(cpu)
    }
}

#[test]
fn only_a_rank_that_talks_moves_and_not_too_often() {
    let start = Instant::now();
    let mut home_cpu = HomeCpu::at(Some(3), start);
    let mut review = |ms, here| home_cpu.review(start + Duration::from_millis(ms), here);
    assert_eq!(review(1, 3), None, "it is there already");
    assert_eq!(review(50, 0), None, "it has been computing");
    assert_eq!(review(51, 0), Some(3));
    assert_eq!([52, 53, 54, 55].map(|ms| review(ms, 0)), [None, None, None, Some(3)]);
}
