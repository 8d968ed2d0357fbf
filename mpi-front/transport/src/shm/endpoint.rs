//! Sends and receives through a node's rings.

use std::sync::atomic::Ordering;

use muster_shm_core::Envelope;

use super::Node;
use super::layout::{INBOX_CELLS, INBOX_LINES, Inbox, LANE_CELLS, LANE_LINES, MAX_LANES, Station};
use super::stores::Stores;
use crate::{Full, Header, Payload, Peer, Sink};

type LaneReader<'a> = muster_shm_core::Consumer<'a, LANE_CELLS, LANE_LINES>;
type LaneWriter<'a> = muster_shm_core::Producer<'a, LANE_CELLS, LANE_LINES>;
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
    lanes: heapless::Vec<(Peer, LaneReader<'a>), MAX_LANES>,
}

struct Route<'a> {
    station: &'a Station,
    inbox: InboxWriter<'a>,
    lane: Lane<'a>,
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

/// The first word of a cell's envelope.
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
        let envelope = Label { kind: header.kind, next_lane: 0, sender: 0 }.onto(header.words);
        let stores = &mut route.stores;
        lane.send(
            envelope,
            payload.size(),
            #[inline(always)]
            |out| stores.write(payload, out),
        )
        .map_err(|_| Full)?;
        // A fence would stall each send until its cell's line had crossed to this core.
        if route.station.asleep.claim_unfenced() {
            self.node.ring(route.station);
        }
        Ok(())
    }

    #[inline(never)]
    fn send_to_inbox(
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
                let ring = self.node.layout.lane(to, lane.into());
                // SAFETY: the station's counter gave this lane to this sender alone.
                route.lane = Lane::Open(unsafe { LaneWriter::attach(ring) });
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
        for (from, lane) in &mut self.lanes {
            for _ in 0..PACKETS_PER_TURN {
                let taken = lane.receive(
                    #[inline(always)]
                    |envelope, payload| sink.packet(*from, Label::from(envelope).1, payload),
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
            label.next_lane.checked_sub(1).map(|lane| (from, lane))
        }) else {
            return false;
        };
        if let Some((from, lane)) = taken.value {
            let ring = self.node.layout.lane(self.node.rank, lane.into());
            // SAFETY: a lane is claimed once and announced once, to its owner's only endpoint.
            let opened = self.lanes.push((from, unsafe { LaneReader::attach(ring) }));
            debug_assert!(opened.is_ok(), "a station has at most MAX_LANES lanes");
        }
        if taken.wake_producers {
            self.node.wake_all();
        }
        true
    }

    /// Asks `to` for the doorbell when its full ring has room. Try once more before sleeping.
    pub fn request_room(&self, to: usize) {
        match &self.routes[to] {
            Route { lane: Lane::Open(lane), .. } => lane.request_wake(),
            Route { inbox, .. } => inbox.request_wake(),
        }
    }
}

/// Takes one of the lanes of `owner`, if one is left and there is memory for it.
#[cold]
fn claim_lane<'a>(node: &Node, owner: usize) -> Lane<'a> {
    let layout = &node.layout;
    let lane = layout.station(owner).lanes_claimed.fetch_add(1, Ordering::Relaxed) as usize;
    let reserve =
        |segment: &muster_session::Segment| segment.reserve(layout.lane_bytes(owner, lane));
    if lane < layout.lanes() && layout.segment().is_some_and(|segment| reserve(segment).is_ok()) {
        Lane::Claimed(lane as u8)
    } else {
        Lane::Unavailable
    }
}
