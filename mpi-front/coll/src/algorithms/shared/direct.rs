//! Direct algorithms: each block goes from its writer to its reader through one slot. That is two
//! copies of each byte, and a step for each slot's worth.

use muster_engine::{Buffer, Readers, Result, SLOT_BYTES};

use super::{agrees, fold, members, publish, set_aside, shared, store};
use crate::algorithms::neighbor::Outgoing;
use crate::algorithms::{offsets, segments};
use crate::blocks::Blocks;
use crate::combiner::Combiner;
use crate::link::{Link, Slot, Slots, reserve, wait_for};
use crate::memory::{Scratch, Span};
use crate::team::Team;

/// The most of each block in a slot that holds a part for every other rank.
#[inline]
fn stride<L>(team: &Team<'_, L>) -> u64 {
    SLOT_BYTES as u64 / u64::from(team.size - 1)
}

/// How much of a block of `total` bytes the step from `start` on takes.
#[inline]
fn part_len(total: u64, start: u64, stride: u64) -> u64 {
    total.saturating_sub(start).min(stride)
}

/// Publishes `len` bytes for each other rank in turn, which are the first of its `part`.
#[inline]
async fn publish_parts<L: Link>(
    team: &Team<'_, L>,
    slots: &mut L::Slots,
    (len, total): (u64, u64),
    part: impl Fn(u32) -> Buffer,
) -> Result<()> {
    let room = reserve(slots, len as usize * (team.size - 1) as usize).await?;
    for index in 0..team.size - 1 {
        let rank = index + u32::from(index >= team.rank);
        slots.fill(&part(rank), room.nth(index, len as usize));
    }
    slots.publish(total, Readers::Range(members(team)));
    Ok(())
}

/// This rank's `len` bytes of what `writer` has published with [`publish_parts`].
#[inline]
fn own_part<'a, L>(team: &Team<'_, L>, writer: u32, slot: Slot<'a>, len: u64) -> Span<'a> {
    let index = team.rank - u32::from(team.rank > writer);
    // A writer with other arguments may have run another algorithm.
    let len = (len as usize).min(slot.bytes.len());
    match (index as usize + 1) * len <= slot.bytes.len() {
        true => slot.bytes.nth(index, len),
        false => Span::EMPTY,
    }
}

/// As with messages, a block that is too long is an error for its receiver alone.
#[inline]
pub(super) fn check_fit<L: Link>(team: &Team<'_, L>, writer: u32, total: u64, place: &Buffer) {
    if total > place.len() {
        team.fail_unequal(writer, total, place.len());
    }
}

/// Allgather, or alltoall of even blocks. The `incoming` blocks may be the outgoing ones.
pub async fn exchange<L: Link>(
    team: &Team<'_, L>,
    outgoing: Outgoing<'_>,
    incoming: &Blocks,
) -> Result<()> {
    let (mut slots, first) = (team.common.link.slots()?, shared(team).first);
    let (own, own_place) = (outgoing.block(team.rank), incoming.block(team.rank));
    let is_same = matches!(outgoing, Outgoing::Same(_));
    let stride = if is_same { SLOT_BYTES as u64 } else { stride(team) };
    check_fit(team, team.rank, own.len(), &own_place);
    let (mut start, mut longest) = (0, own.len());
    loop {
        let (step, len) = (slots.step(), part_len(own.len(), start, stride));
        let from = start.min(own.len());
        let part = move |rank: u32| outgoing.block(rank).slice(from..from + len);
        match is_same {
            true => publish(&mut slots, &part(0), own.len(), Readers::Range(members(team))).await?,
            false => publish_parts(team, &mut slots, (len, own.len()), part).await?,
        }
        if start < own_place.len() && (own.as_run().is_none() || own.as_run() != own_place.as_run())
        {
            team.common.link.copy(&part(team.rank), &own_place.slice(start..own_place.len()));
        }
        wait_for(&mut slots, shared(team).hierarchy.list(members(team))).await?;
        for distance in 1..team.size {
            let writer = team.after(distance);
            let (slot, place) = (slots.read(first + writer), incoming.block(writer));
            let bytes = match is_same {
                true => slot.bytes,
                false => own_part(team, writer, slot, part_len(slot.total, start, stride)),
            };
            store(team, bytes, &place, start);
            check_fit(team, writer, slot.total, &place);
            longest = longest.max(slot.total);
        }
        slots.next_step();
        slots.all_reached(members(team), step);
        start += stride;
        if start >= longest {
            return Ok(());
        }
    }
}

/// `blocks` is given at the root, whose own block is left alone. No block is empty.
#[inline(always)]
pub fn gather<L: Link>(
    team: &Team<'_, L>,
    own: &Buffer,
    blocks: Option<&Blocks>,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (mut slots, first) = (team.common.link.slots()?, shared(team).first);
        let Some(blocks) = blocks else {
            for segment in segments(own.len(), SLOT_BYTES as u64) {
                let readers = Readers::Range(first + root..first + root + 1);
                publish(&mut slots, &own.slice(segment), own.len(), readers).await?;
                slots.next_step();
            }
            return Ok(());
        };
        let (mut writers, mut start) = (shared(team).hierarchy.list(members(team)), 0);
        let mut unfinished;
        while !writers.is_empty() {
            wait_for(&mut slots, writers).await?;
            let mut longer = Vec::new();
            for &writer in writers.iter().filter(|&&writer| writer != first + root) {
                let (slot, place) = (slots.read(writer), blocks.block(writer - first));
                store(team, slot.bytes, &place, start);
                check_fit(team, writer - first, slot.total, &place);
                longer.extend((slot.total > start + SLOT_BYTES as u64).then_some(writer));
            }
            slots.next_step();
            start += SLOT_BYTES as u64;
            unfinished = longer;
            writers = &unfinished;
        }
        Ok(())
    }
}

/// The even `blocks` are given at the root, whose own block is left alone.
pub async fn scatter<L: Link>(
    team: &Team<'_, L>,
    blocks: Option<&Blocks>,
    own: &Buffer,
    root: u32,
) -> Result<()> {
    let (mut slots, writer) = (team.common.link.slots()?, shared(team).first + root);
    let (mut start, mut total, stride) = (0, own.len(), stride(team));
    while start < total {
        if let Some(blocks) = blocks {
            let len = part_len(total, start, stride);
            let part = move |rank: u32| blocks.block(rank).slice(start..start + len);
            publish_parts(team, &mut slots, (len, total), part).await?;
        } else {
            wait_for(&mut slots, &[writer]).await?;
            let slot = slots.read(writer);
            total = slot.total;
            store(team, own_part(team, root, slot, part_len(total, start, stride)), own, start);
        }
        slots.next_step();
        start += stride;
    }
    check_fit(team, root, total, own);
    Ok(())
}

/// An alltoall whose readers combine the parts where they lie. `share` is apart from `input`, or is
/// this rank's part of it.
pub async fn reduce_scatter<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    share: Span<'_>,
    lengths: &[u64],
    combiner: &Combiner,
) -> Result<()> {
    let (mut slots, first) = (team.common.link.slots()?, shared(team).first);
    let stride = stride(team) - stride(team) % combiner.element_size() as u64;
    let offsets = offsets(lengths.iter().copied());
    for segment in segments(lengths.iter().copied().max().unwrap_or(0), stride) {
        let (step, len) = (slots.step(), segment.end - segment.start);
        let part = |rank: u32| {
            let (start, end) = (offsets[rank as usize], offsets[rank as usize + 1]);
            input.slice(
                end.min(start + segment.start) as usize..end.min(start + segment.end) as usize,
            )
        };
        publish_parts(team, &mut slots, (len, input.len() as u64), |rank| part(rank).buffer())
            .await?;
        let (own, from) = (part(team.rank), share.len().min(segment.start as usize));
        let out = share.slice(from..from + own.len());
        let copy = set_aside(team, own, team.rank, out)?;
        wait_for(&mut slots, shared(team).hierarchy.list(members(team))).await?;
        let slots_now = &slots;
        let is_sound = |writer: u32| {
            let slot = slots_now.read(first + writer);
            agrees(team, first + writer, slot, input.len())
                && slot.bytes.len() as u64 == len * u64::from(team.size - 1)
        };
        // All ranks see all lengths, so if one stops here, all do.
        if let Some(writer) =
            (0..team.size).find(|&writer| writer != team.rank && !is_sound(writer))
        {
            team.fail_unequal(writer, slots_now.read(first + writer).bytes.len() as u64, len);
            break;
        }
        let operand = |writer: u32| match writer == team.rank {
            true => copy.as_ref().map_or(own, Scratch::span),
            false => {
                own_part(team, writer, slots_now.read(first + writer), len).slice(0..own.len())
            }
        };
        fold(team, combiner, (team.size, &operand), out)?;
        slots.next_step();
        slots.all_reached(members(team), step);
    }
    Ok(())
}
