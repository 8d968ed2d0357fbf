//! Broadcast: the root's data to every rank.

use muster_engine::{Buffer, Error, ErrorClass, Result};

use super::select::{Algorithm, Data, select};
use super::{NETWORK_RADIX, RADIX, SEGMENT_BYTES, SHORT_BYTES, segments, shared};
use crate::link::Link;
use crate::nodes::Placement;
use crate::sequence::Kind;
use crate::team::{Batch, Spread, Team};
use crate::tree::Tree;

/// A longer message goes down a binary tree, in which nobody sends it more than twice.
const WIDE_TREE_BYTES: u64 = 16 << 10;
/// Within a node a message's fragments overlap already, and each segment costs a rendezvous.
const LOCAL_SEGMENT_BYTES: u64 = 256 << 10;

#[inline(always)]
pub(crate) fn broadcast<L: Link>(
    team: &Team<'_, L>,
    data: &Buffer,
    root: u32,
) -> impl Future<Output = Result<()>> {
    #[inline(always)]
    async move {
        if data.is_empty() {
            return Ok(());
        }
        match (select(Kind::Broadcast, team, Data::Even(data.len())), team.spread) {
            (Algorithm::SharedTree, _) => shared::tree::broadcast(team, data, root).await?,
            (Algorithm::Hierarchical, Spread::Nodes(at)) => {
                Box::pin(hierarchical(team, at, data, root)).await?
            }
            (Algorithm::ScatterAllgather, _) => Box::pin(scatter_allgather(team, data, root)).await,
            _ => pipelined_tree(team, data, root).await,
        }
        Ok(())
    }
}

/// Among the nodes' leaders and then within each node, a segment at a time, so that the network
/// and the nodes work at once. Each byte enters each node once.
async fn hierarchical<'a, L: Link>(
    team: &Team<'a, L>,
    at: &'a Placement,
    data: &Buffer,
    root: u32,
) -> Result<()> {
    let (node, (leaders, root_node, leader)) = (team.node(at), team.leaders(at, root));
    let most = match select(Kind::Broadcast, &leaders, Data::Even(data.len())) {
        Algorithm::PipelinedTree => SEGMENT_BYTES,
        _ => u64::MAX,
    };
    for segment in segments(data.len(), most) {
        let segment = data.slice(segment);
        if node.rank == leader {
            match most {
                SEGMENT_BYTES => tree(&leaders, &segment, root_node, data.len()).await,
                _ => broadcast(&leaders, &segment, root_node).await?,
            }
        }
        broadcast(&node, &segment, leader).await?;
    }
    Ok(())
}

/// A k-ary tree, in segments of s bytes: (log_k P + n/s)(α + ksβ).
async fn pipelined_tree<L: Link>(team: &Team<'_, L>, data: &Buffer, root: u32) {
    let most = match team.spread {
        // A tree of one level has nothing to overlap.
        _ if team.size - 1 <= fan_out(team, data.len()) => u64::MAX,
        Spread::OneNode => LOCAL_SEGMENT_BYTES,
        _ => SEGMENT_BYTES,
    };
    for segment in segments(data.len(), most) {
        tree(team, &data.slice(segment), root, data.len()).await;
    }
}

fn fan_out<L>(team: &Team<'_, L>, total: u64) -> u32 {
    let is_network = !matches!(team.spread, Spread::OneNode);
    match total {
        ..=SHORT_BYTES if is_network && team.size <= NETWORK_RADIX => NETWORK_RADIX,
        ..=WIDE_TREE_BYTES => RADIX,
        _ => 2,
    }
}

/// Passes one segment of `total` bytes down a tree in which ranks, counted from the root, lie as in a heap.
async fn tree<L: Link>(team: &Team<'_, L>, segment: &Buffer, root: u32, total: u64) {
    let (size, fan_out) = (u64::from(team.size), u64::from(fan_out(team, total)));
    let rank_of = move |index: u64| ((index + u64::from(root)) % size) as u32;
    let index = u64::from(team.before(root));
    if index > 0 {
        let arrived = team.receive(segment.clone(), rank_of((index - 1) / fan_out)).await;
        if arrived < segment.len() {
            team.fail(too_short(arrived, segment.len()));
        }
    }
    let (first, mut sends) = (index * fan_out + 1, Batch::<L>::new());
    for child in first..size.min(first + fan_out) {
        sends.extend(team.start_send(segment, rank_of(child)));
    }
    team.finish_all(&mut sends).await;
}

#[cold]
fn too_short(arrived: u64, len: u64) -> Error {
    Error::new(ErrorClass::Other, format!("the root broadcast {arrived} bytes, not {len}"))
}

/// Van de Geijn's algorithm, a binomial scatter and a ring allgather: (log P + P - 1)α + 2nβ. The
/// ring leaves out the parts that a rank got in the scatter.
async fn scatter_allgather<L: Link>(team: &Team<'_, L>, data: &Buffer, root: u32) {
    // Ranks are counted from the root, and part i is that of rank i.
    let (size, own, tree) = (team.size, team.before(root), Tree::new(team.size));
    let rank_of = move |index: u32| (index + root) % size;
    let offset = |part: u32| (u128::from(data.len()) * u128::from(part) / u128::from(size)) as u64;
    let parts = |first: u32, end: u32| data.slice(offset(first)..offset(end));
    let climb = tree.climb(own, 0);
    let (held, held_by_next) = (climb.held(), tree.climb((own + 1) % size, 0).held());
    if let Some(parent) = climb.parent() {
        team.receive(parts(held.start, held.end), rank_of(parent)).await;
    }
    let mut open = Batch::<L>::new();
    for child in climb.children().rev() {
        open.extend(
            team.start_send(&parts(child.ranks.start, child.ranks.end), rank_of(child.holder)),
        );
    }
    team.finish_all(&mut open).await;
    for step in 0..size - 1 {
        let (leaving, arriving) = ((own + size - step) % size, (own + size - step - 1) % size);
        if !held.contains(&arriving) {
            open.push(team.start_receive(parts(arriving, arriving + 1), team.before(1)));
        }
        if !held_by_next.contains(&leaving) {
            open.extend(team.start_send(&parts(leaving, leaving + 1), team.after(1)));
        }
        team.finish_all(&mut open).await;
    }
}
