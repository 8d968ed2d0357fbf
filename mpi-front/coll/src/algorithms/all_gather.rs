//! Every rank's block to every rank.

use muster_engine::{Buffer, Result};

use super::all_to_all::exchange_pairwise;
use super::neighbor::Outgoing;
use super::{RADIX, broadcast, doublings};
use crate::blocks::Blocks;
use crate::memory::Scratch;
use crate::nodes::Nodes;
use crate::team::{Batch, Link, Team};

/// Without `own`, this rank's block is in place already.
pub(crate) async fn all_gather<L: Link>(
    team: &Team<'_, L>,
    own: Option<&Buffer>,
    blocks: &Blocks,
) -> Result<()> {
    let place = blocks.block(team.rank);
    let shared_nodes = team.nodes.filter(|nodes| nodes.count() < team.size);
    if team.size <= RADIX && shared_nodes.is_none() {
        exchange_pairwise(team, Some(Outgoing::Same(own.unwrap_or(&place))), blocks, None).await?;
        own.into_iter().for_each(|own| team.copy(own, &place));
        return Ok(());
    }
    if let Some(own) = own {
        team.copy(own, &place);
    }
    match (shared_nodes, blocks.as_even()) {
        (Some(nodes), _) => Box::pin(through_leaders(team, nodes, blocks)).await?,
        (None, Some((whole, each))) => {
            disseminate(team, whole, |rank| u64::from(rank) * each).await
        }
        (None, None) => {
            let offsets = offsets((0..team.size).map(|rank| blocks.len_of(rank)));
            let all = Scratch::new(offsets[team.size as usize] as usize)?;
            all.buffer()
                .slice(offsets[team.rank as usize]..offsets[team.rank as usize + 1])
                .copy_from(&place);
            disseminate(team, &all.buffer(), |rank| offsets[rank as usize]).await;
            unpack(&all.buffer(), 0..team.size, blocks);
        }
    }
    Ok(())
}

/// Where each block starts when they are laid end to end, and where the last one ends.
fn offsets(lengths: impl Iterator<Item = u64>) -> Vec<u64> {
    let ends = lengths.scan(0, |end, len| {
        *end += len;
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}

fn unpack(all: &Buffer, order: impl Iterator<Item = u32>, blocks: &Blocks) {
    let mut start = 0;
    for block in order.map(|rank| blocks.block(rank)) {
        block.copy_from(&all.slice(start..start + block.len()));
        start += block.len();
    }
}

/// In each round a rank doubles the run of blocks it has, which starts with its own and wraps around.
async fn disseminate<L: Link>(team: &Team<'_, L>, all: &Buffer, offset: impl Fn(u32) -> u64) {
    let run = |first: u32, count: u32| {
        let wrapped = (first + count).saturating_sub(team.size);
        [offset(first)..offset(first + count - wrapped), 0..offset(wrapped)]
    };
    let mut open = Batch::<L>::new();
    for distance in doublings(team.size) {
        let (from, to) = (team.after(distance), team.before(distance));
        let count = distance.min(team.size - distance);
        for (incoming, outgoing) in run(from, count).into_iter().zip(run(team.rank, count)) {
            if !incoming.is_empty() {
                open.push(team.start_receive(all.slice(incoming), from));
            }
            if !outgoing.is_empty() {
                open.extend(team.start_send(&all.slice(outgoing), to));
            }
        }
        team.finish_all(&mut open).await;
    }
}

/// Each node's leader collects its node's blocks, trades them with the other leaders, and shares all.
async fn through_leaders<L: Link>(
    team: &Team<'_, L>,
    nodes: &Nodes,
    blocks: &Blocks,
) -> Result<()> {
    let node_len = |node| nodes.members(node).iter().map(|&rank| blocks.len_of(rank)).sum();
    let node_offsets = offsets((0..nodes.count()).map(node_len));
    let memory = Scratch::new(node_offsets[nodes.count() as usize] as usize)?;
    let all = memory.buffer();
    let node = nodes.node_of(team.rank);
    let neighbors = team.listed(nodes.members(node), nodes.seat_of(team.rank));
    if neighbors.rank == 0 {
        let mut start = node_offsets[node as usize];
        let mut open = Batch::<L>::new();
        for &rank in nodes.members(node) {
            let place = all.slice(start..start + blocks.len_of(rank));
            start += place.len();
            if rank == team.rank {
                place.copy_from(&blocks.block(rank));
            } else {
                open.push(team.start_receive(place, rank));
            }
        }
        team.finish_all(&mut open).await;
        disseminate(&team.listed(nodes.leaders(), node), &all, |node| node_offsets[node as usize])
            .await;
    } else {
        neighbors.send(&blocks.block(team.rank), 0).await;
    }
    broadcast(&neighbors, &all, 0).await;
    unpack(&all, (0..nodes.count()).flat_map(|node| nodes.members(node)).copied(), blocks);
    Ok(())
}
