//! Sends and completes the operations on PEs whose memory is not mapped here.
//!
//! All contexts share one queue for each region and target, so completing one completes all.

use std::ops::{Deref, Range};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use muster_engine::{Comm, Result};
use muster_rma::{Flush, Ranks, RemoteAccess};

use crate::World;

/// A region's active messages, which a quiet can skip while they are idle.
pub struct Remote {
    access: RemoteAccess,
    issued: AtomicU64,
    /// So many of the first operations are complete at their targets.
    completed: AtomicU64,
}

impl Deref for Remote {
    type Target = RemoteAccess;

    fn deref(&self) -> &RemoteAccess {
        &self.access
    }
}

impl Remote {
    /// # Safety
    /// As for [`RemoteAccess::open`].
    pub unsafe fn open(world: &Comm, range: Range<usize>) -> Result<Self> {
        let base = ptr::with_exposed_provenance_mut(range.start);
        // SAFETY: the caller's promise.
        let access = unsafe { RemoteAccess::open(world, base, range.len() as u64) }?;
        Ok(Self { access, issued: AtomicU64::new(0), completed: AtomicU64::new(0) })
    }

    /// Follows each operation that a quiet must complete.
    pub fn count_operation(&self) {
        self.issued.fetch_add(1, Release);
    }

    fn is_busy(&self) -> bool {
        self.completed.load(Acquire) < self.issued.load(Relaxed)
    }

    fn quiet(&self) -> Result<()> {
        let issued = self.issued.load(Acquire);
        self.flush(Ranks::All, Flush::Remotely)?;
        self.completed.fetch_max(issued, Release);
        Ok(())
    }
}

impl World {
    fn for_busy_remotes(&self, mut work: impl FnMut(&Remote) -> Result<()>) -> Result<()> {
        self.regions.remotes().iter().filter(|it| it.is_busy()).try_for_each(|it| work(it))
    }

    /// Sends what waits in batches. That must precede a wait for other PEs, who may wait for it.
    #[inline]
    pub fn dispatch(&self) {
        if self.has_remote {
            self.regions.remotes().iter().for_each(|remote| remote.dispatch());
        }
    }

    /// Completes all operations at their targets.
    #[inline]
    pub fn quiet(&self) -> Result<()> {
        if self.has_remote {
            self.quiet_remotes()?;
        }
        fence(SeqCst);
        Ok(())
    }

    #[inline(never)]
    fn quiet_remotes(&self) -> Result<()> {
        self.for_busy_remotes(Remote::quiet)
    }

    /// The same for the operations on one PE.
    pub(crate) fn quiet_pe(&self, pe: u32) -> Result<()> {
        if self.has_remote && pe != self.me() {
            self.for_busy_remotes(|remote| remote.flush(Ranks::One(pe), Flush::Remotely))?;
        }
        fence(SeqCst);
        Ok(())
    }

    /// Has earlier updates reach each PE before later ones. Regions, and long puts, have no order
    /// among each other, so between nodes this takes as long as a quiet.
    #[inline]
    pub fn fence(&self) -> Result<()> {
        if self.has_remote {
            self.quiet_remotes()?;
        }
        fence(Release);
        Ok(())
    }
}
