//! Sends and receives through a node's rings.

use std::sync::atomic::Ordering;

use muster_shm_core::Envelope;

use super::Node;
use super::lane::{self, Hands, LaneReader, LaneWriter};
use super::layout::{INBOX_CELLS, INBOX_LINES, Inbox, MAX_LANES, Station};
use super::stores::Stores;
use crate::{Full, Header, Payload, Peer, Sink};

type InboxReader<'a> = muster_shm_core::Consumer<'a, INBOX_CELLS, INBOX_LINES>;
type InboxWriter<'a> = muster_shm_core::SharedProducer<'a, INBOX_CELLS, INBOX_LINES>;

/// A sender asks for a lane after this many packets, which start-up alone does not reach.
const PACKETS_BEFORE_LANE: u8 = 16;

/// The most packets from one lane in a poll, so that no sender starves the others.
const PACKETS_PER_TURN: usize = 32;

/// This rank's ends of the node's rings.
///
/// Every rank has one inbox that all may write to. Its busiest senders each get a lane of their
/// own instead, so a node's memory grows with its ranks and not with their square.
pub struct Endpoint<'a> {
    node: &'a Node,
    members: Vec<Peer>,
    routes: Vec<Route<'a>>,
    inbox: InboxReader<'a>,
    /// With each sender and its place.
    lanes: heapless::Vec<(Peer, u16, LaneReader<'a>), MAX_LANES>,
}

struct Route<'a> {
    station: &'a Station,
    inbox: InboxWriter<'a>,
    lane: Lane<'a>,
    hands: Hands<'a>,
    stores: Stores,
}

enum Lane<'a> {
    Unclaimed {
        packets: u8,
    },
    /// The next packet through the inbox says that the rest come by this lane, which keeps order.
    Claimed(u8),
    Open(LaneWriter<'a>),
    Unavailable,
}

/// The first word of a cell's envelope in an inbox.
struct Label {
    kind: u8,
    /// One more than the lane that the sender moves to, or zero.
    next_lane: u8,
    sender: u16,
}

impl Label {
    #[inline(always)]
    fn onto(self, [a, b, c]: [u32; 3]) -> Envelope {
        let word = u32::from(self.kind) | u32::from(self.next_lane) << 8;
        [word | u32::from(self.sender) << 16, a, b, c]
    }

    #[inline(always)]
    fn from([word, a, b, c]: Envelope) -> (Self, Header) {
        let label =
            Self { kind: word as u8, next_lane: (word >> 8) as u8, sender: (word >> 16) as u16 };
        (label, Header { kind: word as u8, words: [a, b, c] })
    }
}

impl<'a> Endpoint<'a> {
    /// The largest payload of one packet.
    pub const MAX_PAYLOAD: usize = Inbox::MAX_PAYLOAD;

    /// The ends of `node`, whose ranks are the processes `members`. Each node gives them once.
    pub fn new(node: &'a Node, members: Vec<Peer>) -> Option<Self> {
        let layout = &node.layout;
        if members.len() != layout.ranks() || node.has_endpoint.swap(true, Ordering::Relaxed) {
            return None;
        }
        let route = |rank| Route {
            station: layout.station(rank),
            // SAFETY: inboxes have shared producers only.
            inbox: unsafe { InboxWriter::attach(layout.inbox(rank)) },
            lane: if rank == node.rank {
                Lane::Unavailable
            } else {
                Lane::Unclaimed { packets: 0 }
            },
            hands: Hands::default(),
            stores: Stores::default(),
        };
        let routes = (0..layout.ranks()).map(route).collect();
        // SAFETY: each place has one node, and each node one endpoint.
        let inbox = unsafe { InboxReader::attach(layout.inbox(node.rank)) };
        Some(Self { node, members, routes, inbox, lanes: heapless::Vec::new() })
    }

    /// Takes the packet, or none of it. `to` is a place among the node's ranks.
    #[inline(always)]
    pub fn send(&mut self, to: usize, header: Header, payload: &impl Payload) -> Result<(), Full> {
        let route = &mut self.routes[to];
        let Lane::Open(lane) = &mut route.lane else {
            return self.send_to_inbox(to, header, payload);
        };
        route.hands.send(lane, &mut route.stores, header, payload)?;
        // A fence would stall each send until its cell's line had crossed to this core.
        if route.station.asleep.claim_unfenced() {
            self.node.ring(route.station);
        }
        Ok(())
    }

    /// As [`send`](Self::send), but never through a lane. Only packets that go this way keep their
    /// order among each other.
    #[inline(never)]
    pub fn send_to_inbox(
        &mut self,
        to: usize,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        let route = &mut self.routes[to];
        let next_lane = if let Lane::Claimed(lane) = route.lane { lane + 1 } else { 0 };
        let label = Label { kind: header.kind, next_lane, sender: self.node.rank as u16 };
        let fill = |out: &mut [u8]| route.stores.write(payload, out);
        route.inbox.send(label.onto(header.words), payload.size(), fill).map_err(|_| Full)?;
        if route.station.asleep.claim() {
            self.node.ring(route.station);
        }
        match &mut route.lane {
            Lane::Unclaimed { packets: PACKETS_BEFORE_LANE } => {
                route.lane = claim_lane(self.node, to)
            }
            Lane::Unclaimed { packets } => *packets += 1,
            &mut Lane::Claimed(lane) => {
                let lane = self.node.layout.lane(to, lane.into());
                // SAFETY: the station's counter gave this lane to this sender alone.
                unsafe {
                    route.lane = Lane::Open(LaneWriter::attach(&lane.ring));
                    route.hands.add_own(&lane.trays);
                }
            }
            Lane::Open(_) | Lane::Unavailable => {}
        }
        Ok(())
    }

    /// Delivers one packet from each ring, and more only while the sink expects them, so that a
    /// waiter stops as soon as it is served. True if there was any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = self.inbox.is_ready() && self.poll_inbox(sink);
        for (from, place, lane) in &mut self.lanes {
            for turn in 0..PACKETS_PER_TURN {
                let taken = lane.receive(
                    #[inline(always)]
                    |envelope, in_ring| {
                        let route = &mut self.routes[usize::from(*place)];
                        // An answer is likely. Its cell crosses over while this packet is handled.
                        if turn == 0
                            && let Lane::Open(back) = &route.lane
                        {
                            back.prepare();
                        }
                        let (label, header) = lane::Label::from(envelope);
                        // SAFETY: it has just come through the lane of this route's peer.
                        let in_trays = unsafe { route.hands.take(label) };
                        sink.packet(*from, header, in_trays.unwrap_or(in_ring));
                    },
                );
                let Some(taken) = taken else { break };
                any = true;
                if taken.wake_producers {
                    self.node.wake_all();
                }
                if !sink.expects_more() {
                    break;
                }
            }
        }
        any
    }

    #[inline(never)]
    fn poll_inbox(&mut self, sink: &mut impl Sink) -> bool {
        let Some(taken) = self.inbox.receive(|envelope, payload| {
            let (label, header) = Label::from(envelope);
            let from = self.members[usize::from(label.sender)];
            sink.packet(from, header, payload);
            label.next_lane.checked_sub(1).map(|lane| (from, label.sender, lane))
        }) else {
            return false;
        };
        if let Some((from, place, lane)) = taken.value {
            let lane = self.node.layout.lane(self.node.rank, lane.into());
            self.routes[usize::from(place)].hands.add_peers(&lane.trays);
            // SAFETY: a lane is claimed once and announced once, to its owner's only endpoint.
            let opened = self.lanes.push((from, place, unsafe { LaneReader::attach(&lane.ring) }));
            debug_assert!(opened.is_ok(), "a station has at most MAX_LANES lanes");
        }
        if taken.wake_producers {
            self.node.wake_all();
        }
        true
    }

    /// Asks `to` for the doorbell when its full ring has room. Try once more before sleeping.
    pub fn request_room(&self, to: usize) {
        self.routes[to].inbox.request_wake();
        if let Lane::Open(lane) = &self.routes[to].lane {
            lane.request_wake();
        }
    }
}

/// Takes one of the lanes of `owner`, if one is left and there is memory for it.
#[cold]
fn claim_lane<'a>(node: &Node, owner: usize) -> Lane<'a> {
    let layout = &node.layout;
    let has_memory = |&lane: &u32| {
        let bytes = layout.lane_bytes(owner, lane as usize);
        layout.segment().is_some_and(|segment| segment.reserve(bytes).is_ok())
    };
    let lane = layout.station(owner).lanes_claimed.claim(layout.lanes() as u32);
    lane.filter(has_memory).map_or(Lane::Unavailable, |lane| Lane::Claimed(lane as u8))
}
