//! A lock that a window's handler takes on behalf of other ranks. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use muster_shm_core::{FairLock, LockMode, Ticket, Turn};

/// How often all waiters are polled while one may overtake. Otherwise only the first is.
const SCAN_INTERVAL: Duration = Duration::from_millis(1);

const MODES: [LockMode; 3] = [LockMode::Shared, LockMode::Intent, LockMode::Exclusive];

#[derive(Default)]
pub struct LockQueue {
    lock: FairLock,
    waiters: VecDeque<(u32, Ticket)>,
    /// How many of them ask for each mode.
    counts: [usize; MODES.len()],
    next_scan: Duration,
}

impl LockQueue {
    /// Takes the lock for `rank`, or queues it and says false.
    pub fn request(&mut self, rank: u32, mode: LockMode, now: impl FnOnce() -> Duration) -> bool {
        let is_granted = self.lock.try_lock(mode);
        if !is_granted {
            self.counts[mode as usize] += 1;
            self.waiters.push_back((rank, self.lock.enqueue(mode, now())));
        }
        is_granted
    }

    pub fn unlock(&self) {
        self.lock.unlock();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Whether time alone may let a waiter in.
    #[inline]
    pub fn has_timeout(&self) -> bool {
        let may_enter = |mode: LockMode| self.counts[mode as usize] > 0 && self.lock.admits(mode);
        !self.is_empty() && MODES.into_iter().any(may_enter)
    }

    /// Whether a waiter needs the holders to leave.
    pub fn has_conflict(&self) -> bool {
        MODES.into_iter().any(|mode| self.counts[mode as usize] > 0 && !self.lock.admits(mode))
    }

    /// Takes the lock for the waiters whose turn it is, and gives their ranks.
    pub fn grant(&mut self, now: Duration) -> Vec<u32> {
        let scans = now >= self.next_scan && self.has_timeout();
        let mut granted = Vec::new();
        let mut poll = |(rank, ticket): &mut (u32, Ticket)| {
            let is_granted = self.lock.poll(ticket, now) == Turn::Granted;
            if is_granted {
                self.counts[ticket.mode() as usize] -= 1;
                granted.push(*rank);
            }
            is_granted
        };
        if scans {
            self.waiters.retain_mut(|waiter| !poll(waiter));
            // An overtaken waiter draws a new ticket.
            self.waiters.make_contiguous().sort_by_key(|(_, ticket)| ticket.place());
            self.next_scan = now + SCAN_INTERVAL;
        } else {
            while self.waiters.pop_front_if(&mut poll).is_some() {}
        }
        granted
    }
}
