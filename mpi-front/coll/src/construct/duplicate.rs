//! Duplicates a communicator with an allreduce or two, and no table of its ranks.

use muster_engine::{Comm, Context, Result};
use muster_reduce::Op;

use crate::state::CommState;
use crate::{Collective, Ticket};

/// The ranks try so often to find one context for all. Other threads may take the numbers meanwhile.
const TRIES: u32 = 3;

/// A copy of `comm` whose ranks have yet to learn each other's contexts.
fn unfinished_copy(comm: &Comm) -> Comm {
    let own_side = Comm::intra(comm.group().clone(), Context::reserve(), Vec::new());
    CommState::inherit(comm.local(), &own_side);
    match comm.remote_group() {
        None => own_side,
        Some(remote) => Comm::inter(own_side, remote.clone(), Context::reserve(), Vec::new()),
    }
}

/// A copy of `comm`, which must not be used until the future has succeeded.
pub fn begin_duplicate(comm: &Comm) -> (Comm, impl Future<Output = Result<()>> + Send + use<>) {
    let (ticket, copy) = (Ticket::new(comm), unfinished_copy(comm));
    let unfinished = copy.clone();
    (copy, async move { ticket.collective().finish_copy(&unfinished).await })
}

impl Collective<'_> {
    /// A communicator of the same ranks, whose messages never mix with this one's.
    pub async fn duplicate(self) -> Result<Comm> {
        let copy = unfinished_copy(self.comm());
        self.finish_copy(&copy).await.map(|()| copy)
    }

    async fn finish_copy(self, copy: &Comm) -> Result<()> {
        self.local().agree_on_context(copy.local()).await?;
        if copy.is_inter() {
            self.agree_on_context(copy).await?;
        }
        Ok(())
    }

    /// Ranks that make their communicators in step have picked the same number. Otherwise all move
    /// on to the highest.
    async fn agree_on_context(self, copy: &Comm) -> Result<()> {
        for _ in 0..TRIES {
            let own = i64::from(copy.context().id());
            let mut extremes = [own, -own];
            self.all_reduce_both_groups(&mut extremes, Op::Max).await?;
            if extremes[0] == -extremes[1] {
                copy.set_common_context_id(own as u32);
                return Ok(());
            }
            copy.context().move_to(extremes[0] as u32);
        }
        copy.set_context_ids(self.all_gather_value(copy.context().id()).await?);
        Ok(())
    }
}
