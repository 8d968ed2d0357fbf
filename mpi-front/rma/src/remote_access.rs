//! One-sided access with no epochs, locks or datatypes.

use std::sync::Arc;

use muster_coll::Collective;
use muster_datatype::{Datatype, Primitive};
use muster_engine::{Buffer, Comm, Result, block_on};

use crate::access::Remote;
use crate::am::{ActiveMessages, Flush, INLINE_LIMIT, Ranks};
use crate::memory::Backing;
use crate::{Atomic, Part};

/// Memory of each rank that the others reach as they do a window's: by active messages, and by
/// remote memory where that gains.
///
/// An operation may wait in its target's batch until [`dispatch`](Self::dispatch), and use its
/// buffers until [`flush`](Self::flush). Short puts and atomics reach one target in order.
pub struct RemoteAccess {
    am: Arc<ActiveMessages>,
    byte: Datatype,
}

impl RemoteAccess {
    /// The longest put that is short. Its data is copied at once.
    pub const SHORT_BYTES: usize = INLINE_LIMIT as usize;

    /// Exposes `size` bytes at `base`. Collective.
    ///
    /// # Safety
    /// They stay valid until [`close`](Self::close), and all ranks' operations keep within them.
    pub unsafe fn open(comm: &Comm, base: *mut u8, size: u64) -> Result<Self> {
        let comm = block_on(Collective::blocking(comm).duplicate())?;
        let part = Part { base, size, unit: 1 };
        let am = ActiveMessages::start(comm, part, Backing::Application, None, false);
        Ok(Self { am, byte: Primitive::Byte.into() })
    }

    #[inline]
    fn at(&self, rank: u32, offset: usize, count: u64) -> Remote<'_> {
        Remote { rank, lock: None, offset: offset as i64, count, datatype: &self.byte }
    }

    /// Copies `data` to `offset` in the memory of `rank`.
    pub fn put(&self, rank: u32, offset: usize, data: &Buffer) -> Result<()> {
        let target = self.at(rank, offset, data.len());
        match data.len() {
            ..=INLINE_LIMIT => self.am.put_in_batch(&target, data),
            _ => self.am.put(&target, data),
        }
    }

    /// Fills `result` from there.
    pub fn get(&self, rank: u32, offset: usize, result: Buffer) -> Result<()> {
        self.am.get(&self.at(rank, offset, result.len()), &result)
    }

    /// Has a processor of the target's node carry out `atomic`, which is thus atomic with those
    /// that processes there carry out themselves. The `old` value is as wide as the word.
    pub fn atomic(
        &self,
        rank: u32,
        offset: usize,
        atomic: Atomic,
        old: Option<Buffer>,
    ) -> Result<()> {
        self.am.atomic(&self.at(rank, offset, atomic.width as u64), atomic, old)
    }

    /// Sends all batches.
    pub fn dispatch(&self) {
        self.am.dispatch_all();
    }

    /// Completes the operations on `ranks`.
    pub fn flush(&self, ranks: Ranks, how: Flush) -> Result<()> {
        self.am.flush(ranks, how)
    }

    /// Stops serving, once no rank has anything under way.
    pub fn close(&self) {
        self.am.stop();
    }
}
