//! What deaths and revocation have done to a communicator.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use muster_transport::Peer;

use crate::{Error, ErrorClass, Plane, Result};

/// None of it is ever undone.
#[derive(Clone, Copy)]
pub(crate) enum Damage {
    /// A member has died. What involves it fails, and so do new collective calls.
    Death = 1,
    /// The collective calls under way fail too.
    Collectives = 2,
    /// All other planes are closed, since they were of no use without the dead.
    Services = 4,
    /// All planes are closed.
    Revoked = 8,
}

#[derive(Default)]
pub(crate) struct Health {
    damage: AtomicU8,
    /// The error of the first death. It is set before the damage.
    pub(crate) first_death: OnceLock<Error>,
    /// A death brings [`Damage::Services`].
    pub(crate) is_indivisible: AtomicBool,
    /// How many agreements this rank has begun.
    pub(crate) agreements: AtomicU64,
    deaths: Mutex<Deaths>,
}

#[derive(Default)]
pub(crate) struct Deaths {
    /// The members of either group, in the order in which this rank has heard of them.
    pub(crate) peers: Vec<Peer>,
    /// How many of the first the program has acknowledged.
    pub(crate) acknowledged: usize,
}

impl Health {
    #[inline(always)]
    pub(crate) fn is_sound(&self) -> bool {
        self.damage.load(Ordering::Acquire) == 0
    }

    #[inline]
    pub(crate) fn has(&self, damage: Damage) -> bool {
        self.damage.load(Ordering::Acquire) & damage as u8 != 0
    }

    pub(super) fn add(&self, damage: Damage) -> bool {
        self.damage.fetch_or(damage as u8, Ordering::AcqRel) & damage as u8 == 0
    }

    pub(crate) fn deaths(&self) -> MutexGuard<'_, Deaths> {
        self.deaths.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why the communicator is not sound.
    #[cold]
    pub(crate) fn error(&self) -> Error {
        match self.first_death.get() {
            _ if self.has(Damage::Revoked) => {
                Error::new(ErrorClass::Revoked, "the communicator has been revoked")
            }
            Some(error) => error.clone(),
            None => Error::new(ErrorClass::ProcFailed, "a process has failed"),
        }
    }

    /// Fails if nothing can be sent or received on `plane` any more.
    #[inline(always)]
    pub(crate) fn check_open(&self, plane: Plane) -> Result<()> {
        let closes =
            if plane == Plane::Collective { Damage::Collectives } else { Damage::Services };
        match self.damage.load(Ordering::Acquire) & (closes as u8 | Damage::Revoked as u8) {
            0 => Ok(()),
            _ => Err(self.error()),
        }
    }
}
