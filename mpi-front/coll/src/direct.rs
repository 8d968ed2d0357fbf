//! Blocking collectives within one node, straight through shared memory.
//!
//! All of these need something from every rank anyway. So each rank posts its part once and reads
//! the others' where they lie: one cache-line transfer deep, and one turn on a shared core.

use std::ops::Range;

use muster_engine::{Buffer, Comm, Error, Meeting, Result, SHEET_BYTES, is_oversubscribed};
use muster_reduce::Kernel;

use crate::blocks::Blocks;
use crate::memory::{Operands, Scratch, Span};
use crate::tree::Tree;

/// Whether to go this way when each rank reads `each` bytes from every other. Longer data takes
/// several rounds in step, which suits only a pair with a core each.
#[inline]
pub(crate) fn suits(comm: &Comm, each: u64) -> bool {
    let others = u64::from(comm.size() - 1);
    each.saturating_mul(others) <= SHEET_BYTES as u64 || others == 1 && !is_oversubscribed()
}

#[inline]
pub(crate) fn barrier(mut meeting: Meeting<'_>) {
    meeting.post(0, 0, |_| {});
    meeting.close();
}

#[inline(always)]
pub(crate) fn all_reduce(
    mut meeting: Meeting<'_>,
    comm: &Comm,
    (input, output): (Option<&Buffer>, &Buffer),
    kernel: Kernel,
) -> Result<()> {
    match (Span::of(input.unwrap_or(output)), Span::of(output)) {
        (Some(own), Some(out)) if own.len() <= SHEET_BYTES => {
            reduce_round(&mut meeting, comm, (own, out), own.len() as u64, kernel)
        }
        _ => reduce_in_rounds(meeting, comm, &Operands::new(input, output)?, kernel),
    }
}

#[inline(never)]
fn reduce_in_rounds(
    mut meeting: Meeting<'_>,
    comm: &Comm,
    ends: &Operands<'_>,
    kernel: Kernel,
) -> Result<()> {
    let (input, output, total) = (ends.input(), ends.output(), ends.input().len());
    let stride =
        SHEET_BYTES - if total > SHEET_BYTES { SHEET_BYTES % kernel.element_size() } else { 0 };
    // An empty vector takes a round too, as it does on the ranks where it is contiguous.
    for start in (0..total.max(1)).step_by(stride) {
        let part = start..total.min(start + stride);
        let spans = (input.slice(part.clone()), output.slice(part));
        reduce_round(&mut meeting, comm, spans, total as u64, kernel)?;
    }
    ends.write_back();
    Ok(())
}

/// Reduces one part of a vector of `total` bytes.
#[inline(always)]
fn reduce_round(
    meeting: &mut Meeting<'_>,
    comm: &Comm,
    (own, out): (Span<'_>, Span<'_>),
    total: u64,
    kernel: Kernel,
) -> Result<()> {
    let (me, size) = (comm.rank(), comm.size());
    meeting.post(total, own.len(), |sheet| own.buffer().read(0, sheet));
    meeting.close();
    // All ranks see all lengths, so if one stops here, all do.
    let operand = |rank| match meeting.read(rank) {
        post if post.total == total => Ok(Span::lent(post.bytes)),
        post => Err(Error::unequal(rank, post.total, total)),
    };
    if size == 2 {
        let theirs = operand(1 - me)?;
        let (left, right) = if me == 0 { (own, theirs) } else { (theirs, own) };
        left.combine(kernel, right, out);
    } else {
        (0..size).try_for_each(|rank| operand(rank).map(drop))?;
        let spare = Scratch::new(size.ilog2() as usize * out.len())?;
        fold(meeting, 0..size, kernel, out, spare.span());
    }
    Ok(())
}

/// Combines the posts of `ranks` along the tree, and says where the result is: in `out`, unless it
/// is a single post. `spare` has room for a vector on each level below.
fn fold<'a>(
    meeting: &'a Meeting<'_>,
    ranks: Range<u32>,
    kernel: Kernel,
    out: Span<'a>,
    spare: Span<'a>,
) -> Span<'a> {
    if ranks.len() == 1 {
        return Span::lent(meeting.read(ranks.start).bytes);
    }
    let middle = ranks.start + Tree::new(ranks.end - ranks.start).middle();
    let left = fold(meeting, ranks.start..middle, kernel, out, spare);
    let (next, rest) = (spare.slice(0..out.len()), spare.slice(out.len()..spare.len()));
    left.combine(kernel, fold(meeting, middle..ranks.end, kernel, next, rest), out);
    out
}

/// What a rank has for the others.
#[derive(Clone, Copy)]
pub(crate) enum Offer<'a> {
    /// One block for all, which is its own block too.
    Same(&'a Buffer),
    /// Even blocks, of so many bytes.
    Each(&'a Blocks, u64),
}

/// Fills the `incoming` blocks, which may be the offered ones. As with messages, a block that is too
/// long is an error for its receiver alone.
pub(crate) fn exchange(
    mut meeting: Meeting<'_>,
    comm: &Comm,
    offer: Offer<'_>,
    incoming: &Blocks,
) -> Result<()> {
    let (me, size) = (comm.rank(), comm.size());
    let others = || (0..size).filter(move |&rank| rank != me);
    let (total, parts) = match offer {
        Offer::Same(block) => (block.len(), 1),
        Offer::Each(_, each) => (each, size as usize - 1),
    };
    let block_for = |rank| match offer {
        Offer::Same(block) => block.clone(),
        Offer::Each(blocks, _) => blocks.block(rank),
    };
    let stride = (SHEET_BYTES / parts) as u64;
    let part_of = |total: u64, start: u64| total.saturating_sub(start).min(stride);
    let (own, own_place) = (block_for(me), incoming.block(me));
    let mut outcome = fits(me, total, &own_place);
    let (mut start, mut longest) = (0, total);
    loop {
        let len = part_of(total, start) as usize;
        meeting.post(total, len * parts, |sheet| {
            for (part, rank) in sheet.chunks_exact_mut(len.max(1)).zip(others()) {
                block_for(rank).read(start, part);
            }
        });
        let kept = start..start + part_of(total.min(own_place.len()), start);
        if !kept.is_empty() && (own.as_run().is_none() || own.as_run() != own_place.as_run()) {
            own_place.slice(kept.clone()).copy_from(&own.slice(kept));
        }
        meeting.close();
        for rank in others() {
            let (post, place) = (meeting.read(rank), incoming.block(rank));
            let seat = if parts == 1 { 0 } else { me - u32::from(me > rank) };
            let first = seat as usize * part_of(post.total, start) as usize;
            let len = part_of(post.total.min(place.len()), start) as usize;
            if len > 0 {
                place.write(start, &post.bytes[first..first + len]);
            }
            longest = longest.max(post.total);
            outcome = outcome.and_then(|()| fits(rank, post.total, &place));
        }
        start += stride;
        if start >= longest {
            return outcome;
        }
    }
}

#[inline]
fn fits(from: u32, len: u64, place: &Buffer) -> Result<()> {
    if len > place.len() { Err(Error::unequal(from, len, place.len())) } else { Ok(()) }
}
