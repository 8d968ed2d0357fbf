//! Gather and scatter, which are mirror images.

use std::ops::Range;

use muster_engine::{Buffer, Result};

use super::select::{Algorithm, Data, select};
use super::{WINDOW, shared};
use crate::blocks::Blocks;
use crate::link::Link;
use crate::memory::Scratch;
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Batch, Spread, Team};
use crate::tree::Tree;

/// What the ranks other than the root may assume of each other's blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lengths {
    Equal,
    Varying,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Gather,
    Scatter,
}

impl Direction {
    pub fn kind(self) -> Kind {
        if self == Self::Gather { Kind::Gather } else { Kind::Scatter }
    }

    /// Moves a block of a member's to its `place` at the root, or back.
    fn copy<L: Link>(self, team: &Team<'_, L>, own: &Buffer, place: &Buffer) {
        if self == Self::Gather { team.copy(own, place) } else { team.copy(place, own) }
    }

    /// The root's side of one block's message.
    fn start<L: Link>(self, team: &Team<'_, L>, block: Buffer, rank: u32) -> Option<L::Transfer> {
        match self {
            Self::Gather => Some(team.start_receive(block, rank)),
            Self::Scatter => team.start_send(&block, rank),
        }
    }
}

/// `blocks` is given at the root, and `own` everywhere unless the root's block is in place.
#[inline(always)]
pub(crate) fn gather_or_scatter<L: Link>(
    team: &Team<'_, L>,
    (direction, lengths): (Direction, Lengths),
    own: Option<&Buffer>,
    blocks: Option<&Blocks>,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let place = blocks.map(|blocks| blocks.block(root));
        let Some(block) = place.as_ref().or(own) else { return Ok(()) };
        let whole = blocks.and_then(Blocks::as_even).map(|(whole, _)| whole);
        let data = match lengths {
            Lengths::Equal if !block.is_empty() => Data::Even(block.len()),
            _ => Data::Varying(0),
        };
        match (select(direction.kind(), team, data), team.spread, blocks) {
            (Algorithm::SharedDirect, ..) if direction == Direction::Gather => {
                shared::direct::gather(team, block, blocks, root).await?
            }
            (Algorithm::SharedDirect, ..) => {
                shared::direct::scatter(team, blocks, block, root).await?
            }
            (Algorithm::Hierarchical, Spread::Nodes(at), _) => {
                Box::pin(hierarchical(team, at, direction, block, whole, root)).await?
            }
            (Algorithm::Binomial, ..) => {
                Box::pin(binomial(team, direction, block, whole, root)).await?
            }
            (_, _, Some(blocks)) => linear_at_root(team, blocks, Some(root), direction).await,
            (_, _, None) => linear_elsewhere(team, block, root, direction).await,
        }
        if let (Some(own), Some(place)) = (own, &place) {
            direction.copy(team, own, place);
        }
        Ok(())
    }
}

/// Each node's blocks pass through its leader, and cross the network as one message.
async fn hierarchical<'a, L: Link>(
    team: &Team<'a, L>,
    at: &'a Placement,
    direction: Direction,
    own: &Buffer,
    whole: Option<&Buffer>,
    root: u32,
) -> Result<()> {
    let (node, (leaders, root_node, leader)) = (team.node(at), team.leaders(at, root));
    let equal = (direction, Lengths::Equal);
    if node.rank != leader {
        return gather_or_scatter(&node, equal, Some(own), None, leader).await;
    }
    let part = |whole: &Buffer, node| {
        let ranks = at.nodes.span(node);
        whole.slice(u64::from(ranks.start) * own.len()..u64::from(ranks.end) * own.len())
    };
    let memory = Scratch::new(if whole.is_some() {
        0
    } else {
        (own.len() * u64::from(node.size)) as usize
    })?;
    let bundle = whole.map_or_else(|| memory.buffer(), |whole| part(whole, at.node));
    let bundles = whole.map(|whole| match at.nodes.are_even() {
        true => Blocks::even(whole.clone(), leaders.size),
        false => Blocks::listed((0..leaders.size).map(|node| part(whole, node)).collect()),
    });
    let how = (direction, if at.nodes.are_even() { Lengths::Equal } else { Lengths::Varying });
    // The root's own block, and its node's bundle, are in place.
    let (own, own_bundle) = whole.map_or((Some(own), Some(&bundle)), |_| (None, None));
    let local = Blocks::even(bundle.clone(), node.size);
    if direction == Direction::Gather {
        gather_or_scatter(&node, equal, own, Some(&local), leader).await?;
    }
    gather_or_scatter(&leaders, how, own_bundle, bundles.as_ref(), root_node).await?;
    if direction == Direction::Scatter {
        gather_or_scatter(&node, equal, own, Some(&local), leader).await?;
    }
    Ok(())
}

/// The binomial tree, in which a message holds the blocks of a subtree: α log P + Pnβ.
async fn binomial<L: Link>(
    team: &Team<'_, L>,
    direction: Direction,
    own: &Buffer,
    whole: Option<&Buffer>,
    root: u32,
) -> Result<()> {
    let climb = Tree::new(team.size).climb(team.rank, root);
    let held = climb.held();
    let memory = Scratch::new(if whole.is_some() { 0 } else { held.len() * own.len() as usize })?;
    let bundle = whole.cloned().unwrap_or_else(|| memory.buffer());
    let part = |ranks: Range<u32>| {
        let offset = |rank: u32| u64::from(rank - held.start) * own.len();
        bundle.slice(offset(ranks.start)..offset(ranks.end))
    };
    let parent = climb.parent();
    if let (Some(parent), Direction::Scatter) = (parent, direction) {
        team.receive(bundle.clone(), parent).await;
    }
    let mut open = Batch::<L>::new();
    for child in climb.children().rev() {
        open.extend(direction.start(team, part(child.ranks), child.holder));
    }
    if parent.is_some() {
        direction.copy(team, own, &part(team.rank..team.rank + 1));
    }
    team.finish_all(&mut open).await;
    if let (Some(parent), Direction::Gather) = (parent, direction) {
        team.send(&bundle, parent).await;
    }
    Ok(())
}

/// The linear algorithm, with one message for each block that is not empty: P(α + nβ).
pub(super) async fn linear_at_root<L: Link>(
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
        open.extend(direction.start(team, blocks.block(rank), rank));
        if open.len() == WINDOW as usize {
            team.finish_all(&mut open).await;
        }
    }
    team.finish_all(&mut open).await;
}

/// The other side of [`linear_at_root`].
pub(super) async fn linear_elsewhere<L: Link>(
    team: &Team<'_, L>,
    own: &Buffer,
    root: u32,
    direction: Direction,
) {
    match direction {
        _ if own.is_empty() => {}
        Direction::Gather => team.send(own, root).await,
        Direction::Scatter => _ = team.receive(own.clone(), root).await,
    }
}
