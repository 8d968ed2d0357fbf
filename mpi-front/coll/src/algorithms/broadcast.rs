//! A pipelined tree between nodes, continued by another inside each node.

use muster_engine::{Buffer, Error, ErrorClass};
use smallvec::SmallVec;

use super::RADIX;
use crate::team::{Batch, Link, Team};

/// A longer message goes down a binary tree, in which nobody sends it more than twice.
const WIDE_TREE_BYTES: u64 = 16 << 10;
/// A rank passes on one segment while it receives the next.
const SEGMENT_BYTES: u64 = 256 << 10;

#[derive(Default)]
struct Relay {
    parent: Option<u32>,
    children: SmallVec<[u32; 2 * RADIX as usize]>,
}

impl Relay {
    /// Takes place `own` in a heap-shaped tree of `count` places, whose top is place `top`.
    fn join(
        &mut self,
        (own, top, count): (u32, u32, u32),
        fan_out: u32,
        rank_at: impl Fn(u32) -> u32,
    ) {
        let rank_of = |index: u64| rank_at(((index + u64::from(top)) % u64::from(count)) as u32);
        let (index, fan_out) = (u64::from((own + count - top) % count), u64::from(fan_out));
        if index > 0 {
            self.parent = Some(rank_of((index - 1) / fan_out));
        }
        let first = index * fan_out + 1;
        self.children.extend((first..(first + fan_out).min(count.into())).map(rank_of));
    }

    fn new<L>(team: &Team<'_, L>, root: u32, fan_out: u32) -> Self {
        let mut relay = Self::default();
        let Some(nodes) = team.nodes else {
            relay.join((team.rank, root, team.size), fan_out, |rank| rank);
            return relay;
        };
        let (node, top) = (nodes.node_of(team.rank), nodes.node_of(root));
        let gateway = |node| if node == top { root } else { nodes.members(node)[0] };
        if team.rank == gateway(node) {
            relay.join((node, top, nodes.count()), fan_out, gateway);
        }
        let members = nodes.members(node);
        let seats = (nodes.seat_of(team.rank), nodes.seat_of(gateway(node)), members.len() as u32);
        relay.join(seats, fan_out, |seat| members[seat as usize]);
        relay
    }
}

pub(crate) async fn broadcast<L: Link>(team: &Team<'_, L>, data: &Buffer, root: u32) {
    let len = data.len();
    let relay = Relay::new(team, root, if len <= WIDE_TREE_BYTES { RADIX } else { 2 });
    let segment = if team.size > 2 { SEGMENT_BYTES } else { len };
    let mut sends = Batch::<L>::new();
    let mut start = 0;
    while start < len {
        let piece = data.slice(start..len.min(start + segment));
        if let Some(parent) = relay.parent {
            let arrived = team.receive(piece.clone(), parent).await;
            if arrived < piece.len() {
                let message = format!("the root broadcast {} bytes, not {len}", start + arrived);
                team.fail(Error::new(ErrorClass::Other, message));
            }
        }
        team.finish_all(&mut sends).await;
        sends.extend(relay.children.iter().filter_map(|&child| team.start_send(&piece, child)));
        start += piece.len();
    }
    team.finish_all(&mut sends).await;
}
