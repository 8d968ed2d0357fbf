//! Aligns a rank's clock with its parent's by Cristian's method: the parent reads its clock
//! somewhere within a round trip, so the shortest trip bounds the error best.

use crate::clock::Nanos;
use crate::control::Pong;

/// Clocks are taken to drift apart by at most one part in this many.
const DRIFT: i64 = 20_000;

#[derive(Clone, Copy)]
struct Sample {
    /// The parent's local time less this rank's.
    difference: i64,
    error: i64,
    time: i64,
}

#[derive(Default)]
pub struct Alignment {
    best: Option<Sample>,
    /// What to add to the local time for the job's, and by how much that may be wrong.
    pub offset: i64,
    pub error: Nanos,
}

impl Alignment {
    /// For the rank whose clock is the job's, and shows zero at the local time `start`.
    pub fn starting_at(start: i64) -> Self {
        Self { best: None, offset: -start, error: 0 }
    }

    /// Takes an answer that has come at the local time `now`.
    pub fn hear(&mut self, pong: Pong, now: i64, is_same_node: bool) {
        let error = (now - pong.asked) / 2;
        let (difference, error) = match (pong.asked..=now).contains(&pong.time) {
            // Both ranks may well read one clock.
            true => {
                (0, if is_same_node { 0 } else { error + (pong.time - pong.asked - error).abs() })
            }
            false => (pong.time - pong.asked.midpoint(now), error),
        };
        let aged = |sample: &Sample| sample.error + (now - sample.time) / DRIFT;
        let new = Sample { difference, error, time: now };
        let best = self.best.filter(|old| aged(old) < error).unwrap_or(new);
        self.best = Some(best);
        self.offset = best.difference + pong.offset;
        self.error = pong.error + aged(&best).cast_unsigned();
    }
}

#[test]
fn a_drifting_clock_is_followed_within_the_stated_error() {
    let (mut alignment, mut random) = (Alignment::default(), fastrand::Rng::with_seed(1));
    let parent = |time: i64| time + 5_000_000_000 + time / 30_000;
    for round in 0..1000 {
        let mut now = round * 1_000_000_000;
        for _ in 0..8 {
            let (asked, read) = (now, now + random.i64(10_000..400_000));
            now = read + random.i64(10_000..400_000);
            alignment.hear(Pong { asked, time: parent(read), offset: -7, error: 0 }, now, false);
        }
        let wrong_by = (now + alignment.offset - (parent(now) - 7)).unsigned_abs();
        assert!(wrong_by <= alignment.error && alignment.error < 400_000, "{round}: {wrong_by}");
    }
}
