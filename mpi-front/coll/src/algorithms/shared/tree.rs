//! Pipelined trees over the levels of a node. Each takes a step for each level, and one more for
//! each further segment. A rank never waits for those that come after it in the tree.

use muster_engine::{Buffer, Readers, Result};
use smallvec::SmallVec;

use super::{
    PIPELINE_BYTES, agrees, fold, publish, scope, set_aside, shared, store, whole_elements,
};
use crate::algorithms::{narrow, segments};
use crate::combiner::Combiner;
use crate::hierarchy::{Level, Relays};
use crate::link::{Link, Slots, wait_for};
use crate::memory::{Scratch, Span};
use crate::team::Team;

/// Short data is relayed by a rank in each cache, so that no line has many readers. For longer
/// data a relay's second copy costs more than that saves, until all wait for memory anyway.
const SHORT_BYTES: u64 = 2 << 10;
const IN_MEMORY_BYTES: u64 = 1 << 20;
/// Up to here a rank publishes all of its vector without waiting for a reader.
const RING_BYTES: u64 = 8 * PIPELINE_BYTES;

/// The root copies its data in once, and every other rank copies it out.
#[inline(always)]
pub fn broadcast<L: Link>(
    team: &Team<'_, L>,
    data: &Buffer,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let mut slots = team.common.link.slots()?;
        let relays = match data.len() {
            ..=SHORT_BYTES => Relays::Caches,
            IN_MEMORY_BYTES.. => Relays::Sockets,
            _ => Relays::None,
        };
        let (parent, children) = scope(team).tree(shared(team).first + root, relays);
        let (mut start, mut total) = (0, data.len());
        while start < total {
            if let Some(parent) = parent {
                wait_for(&mut slots, &[parent]).await?;
                total = slots.read(parent).total;
            }
            if let Some(children) = &children {
                let segment = match parent {
                    None => data.slice(start..total.min(start + PIPELINE_BYTES)),
                    Some(parent) => slots.read(parent).bytes.buffer(),
                };
                publish(&mut slots, &segment, total, children.clone()).await?;
            }
            if let Some(parent) = parent {
                store(team, slots.read(parent).bytes, data, start);
            }
            slots.next_step();
            start += PIPELINE_BYTES;
        }
        if total != data.len() {
            team.fail_unequal(root, total, data.len());
        }
        Ok(())
    }
}

/// Rank 0 returns once all have called this: the first half of a barrier.
pub async fn fan_in<L: Link>(team: &Team<'_, L>) -> Result<()> {
    let mut slots = team.common.link.slots()?;
    let (parent, children) = scope(team).tree(shared(team).first, Relays::Caches);
    let children: SmallVec<[u32; 32]> = children.into_iter().flatten().collect();
    wait_for(&mut slots, &children).await?;
    if let Some(parent) = parent {
        publish(&mut slots, &Buffer::empty(), 0, Readers::Range(parent..parent + 1)).await?;
    }
    Ok(())
}

#[inline(always)]
fn reduce_levels<'a, L>(team: &Team<'a, L>, len: usize) -> &'a [Level] {
    if len as u64 > RING_BYTES { scope(team).pipeline() } else { &scope(team).levels }
}

/// Whether the root alone combines, in a [`reduce`] of `len` bytes.
#[inline(always)]
pub fn has_one_level<L>(team: &Team<'_, L>, len: usize) -> bool {
    reduce_levels(team, len).len() == 1
}

/// On each level, one rank combines the slots of the other parts: the root, or else the level's holder.
/// A holder works in the start of its `output`, and other ranks do not touch theirs.
#[inline(always)]
pub fn reduce<L: Link>(
    team: &Team<'_, L>,
    input: Span<'_>,
    output: Span<'_>,
    combiner: &Combiner,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        let (mut slots, total) = (team.common.link.slots()?, input.len());
        let (own, root) = (shared(team).first + team.rank, shared(team).first + root);
        let (levels, mut is_sound) = (reduce_levels(team, total), true);
        for segment in segments(total as u64, whole_elements(PIPELINE_BYTES, total, combiner)) {
            let mut held = input.slice(narrow(segment.clone()));
            let out = output.slice(if own == root { narrow(segment) } else { 0..held.len() });
            for level in levels {
                let parent = if level.members().contains(&root) { root } else { level.holder };
                if parent != own {
                    let readers = Readers::Range(parent..parent + 1);
                    publish(&mut slots, &held.buffer(), total as u64, readers).await?;
                    break;
                }
                if !is_sound || level.parts() == 1 {
                    continue;
                }
                // The root is in none of the other parts.
                let (writers, copy) = (&level.holders, set_aside(team, held, level.own_part, out)?);
                let own_part = level.own_part as usize;
                for others in [&writers[..own_part], &writers[own_part + 1..]] {
                    wait_for(&mut slots, others).await?;
                    for &writer in others {
                        is_sound &= agrees(team, writer, slots.read(writer), total);
                    }
                }
                let slots = &slots;
                if is_sound {
                    let operand = |part: u32| match part == level.own_part {
                        true => copy.as_ref().map_or(held, Scratch::span),
                        false => slots.read(writers[part as usize]).bytes,
                    };
                    fold(team, combiner, (level.parts(), &operand), out)?;
                    held = out;
                }
            }
            if own == root {
                team.copy_span(held, out);
            }
            slots.next_step();
        }
        Ok(())
    }
}
