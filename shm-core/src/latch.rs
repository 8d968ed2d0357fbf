//! Tells the parties to a segment when all of them have arrived.

use crate::sync::{AtomicU32, Ordering};

/// A barrier for one use, at which nobody has to wait. Zeroed memory has had no arrivals.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicU32);

impl Latch {
    /// Publishes what the caller has written. True for the last of `parties`.
    pub fn arrive(&self, parties: u32) -> bool {
        // Release: pairs with the Acquire in `is_open`.
        self.0.fetch_add(1, Ordering::Release).wrapping_add(1) == parties
    }

    /// Whether all have arrived. If so, the caller sees what they published.
    pub fn is_open(&self, parties: u32) -> bool {
        self.0.load(Ordering::Acquire) == parties
    }
}
