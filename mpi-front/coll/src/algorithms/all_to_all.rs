//! A different block from every rank to every rank.

use muster_engine::{Buffer, CACHE_BYTES, Result};
use smallvec::SmallVec;

use super::neighbor::Outgoing;
use super::{MANY_RANKS, WINDOW, doublings};
use crate::blocks::Blocks;
use crate::memory::Scratch;
use crate::team::{Batch, Link, Team};

/// Longer blocks are not worth forwarding several times.
const FORWARDED_BYTES: u64 = 128;
/// In place, no further exchange starts while this much has been set aside.
const SET_ASIDE_BYTES: u64 = 1 << 20;

/// Without `outgoing`, each incoming block replaces the one that is sent.
pub(crate) async fn all_to_all<L: Link>(
    team: &Team<'_, L>,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<()> {
    if team.size > MANY_RANKS
        && let Some((_, each @ 1..=FORWARDED_BYTES)) = incoming.as_even()
    {
        return forward_in_bundles(team, outgoing.unwrap_or(incoming), incoming, each as usize)
            .await;
    }
    exchange_pairwise(team, outgoing.map(Outgoing::Each), incoming, None).await
}

/// In step `s`, ranks whose sum is `s` trade blocks. All follow the steps in the same order, so each
/// may choose for itself how many to have open at once.
///
/// On an intercommunicator, `own_side` is the size of the caller's group.
pub(super) async fn exchange_pairwise<L: Link>(
    team: &Team<'_, L>,
    outgoing: Option<Outgoing<'_>>,
    incoming: &Blocks,
    own_side: Option<u32>,
) -> Result<()> {
    let steps = team.size.max(own_side.unwrap_or(0));
    let mut open = Batch::<L>::new();
    let (mut set_aside, mut set_aside_bytes) = (SmallVec::<[Scratch; 2]>::new(), 0);
    // About as much is read as is written.
    let is_past_cache = incoming.as_even().is_some_and(|(all, _)| all.len() >= CACHE_BYTES / 2);
    for step in 0..steps {
        let partner = if step >= team.rank { step - team.rank } else { step + steps - team.rank };
        if partner >= team.size || (own_side.is_none() && partner == team.rank) {
            continue;
        }
        let place = incoming.block(partner);
        let data = match outgoing {
            Some(outgoing) => outgoing.block(partner),
            None => {
                let copy = Scratch::new(place.len() as usize);
                if copy.is_err() {
                    team.finish_all(&mut open).await;
                }
                let copy = copy?;
                let data = copy.buffer();
                data.copy_from(&place);
                set_aside.push(copy);
                set_aside_bytes += place.len();
                data
            }
        };
        if !data.is_empty() {
            open.extend(team.start_send(&data, partner));
        }
        if !place.is_empty() {
            open.push(match is_past_cache {
                true => team.start_receive_past_cache(place, partner),
                false => team.start_receive(place, partner),
            });
        }
        if open.len() >= 2 * WINDOW as usize || set_aside_bytes >= SET_ASIDE_BYTES {
            team.finish_all(&mut open).await;
            set_aside.clear();
            set_aside_bytes = 0;
        }
    }
    if let (Some(Outgoing::Each(blocks)), None) = (outgoing, own_side) {
        team.copy(&blocks.block(team.rank), &incoming.block(team.rank));
    }
    team.finish_all(&mut open).await;
    Ok(())
}

/// Bruck's algorithm: a block travels its distance one binary digit at a time.
async fn forward_in_bundles<L: Link>(
    team: &Team<'_, L>,
    outgoing: &Blocks,
    incoming: &Blocks,
    each: usize,
) -> Result<()> {
    let (size, half) = (team.size as usize, team.size as usize / 2);
    let memory = Scratch::new((size + 2 * half) * each)?;
    let by_distance = memory.span().slice(0..size * each);
    let bundles = memory.span().slice(size * each..(size + 2 * half) * each);
    let (leaving, arriving) = (bundles.slot(0, half * each), bundles.slot(1, half * each));
    let slot = |distance| -> Buffer { by_distance.slot(distance, each).buffer() };
    for distance in 0..team.size {
        team.copy(&outgoing.block(team.after(distance)), &slot(distance));
    }
    for digit in doublings(team.size) {
        let travellers =
            move || (0..).zip((0..size as u32).filter(move |distance| distance & digit != 0));
        let mut len = 0;
        for (seat, distance) in travellers() {
            leaving.slot(seat, each).copy_from(by_distance.slot(distance, each));
            len += each;
        }
        let (data, into) = (leaving.slice(0..len).buffer(), arriving.slice(0..len).buffer());
        team.send_receive(&data, team.after(digit), into, team.before(digit)).await;
        for (seat, distance) in travellers() {
            by_distance.slot(distance, each).copy_from(arriving.slot(seat, each));
        }
    }
    for distance in 0..team.size {
        incoming.block(team.before(distance)).copy_from(&slot(distance));
    }
    Ok(())
}
