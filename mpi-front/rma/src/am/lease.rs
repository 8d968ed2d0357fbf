//! The lock on a whole window, which rank 0 manages.
//!
//! A rank keeps what it was granted until rank 0 recalls it. So a program that uses only
//! `MPI_Win_lock_all`, or only exclusive locks, asks rank 0 once.
//!
//! These messages need no acknowledgement before the window is freed: for each, some lock call waits
//! for it, or for a later message between the same two ranks.

use muster_shm_core::LockMode;

use super::ActiveMessages;
use super::lock_queue::LockQueue;
use super::wire::{Flags, LeaseMessage};
use crate::locked;
use crate::locking::now;

pub const MANAGER: u32 = 0;

/// This rank's hold on the window's lock.
#[derive(Default)]
pub struct Lease {
    /// What it holds, or has asked for.
    mode: Option<LockMode>,
    is_granted: bool,
    is_recalled: bool,
    /// The epochs that use it, or wait for it.
    users: usize,
}

impl ActiveMessages {
    /// Counts one more user of the lease. False if it is yet to be granted.
    pub fn use_lease(&self, mode: LockMode) -> bool {
        let mut lease = locked(&self.lease);
        if lease.users == 0 && lease.mode != Some(mode) {
            self.return_lease(&mut lease);
            lease.mode = Some(mode);
            let shared = mode == LockMode::Shared;
            self.tell(MANAGER, if shared { LeaseMessage::Shared } else { LeaseMessage::Intent });
        }
        lease.users += 1;
        lease.is_granted
    }

    pub fn has_lease(&self) -> bool {
        locked(&self.lease).is_granted
    }

    pub fn leave_lease(&self) {
        let mut lease = locked(&self.lease);
        lease.users = lease.users.saturating_sub(1);
        self.return_if_recalled(&mut lease);
    }

    fn return_if_recalled(&self, lease: &mut Lease) {
        if lease.is_recalled && lease.users == 0 {
            self.return_lease(lease);
        }
    }

    fn return_lease(&self, lease: &mut Lease) {
        if std::mem::take(lease).is_granted {
            self.tell(MANAGER, LeaseMessage::Return);
        }
    }

    fn tell(&self, rank: u32, message: LeaseMessage) {
        self.endpoint.send(rank, &mut vec![Flags::LEASE.0, message as u8]);
    }
}

/// The handler's side. Only rank 0's has holders or waiters.
#[derive(Default)]
pub struct Leases {
    pub queue: LockQueue,
    /// The holders that have not been recalled.
    holders: hashbrown::HashSet<u32>,
}

impl Leases {
    pub fn handle(&mut self, window: &ActiveMessages, rank: u32, message: LeaseMessage) {
        match message {
            LeaseMessage::Shared => self.request(window, rank, LockMode::Shared),
            LeaseMessage::Intent => self.request(window, rank, LockMode::Intent),
            LeaseMessage::Return => {
                self.holders.remove(&rank);
                self.queue.unlock();
            }
            LeaseMessage::Grant | LeaseMessage::GrantOnce => {
                let mut lease = locked(&window.lease);
                (lease.is_granted, lease.is_recalled) = (true, message == LeaseMessage::GrantOnce);
            }
            LeaseMessage::Recall => {
                let mut lease = locked(&window.lease);
                // It may have crossed with a return.
                lease.is_recalled = lease.is_granted;
                window.return_if_recalled(&mut lease);
            }
        }
    }

    fn request(&mut self, window: &ActiveMessages, rank: u32, mode: LockMode) {
        if self.queue.request(rank, mode, now) {
            self.announce(window, rank);
        } else if self.queue.has_conflict() {
            let holders = std::mem::take(&mut self.holders);
            holders.into_iter().for_each(|holder| window.tell(holder, LeaseMessage::Recall));
        }
    }

    /// Grants the lock to those whose turn it is.
    pub fn resume(&mut self, window: &ActiveMessages) {
        self.queue.grant(now()).into_iter().for_each(|rank| self.announce(window, rank));
    }

    fn announce(&mut self, window: &ActiveMessages, rank: u32) {
        if !self.queue.has_conflict() {
            self.holders.insert(rank);
            window.tell(rank, LeaseMessage::Grant);
        } else {
            window.tell(rank, LeaseMessage::GrantOnce);
        }
    }
}
