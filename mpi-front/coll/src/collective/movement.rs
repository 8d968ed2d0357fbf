//! The collectives that only move data.

use muster_engine::{Buffer, Result};

use super::{Collective, Root, block_on_made, required};
use crate::algorithms::{self, Direction, Lengths, Outgoing, Vectors};
use crate::blocks::Blocks;
use crate::sequence::Kind;
use crate::topology::Neighbors;

impl Collective<'_> {
    /// Returns when all ranks have called it.
    #[inline(always)]
    pub fn barrier(self) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let step = self.step(Kind::Barrier, self.slots(Kind::Barrier).await?);
            match step.sides() {
                Some(sides) => Box::pin(sides.barrier()).await?,
                None => algorithms::barrier(&step.team()).await?,
            }
            step.outcome()
        }
    }

    /// Waits for [`barrier`](Self::barrier), and makes its future only if that is needed.
    #[inline(always)]
    pub fn barrier_now(self) -> Result<()> {
        self.try_barrier().unwrap_or_else(|| block_on_made(|| self.barrier()))
    }

    #[inline(never)]
    fn try_barrier(&self) -> Option<Result<()>> {
        self.try_blocking(Kind::Barrier, Vectors::NONE)
    }

    /// Copies the root's `data` to all.
    #[inline(always)]
    pub fn broadcast(
        self,
        data: &Buffer,
        root: impl Into<Root>,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let root = root.into();
            let step = self.step(Kind::Broadcast, self.rooted_slots(Kind::Broadcast, root).await?);
            match step.sides() {
                Some(sides) => Box::pin(sides.broadcast(data, root)).await?,
                None => algorithms::broadcast(&step.team(), data, root.rank()).await?,
            }
            step.outcome()
        }
    }

    /// Collects each rank's `own` block in the root's even `blocks`.
    #[inline(always)]
    pub fn gather(
        self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: impl Into<Root>,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            self.rooted((Direction::Gather, Lengths::Equal), own, blocks, root.into()).await
        }
    }

    /// As [`gather`](Self::gather), with blocks of any lengths.
    pub async fn gather_varying(
        self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.rooted((Direction::Gather, Lengths::Varying), own, blocks, root.into()).await
    }

    /// Gives each rank its `own` block of the root's even `blocks`.
    #[inline(always)]
    pub fn scatter(
        self,
        blocks: Option<&Blocks>,
        own: Option<&Buffer>,
        root: impl Into<Root>,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            self.rooted((Direction::Scatter, Lengths::Equal), own, blocks, root.into()).await
        }
    }

    /// As [`scatter`](Self::scatter), with blocks of any lengths.
    pub async fn scatter_varying(
        self,
        blocks: Option<&Blocks>,
        own: Option<&Buffer>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.rooted((Direction::Scatter, Lengths::Varying), own, blocks, root.into()).await
    }

    #[inline(always)]
    fn rooted(
        self,
        how: (Direction, Lengths),
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: Root,
    ) -> impl Future<Output = Result<()>> {
        #[inline(always)]
        async move {
            let step = self.step(how.0.kind(), self.rooted_slots(how.0.kind(), root).await?);
            if let Some(sides) = step.sides() {
                Box::pin(sides.gather_or_scatter(own, blocks, root, how.0)).await;
            } else {
                let blocks =
                    (self.comm().rank() == root.rank()).then(|| required(blocks)).transpose()?;
                algorithms::gather_or_scatter(&step.team(), how, own, blocks, root.rank()).await?;
            }
            step.outcome()
        }
    }

    /// Collects each rank's `own` block in everybody's `blocks`.
    pub async fn all_gather(self, own: Option<&Buffer>, blocks: &Blocks) -> Result<()> {
        let step = self.step(Kind::AllGather, self.slots(Kind::AllGather).await?);
        match step.sides() {
            Some(sides) => Box::pin(sides.all_gather(required(own)?, blocks)).await?,
            None => algorithms::all_gather(&step.team(), own, blocks).await?,
        }
        step.outcome()
    }

    /// Sends a block to each rank, and receives one from each.
    pub async fn all_to_all(self, outgoing: Option<&Blocks>, incoming: &Blocks) -> Result<()> {
        let slots = match incoming.as_even() {
            Some((_, 0)) => self.no_slots().await?,
            // A sparse one waits for few ranks, as an exchange with neighbours does.
            even => {
                self.slots(if even.is_some() { Kind::AllToAll } else { Kind::Neighbor }).await?
            }
        };
        let step = self.step(Kind::AllToAll, slots);
        match step.sides() {
            Some(sides) => {
                Box::pin(sides.exchange(Outgoing::Each(required(outgoing)?), incoming)).await?
            }
            None => algorithms::all_to_all(&step.team(), outgoing, incoming).await?,
        }
        step.outcome()
    }

    /// Sends `own` to every destination, and receives a block from every source.
    pub async fn neighbor_all_gather(
        self,
        neighbors: &Neighbors,
        own: &Buffer,
        incoming: &Blocks,
    ) -> Result<()> {
        self.with_neighbors(neighbors, Outgoing::Same(own), incoming).await
    }

    /// Sends a block to every destination, and receives one from every source.
    pub async fn neighbor_all_to_all(
        self,
        neighbors: &Neighbors,
        outgoing: &Blocks,
        incoming: &Blocks,
    ) -> Result<()> {
        self.with_neighbors(neighbors, Outgoing::Each(outgoing), incoming).await
    }

    async fn with_neighbors(
        self,
        neighbors: &Neighbors,
        outgoing: Outgoing<'_>,
        incoming: &Blocks,
    ) -> Result<()> {
        let step = self.step(Kind::Neighbor, self.no_slots().await?);
        algorithms::neighbor_exchange(&step.team(), neighbors, outgoing, incoming).await;
        step.outcome()
    }

    /// Delivers each record to the rank that comes with it. Gives those for the caller, in the order
    /// of their senders.
    pub(crate) async fn sparse_exchange(
        self,
        records: Vec<(u32, [u32; 3])>,
    ) -> Result<Vec<[u32; 3]>> {
        let step = self.step(Kind::Neighbor, self.no_slots().await?);
        let arrived = algorithms::sparse_exchange(&step.team(), records.into_iter()).await;
        step.outcome().map(|()| arrived)
    }
}
