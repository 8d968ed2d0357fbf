//! A reader-writer ticket lock.

use core::time::Duration;

use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicU32, AtomicU64};

/// How long the queue must stand still before it is first overtaken. It is several time slices,
/// so that a holder that is merely preempted costs nobody their place.
const FIRST_TIMEOUT: Duration = Duration::from_millis(100);
const MOST_DOUBLINGS: u32 = 20;

const MODE_SHIFT: u32 = 30;
const COUNT_MASK: u32 = (1 << MODE_SHIFT) - 1;

/// How a [`FairLock`] is held. Holders in different modes exclude each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Together with other shared holders.
    Shared,
    /// Together with other intent holders. In a hierarchy of locks, it announces an exclusive lock
    /// on a part of what this lock covers.
    Intent,
    /// Alone.
    Exclusive,
}

/// A lock that is granted in the order of the requests. How to wait is up to the caller.
///
/// Strict order can deadlock: a shared holder may be waiting for a party whose shared request is
/// queued behind an exclusive one. So when the queue has stood still for 100 ms, a request that
/// conflicts with no holder overtakes it. Those overtaken queue again after twice that time, and
/// the timeout doubles until the holders drain, so nobody starves while hold times are bounded.
///
/// It holds no data, and takes fewer than 2^30 holders. Zeroed memory is a free lock.
#[derive(Default)]
#[repr(C, align(8))]
pub struct FairLock {
    /// The holders' mode above their count.
    holders: AtomicU32,
    /// How often the queue has been overtaken since the lock was last free.
    overtakes: AtomicU32,
    /// The next ticket to be drawn.
    tail: AtomicU64,
    /// The ticket whose turn it is. Tickets only order the attempts: `holders` alone excludes.
    head: AtomicU64,
}

#[cfg(not(loom))]
static_assertions::assert_eq_size!(FairLock, [u8; 24]);

/// A place in the queue of a [`FairLock`]. One that is abandoned delays the others by a timeout.
#[derive(Debug)]
pub struct Ticket {
    mode: LockMode,
    number: u64,
    /// How many were ahead at the last poll, or -1 once overtaken.
    ahead: i64,
    /// When that last changed.
    since: Duration,
}

impl Ticket {
    /// The mode that it asks for.
    pub fn mode(&self) -> LockMode {
        self.mode
    }

    /// Its place at the last poll: 0 at the head of the queue, and -1 while it is overtaken.
    pub fn place(&self) -> i64 {
        self.ahead
    }
}

/// What [`FairLock::poll`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The caller holds the lock, and the ticket is spent.
    Granted,
    /// A holder conflicts, so only an unlock can end the wait.
    Blocked,
    /// Only earlier tickets are in the way, so time alone can end the wait.
    Queued,
}

/// The word of holders with one more in `mode`, unless they conflict.
#[inline]
fn joined(holders: u32, mode: LockMode) -> Option<u32> {
    let first = (mode as u32) << MODE_SHIFT;
    match holders & COUNT_MASK {
        0 => Some(first + 1),
        COUNT_MASK => None,
        _ => (mode != LockMode::Exclusive && holders & !COUNT_MASK == first).then(|| holders + 1),
    }
}

impl FairLock {
    /// Takes the lock if nobody conflicts and nobody is queued.
    #[inline]
    pub fn try_lock(&self, mode: LockMode) -> bool {
        self.head.load(Relaxed) == self.tail.load(Relaxed) && self.try_lock_unfairly(mode)
    }

    /// Takes the lock if no holder conflicts, whoever is queued. For a party that holds it already.
    #[inline]
    pub fn try_lock_unfairly(&self, mode: LockMode) -> bool {
        // Acquire: pairs with the Release in `unlock`.
        let Ok(before) = self.holders.fetch_update(Acquire, Relaxed, |it| joined(it, mode)) else {
            return false;
        };
        if before & COUNT_MASK == 0 && self.overtakes.load(Relaxed) != 0 {
            self.overtakes.store(0, Relaxed);
        }
        true
    }

    /// Gives up one hold, which the caller has.
    #[inline]
    pub fn unlock(&self) {
        self.holders.fetch_sub(1, Release);
    }

    /// Whether no holder conflicts with `mode`. Only a hint.
    pub fn admits(&self, mode: LockMode) -> bool {
        joined(self.holders.load(Relaxed), mode).is_some()
    }

    /// Joins the queue. `now` is from any monotonic clock, the same for all polls of the ticket.
    pub fn enqueue(&self, mode: LockMode, now: Duration) -> Ticket {
        let number = self.tail.fetch_add(1, Relaxed);
        Ticket { mode, number, ahead: self.ahead_of(number), since: now }
    }

    /// Takes the lock if it is the ticket's turn.
    pub fn poll(&self, ticket: &mut Ticket, now: Duration) -> Turn {
        let ahead = self.ahead_of(ticket.number);
        if ahead != ticket.ahead {
            (ticket.ahead, ticket.since) = (ahead, now);
        }
        let overtakes = self.overtakes.load(Relaxed).min(MOST_DOUBLINGS);
        let is_overdue = now.saturating_sub(ticket.since) >= FIRST_TIMEOUT * (1 << overtakes);
        if (ahead <= 0 || is_overdue) && self.try_lock_unfairly(ticket.mode) {
            if ahead == 0 {
                self.advance_head(ticket.number.wrapping_add(1));
            } else if ahead > 0 {
                self.overtakes.store(overtakes + 1, Relaxed);
                // The whole queue, since the holders may be waiting for several in it.
                self.advance_head(self.tail.load(Relaxed));
            }
            return Turn::Granted;
        }
        if ahead < 0 && is_overdue {
            *ticket = self.enqueue(ticket.mode, now);
        }
        if self.admits(ticket.mode) { Turn::Queued } else { Turn::Blocked }
    }

    fn ahead_of(&self, number: u64) -> i64 {
        (number.wrapping_sub(self.head.load(Relaxed)) as i64).max(-1)
    }

    fn advance_head(&self, to: u64) {
        let forward = |head: u64| (to.wrapping_sub(head) as i64 > 0).then_some(to);
        _ = self.head.fetch_update(Relaxed, Relaxed, forward);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::LockMode::{Exclusive, Intent, Shared};
    use super::Turn::{Blocked, Granted, Queued};
    use super::*;

    fn at(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn only_like_modes_share() {
        for first in [Shared, Intent, Exclusive] {
            for second in [Shared, Intent, Exclusive] {
                let lock = FairLock::default();
                assert!(lock.try_lock(first));
                assert_eq!(lock.try_lock(second), first == second && first != Exclusive);
            }
        }
    }

    #[test]
    fn tickets_are_served_in_order_across_the_wrap() {
        let near_end = || AtomicU64::new(u64::MAX - 1);
        let lock = FairLock { head: near_end(), tail: near_end(), ..FairLock::default() };
        assert!(lock.try_lock(Shared));
        let mut queue = [Exclusive, Shared, Intent, Exclusive].map(|it| lock.enqueue(it, at(0)));
        assert!(!lock.try_lock(Shared));
        for turn in 0..queue.len() {
            assert_eq!(lock.poll(&mut queue[turn], at(0)), Blocked);
            lock.unlock();
            assert!(queue[turn + 1..].iter_mut().all(|later| lock.poll(later, at(0)) == Queued));
            assert_eq!(lock.poll(&mut queue[turn], at(0)), Granted);
        }
        lock.unlock();
        assert!(lock.try_lock(Exclusive));
    }

    #[test]
    fn a_stalled_queue_is_overtaken_ever_later() {
        let lock = FairLock::default();
        assert!(lock.try_lock(Shared));
        let [mut writer, mut reader] = [Exclusive, Shared].map(|it| lock.enqueue(it, at(0)));
        assert_eq!(lock.poll(&mut reader, at(99)), Queued);
        assert_eq!(lock.poll(&mut reader, at(100)), Granted);
        assert_eq!(lock.poll(&mut writer, at(100)), Blocked);
        assert!(lock.try_lock(Shared));

        assert_eq!(lock.poll(&mut writer, at(300)), Blocked);
        assert!(!lock.try_lock(Shared));
        let mut reader = lock.enqueue(Shared, at(300));
        assert_eq!(lock.poll(&mut reader, at(499)), Queued);
        (0..3).for_each(|_| lock.unlock());
        assert_eq!(lock.poll(&mut writer, at(499)), Granted);
    }
}
