//! A reduction whose result every rank gets, and the barrier, which is one of no bytes.

use muster_engine::Result;

use super::reduce::up_the_tree;
use super::{RADIX, SHORT_BYTES, broadcast, halving};
use crate::combiner::Combiner;
use crate::memory::{Scratch, Span};
use crate::team::{Batch, Link, Team};
use crate::tree::{self, Tree};

/// Between nodes a message costs a system call, so fewer go out in a round.
const NETWORK_RADIX: u32 = 4;

/// What a rank brings and where the result goes. Without a combiner, both are empty.
#[derive(Clone, Copy)]
struct Task<'a> {
    input: Span<'a>,
    output: Span<'a>,
    combiner: Option<&'a Combiner>,
}

#[inline]
pub(crate) async fn barrier<L: Link>(team: &Team<'_, L>) -> Result<()> {
    in_rounds(team, Task { input: Span::EMPTY, output: Span::EMPTY, combiner: None }).await?;
    Ok(())
}

#[inline]
pub(crate) async fn all_reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    if halving::worthwhile(team.size, input.len(), combiner) {
        Box::pin(halving::all_reduce(team, input, output, combiner)).await?;
    } else if input.len() > 0 {
        in_rounds(team, Task { input, output, combiner: Some(combiner) }).await?;
    }
    Ok(())
}

/// Few rounds of whole vectors.
#[inline]
async fn in_rounds<L: Link>(team: &Team<'_, L>, mut task: Task<'_>) -> Result<()> {
    let radix = match team.nodes {
        _ if task.input.len() as u64 > SHORT_BYTES => 2,
        Some(_) => NETWORK_RADIX,
        None => RADIX,
    };
    let run_length = team.nodes.map_or(1, |nodes| nodes.run_length());
    if team.size <= radix && run_length == 1 {
        return trade(team, team.rank, team.size, |rank| rank, task).await;
    }

    // A subtree about as large as a node speaks through its first rank.
    let tree = Tree::new(team.size);
    let nodes_worth = u64::from(run_length) * u64::from(tree.leaves()) / u64::from(team.size);
    let mut level = nodes_worth.max(1).ilog2();
    let delegation = team.range(tree.subtree(team.rank, level + 1));
    if delegation.size > 1 {
        up_the_tree(&delegation, task.input, task.output, task.combiner, 0).await?;
        task.input = task.output;
    }
    let leaf = tree.leaf_of(team.rank);
    while delegation.rank == 0 && level < tree.depth() {
        let (stride, count) = (1 << level, radix.min(tree.leaves() >> level));
        let seat = leaf / stride % count;
        let rank_at = move |other: u32| tree.first_rank(leaf - seat * stride + other * stride);
        trade(team, seat, count, rank_at, task).await?;
        task.input = task.output;
        level += count.ilog2();
    }
    if task.combiner.is_some() {
        broadcast(&delegation, &task.output.buffer(), 0).await;
    } else {
        // An empty broadcast would send nothing.
        broadcast(&delegation, &Scratch::token()?.buffer(), 0).await;
    }
    Ok(())
}

/// Each of `count` ranks sends its vector to all the others, and all combine them alike.
#[inline]
async fn trade<L: Link>(
    team: &Team<'_, L>,
    seat: u32,
    count: u32,
    rank_at: impl Fn(u32) -> u32,
    task: Task<'_>,
) -> Result<()> {
    let len = task.input.len();
    let wrap = move |seat: u32| if seat >= count { seat - count } else { seat };
    let memory = Scratch::new(count as usize * len)?;
    let mut sends = Batch::<L>::new();
    let data = task.input.buffer();
    for distance in 1..count {
        sends.extend(team.start_send(&data, rank_at(wrap(seat + distance))));
    }
    if let (2, Some(combiner)) = (count, task.combiner)
        && len as u64 > SHORT_BYTES
        && (sends.is_empty() || !task.output.is(task.input))
    {
        let outcome = team.absorb(rank_at(1 - seat), task.input, task.output, combiner).await;
        team.finish_all(&mut sends).await;
        return outcome;
    }
    let slots = memory.span();
    slots.slot(seat, len).copy_from(task.input);
    for distance in 1..count {
        let other = wrap(seat + count - distance);
        team.receive_operand(slots.slot(other, len), rank_at(other)).await;
    }
    team.finish_all(&mut sends).await;
    if let Some(combiner) = task.combiner {
        let mut outcome = Ok(());
        tree::fold(0..count, &mut |left, right| {
            let (left, right) = (slots.slot(left, len), slots.slot(right, len));
            outcome = outcome.clone().and_then(|()| combiner.combine(left, right, right));
        });
        outcome?;
        task.output.copy_from(slots.slot(count - 1, len));
    }
    Ok(())
}
