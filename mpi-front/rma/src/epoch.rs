//! Which epochs are open at this process. No communication.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use muster_engine::{Error, ErrorClass, Result};
use smallvec::SmallVec;
use spin::mutex::SpinMutex;

/// The window's ranks in the group of an epoch.
pub type Members = SmallVec<[u32; 8]>;

/// The kind of a passive-target epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Others may hold shared locks at the same time.
    Shared,
    /// Nobody else holds a lock at the same time.
    Exclusive,
}

/// The promises of a synchronisation call that save work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assertions {
    /// `MPI_MODE_NOCHECK`: no lock conflicts, or the matching posts have already returned.
    pub no_check: bool,
    /// `MPI_MODE_NOSUCCEED`: no operation follows this fence.
    pub no_succeed: bool,
}

/// What entitles this process to access a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Permit {
    None = 0,
    /// A fence or a start.
    Active = 1,
    /// A lock that the caller promised needs no taking.
    Unchecked = 2,
    Shared = 3,
    Exclusive = 4,
    /// The lock on the whole window.
    All = 5,
}

impl Permit {
    pub fn passive(lock: Lock, assertions: Assertions) -> Self {
        match lock {
            _ if assertions.no_check => Self::Unchecked,
            Lock::Shared => Self::Shared,
            Lock::Exclusive => Self::Exclusive,
        }
    }

    /// The lock that must be held at the target.
    #[inline]
    pub fn lock(self) -> Option<Lock> {
        match self {
            Self::Shared => Some(Lock::Shared),
            Self::Exclusive => Some(Lock::Exclusive),
            _ => None,
        }
    }

    #[inline]
    fn is_passive(self) -> bool {
        !matches!(self, Self::None | Self::Active)
    }
}

#[derive(Default)]
struct PermitCell(AtomicU8);

impl PermitCell {
    #[inline(always)]
    fn get(&self) -> Permit {
        match self.0.load(Relaxed) {
            0 => Permit::None,
            1 => Permit::Active,
            2 => Permit::Unchecked,
            3 => Permit::Shared,
            4 => Permit::Exclusive,
            _ => Permit::All,
        }
    }

    fn set(&self, permit: Permit) {
        self.0.store(permit as u8, Relaxed);
    }
}

/// What an epoch of `MPI_Win_start` or `MPI_Win_post` keeps while it is open. Most calls only ask
/// whether it is, which takes no lock.
#[derive(Default)]
pub struct GroupEpoch<T> {
    is_open: AtomicBool,
    state: SpinMutex<Option<T>>,
}

impl<T> GroupEpoch<T> {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    #[inline]
    pub fn open(&self, state: T) {
        let earlier = self.state.lock().replace(state);
        self.is_open.store(true, Relaxed);
        drop(earlier);
    }

    #[inline]
    pub fn close(&self) -> Option<T> {
        self.is_open.store(false, Relaxed);
        self.state.lock().take()
    }
}

const NO_FENCE: u8 = 0;
/// A fence opens an epoch only if an operation follows. Until then other epochs may start.
const FENCE_UNUSED: u8 = 1;
const FENCE_USED: u8 = 2;

/// Operations only read this, without a lock. The application orders them against the calls that
/// change it.
pub struct Epochs {
    /// From lock and start.
    permits: Box<[PermitCell]>,
    /// From lock_all.
    everyone: PermitCell,
    locks: AtomicU32,
    fence: AtomicU8,
    /// The targets of the open start.
    started: GroupEpoch<Members>,
}

#[cold]
pub fn out_of_order(message: impl Into<String>) -> Error {
    Error::new(ErrorClass::RmaSync, message)
}

impl Epochs {
    pub fn new(ranks: u32) -> Self {
        Self {
            permits: (0..ranks).map(|_| PermitCell::default()).collect(),
            everyone: PermitCell::default(),
            locks: AtomicU32::new(0),
            fence: AtomicU8::new(NO_FENCE),
            started: GroupEpoch::default(),
        }
    }

    #[inline(always)]
    pub fn permit(&self, rank: u32) -> Permit {
        match self.everyone.get() {
            Permit::None => self.permits[rank as usize].get(),
            permit => permit,
        }
    }

    /// Admits an operation on `rank`, if an epoch is open for it.
    #[inline(always)]
    pub fn admit(&self, rank: u32) -> Option<Permit> {
        match self.permit(rank) {
            Permit::None if self.fence.load(Relaxed) == NO_FENCE => None,
            Permit::None => {
                self.fence.store(FENCE_USED, Relaxed);
                Some(Permit::Active)
            }
            permit => Some(permit),
        }
    }

    #[inline]
    pub fn expect_passive(&self) -> Result<()> {
        if self.everyone.get() == Permit::None && self.locks.load(Relaxed) == 0 {
            return Err(out_of_order("no passive-target epoch is open"));
        }
        Ok(())
    }

    /// Fails if any access epoch is open.
    pub fn expect_idle(&self) -> Result<()> {
        self.expect_no_fence()?;
        self.expect_no_locks()?;
        self.expect_only_locks()
    }

    fn expect_no_fence(&self) -> Result<()> {
        if self.fence.load(Relaxed) == FENCE_USED {
            return Err(out_of_order("an epoch opened by MPI_Win_fence is still open"));
        }
        Ok(())
    }

    /// Another kind of epoch shows that the last fence has opened none.
    fn forget_fence(&self) {
        self.fence.store(NO_FENCE, Relaxed);
    }

    fn expect_no_locks(&self) -> Result<()> {
        if self.locks.load(Relaxed) > 0 {
            return Err(out_of_order("an epoch opened by MPI_Win_lock is still open"));
        }
        Ok(())
    }

    fn expect_only_locks(&self) -> Result<()> {
        if self.everyone.get() != Permit::None {
            return Err(out_of_order("an epoch opened by MPI_Win_lock_all is still open"));
        }
        if self.started.is_open() {
            return Err(out_of_order("an epoch opened by MPI_Win_start is still open"));
        }
        Ok(())
    }

    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        self.expect_no_locks()?;
        self.expect_only_locks()?;
        self.fence.store(if assertions.no_succeed { NO_FENCE } else { FENCE_UNUSED }, Relaxed);
        Ok(())
    }

    pub fn start(&self, targets: Members) -> Result<()> {
        self.expect_idle()?;
        self.forget_fence();
        targets.iter().for_each(|&rank| self.permits[rank as usize].set(Permit::Active));
        self.started.open(targets);
        Ok(())
    }

    /// Ends the open start, and gives its targets.
    pub fn complete(&self) -> Result<Members> {
        let targets = self.started.close();
        let targets = targets.ok_or_else(|| out_of_order("MPI_Win_start has not been called"))?;
        targets.iter().for_each(|&rank| self.permits[rank as usize].set(Permit::None));
        Ok(targets)
    }

    pub fn lock(&self, rank: u32, permit: Permit) -> Result<()> {
        self.expect_no_fence()?;
        self.expect_only_locks()?;
        if self.permit(rank) != Permit::None {
            return Err(out_of_order(format!("rank {rank} is already locked by this process")));
        }
        self.forget_fence();
        self.permits[rank as usize].set(permit);
        self.locks.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn unlock(&self, rank: u32) -> Result<Permit> {
        let permit = self.permits[rank as usize].get();
        if !permit.is_passive() {
            return Err(out_of_order(format!("rank {rank} has not been locked by MPI_Win_lock")));
        }
        self.permits[rank as usize].set(Permit::None);
        self.locks.fetch_sub(1, Relaxed);
        Ok(permit)
    }

    pub fn lock_all(&self, permit: Permit) -> Result<()> {
        self.expect_idle()?;
        self.forget_fence();
        self.everyone.set(permit);
        Ok(())
    }

    pub fn unlock_all(&self) -> Result<Permit> {
        let permit = self.everyone.get();
        if permit == Permit::None {
            return Err(out_of_order("MPI_Win_lock_all has not been called"));
        }
        self.everyone.set(Permit::None);
        Ok(permit)
    }
}
