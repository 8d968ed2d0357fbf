//! Rabenseifner's algorithm for long reductions: a reduce-scatter by recursive halving, and then an
//! allgather by recursive doubling or a gather. It costs 2α log P + 2nβ + nγ.
//!
//! The first levels join neighbouring ranks, so most of the data never leaves its node.

use std::ops::Range;

use muster_engine::Result;

use super::{narrow, segments};
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::Span;
use crate::team::{Batch, Spread, Team};
use crate::tree::Tree;

/// Both halves are then eager messages.
const NODE_SEGMENT_BYTES: u64 = 256 << 10;

/// How the vector is cut among the leaves.
#[derive(Clone, Copy)]
struct Cut {
    tree: Tree,
    elements: usize,
    element_size: usize,
}

impl Cut {
    fn new(size: u32, len: usize, combiner: &Combiner) -> Self {
        let element_size = combiner.element_size();
        Self { tree: Tree::new(size), elements: len / element_size, element_size }
    }

    /// The bytes that `leaf` answers for after so many `halvings`.
    fn part(self, leaf: u32, halvings: u32) -> Range<usize> {
        let kept = (0..halvings).fold(0..self.elements, |part, level| {
            let middle = part.start.midpoint(part.end);
            if leaf >> level & 1 == 0 { part.start..middle } else { middle..part.end }
        });
        kept.start * self.element_size..kept.end * self.element_size
    }

    fn last_part(self, leaf: u32) -> Range<usize> {
        self.part(leaf, self.tree.depth())
    }
}

/// Leaves a finished part of the result in the `work` of each leaf's first rank, and returns the
/// leaf if the caller is such a rank.
async fn recursive_halving<L: Link>(
    team: &Team<'_, L>,
    cut: Cut,
    input: Span<'_>,
    work: Span<'_>,
    combiner: &Combiner,
) -> Result<Option<u32>> {
    let (leaf, pair) = (cut.tree.leaf_of(team.rank), cut.tree.subtree(team.rank, 1));
    if team.rank != pair.start {
        team.send(&input.buffer(), pair.start).await;
        return Ok(None);
    }
    let mut held = input;
    if pair.len() == 2 {
        team.receive_and_reduce(team.rank + 1, held, work, combiner).await?;
        held = work;
    }
    for level in 0..cut.tree.depth() {
        let other = leaf ^ 1 << level;
        let partner = cut.tree.first_rank(other);
        let sending = team.start_send(&held.slice(cut.part(other, level + 1)).buffer(), partner);
        let kept = cut.part(leaf, level + 1);
        let outcome = team
            .receive_and_reduce(partner, held.slice(kept.clone()), work.slice(kept), combiner)
            .await;
        team.finish(sending).await;
        outcome?;
        held = work;
    }
    Ok(Some(leaf))
}

/// In shared memory it takes a segment at a time, whose result is sent while it is still in the cache.
pub(super) async fn all_reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let most = match team.spread {
        Spread::OneNode if team.common.hierarchy.is_some() => {
            NODE_SEGMENT_BYTES.next_multiple_of(combiner.element_size() as u64)
        }
        _ => u64::MAX,
    };
    for segment in segments(input.len() as u64, most).map(narrow) {
        all_reduce_whole(team, input.slice(segment.clone()), output.slice(segment), combiner)
            .await?;
    }
    Ok(())
}

async fn all_reduce_whole<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let cut = Cut::new(team.size, input.len(), combiner);
    let Some(leaf) = recursive_halving(team, cut, input, output, combiner).await? else {
        team.receive(output.buffer(), team.rank - 1).await;
        return Ok(());
    };
    for level in (0..cut.tree.depth()).rev() {
        let other = leaf ^ 1 << level;
        let partner = cut.tree.first_rank(other);
        let part = |leaf| output.slice(cut.part(leaf, level + 1)).buffer();
        team.send_receive(&part(leaf), partner, part(other), partner).await;
    }
    if cut.tree.subtree(team.rank, 1).len() == 2 {
        team.send(&output.buffer(), team.rank + 1).await;
    }
    Ok(())
}

/// Leaves in each rank's `work` the bytes of the result that it has `wanted`.
pub(super) async fn reduce_to<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    work: Span<'_>,
    combiner: &Combiner,
    wanted: impl Fn(u32) -> Range<usize>,
) -> Result<()> {
    let cut = Cut::new(team.size, input.len(), combiner);
    let own_leaf = recursive_halving(team, cut, input, work, combiner).await?;
    let overlap = |part: &Range<usize>, rank| {
        let wanted = wanted(rank);
        let both = part.start.max(wanted.start)..part.end.min(wanted.end);
        (!both.is_empty()).then(|| work.slice(both).buffer())
    };
    let mut open = Batch::<L>::new();
    if !wanted(team.rank).is_empty() {
        for leaf in (0..cut.tree.leaves()).filter(|&leaf| Some(leaf) != own_leaf) {
            let part = overlap(&cut.last_part(leaf), team.rank);
            open.extend(part.map(|part| team.start_receive(part, cut.tree.first_rank(leaf))));
        }
    }
    if let Some(part) = own_leaf.map(|leaf| cut.last_part(leaf)) {
        for rank in (0..team.size).filter(|&rank| rank != team.rank) {
            open.extend(overlap(&part, rank).and_then(|part| team.start_send(&part, rank)));
        }
    }
    team.finish_all(&mut open).await;
    Ok(())
}
