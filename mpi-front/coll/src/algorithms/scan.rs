//! Prefix reductions. In each round a rank doubles the run of ranks, ending with itself, that it
//! has combined; so the order depends on the rank alone.

use muster_engine::Result;

use super::doublings;
use crate::combiner::Combiner;
use crate::memory::{Scratch, Span};
use crate::team::{Link, Team};

/// Passes on the run that this rank holds, and says whether the run before it has `arrived`.
async fn shift<L: Link>(
    team: &Team<'_, L>,
    distance: u32,
    run: Span<'_>,
    arrived: Span<'_>,
) -> bool {
    let later = Some(team.rank + distance).filter(|&rank| rank < team.size);
    let sending = later.and_then(|rank| team.start_send(&run.buffer(), rank));
    let earlier = team.rank.checked_sub(distance);
    if let Some(rank) = earlier {
        team.receive_operand(arrived, rank).await;
    }
    team.finish(sending).await;
    earlier.is_some()
}

pub(crate) async fn scan<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let arrived = Scratch::new(input.len())?;
    let mut run = input;
    for distance in doublings(team.size) {
        if shift(team, distance, run, arrived.span()).await {
            combiner.combine(arrived.span(), run, output)?;
            run = output;
        }
    }
    output.copy_from(run);
    Ok(())
}

/// Rank 0's `output` is left as it was.
pub(crate) async fn exclusive_scan<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let previous = Scratch::new(input.len())?;
    if shift(team, 1, input, previous.span()).await {
        scan(&team.range(1..team.size), previous.span(), output, combiner).await?;
    }
    Ok(())
}
