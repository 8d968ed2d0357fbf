//! Reductions whose result goes to one rank, or is shared out.

use std::ops::Range;

use muster_engine::Result;

use super::{all_reduce, halving};
use crate::combiner::Combiner;
use crate::memory::{Scratch, Span};
use crate::team::{Link, Team};
use crate::tree::Tree;

/// `output` is given at the root.
pub(crate) async fn reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Option<Span<'_>>,
    combiner: &Combiner,
    root: u32,
) -> Result<()> {
    let len = input.len();
    if len == 0 {
        return Ok(());
    }
    // With two or three ranks the root takes in no more by the tree than it would in pieces.
    let in_pieces = team.size > 3 && halving::worthwhile(team.size, len, combiner);
    let combines = in_pieces || Tree::new(team.size).climb(team.rank, root).held().len() > 1;
    let memory = Scratch::new(if output.is_none() && combines { len } else { 0 })?;
    let work = output.unwrap_or(memory.span());
    if in_pieces {
        let wanted = move |rank| if rank == root { 0..len } else { 0..0 };
        halving::reduce_to(team, input, work, combiner, wanted).await?;
    } else {
        up_the_tree(team, input, work, Some(combiner), root).await?;
    }
    Ok(())
}

/// Leaves the result in the root's `work`, which a rank with no children does not touch.
/// Without a combiner the messages are empty.
pub(super) async fn up_the_tree<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    work: Span<'_>,
    combiner: Option<&Combiner>,
    root: u32,
) -> Result<()> {
    let climb = Tree::new(team.size).climb(team.rank, root);
    let mut held = input;
    for meeting in climb.meetings() {
        match combiner {
            Some(combiner) => team.absorb(meeting.holder, held, work, combiner).await?,
            None => _ = team.receive(work.buffer(), meeting.holder).await,
        }
        held = work;
    }
    match climb.parent() {
        Some(parent) => team.send(&held.buffer(), parent).await,
        None => work.copy_from(held),
    }
    Ok(())
}

/// Leaves this rank's share of the result in `work`, which is as long as `input`, and says where.
pub(crate) async fn reduce_scatter<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    work: Span<'_>,
    lengths: &[u64],
    combiner: &Combiner,
) -> Result<Range<usize>> {
    let start = lengths[..team.rank as usize].iter().sum::<u64>() as usize;
    if halving::worthwhile(team.size, input.len(), combiner) {
        let mut end = 0;
        let shares: Vec<_> = (lengths.iter().map(|&len| len as usize))
            .map(|len| {
                end += len;
                end - len..end
            })
            .collect();
        halving::reduce_to(team, input, work, combiner, |rank| shares[rank as usize].clone())
            .await?;
    } else {
        all_reduce(team, input, work, combiner).await?;
    }
    Ok(start..start + lengths[team.rank as usize] as usize)
}
