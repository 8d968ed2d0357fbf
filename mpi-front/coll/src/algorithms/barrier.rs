//! Barrier: an allreduce of no bytes.

use muster_engine::Result;

use super::all_reduce::{Vectors, recursive_doubling};
use super::reduce::binomial;
use super::select::{Algorithm, Data, select};
use super::{broadcast, shared};
use crate::link::Link;
use crate::memory::Scratch;
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Spread, Team};

#[inline(always)]
pub(crate) fn barrier<L: Link>(team: &Team<'_, L>) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        match (select(Kind::Barrier, team, Data::Even(0)), team.spread) {
            (Algorithm::SharedExchange, _) => shared::exchange::barrier(team).await,
            (Algorithm::Hierarchical, Spread::Nodes(at)) => Box::pin(hierarchical(team, at)).await,
            _ => Box::pin(recursive_doubling(team, Vectors::NONE)).await,
        }
    }
}

/// Each node's ranks report to their leader, the leaders hold a barrier, and each releases its node.
async fn hierarchical<'a, L: Link>(team: &Team<'a, L>, at: &'a Placement) -> Result<()> {
    let node = team.node(at);
    match node.shared {
        Some(_) => shared::tree::fan_in(&node).await?,
        None => binomial(&node, Vectors::NONE, 0, node.rank..node.rank + 1).await?,
    }
    if node.rank == 0 {
        barrier(&team.leaders(at, 0).0).await?;
    }
    // An empty broadcast would send nothing.
    broadcast(&node, &Scratch::token()?.buffer(), 0).await
}
