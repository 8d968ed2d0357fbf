//! Scans: each rank gets the reduction of the ranks up to it.

use muster_engine::Result;

use super::select::{Algorithm, Data, select};
use super::{SEGMENT_BYTES, doublings, narrow, segments};
use crate::combiner::Combiner;
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::sequence::Kind;
use crate::team::Team;

/// A [`Kind::Scan`], or an exclusive one, which leaves rank 0's `output` as it was. That is a shift by
/// one rank, and a scan among the others.
#[inline(always)]
pub(crate) fn scan_as<L: Link>(
    kind: Kind,
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        if kind == Kind::Scan {
            return scan(team, input, output, combiner).await;
        }
        let memory = Scratch::new(if input.is(output) { input.len() } else { 0 })?;
        let previous = if input.is(output) { memory.span() } else { output };
        match shift(team, 1, input, previous).await {
            true => scan(&team.range(1..team.size), previous, output, combiner).await,
            false => Ok(()),
        }
    }
}

async fn scan<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    match select(Kind::Scan, team, Data::Operands(input.len(), combiner)) {
        Algorithm::Chain => Box::pin(chain(team, input, output, combiner)).await,
        _ => recursive_doubling(team, input, output, combiner).await,
    }
}

/// A pipelined chain, in segments of s bytes: (P + n/s)(α + sβ + sγ).
async fn chain<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let most = SEGMENT_BYTES.next_multiple_of(combiner.element_size() as u64);
    for segment in segments(input.len() as u64, most) {
        let (own, out) = (input.slice(narrow(segment.clone())), output.slice(narrow(segment)));
        match team.rank.checked_sub(1) {
            Some(before) => team.receive_and_reduce(before, own, out, combiner).await?,
            None => team.copy_span(own, out),
        }
        if team.rank + 1 < team.size {
            team.send(&out.buffer(), team.rank + 1).await;
        }
    }
    Ok(())
}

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

/// Recursive doubling: log P (α + nβ + nγ). In each round a rank doubles the run of ranks, ending
/// with itself, that it has combined; so the order depends on the rank alone.
async fn recursive_doubling<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> Result<()> {
    let arrived = Scratch::new(if team.rank == 0 { 0 } else { input.len() })?;
    let mut run = input;
    for distance in doublings(team.size) {
        if shift(team, distance, run, arrived.span()).await {
            team.combine(combiner, arrived.span(), run, output)?;
            run = output;
        }
    }
    team.copy_span(run, output);
    Ok(())
}
