//! Chooses between cached and non-temporal stores for one reader, by timing both now and then.
//!
//! Between cores that share a cache, cached stores are twice as fast. Between chiplets or sockets
//! they are half as fast, since each line needs a read for ownership. A virtual machine does not
//! tell which case it is, and its host moves the cores about. Where the copy needs no reads for
//! ownership, as with `rep movsb`, stores are always cached.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use crate::{Payload, copy};

/// Shorter payloads are always written through the cache.
const LEAST_BYTES: usize = 2 << 10;
/// Once in this many chunks, a trial times one chunk with each kind of store.
const PERIOD: u8 = 64;
/// A trial that favours a change is repeated after this many chunks.
const CONFIRM_PERIOD: u8 = 4;
/// Non-temporal stores slow the reader down, so the writer must gain at least this factor.
const LEAST_GAIN: f32 = 1.25;

#[derive(Default)]
pub(super) struct Stores {
    non_temporal: bool,
    /// Chunks until the next trial has ended.
    countdown: u8,
    /// Seconds a byte, for the first chunk of the trial.
    usual_cost: f32,
    /// The last trial favoured a change. A single one may have met an interrupt or a page fault.
    is_confirming: bool,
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
        if !copy::reads_for_ownership() {
            return copy::reclaiming(chunk, out);
        }
        self.step(|non_temporal, is_timed| {
            let start = is_timed.then(Instant::now);
            if non_temporal {
                copy::past_cache(chunk, out)
            } else {
                copy::reclaiming(chunk, out)
            }
            start.map_or(0.0, |start| {
                // Waits for the stores that are still buffered.
                fence(Ordering::SeqCst);
                start.elapsed().as_secs_f32() / chunk.len() as f32
            })
        });
    }

    /// `write` is told whether to use non-temporal stores, and whether to report its cost.
    #[inline(always)]
    fn step(&mut self, mut write: impl FnMut(bool, bool) -> f32) {
        self.countdown = self.countdown.checked_sub(1).unwrap_or(PERIOD - 1);
        let cost = write(self.non_temporal != (self.countdown == 0), self.countdown <= 1);
        match self.countdown {
            0 => self.weigh(cost),
            1 => self.usual_cost = cost,
            _ => {}
        }
    }

    fn weigh(&mut self, other_cost: f32) {
        let (cached, streamed) = match self.non_temporal {
            true => (other_cost, self.usual_cost),
            false => (self.usual_cost, other_cost),
        };
        let favours_change = (streamed * LEAST_GAIN < cached) != self.non_temporal;
        self.non_temporal ^= favours_change && self.is_confirming;
        self.is_confirming = favours_change && !self.is_confirming;
        if self.is_confirming {
            self.countdown = CONFIRM_PERIOD;
        }
    }
}

#[test]
fn the_cheaper_store_is_found_and_one_outlier_changes_nothing() {
    let mut stores = Stores::default();
    let mut non_temporal_chunks = |cached_cost: f32, chunks: u8| {
        let mut count = 0;
        for _ in 0..chunks {
            stores.step(|non_temporal, _| {
                count += u8::from(non_temporal);
                if non_temporal { 1.0 } else { cached_cost }
            });
        }
        count
    };
    assert_eq!(non_temporal_chunks(0.5, 2 * PERIOD), 2);
    assert_eq!(non_temporal_chunks(100.0, PERIOD), 1);
    assert_eq!(non_temporal_chunks(0.5, CONFIRM_PERIOD + PERIOD), 2);
    assert_eq!(non_temporal_chunks(2.0, PERIOD + CONFIRM_PERIOD), 2);
    assert_eq!(non_temporal_chunks(2.0, 2 * PERIOD), 2 * PERIOD - 2);
    non_temporal_chunks(1.1, PERIOD + CONFIRM_PERIOD);
    assert_eq!(non_temporal_chunks(1.1, PERIOD), 1);
}
