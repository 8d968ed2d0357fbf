//! Collectives between the two groups of an intercommunicator. Rank 0 of each is its leader.

use muster_engine::{Buffer, Result};

use super::all_to_all::pairwise;
use super::gather::{Direction, Lengths, gather_or_scatter, linear_at_root, linear_elsewhere};
use super::neighbor::Outgoing;
use crate::blocks::Blocks;
use crate::collective::Root;
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::team::Team;

pub(crate) struct Sides<'a, L> {
    pub local: Team<'a, L>,
    pub remote: Team<'a, L>,
}

impl<L: Link> Sides<'_, L> {
    fn is_leader(&self) -> bool {
        self.local.rank == 0
    }

    /// Gives this whole group what the other group's rank 0 sends.
    pub async fn swap(&self, data: &Buffer, into: &Buffer) -> Result<()> {
        if self.is_leader() {
            self.remote.send_receive(data, 0, into.clone(), 0).await;
        }
        super::broadcast(&self.local, into, 0).await
    }

    pub async fn barrier(&self) -> Result<()> {
        super::barrier(&self.local).await?;
        self.swap(&Scratch::token()?.buffer(), &Scratch::token()?.buffer()).await
    }

    pub async fn broadcast(&self, data: &Buffer, root: Root) -> Result<()> {
        match root {
            Root::Here => self.remote.send(data, 0).await,
            Root::Elsewhere => {}
            Root::Rank(root) => {
                if self.is_leader() {
                    self.remote.receive(data.clone(), root).await;
                }
                super::broadcast(&self.local, data, 0).await?;
            }
        }
        Ok(())
    }

    pub async fn gather_or_scatter(
        &self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: Root,
        direction: Direction,
    ) {
        match (root, own, blocks) {
            (Root::Here, _, Some(blocks)) => {
                linear_at_root(&self.remote, blocks, None, direction).await
            }
            (Root::Rank(root), Some(own), _) => {
                linear_elsewhere(&self.remote, own, root, direction).await
            }
            _ => {}
        }
    }

    pub async fn all_gather(&self, own: &Buffer, blocks: &Blocks) -> Result<()> {
        let Some((whole, _)) = blocks.as_even() else {
            return self.exchange(Outgoing::Same(own), blocks).await;
        };
        let ours = Scratch::new(if self.is_leader() {
            own.len() as usize * self.local.size as usize
        } else {
            0
        })?;
        let places = self.is_leader().then(|| Blocks::even(ours.buffer(), self.local.size));
        gather_or_scatter(
            &self.local,
            (Direction::Gather, Lengths::Equal),
            Some(own),
            places.as_ref(),
            0,
        )
        .await?;
        self.swap(&ours.buffer(), whole).await
    }

    pub async fn exchange(&self, outgoing: Outgoing<'_>, incoming: &Blocks) -> Result<()> {
        pairwise(&self.remote, Some(outgoing), incoming, Some(self.local.size)).await?;
        Ok(())
    }

    /// This group's reduction, at its rank 0.
    async fn total(&self, input: Span<'_>, combiner: &Combiner) -> Result<Scratch> {
        let total = Scratch::new(if self.is_leader() { input.len() } else { 0 })?;
        super::reduce(&self.local, input, self.is_leader().then(|| total.span()), combiner, 0)
            .await?;
        Ok(total)
    }

    /// The contributing group's part of a reduction to `root` in the other.
    pub async fn contribute(&self, input: Span<'_>, combiner: &Combiner, root: u32) -> Result<()> {
        let total = self.total(input, combiner).await?;
        if self.is_leader() {
            self.remote.send(&total.buffer(), root).await;
        }
        Ok(())
    }

    pub async fn all_reduce(
        &self,
        input: Span<'_>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        let total = self.total(input, combiner).await?;
        self.swap(&total.buffer(), output).await
    }

    pub async fn reduce_scatter(
        &self,
        input: Span<'_>,
        output: &Buffer,
        lengths: &[u64],
        combiner: &Combiner,
    ) -> Result<()> {
        let ours = self.total(input, combiner).await?;
        let theirs = Scratch::new(ours.span().len())?;
        let mut shares = None;
        if self.is_leader() {
            self.remote.send_receive(&ours.buffer(), 0, theirs.buffer(), 0).await;
            shares = Some(Blocks::consecutive(&theirs.buffer(), lengths));
        }
        gather_or_scatter(
            &self.local,
            (Direction::Scatter, Lengths::Varying),
            Some(output),
            shares.as_ref(),
            0,
        )
        .await?;
        Ok(())
    }
}
