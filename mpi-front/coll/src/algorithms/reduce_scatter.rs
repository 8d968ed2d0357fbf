//! Reduce-scatter: a reduction whose result is shared out.

use muster_engine::Result;

use super::select::{Algorithm, Data, select};
use super::{all_reduce, offsets, rabenseifner, shared};
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::sequence::Kind;
use crate::team::Team;

/// Leaves in `share` this rank's part of the result, which is cut into `lengths`. `share` is apart
/// from `input`, or is the same part of it.
pub(crate) async fn reduce_scatter<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    share: Span<'_>,
    lengths: &[u64],
    combiner: &Combiner,
) -> Result<()> {
    let algorithm = select(Kind::ReduceScatter, team, Data::Operands(input.len(), combiner));
    if algorithm == Algorithm::SharedDirect {
        return shared::direct::reduce_scatter(team, input, share, lengths, combiner).await;
    }
    let offsets = offsets(lengths.iter().copied());
    let part = |rank: u32| offsets[rank as usize] as usize..offsets[rank as usize + 1] as usize;
    if algorithm == Algorithm::SharedTree {
        // A reduction to each rank in turn. Its steps need not wait for all ranks, as direct ones do.
        let work = Scratch::new(lengths.iter().copied().max().unwrap_or(0) as usize)?;
        for root in 0..team.size {
            let input = input.slice(part(root));
            let output = if root == team.rank { share } else { work.span().slice(0..input.len()) };
            shared::tree::reduce(team, input, output, combiner, root).await?;
        }
        return Ok(());
    }
    let work = Scratch::new(input.len())?;
    match algorithm {
        Algorithm::Rabenseifner => {
            rabenseifner::reduce_to(team, input, work.span(), combiner, part).await?
        }
        // Short vectors are reduced whole.
        _ => Box::pin(all_reduce(team, input, work.span(), combiner)).await?,
    }
    team.copy_span(work.span().slice(part(team.rank)), share);
    Ok(())
}
