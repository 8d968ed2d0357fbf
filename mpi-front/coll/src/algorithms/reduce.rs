//! Reduce: a reduction whose result goes to one rank.

use std::ops::Range;

use muster_engine::Result;

use super::all_reduce::{Vectors, even_shares};
use super::select::{Algorithm, Data, select};
use super::{SEGMENT_BYTES, narrow, rabenseifner, segments, shared};
use crate::blocks::Blocks;
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::sequence::Kind;
use crate::team::{Spread, Team};
use crate::tree::Tree;

/// `output` is given at the root.
#[inline(always)]
pub(crate) fn reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Option<Span<'_>>,
    combiner: &Combiner,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let len = input.len();
        if len == 0 {
            return Ok(());
        }
        let algorithm = select(Kind::Reduce, team, Data::Operands(len, combiner));
        // A rank that combines nothing never touches its output.
        let is_leaf = algorithm == Algorithm::SharedTree && shared::tree::has_one_level(team, len);
        let memory = Scratch::new(if output.is_none() && !is_leaf { len } else { 0 })?;
        let output = output.unwrap_or(if is_leaf { input } else { memory.span() });
        let vectors = Vectors { input, output, combiner: Some(combiner) };
        match (algorithm, team.spread) {
            (Algorithm::SharedTree, _) => {
                shared::tree::reduce(team, input, output, combiner, root).await
            }
            (Algorithm::SharedDirect, _) => {
                Box::pin(in_shares(team, input, output, combiner, root)).await
            }
            (Algorithm::Rabenseifner, _) => {
                let wanted = move |rank| if rank == root { 0..len } else { 0..0 };
                Box::pin(rabenseifner::reduce_to(team, input, output, combiner, wanted)).await
            }
            // As the binomial tree, whose lowest levels lie on a node and use its slots.
            (Algorithm::Hierarchical, Spread::Nodes(at)) => {
                let (local, held) = (team.subtree(at), at.subtree.clone());
                let holder = if held.contains(&root) { root - held.start } else { 0 };
                let vectors = Box::pin(within_subtree(&local, vectors, holder)).await?;
                if local.rank == holder {
                    binomial(team, vectors, root, held).await
                } else {
                    Ok(())
                }
            }
            _ => pipelined_binomial(team, vectors, root).await,
        }
    }
}

/// A reduce-scatter and a gather in the slots, so that each rank combines about one vector.
async fn in_shares<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
    root: u32,
) -> Result<()> {
    let lengths = even_shares(input.len(), team.size, combiner);
    let start = lengths[..team.rank as usize].iter().sum::<u64>() as usize;
    let share = output.slice(start..start + lengths[team.rank as usize] as usize);
    shared::direct::reduce_scatter(team, input, share, &lengths, combiner).await?;
    let blocks = (team.rank == root).then(|| Blocks::consecutive(&output.buffer(), &lengths));
    shared::direct::gather(team, &share.buffer(), blocks.as_ref(), root).await
}

/// Reduces to `holder` within a [subtree](Team::subtree), and gives the vectors with which that
/// rank goes on.
pub(super) async fn within_subtree<'a, L: Link>(
    local: &Team<'_, L>,
    vectors: Vectors<'a>,
    holder: u32,
) -> Result<Vectors<'a>> {
    match vectors.combiner.filter(|it| local.shared.is_some() && !it.is_user_defined()) {
        Some(op) => shared::tree::reduce(local, vectors.input, vectors.output, op, holder).await?,
        None => binomial(local, vectors, holder, local.rank..local.rank + 1).await?,
    }
    Ok(Vectors { input: vectors.output, ..vectors })
}

/// The binomial tree in segments of s bytes, so that all levels work at once:
/// (log P + n/s)(α + sβ) and the root's log P (nβ + nγ).
async fn pipelined_binomial<L: Link>(
    team: &Team<'_, L>,
    vectors: Vectors<'_>,
    root: u32,
) -> Result<()> {
    let element = vectors.combiner.map_or(1, Combiner::element_size) as u64;
    // A tree of one level has nothing to overlap.
    let is_deep = Tree::new(team.size).depth() > 1;
    let most = if is_deep { SEGMENT_BYTES.next_multiple_of(element) } else { u64::MAX };
    for segment in segments(vectors.input.len() as u64, most) {
        let [input, output] =
            [vectors.input, vectors.output].map(|all| all.slice(narrow(segment.clone())));
        binomial(team, Vectors { input, output, ..vectors }, root, team.rank..team.rank + 1)
            .await?;
    }
    Ok(())
}

/// The binomial tree: log P (α + nβ + nγ). The caller's input holds the ranks `held` already. A rank
/// with no children does not touch its output, unless it is the root.
pub(super) async fn binomial<L: Link>(
    team: &Team<'_, L>,
    Vectors { mut input, output, combiner }: Vectors<'_>,
    root: u32,
    held: Range<u32>,
) -> Result<()> {
    let climb = Tree::new(team.size).climb(team.rank, root);
    for child in climb.children() {
        match combiner {
            _ if held.contains(&child.holder) => continue,
            Some(combiner) => {
                team.receive_and_reduce(child.holder, input, output, combiner).await?
            }
            None => _ = team.receive(output.buffer(), child.holder).await,
        }
        input = output;
    }
    match climb.parent() {
        Some(parent) => team.send(&input.buffer(), parent).await,
        None => team.copy_span(input, output),
    }
    Ok(())
}
