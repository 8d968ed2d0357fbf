//! Lets a party sleep without making the others pay for a system call on every message.

use crate::sync::{AtomicU32, AtomicU64, Ordering, fence};

/// Says that somebody may be asleep. How to sleep and to wake is up to the caller.
///
/// The sleeper calls [`raise`](Self::raise), looks for work once more, and blocks. The other side
/// publishes work, calls [`claim`](Self::claim), and wakes the sleeper if that says so. At least
/// one of them sees the other's store. Zeroed memory is a lowered flag.
#[repr(transparent)]
pub struct WakeFlag(AtomicU32);

impl Default for WakeFlag {
    fn default() -> Self {
        Self::new()
    }
}

impl WakeFlag {
    /// A lowered flag.
    pub fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Announces a sleep.
    pub fn raise(&self) {
        self.0.swap(1, Ordering::Relaxed);
        // Pairs with the fence in `claim`.
        fence(Ordering::SeqCst);
    }

    /// Withdraws the announcement.
    pub fn lower(&self) {
        self.0.swap(0, Ordering::Relaxed);
    }

    /// Whether this caller must wake the sleeper. One caller is told so for each `raise`.
    #[inline]
    pub fn claim(&self) -> bool {
        // Pairs with the fence in `raise`.
        fence(Ordering::SeqCst);
        self.claim_unfenced()
    }

    /// As [`claim`](Self::claim), without waiting for the caller's stores to reach memory. It can
    /// miss a flag raised in that very moment, so the sleeper's first sleep must be a short one.
    #[inline]
    pub fn claim_unfenced(&self) -> bool {
        self.0.load(Ordering::Relaxed) != 0 && self.0.swap(0, Ordering::Relaxed) != 0
    }
}

/// Which producers wait for room in a shared ring. Zeroed memory is an empty set.
///
/// A producer calls [`insert`](Self::insert), and then
/// [`request_wake`](crate::SharedProducer::request_wake). A consumer that is told to wake producers
/// calls [`take`](Self::take). Producers whose numbers differ by a multiple of 1,024 share a bit.
#[derive(Default)]
#[repr(C, align(128))]
pub struct WaiterSet([AtomicU64; WAITER_WORDS]);

const WAITER_WORDS: usize = 16;

impl WaiterSet {
    /// Adds a producer.
    pub fn insert(&self, producer: usize) {
        self.0[producer / 64 % WAITER_WORDS].fetch_or(1 << (producer % 64), Ordering::Relaxed);
        // Pairs with the fence in `take`: whoever claims the ring's flag also sees this bit.
        fence(Ordering::SeqCst);
    }

    /// Empties the set, and calls `wake` for each member. All numbers are below `producers`.
    pub fn take(&self, producers: usize, mut wake: impl FnMut(usize)) {
        fence(Ordering::SeqCst);
        for (index, word) in self.0.iter().enumerate().take(producers.div_ceil(64)) {
            let mut bits = word.swap(0, Ordering::Relaxed);
            while bits != 0 {
                let first = 64 * index + bits.trailing_zeros() as usize;
                (first..producers).step_by(64 * WAITER_WORDS).for_each(&mut wake);
                bits &= bits - 1;
            }
        }
    }
}
