//! Allreduce: a reduction whose result every rank gets.

use muster_engine::{Buffer, Result, SLOT_BYTES};

use super::reduce::{binomial, within_subtree};
use super::select::{Algorithm, Data, select};
use super::{
    NETWORK_RADIX, RADIX, SHORT_BYTES, all_gather, broadcast, rabenseifner, reduce_scatter, shared,
};
use crate::blocks::Blocks;
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Batch, Spread, Team};
use crate::tree::{self, Tree};

/// What a rank brings to a reduction, and where its result goes. In place they are the same.
#[derive(Clone, Copy)]
pub(crate) struct Vectors<'a> {
    pub input: Span<'a>,
    pub output: Span<'a>,
    /// Without one, both are empty, and so are the messages.
    pub combiner: Option<&'a Combiner>,
}

impl Vectors<'_> {
    pub const NONE: Self = Self { input: Span::EMPTY, output: Span::EMPTY, combiner: None };
}

#[inline(always)]
pub(crate) fn all_reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let vectors = Vectors { input, output, combiner: Some(combiner) };
        match (select(Kind::AllReduce, team, Data::Operands(input.len(), combiner)), team.spread) {
            (Algorithm::SharedExchange, _) => {
                shared::exchange::all_reduce(team, input, output, combiner).await
            }
            _ if input.len() == 0 => Ok(()),
            (Algorithm::SharedTree, _) => {
                Box::pin(up_and_down(team, input, output, combiner)).await
            }
            (Algorithm::SharedDirect, _) => {
                Box::pin(in_shares(team, None, input, output, combiner)).await
            }
            (Algorithm::MultiLeader, Spread::Nodes(at)) => {
                // Rows whose width is a power of two are subtrees of the reduction tree.
                let width = 1 << at.nodes.run_divisor().trailing_zeros();
                let (row, column) = team.row_and_column(at, width);
                Box::pin(in_shares(&row, Some(&column), input, output, combiner)).await
            }
            (Algorithm::Rabenseifner, _) => {
                Box::pin(rabenseifner::all_reduce(team, input, output, combiner)).await
            }
            (Algorithm::Hierarchical, Spread::Nodes(at)) => {
                Box::pin(hierarchical(team, at, vectors)).await
            }
            _ => Box::pin(recursive_doubling(team, vectors)).await,
        }
    }
}

/// A pipelined reduce to rank 0 and a broadcast, in the slots.
async fn up_and_down<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    shared::tree::reduce(team, input, output, combiner, 0).await?;
    let vectors = Vectors { input, output, combiner: Some(combiner) };
    let data = if team.rank == 0 { result(team, vectors) } else { output.buffer() };
    shared::tree::broadcast(team, &data, 0).await
}

/// Runs a barrier, or an allreduce of `vectors`, if its algorithm needs no future on a blocking link.
#[inline(always)]
pub(crate) fn try_blocking<L: Link>(
    team: &Team<'_, L>,
    vectors: Vectors<'_>,
) -> Option<Result<()>> {
    let algorithm = match (vectors.combiner, vectors.input.len()) {
        (None, _) => select(Kind::Barrier, team, Data::Even(0)),
        (Some(combiner), len @ ..=SLOT_BYTES) => {
            select(Kind::AllReduce, team, Data::Operands(len, combiner))
        }
        _ => return None,
    };
    if algorithm == Algorithm::SharedExchange {
        return Some(shared::exchange::blocking(team, vectors));
    }
    None
}

/// The lengths of `parts` nearly equal shares of `len` bytes, cut between elements.
pub(super) fn even_shares(len: usize, parts: u32, combiner: &Combiner) -> Vec<u64> {
    let (size, parts) = (combiner.element_size() as u64, u64::from(parts));
    let elements = len as u64 / size;
    (0..parts).map(|part| (elements / parts + u64::from(part < elements % parts)) * size).collect()
}

/// A reduce-scatter and an allgather on the node, so that each rank combines about one vector.
///
/// With a `column`, this is the multi-leader algorithm: in between, each rank allreduces its share
/// with the ranks that have the same share on other nodes. About 2n bytes leave each node.
async fn in_shares<L: Link>(
    row: &Team<'_, L>,
    column: Option<&Team<'_, L>>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let lengths = even_shares(input.len(), row.size, combiner);
    let start = lengths[..row.rank as usize].iter().sum::<u64>() as usize;
    let share = output.slice(start..start + lengths[row.rank as usize] as usize);
    reduce_scatter(row, input, share, &lengths, combiner).await?;
    if let Some(column) = column {
        all_reduce(column, share, share, combiner).await?;
    }
    all_gather(row, None, &Blocks::consecutive(&output.buffer(), &lengths)).await
}

/// Each subtree of about a node's size reduces to its first rank, those ranks run recursive
/// doubling, and each broadcasts to its subtree. Only they send across the network, unless a subtree
/// lies on two nodes.
async fn hierarchical<L: Link>(
    team: &Team<'_, L>,
    at: &Placement,
    vectors: Vectors<'_>,
) -> Result<()> {
    let (level, local) = (at.nodes.node_level(), team.subtree(at));
    let vectors = within_subtree(&local, vectors, 0).await?;
    if local.rank == 0 {
        let ranks = Tree::new(team.size).subtree(team.rank, level);
        let (group, held) = (
            team.range(ranks.clone()),
            at.subtree.start - ranks.start..at.subtree.end - ranks.start,
        );
        binomial(&group, vectors, 0, held.clone()).await?;
        let climb = Tree::new(group.size).climb(group.rank, 0);
        match climb.parent() {
            Some(parent) => team.receive_operand(vectors.output, ranks.start + parent).await,
            None => rounds(team, level, Vectors { input: vectors.output, ..vectors }).await?,
        }
        let mut sends = Batch::<L>::new();
        for child in climb.children().rev().filter(|child| !held.contains(&child.holder)) {
            sends.extend(group.start_send(&result(team, vectors), child.holder));
        }
        group.finish_all(&mut sends).await;
    }
    let data = if local.rank == 0 { result(team, vectors) } else { vectors.output.buffer() };
    match local.shared {
        Some(_) => shared::tree::broadcast(&local, &data, 0).await,
        None => broadcast(&local, &data, 0).await,
    }
}

/// What a rank passes on to those that took no part in the rounds. If it has met a rank with another
/// count, that is a byte short, so that they fail too.
fn result<L: Link>(team: &Team<'_, L>, vectors: Vectors<'_>) -> Buffer {
    let len = vectors.output.len();
    let is_cut = len > 1 && team.outcome().is_err();
    vectors.output.slice(0..len - usize::from(is_cut)).buffer()
}

/// Recursive doubling, with radix k for short vectors: log_k P (α + (k - 1)(nβ + nγ)). Ranks beyond
/// a power of two send to their neighbours first, and get the result from them.
#[inline]
pub(super) async fn recursive_doubling<L: Link>(
    team: &Team<'_, L>,
    mut vectors: Vectors<'_>,
) -> Result<()> {
    if team.size <= radix(team, vectors) {
        return exchange(team, team.rank, (0, 1, team.size), None, vectors).await;
    }
    let pair = Tree::new(team.size).subtree(team.rank, 1);
    if team.rank != pair.start {
        team.send(&vectors.input.buffer(), pair.start).await;
        team.receive_operand(vectors.output, pair.start).await;
        return Ok(());
    }
    if pair.len() == 2 {
        binomial(&team.range(pair.clone()), vectors, 0, 0..1).await?;
        vectors.input = vectors.output;
    }
    rounds(team, 1, vectors).await?;
    if pair.len() == 2 {
        team.send(&result(team, vectors), team.rank + 1).await;
    }
    Ok(())
}

#[inline]
fn radix<L>(team: &Team<'_, L>, vectors: Vectors<'_>) -> u32 {
    match team.spread {
        _ if vectors.input.len() as u64 > SHORT_BYTES => 2,
        Spread::Network => NETWORK_RADIX,
        // With many senders on each node, its network card is what they wait for.
        Spread::Nodes(at) if at.nodes.are_consecutive() => NETWORK_RADIX,
        Spread::OneNode | Spread::Nodes(_) => RADIX,
    }
}

/// Recursive doubling among the first ranks of the subtrees at `level`, which is at least 1.
async fn rounds<L: Link>(team: &Team<'_, L>, level: u32, mut vectors: Vectors<'_>) -> Result<()> {
    let tree = Tree::new(team.size);
    let (leaf, mut stride) = (tree.leaf_of(team.rank), 1 << (level - 1));
    while stride < tree.leaves() {
        // As few rounds as the radix allows, and those as even as can be.
        let doublings = (tree.leaves() / stride).ilog2();
        let count = 1 << doublings.div_ceil(doublings.div_ceil(radix(team, vectors).ilog2()));
        let own = leaf / stride % count;
        exchange(team, own, (leaf - own * stride, stride, count), Some(tree), vectors).await?;
        vectors.input = vectors.output;
        stride *= count;
    }
    team.copy_span(vectors.input, vectors.output);
    Ok(())
}

/// One round: each of `count` ranks sends its vector to all the others, and all combine them alike.
/// They are evenly spaced ranks, or else the first ranks of evenly spaced leaves of a `tree`.
#[inline]
async fn exchange<L: Link>(
    team: &Team<'_, L>,
    own: u32,
    (first, stride, count): (u32, u32, u32),
    tree: Option<Tree>,
    Vectors { input, output, combiner }: Vectors<'_>,
) -> Result<()> {
    let rank_at = move |index: u32| {
        let place = first + index % count * stride;
        tree.map_or(place, |tree| tree.first_rank(place))
    };
    let len = input.len();
    // With one operand to come, it can be combined as it arrives, unless that overwrites the input.
    let streamed = combiner.filter(|_| count == 2 && len as u64 > SHORT_BYTES);
    let needs_memory = streamed.is_none() || output.is(input);
    let memory = Scratch::new(if needs_memory { count as usize * len } else { 0 })?;
    let mut sends = Batch::<L>::new();
    for distance in 1..count {
        sends.extend(team.start_send(&input.buffer(), rank_at(own + distance)));
    }
    if let Some(combiner) = streamed.filter(|_| sends.is_empty() || !output.is(input)) {
        let outcome = team.receive_and_reduce(rank_at(own + 1), input, output, combiner).await;
        team.finish_all(&mut sends).await;
        return outcome;
    }
    let operands = memory.span();
    team.copy_span(input, operands.nth(own, len));
    for distance in 1..count {
        let other = (own + count - distance) % count;
        team.receive_operand(operands.nth(other, len), rank_at(other)).await;
    }
    team.finish_all(&mut sends).await;
    if let Some(combiner) = combiner {
        tree::fold(0..count, &mut |left, right| {
            let (left, right) = (operands.nth(left, len), operands.nth(right, len));
            team.combine(combiner, left, right, right)
        })?;
        team.copy_span(operands.nth(count - 1, len), output);
    }
    Ok(())
}
