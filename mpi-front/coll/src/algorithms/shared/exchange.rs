//! Recursive k-ary exchange, the butterfly, over the levels of a node.
//!
//! On each level a rank publishes what its part knows, and reads the slot of one partner in each
//! other part. That is a step for each level, and k - 1 slots read in each.

use std::task::{Context, Poll, Waker};

use muster_engine::{Buffer, Readers, Result, SLOT_BYTES};

use super::{agrees, fold, members, publish, scope, set_aside, shared, store, whole_elements};
use crate::algorithms::all_reduce::Vectors;
use crate::blocks::Blocks;
use crate::combiner::Combiner;
use crate::hierarchy::Level;
use crate::link::{Link, Slots, reserve, wait_for};
use crate::memory::{Scratch, Span};
use crate::team::Team;

#[inline(always)]
pub fn barrier<L: Link>(team: &Team<'_, L>) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let mut slots = team.common.link.slots()?;
        let first_step = slots.step();
        for level in &scope(team).levels {
            publish(&mut slots, &Buffer::empty(), 0, Readers::Range(level.members())).await?;
            wait_for(&mut slots, &level.partners).await?;
            slots.next_step();
        }
        slots.all_reached(members(team), first_step);
        Ok(())
    }
}

#[inline(always)]
pub fn all_reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (mut slots, total) = (team.common.link.slots()?, input.len());
        let (most, mut start) = (whole_elements(SLOT_BYTES as u64, total, combiner) as usize, 0);
        let mut is_sound = true;
        // An empty vector takes its steps too, so that a rank with another length notices.
        loop {
            let (first_step, end) = (slots.step(), total.min(start + most));
            let (mut held, out) = (input.slice(start..end), output.slice(start..end));
            for level in &scope(team).levels {
                let readers = Readers::Range(level.members());
                publish(&mut slots, &held.buffer(), total as u64, readers).await?;
                let copy = set_aside(team, held, level.own_part, out)?;
                wait_for(&mut slots, &level.partners).await?;
                is_sound &= all_agree(team, &slots, level, total);
                if is_sound && level.parts() > 1 {
                    let own = copy.as_ref().map_or(held, Scratch::span);
                    combine_parts(team, &slots, level, combiner, own, out)?;
                    held = out;
                }
                slots.next_step();
            }
            slots.all_reached(members(team), first_step);
            start = end;
            if start == total || !is_sound {
                return Ok(());
            }
        }
    }
}

/// The steps of [`barrier`], or of an [`all_reduce`] that fits in a slot, on a link that waits inside its
/// polls. A future keeps its variables in memory, which would make these calls a quarter slower.
#[inline(always)]
pub fn blocking<L: Link>(
    team: &Team<'_, L>,
    Vectors { input: mut held, output, combiner }: Vectors<'_>,
) -> Result<()> {
    let (mut slots, context) = (team.common.link.slots()?, &mut Context::from_waker(Waker::noop()));
    let (first_step, total, mut is_sound) = (slots.step(), held.len(), true);
    for (index, level) in scope(team).levels.iter().enumerate() {
        // The end of the call ends its last step.
        if index > 0 {
            slots.next_step();
        }
        let room = ready(slots.poll_reserve(context, total))?;
        slots.fill(&held.buffer(), room);
        slots.publish(total as u64, Readers::Range(level.members()));
        ready(slots.poll_published(context, &mut &level.partners[..]))?;
        if let Some(combiner) = combiner {
            is_sound &= all_agree(team, &slots, level, total);
            if is_sound && level.parts() > 1 {
                // Only the first two operands may be the output itself.
                let own = if level.own_part > 1 && held.is(output) { room } else { held };
                combine_parts(team, &slots, level, combiner, own, output)?;
                held = output;
            }
        }
    }
    slots.all_reached(members(team), first_step);
    Ok(())
}

#[inline(always)]
fn ready<T>(poll: Poll<T>) -> T {
    let Poll::Ready(value) = poll else { unreachable!("a blocking link waits inside its polls") };
    value
}

/// Whether the partners on a level have all brought vectors of `total` bytes.
#[inline(always)]
fn all_agree<L: Link>(team: &Team<'_, L>, slots: &L::Slots, level: &Level, total: usize) -> bool {
    let (own, mut is_sound) = (level.partners[level.own_part as usize], true);
    for &writer in &level.partners {
        is_sound &= writer == own || agrees(team, writer, slots.read(writer), total);
    }
    is_sound
}

#[inline(always)]
fn combine_parts<L: Link>(
    team: &Team<'_, L>,
    slots: &L::Slots,
    level: &Level,
    combiner: &Combiner,
    own: Span<'_>,
    out: Span<'_>,
) -> Result<()> {
    // The compiler would call this, and an attribute may stand only on an argument.
    let operand = std::convert::identity(
        #[inline(always)]
        |part: u32| match part == level.own_part {
            true => own,
            false => slots.read(level.partners[part as usize]).bytes,
        },
    );
    fold(team, combiner, (level.parts(), &operand), out)
}

/// This rank's block is in place, and all `blocks` together fit in one slot.
pub async fn all_gather<L: Link>(team: &Team<'_, L>, blocks: &Blocks) -> Result<()> {
    let (mut slots, first) = (team.common.link.slots()?, shared(team).first);
    let first_step = slots.step();
    for level in &scope(team).levels {
        let runs = |part: u32| {
            let ranks = level.part(part);
            blocks.runs(ranks.start - first..ranks.end - first)
        };
        let len_of = |part: u32| runs(part).map(|run| run.len() as usize).sum();
        let (room, mut start) = (reserve(&mut slots, len_of(level.own_part)).await?, 0);
        for run in runs(level.own_part) {
            slots.fill(&run, room.slice(start..room.len()));
            start += run.len() as usize;
        }
        slots.publish(start as u64, Readers::Range(level.members()));
        wait_for(&mut slots, &level.partners).await?;
        for (part, &writer) in (0..).zip(&level.partners) {
            if part != level.own_part && agrees(team, writer, slots.read(writer), len_of(part)) {
                let mut rest = slots.read(writer).bytes;
                for run in runs(part) {
                    store(team, rest, &run, 0);
                    rest = rest.slice(rest.len().min(run.len() as usize)..rest.len());
                }
            }
        }
        slots.next_step();
    }
    slots.all_reached(members(team), first_step);
    Ok(())
}
