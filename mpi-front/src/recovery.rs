//! Going on after ranks have died.

use muster_engine::block_on;

use crate::job::enter;
use crate::{Communicator, Group, Result};

/// Whether the job goes on when ranks die, as under `mpiexec --with-ft ulfm`.
///
/// A call that involves a dead rank then fails with an error that [is a failure](crate::Error::is_failure).
/// Other ranks may succeed in the same call, so the usual answer is to [revoke](Communicator::revoke),
/// [agree](Communicator::agree) on whether anybody has failed, and [shrink](Communicator::shrink).
pub fn is_fault_tolerant() -> bool {
    muster_engine::is_fault_tolerant()
}

impl<Kind> Communicator<Kind> {
    /// Makes every operation on this communicator fail, on all ranks and from now on, so that none is left
    /// waiting. Only [`agree`](Self::agree) and [`shrink`](Self::shrink) still work.
    pub fn revoke(&self) -> Result<()> {
        enter(&"revoke").map(|()| self.comm.revoke())
    }

    /// Whether this rank has heard that it is revoked.
    pub fn is_revoked(&self) -> Result<bool> {
        enter(&"is_revoked")?;
        muster_engine::progress();
        Ok(self.comm.is_revoked())
    }

    /// The members that this rank knows to have died, in the order in which it has learnt of them.
    pub fn failed(&self) -> Result<Group> {
        enter(&"failed").map(|()| Group(self.comm.failed().0))
    }

    /// Acknowledges the first `count` of the [`failed`](Self::failed), and says how many are by now. Until
    /// all are, a receive from any source fails.
    pub fn acknowledge(&self, count: usize) -> Result<usize> {
        enter(&"acknowledge").map(|()| self.comm.acknowledge(count))
    }

    /// The bitwise AND of the survivors' flags: on an inter-communicator, of the other group's. All
    /// survivors get the same answer. That is an error if a rank has died before it took part, and any of
    /// them had not acknowledged that. Collective.
    pub fn agree(&self, flags: u32) -> Result<u32> {
        enter(&"agree")?;
        let (agreed, outcome) = block_on(self.comm.agree(flags.cast_signed()));
        outcome.map(|()| agreed.cast_unsigned())
    }

    /// A communicator of the survivors, in their order. Collective.
    pub fn shrink(&self) -> Result<Self> {
        enter(&"shrink")?;
        block_on(self.comm.shrink()).map(Self::new)
    }
}
