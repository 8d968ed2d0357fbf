//! A window and its parts.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use muster_coll::Collective;
use muster_engine::{Comm, Error, ErrorClass, Group, Request, Result};
use smallvec::SmallVec;

use crate::am::ActiveMessages;
use crate::attachments::Attachments;
use crate::control::Control;
use crate::epoch::{Epochs, GroupEpoch, Lock, Permit, out_of_order};
use crate::locked;
use crate::memory::Mapping;

/// The receives of the empty messages that open or close an epoch.
pub(crate) type Signals = SmallVec<[Request; 8]>;

/// How a window got its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// From the application.
    Create,
    /// From the library.
    Allocate,
    /// From the library, for every rank to load and store.
    Shared,
    /// Attached region by region. Displacements are addresses.
    Dynamic,
}

/// One rank's share of a window.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Its address in this process, or null if it has none.
    pub base: *mut u8,
    /// Its size in bytes.
    pub size: u64,
    /// The bytes in one unit of displacement.
    pub unit: u64,
}

// SAFETY: it is only an address. Whoever follows it answers for that.
unsafe impl Send for Part {}
// SAFETY: as above.
unsafe impl Sync for Part {}

pub(crate) enum Mechanism {
    SharedMemory(Mapping),
    ActiveMessages(Arc<ActiveMessages>),
}

/// How an operation gets to one rank's memory.
pub(crate) enum Route<'a> {
    Direct(&'a Control),
    Remote(&'a ActiveMessages),
}

/// Where the locks of passive-target epochs are.
pub(crate) enum Locks<'a> {
    SharedMemory(&'a Mapping),
    Handlers(&'a Arc<ActiveMessages>),
}

/// Memory that the ranks of a group expose to each other.
///
/// An operation may use its buffers until the epoch ends, the rank is flushed, or
/// [`request`](Self::request) completes. A window that is dropped without [`free`](Self::free)
/// stays exposed.
pub struct Window {
    /// A private duplicate.
    pub(crate) comm: Comm,
    pub(crate) flavor: Flavor,
    pub(crate) parts: Box<[Part]>,
    pub(crate) mechanism: Mechanism,
    pub(crate) epochs: Epochs,
    /// The completions that the open post waits for.
    pub(crate) exposure: GroupEpoch<Signals>,
    /// The exclusive locks that this process holds.
    pub(crate) intents: AtomicU32,
    /// How many more calls may pass without making progress. Updates may be lost.
    pub(crate) quiet_calls: AtomicU32,
}

impl Window {
    pub(crate) fn new(
        comm: Comm,
        flavor: Flavor,
        parts: Box<[Part]>,
        mechanism: Mechanism,
    ) -> Self {
        let epochs = Epochs::new(comm.size());
        let (exposure, intents, quiet_calls) = Default::default();
        Self { comm, flavor, parts, mechanism, epochs, exposure, intents, quiet_calls }
    }

    /// How the window got its memory.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The window's ranks.
    #[inline]
    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// Its private communicator.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The number of ranks.
    #[inline]
    pub fn ranks(&self) -> u32 {
        self.parts.len() as u32
    }

    /// Every rank's share, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// This rank's share.
    pub fn own_part(&self) -> Part {
        self.parts[self.comm.rank() as usize]
    }

    /// Names the window in deadlock reports.
    pub fn set_name(&self, name: &str) {
        self.comm.set_name(name);
    }

    /// Exposes `size` bytes at `base` in a dynamic window.
    ///
    /// # Safety
    /// They must stay valid until they are detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: u64) -> Result<()> {
        locked(self.attachments()?).attach(base.expose_provenance(), size)
    }

    /// Withdraws the memory that was attached at `base`.
    pub fn detach(&self, base: *const u8) -> Result<()> {
        locked(self.attachments()?).detach(base.addr())
    }

    fn attachments(&self) -> Result<&Mutex<Attachments>> {
        match &self.mechanism {
            Mechanism::ActiveMessages(am) => am.attachments.as_ref(),
            Mechanism::SharedMemory(_) => None,
        }
        .ok_or_else(|| Error::new(ErrorClass::RmaFlavor, "the window is not dynamic"))
    }

    /// Fails if a rank has died, once no operation uses its buffers any more. The window can then only
    /// be freed.
    #[inline(always)]
    pub fn check_members(&self) -> Result<()> {
        self.comm.check_members().or_else(|error| match &self.mechanism {
            Mechanism::SharedMemory(_) => Err(error),
            Mechanism::ActiveMessages(am) => am.endpoint.check_members(),
        })
    }

    /// Fails if an epoch is open, as [`free`](Self::free) would.
    pub fn expect_idle(&self) -> Result<()> {
        if self.check_members().is_err() {
            return Ok(());
        }
        self.epochs.expect_idle()?;
        self.expect_unexposed()
    }

    pub(crate) fn expect_unexposed(&self) -> Result<()> {
        match self.exposure.is_open() {
            true => Err(out_of_order("an epoch opened by MPI_Win_post is still open")),
            false => Ok(()),
        }
    }

    /// Waits until no rank can access this one any more. Collective, and the window's last call.
    /// After a death it succeeds without waiting. Allocated memory is released when the window is dropped.
    pub fn free(&self) -> Result<()> {
        self.expect_idle()?;
        match Collective::blocking(&self.comm).barrier_now() {
            Err(error) if !error.is_failure() => return Err(error),
            _ => {}
        }
        if let Mechanism::ActiveMessages(am) = &self.mechanism {
            am.stop();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn part(&self, rank: u32) -> Result<&Part> {
        self.parts.get(rank as usize).ok_or_else(|| self.no_such_rank(rank))
    }

    #[cold]
    fn no_such_rank(&self, rank: u32) -> Error {
        let message = format!("rank is {rank}, but the window has {} ranks", self.ranks());
        Error::new(ErrorClass::Rank, message)
    }

    #[inline(always)]
    pub(crate) fn route(&self, rank: u32) -> Route<'_> {
        match &self.mechanism {
            Mechanism::SharedMemory(mapping) => Route::Direct(&mapping.controls()[rank as usize]),
            Mechanism::ActiveMessages(am) if rank == self.comm.rank() => {
                Route::Direct(am.control())
            }
            Mechanism::ActiveMessages(am) => {
                am.backing.control(rank).map_or(Route::Remote(am), Route::Direct)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn locks(&self) -> Locks<'_> {
        match &self.mechanism {
            Mechanism::SharedMemory(mapping) => Locks::SharedMemory(mapping),
            Mechanism::ActiveMessages(am) => {
                am.locks.as_ref().map_or(Locks::Handlers(am), Locks::SharedMemory)
            }
        }
    }

    /// The lock that a batch must hold at its target under `permit`.
    #[inline(always)]
    pub(crate) fn lock_at_target(&self, permit: Permit) -> Option<Lock> {
        permit.lock().filter(|_| matches!(self.locks(), Locks::Handlers(_)))
    }
}
