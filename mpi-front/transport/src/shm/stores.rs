//! Chooses how to write chunks for one reader, by timing both ways now and then.
//!
//! Between cores that share a cache, ordinary stores are twice as fast as stores that go past it.
//! Between chiplets or sockets they are half as fast, since each line must first be taken from the
//! reader. A virtual machine does not tell which case it is, and its host moves the cores about.
//! A processor that need not take the lines always writes through the cache.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use crate::{Payload, copy};

/// Shorter payloads are always written through the cache.
const LEAST_BYTES: usize = 2 << 10;
/// Of this many chunks, two are timed and one goes the way that has been slower.
const PERIOD: u8 = 64;
/// After a trial that spoke for a change, the next one comes this soon.
const HURRY: u8 = 4;
/// Past the cache, the reader waits longer too. The writer must gain at least this factor.
const MARGIN: f32 = 1.25;

#[derive(Default)]
pub(super) struct Stores {
    past_cache: bool,
    /// Chunks until the next trial has ended.
    countdown: u8,
    /// Seconds a byte, for the first chunk of the trial.
    usual_cost: f32,
    /// The last trial spoke for a change. One alone may have met an interrupt or a page fault.
    in_doubt: bool,
}

impl Stores {
    #[inline(always)]
    pub(super) fn write(&mut self, payload: &impl Payload, out: &mut [u8]) {
        match (out.len() >= LEAST_BYTES).then(|| payload.as_slice()).flatten() {
            Some(chunk) => self.copy(chunk, out),
            None => payload.write_to(out),
        }
    }

    #[inline(never)]
    fn copy(&mut self, chunk: &[u8], out: &mut [u8]) {
        if !copy::reclaiming_waits() {
            return copy::reclaiming(chunk, out);
        }
        self.step(|past_cache, is_timed| {
            let start = is_timed.then(Instant::now);
            if past_cache {
                copy::past_cache(chunk, out)
            } else {
                copy::reclaiming(chunk, out)
            }
            start.map_or(0.0, |start| {
                // Kibibytes of stores can still be on their way.
                fence(Ordering::SeqCst);
                start.elapsed().as_secs_f32() / chunk.len() as f32
            })
        });
    }

    /// `write` is told whether to go past the cache, and whether to report its cost.
    #[inline(always)]
    fn step(&mut self, mut write: impl FnMut(bool, bool) -> f32) {
        self.countdown = self.countdown.checked_sub(1).unwrap_or(PERIOD - 1);
        let cost = write(self.past_cache != (self.countdown == 0), self.countdown <= 1);
        match self.countdown {
            0 => self.weigh(cost),
            1 => self.usual_cost = cost,
            _ => {}
        }
    }

    fn weigh(&mut self, other_cost: f32) {
        let (cached, past) = match self.past_cache {
            true => (other_cost, self.usual_cost),
            false => (self.usual_cost, other_cost),
        };
        let speaks_for_change = (past * MARGIN < cached) != self.past_cache;
        self.past_cache ^= speaks_for_change && self.in_doubt;
        self.in_doubt = speaks_for_change && !self.in_doubt;
        if self.in_doubt {
            self.countdown = HURRY;
        }
    }
}

#[test]
fn the_cheaper_way_is_found_and_one_outlier_changes_nothing() {
    let mut stores = Stores::default();
    let mut chunks_past_cache = |cached_cost: f32, chunks: u8| {
        let mut count = 0;
        for _ in 0..chunks {
            stores.step(|past_cache, _| {
                count += u8::from(past_cache);
                if past_cache { 1.0 } else { cached_cost }
            });
        }
        count
    };
    assert_eq!(chunks_past_cache(0.5, 2 * PERIOD), 2);
    assert_eq!(chunks_past_cache(100.0, PERIOD), 1);
    assert_eq!(chunks_past_cache(0.5, HURRY + PERIOD), 2);
    assert_eq!(chunks_past_cache(2.0, PERIOD + HURRY), 2);
    assert_eq!(chunks_past_cache(2.0, 2 * PERIOD), 2 * PERIOD - 2);
    chunks_past_cache(1.1, PERIOD + HURRY);
    assert_eq!(chunks_past_cache(1.1, PERIOD), 1);
}
