//! Alltoall: a different block from every rank to every rank.

use muster_engine::{Buffer, CACHE_BYTES, Result};
use smallvec::SmallVec;

use super::neighbor::Outgoing;
use super::select::{Algorithm, Data, select};
use super::{WINDOW, doublings, shared};
use crate::blocks::Blocks;
use crate::link::Link;
use crate::memory::Scratch;
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Batch, Spread, Team};

/// No further exchange starts while this much is under way: in place, to bound what is set aside,
/// and where ranks share cores, since most tries to send would find a full queue.
const OPEN_BYTES: u64 = 1 << 20;
/// There, a rank with fewer open transfers than this would often have no partner that has run.
const LEAST_OPEN: usize = 8;

/// Blocks of this length fill a receiver's rings, and one that came early would be copied three times.
const UNBUFFERED_BYTES: u64 = 128 << 10;

/// Without `outgoing`, each incoming block replaces the one that is sent.
pub(crate) async fn all_to_all<L: Link>(
    team: &Team<'_, L>,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<()> {
    let (sent, even) = (outgoing.unwrap_or(incoming), incoming.as_even());
    let data = even.map_or(Data::Varying(0), |(_, each)| Data::Even(each));
    match (select(Kind::AllToAll, team, data), team.spread, even) {
        // An empty alltoall waits for nobody.
        (_, _, Some((_, 0))) if sent.len_of(0) == 0 => Ok(()),
        (Algorithm::SharedDirect, _, None) => Box::pin(varying(team, outgoing, incoming)).await,
        (Algorithm::SharedDirect, ..) => {
            shared::direct::exchange(team, Outgoing::Each(sent), incoming).await
        }
        (Algorithm::Hierarchical, Spread::Nodes(at), Some((whole, each))) => {
            Box::pin(hierarchical(team, at, sent, whole, each as usize)).await
        }
        (Algorithm::Bruck, _, Some((_, each))) => {
            Box::pin(bruck(team, sent, incoming, each as usize)).await
        }
        _ => pairwise(team, outgoing.map(Outgoing::Each), incoming, None).await,
    }
}

/// Short blocks go through the slots in one step, and the others as messages.
async fn varying<L: Link>(
    team: &Team<'_, L>,
    outgoing: Option<&Blocks>,
    incoming: &Blocks,
) -> Result<()> {
    outgoing.inspect(|sent| team.copy(&sent.block(team.rank), &incoming.block(team.rank)));
    let sent = outgoing.unwrap_or(incoming);
    let Some([unsent, missing]) = shared::varying::exchange(team, sent, incoming).await? else {
        return Ok(());
    };
    pairwise(team, outgoing.map(|_| Outgoing::Each(&unsent)), &missing, None).await
}

/// Node aggregation, with the ranks in rows of k on a node. An alltoall within each row gives a rank
/// all that its row has for its column, and one within each column delivers that. A rank then sends
/// P/k messages across the network instead of P, each k times as long.
async fn hierarchical<L: Link>(
    team: &Team<'_, L>,
    at: &Placement,
    outgoing: &Blocks,
    incoming: &Buffer,
    each: usize,
) -> Result<()> {
    let (row, column) = team.row_and_column(at, at.nodes.run_divisor());
    let len = team.size as usize * each;
    let memory = Scratch::new(2 * len)?;
    let (sorted, collected) = (memory.span().nth(0, len), memory.span().nth(1, len));
    let by_column = |rank: u32| rank % row.size * column.size + rank / row.size;
    for rank in 0..team.size {
        team.copy(&outgoing.block(rank), &sorted.nth(by_column(rank), each).buffer());
    }
    let [from, into] = [sorted, collected].map(|all| Blocks::even(all.buffer(), row.size));
    all_to_all(&row, Some(&from), &into).await?;
    for index in 0..team.size {
        team.copy_span(collected.nth(by_column(index), each), sorted.nth(index, each));
    }
    let [from, into] =
        [sorted.buffer(), incoming.clone()].map(|all| Blocks::even(all, column.size));
    all_to_all(&column, Some(&from), &into).await
}

/// Pairwise exchange: (P - 1)(α + nβ). In step `s`, ranks whose sum is `s` swap blocks.
/// All follow the steps in the same order, so each
/// may choose for itself how many to have open at once.
///
/// On an intercommunicator, `own_side` is the size of the caller's group.
pub(super) async fn pairwise<L: Link>(
    team: &Team<'_, L>,
    outgoing: Option<Outgoing<'_>>,
    incoming: &Blocks,
    own_side: Option<u32>,
) -> Result<()> {
    let steps = team.size.max(own_side.unwrap_or(0));
    let mut open = Batch::<L>::new();
    let (mut set_aside, mut open_bytes) = (SmallVec::<[Scratch; 2]>::new(), 0);
    // About as much is read as is written.
    let is_past_cache = incoming.total_len() >= CACHE_BYTES / 2;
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
                team.copy(&place, &data);
                set_aside.push(copy);
                data
            }
        };
        match data.len() {
            0 => {}
            UNBUFFERED_BYTES.. => open.extend(team.start_synchronous_send(&data, partner)),
            _ => open.extend(team.start_send(&data, partner)),
        }
        if !place.is_empty() {
            open.push(match is_past_cache {
                true => team.start_receive_past_cache(place, partner),
                false => team.start_receive(place, partner),
            });
        }
        open_bytes = data.len().saturating_add(open_bytes);
        let is_bounded =
            outgoing.is_none() || team.common.policy.is_oversubscribed && open.len() >= LEAST_OPEN;
        if open.len() >= 2 * WINDOW as usize || is_bounded && open_bytes >= OPEN_BYTES {
            team.finish_all(&mut open).await;
            set_aside.clear();
            open_bytes = 0;
        }
    }
    if let (Some(Outgoing::Each(blocks)), None) = (outgoing, own_side) {
        team.copy(&blocks.block(team.rank), &incoming.block(team.rank));
    }
    team.finish_all(&mut open).await;
    Ok(())
}

/// Bruck's algorithm: log P (α + Pnβ/2). A block travels its distance one binary digit at a time.
async fn bruck<L: Link>(
    team: &Team<'_, L>,
    outgoing: &Blocks,
    incoming: &Blocks,
    each: usize,
) -> Result<()> {
    let (size, half) = (team.size as usize, team.size as usize / 2);
    let memory = Scratch::new((size + 2 * half) * each)?;
    let by_distance = memory.span().slice(0..size * each);
    let bundles = memory.span().slice(size * each..(size + 2 * half) * each);
    let (leaving, arriving) = (bundles.nth(0, half * each), bundles.nth(1, half * each));
    let block_at = |distance| -> Buffer { by_distance.nth(distance, each).buffer() };
    for distance in 0..team.size {
        team.copy(&outgoing.block(team.after(distance)), &block_at(distance));
    }
    for digit in doublings(team.size) {
        let forwarded =
            move || (0..).zip((0..size as u32).filter(move |distance| distance & digit != 0));
        let mut len = 0;
        for (index, distance) in forwarded() {
            team.copy_span(by_distance.nth(distance, each), leaving.nth(index, each));
            len += each;
        }
        let (data, into) = (leaving.slice(0..len).buffer(), arriving.slice(0..len).buffer());
        team.send_receive(&data, team.after(digit), into, team.before(digit)).await;
        for (index, distance) in forwarded() {
            team.copy_span(arriving.nth(index, each), by_distance.nth(distance, each));
        }
    }
    for distance in 0..team.size {
        team.copy(&block_at(distance), &incoming.block(team.before(distance)));
    }
    Ok(())
}
