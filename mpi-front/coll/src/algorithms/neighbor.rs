//! One message along each edge of a topology.

use muster_engine::Buffer;

use crate::blocks::Blocks;
use crate::link::Link;
use crate::team::{Batch, Team};
use crate::topology::Neighbors;

/// What a rank sends to its peers.
#[derive(Clone, Copy)]
pub(crate) enum Outgoing<'a> {
    Same(&'a Buffer),
    Each(&'a Blocks),
}

impl Outgoing<'_> {
    #[inline]
    pub fn block(self, index: u32) -> Buffer {
        match self {
            Self::Same(data) => data.clone(),
            Self::Each(blocks) => blocks.block(index),
        }
    }
}

pub(crate) async fn neighbor_exchange<L: Link>(
    team: &Team<'_, L>,
    neighbors: &Neighbors,
    outgoing: Outgoing<'_>,
    incoming: &Blocks,
) {
    let mut open = Batch::<L>::new();
    for (index, from) in neighbors.arrivals() {
        open.push(team.start_receive(incoming.block(index), from));
    }
    for (index, to) in neighbors.departures() {
        open.extend(team.start_send(&outgoing.block(index), to));
    }
    team.finish_all(&mut open).await;
}
