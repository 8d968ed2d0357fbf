//! The algorithms within a node. A rank writes its data once, to a slot in shared memory, and the
//! others read it there, with no matching and no acknowledgement.
//!
//! Their costs are in steps, each of which takes a cache-line transfer, and in bytes copied.

pub(super) mod direct;
pub(super) mod exchange;
pub(super) mod tree;
pub(super) mod varying;

use std::ops::Range;

use muster_engine::{Buffer, Readers, Result};

use crate::combiner::Combiner;
use crate::hierarchy::Scope;
use crate::link::{Link, Slot, Slots, reserve};
use crate::memory::{Scratch, Span};
use crate::team::{Shared, Team};
use crate::tree::Tree;

/// Long data that flows one way does so in steps of this length. A writer can then be eight steps
/// ahead of its readers, which keeps every level of a tree busy.
pub(super) const PIPELINE_BYTES: u64 = 16 << 10;

#[inline(always)]
fn shared<'a, L>(team: &Team<'a, L>) -> Shared<'a> {
    team.shared.expect("only a team with slots is given a shared-memory algorithm")
}

#[inline(always)]
fn scope<'a, L>(team: &Team<'a, L>) -> &'a Scope {
    shared(team).scope.expect("only a team with levels is given an algorithm that needs them")
}

/// The team's local ranks.
#[inline(always)]
fn members<L>(team: &Team<'_, L>) -> Range<u32> {
    shared(team).first..shared(team).first + team.size
}

/// The most of a vector that one step takes: `most` bytes, less a part of an element.
#[inline(always)]
fn whole_elements(most: u64, len: usize, combiner: &Combiner) -> u64 {
    if len as u64 <= most { most } else { most - most % combiner.element_size() as u64 }
}

/// Copies `data`, a part of `total` bytes, to this step's slot.
#[inline(always)]
fn publish(
    slots: &mut impl Slots,
    data: &Buffer,
    total: u64,
    readers: Readers,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let room = reserve(slots, data.len() as usize).await?;
        slots.fill(data, room);
        slots.publish(total, readers);
        Ok(())
    }
}

/// Copies what fits of `bytes` to `place`, from `start` on.
#[inline(always)]
fn store<L: Link>(team: &Team<'_, L>, bytes: Span<'_>, place: &Buffer, start: u64) {
    if start < place.len() {
        team.common.link.copy_from_slot(bytes, &place.slice(start..place.len()));
    }
}

/// Whether a `writer` has brought a vector as long as this rank's. If not, that is an error.
#[inline(always)]
fn agrees<L: Link>(team: &Team<'_, L>, writer: u32, slot: Slot<'_>, total: usize) -> bool {
    if slot.total != total as u64 {
        team.fail_unequal(writer - shared(team).first, slot.total, total as u64);
    }
    slot.total == total as u64
}

/// Combines `count` operands, two or more, along the reduction tree. Only the first two may be `out` itself.
#[inline(always)]
fn fold<'a, L: Link>(
    team: &Team<'_, L>,
    combiner: &Combiner,
    (count, operand): (u32, &impl Fn(u32) -> Span<'a>),
    out: Span<'_>,
) -> Result<()> {
    // Each level of the tree above its first needs room for a vector.
    match (count - 1).ilog2() as usize {
        0 => combine(team, combiner, operand(0), operand(1), out),
        levels => {
            let spare = Scratch::new(levels * out.len())?;
            fold_halves(team, combiner, (0..count, operand), out, spare.span())
        }
    }
}

fn fold_halves<'a, L: Link>(
    team: &Team<'_, L>,
    combiner: &Combiner,
    (indices, operand): (Range<u32>, &impl Fn(u32) -> Span<'a>),
    out: Span<'_>,
    spare: Span<'_>,
) -> Result<()> {
    let middle = indices.start + Tree::new(indices.end - indices.start).middle();
    let left = if middle - indices.start == 1 {
        operand(indices.start)
    } else {
        fold_halves(team, combiner, (indices.start..middle, operand), out, spare)?;
        out
    };
    let right = if indices.end - middle == 1 {
        operand(middle)
    } else {
        let (next, rest) = (spare.slice(0..out.len()), spare.slice(out.len()..spare.len()));
        fold_halves(team, combiner, (middle..indices.end, operand), next, rest)?;
        next
    };
    combine(team, combiner, left, right, out)
}

/// A user's operation may write to `left`, which others read if it is a slot. It never sees `right` itself.
#[inline(always)]
fn combine<L: Link>(
    team: &Team<'_, L>,
    combiner: &Combiner,
    left: Span<'_>,
    right: Span<'_>,
    out: Span<'_>,
) -> Result<()> {
    if !combiner.is_user_defined() || left.is(out) {
        return team.combine(combiner, left, right, out);
    }
    std::hint::cold_path();
    let copy = Scratch::new(left.len())?;
    team.copy_span(left, copy.span());
    team.combine(combiner, copy.span(), right, out)
}

/// A copy of `own` if it is `out`, and [`fold`] would overwrite it before its turn at `index`.
#[inline(always)]
fn set_aside<L: Link>(
    team: &Team<'_, L>,
    own: Span<'_>,
    index: u32,
    out: Span<'_>,
) -> Result<Option<Scratch>> {
    if index < 2 || !own.is(out) {
        return Ok(None);
    }
    Scratch::new(own.len()).map(|copy| {
        team.copy_span(own, copy.span());
        Some(copy)
    })
}
