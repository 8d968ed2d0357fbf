//! Allgather: every rank's block to every rank.

use muster_engine::{Buffer, Result};

use super::all_to_all::pairwise;
use super::neighbor::Outgoing;
use super::select::{Algorithm, Data, select};
use super::{
    BUNDLED_BYTES, Direction, Lengths, broadcast, doublings, gather_or_scatter, offsets, shared,
};
use crate::blocks::Blocks;
use crate::link::Link;
use crate::memory::Scratch;
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Batch, Spread, Team};

/// Without `own`, this rank's block is in place already.
pub(crate) async fn all_gather<L: Link>(
    team: &Team<'_, L>,
    own: Option<&Buffer>,
    blocks: &Blocks,
) -> Result<()> {
    let place = blocks.block(team.rank);
    let data = match blocks.as_even() {
        Some((_, each)) => Data::Even(each),
        None => {
            let total: u64 = (0..team.size).map(|rank| blocks.len_of(rank)).sum();
            Data::Varying(total.div_ceil(team.size.into()))
        }
    };
    let algorithm = select(Kind::AllGather, team, data);
    let outgoing = Outgoing::Same(own.unwrap_or(&place));
    if algorithm == Algorithm::SharedDirect {
        return shared::direct::exchange(team, outgoing, blocks).await;
    }
    if algorithm == Algorithm::Pairwise {
        pairwise(team, Some(outgoing), blocks, None).await?;
    }
    if let Some(own) = own {
        team.copy(own, &place);
    }
    match (algorithm, team.spread, blocks.as_even()) {
        (Algorithm::Pairwise, ..) => {}
        (Algorithm::SharedExchange, ..) => shared::exchange::all_gather(team, blocks).await?,
        (Algorithm::MultiLeader, Spread::Nodes(at), Some((whole, each))) => {
            Box::pin(multi_leader(team, at, whole, each)).await?
        }
        (Algorithm::Hierarchical, Spread::Nodes(at), _) => {
            Box::pin(hierarchical(team, at, blocks)).await?
        }
        (Algorithm::Ring, ..) => ring(team, blocks).await,
        (_, _, Some((whole, each))) => bruck(team, whole, |rank| u64::from(rank) * each).await,
        (_, _, None) => {
            let offsets = offsets((0..team.size).map(|rank| blocks.len_of(rank)));
            let all = Scratch::new(offsets[team.size as usize] as usize)?;
            let own = offsets[team.rank as usize]..offsets[team.rank as usize + 1];
            team.copy(&place, &all.buffer().slice(own));
            bruck(team, &all.buffer(), |rank| offsets[rank as usize]).await;
            unpack(team, &all.buffer(), 0..team.size, blocks);
        }
    }
    Ok(())
}

/// Copies blocks that lie end to end, in some `order` of ranks, to their places.
fn unpack<L: Link>(
    team: &Team<'_, L>,
    all: &Buffer,
    order: impl Iterator<Item = u32>,
    blocks: &Blocks,
) {
    let mut start = 0;
    for block in order.map(|rank| blocks.block(rank)) {
        team.copy(&all.slice(start..start + block.len()), &block);
        start += block.len();
    }
}

/// The ring, in which each rank passes on the block that it has just received: (P - 1)(α + nβ).
async fn ring<L: Link>(team: &Team<'_, L>, blocks: &Blocks) {
    for step in 0..team.size - 1 {
        let (leaving, arriving) =
            (blocks.block(team.before(step)), blocks.block(team.before(step + 1)));
        team.send_receive(&leaving, team.after(1), arriving, team.before(1)).await;
    }
}

/// Bruck's algorithm: α log P + (P - 1)nβ. In each round a rank doubles the run of blocks that it
/// has, which starts with its own and wraps around.
async fn bruck<L: Link>(team: &Team<'_, L>, all: &Buffer, offset: impl Fn(u32) -> u64) {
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

/// How many ranks of a node bundle their blocks of `each` bytes in one message.
pub(super) fn row_width(local_size: u32, each: u64) -> u32 {
    let most = (BUNDLED_BYTES / each.max(1)).min(local_size.into()) as u32;
    (2..=most).rev().find(|&width| local_size.is_multiple_of(width)).unwrap_or(1)
}

/// For short blocks on equal nodes, with one network round. A node's ranks form rows, which bundle
/// their blocks. A row's members share out the other nodes, and swap bundles with the same row there.
/// Each node allgathers its own blocks meanwhile, and then the bundles that have come.
async fn multi_leader<'a, L: Link>(
    team: &Team<'a, L>,
    at: &'a Placement,
    whole: &Buffer,
    each: u64,
) -> Result<()> {
    let (node, nodes) = (team.node(at), at.nodes.count());
    let width = row_width(node.size, each);
    let blocks_of = |first: u32, count: u32| {
        whole.slice(u64::from(first) * each..u64::from(first + count) * each)
    };
    let rank_on = |distance: u32, local: u32| (at.node + distance) % nodes * node.size + local;
    let bundle =
        |distance: u32, local: u32| blocks_of(rank_on(distance, local - local % width), width);
    let own_node = Blocks::even(blocks_of(rank_on(0, 0), node.size), node.size);
    let row = if width < node.size { team.row_and_column(at, width).0 } else { node };
    all_gather(&row, None, &Blocks::even(bundle(0, node.rank), width)).await?;
    let mut open = Batch::<L>::new();
    for distance in (1 + row.rank..nodes).step_by(width as usize) {
        open.extend(team.start_send(&bundle(0, node.rank), rank_on(nodes - distance, node.rank)));
        open.push(team.start_receive(bundle(distance, node.rank), rank_on(distance, node.rank)));
    }
    let outcome = if width < node.size { all_gather(&node, None, &own_node).await } else { Ok(()) };
    team.finish_all(&mut open).await;
    outcome?;
    for nearest in (1..nodes).step_by(width as usize) {
        let arrived = |local: u32| match nearest + local % width {
            distance if distance < nodes => bundle(distance, local),
            _ => Buffer::empty(),
        };
        all_gather(&node, None, &Blocks::listed((0..node.size).map(arrived).collect())).await?;
    }
    Ok(())
}

/// Each node collects its blocks, the leaders allgather, and each broadcasts to its node. Every
/// block enters each node once.
async fn hierarchical<'a, L: Link>(
    team: &Team<'a, L>,
    at: &'a Placement,
    blocks: &Blocks,
) -> Result<()> {
    let (nodes, node, leaders) = (&*at.nodes, team.node(at), team.leaders(at, 0).0);
    let Some((whole, each)) = blocks.as_even().filter(|_| nodes.are_consecutive()) else {
        return Box::pin(hierarchical_sorting(team, at, blocks)).await;
    };
    let bytes =
        |node| u64::from(nodes.span(node).start) * each..u64::from(nodes.span(node).end) * each;
    all_gather(&node, None, &Blocks::even(whole.slice(bytes(at.node)), node.size)).await?;
    if node.rank == 0 {
        let bundles = match nodes.are_even() {
            true => Blocks::even(whole.clone(), leaders.size),
            false => {
                Blocks::listed((0..leaders.size).map(|node| whole.slice(bytes(node))).collect())
            }
        };
        all_gather(&leaders, None, &bundles).await?;
    }
    broadcast(&node, &whole.slice(0..bytes(at.node).start), 0).await?;
    broadcast(&node, &whole.slice(bytes(at.node).end..whole.len()), 0).await
}

/// The same where a node's blocks are not one run of the user's buffer, so they are sorted by node
/// in a temporary.
async fn hierarchical_sorting<'a, L: Link>(
    team: &Team<'a, L>,
    at: &'a Placement,
    blocks: &Blocks,
) -> Result<()> {
    let (nodes, node) = (&*at.nodes, team.node(at));
    let ranks_of =
        |node: u32| (0..nodes.span(node).len() as u32).map(move |it| nodes.members(node).get(it));
    let lengths_on = |node: u32| ranks_of(node).map(|rank| blocks.len_of(rank));
    let totals: Vec<u64> = (0..nodes.count()).map(|node| lengths_on(node).sum()).collect();
    let memory = Scratch::new(totals.iter().sum::<u64>() as usize)?;
    let bundles = Blocks::consecutive(&memory.buffer(), &totals);
    let lengths: Vec<_> = lengths_on(at.node).collect();
    let local = (node.rank == 0).then(|| Blocks::consecutive(&bundles.block(at.node), &lengths));
    let how = (Direction::Gather, Lengths::Varying);
    gather_or_scatter(&node, how, Some(&blocks.block(team.rank)), local.as_ref(), 0).await?;
    if node.rank == 0 {
        all_gather(&team.leaders(at, 0).0, None, &bundles).await?;
    }
    broadcast(&node, &memory.buffer(), 0).await?;
    unpack(team, &memory.buffer(), (0..nodes.count()).flat_map(ranks_of), blocks);
    Ok(())
}
