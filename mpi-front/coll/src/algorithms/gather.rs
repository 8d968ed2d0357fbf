//! Gather and scatter, which are mirror images.

use std::ops::Range;

use muster_engine::{Buffer, Result};

use super::{MANY_RANKS, SHORT_BYTES, WINDOW};
use crate::blocks::Blocks;
use crate::memory::Scratch;
use crate::team::{Batch, Link, Team};
use crate::tree::{Climb, Tree};

/// What the ranks other than the root may assume of each other's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lengths {
    Equal,
    Varying,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Inward,
    Outward,
}

/// `blocks` is given at the root, and `own` everywhere unless the root's block is in place.
pub(crate) async fn gather<L: Link>(
    team: &Team<'_, L>,
    own: Option<&Buffer>,
    blocks: Option<&Blocks>,
    root: u32,
    lengths: Lengths,
) -> Result<()> {
    if let (Some(own), Some(blocks)) = (own, blocks) {
        team.copy(own, &blocks.block(root));
    }
    if let Some(bundle) = Bundle::worthwhile(team, own, blocks, root, lengths).transpose()? {
        if let (Some(own), None) = (own, blocks) {
            team.copy(own, &bundle.part(team.rank..team.rank + 1));
        }
        let parts = bundle
            .climb
            .meetings()
            .map(|met| team.start_receive(bundle.part(met.ranks), met.holder));
        team.finish_all(&mut parts.collect()).await;
        if let Some(parent) = bundle.climb.parent() {
            team.send(&bundle.data, parent).await;
        }
    } else if let Some(blocks) = blocks {
        serve_all(team, blocks, Some(root), Direction::Inward).await;
    } else if let Some(own) = own {
        visit_root(team, own, root, Direction::Inward).await;
    }
    Ok(())
}

pub(crate) async fn scatter<L: Link>(
    team: &Team<'_, L>,
    blocks: Option<&Blocks>,
    own: Option<&Buffer>,
    root: u32,
    lengths: Lengths,
) -> Result<()> {
    if let Some(bundle) = Bundle::worthwhile(team, own, blocks, root, lengths).transpose()? {
        if let Some(parent) = bundle.climb.parent() {
            team.receive(bundle.data.clone(), parent).await;
        }
        let meetings = bundle.climb.meetings().rev();
        let parts = meetings.filter_map(|met| team.start_send(&bundle.part(met.ranks), met.holder));
        team.finish_all(&mut parts.collect()).await;
        if let (Some(own), None) = (own, blocks) {
            team.copy(&bundle.part(team.rank..team.rank + 1), own);
        }
    } else if let Some(blocks) = blocks {
        serve_all(team, blocks, Some(root), Direction::Outward).await;
    } else if let Some(own) = own {
        visit_root(team, own, root, Direction::Outward).await;
    }
    if let (Some(own), Some(blocks)) = (own, blocks) {
        team.copy(&blocks.block(root), own);
    }
    Ok(())
}

/// The root's side of one message for each block that is not empty.
pub(super) async fn serve_all<L: Link>(
    team: &Team<'_, L>,
    blocks: &Blocks,
    except: Option<u32>,
    direction: Direction,
) {
    let mut open = Batch::<L>::new();
    for rank in 0..team.size {
        if Some(rank) == except || blocks.len_of(rank) == 0 {
            continue;
        }
        open.extend(match direction {
            Direction::Inward => Some(team.start_receive(blocks.block(rank), rank)),
            Direction::Outward => team.start_send(&blocks.block(rank), rank),
        });
        if open.len() == WINDOW as usize {
            team.finish_all(&mut open).await;
        }
    }
    team.finish_all(&mut open).await;
}

/// The other side of [`serve_all`].
pub(super) async fn visit_root<L: Link>(
    team: &Team<'_, L>,
    own: &Buffer,
    root: u32,
    direction: Direction,
) {
    match direction {
        _ if own.is_empty() => {}
        Direction::Inward => team.send(own, root).await,
        Direction::Outward => _ = team.receive(own.clone(), root).await,
    }
}

/// The short blocks of the subtree that passes through this rank.
struct Bundle {
    climb: Climb,
    each: u64,
    data: Buffer,
    _memory: Scratch,
}

impl Bundle {
    fn worthwhile<L>(
        team: &Team<'_, L>,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: u32,
        lengths: Lengths,
    ) -> Option<Result<Self>> {
        if team.size <= MANY_RANKS || lengths == Lengths::Varying {
            return None;
        }
        let even = blocks.and_then(Blocks::as_even);
        let each = even.map(|(_, each)| each).or(own.map(Buffer::len))?;
        (1..=SHORT_BYTES).contains(&each).then(|| {
            let climb = Tree::new(team.size).climb(team.rank, root);
            let memory =
                Scratch::new(if even.is_some() { 0 } else { climb.held().len() * each as usize })?;
            let data = even.map_or_else(|| memory.buffer(), |(whole, _)| whole.clone());
            Ok(Self { climb, each, data, _memory: memory })
        })
    }

    fn part(&self, ranks: Range<u32>) -> Buffer {
        let first = self.climb.held().start;
        let offset = |rank: u32| u64::from(rank - first) * self.each;
        self.data.slice(offset(ranks.start)..offset(ranks.end))
    }
}
