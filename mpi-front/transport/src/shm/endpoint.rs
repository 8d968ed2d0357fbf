//! Sends and receives through a node's rings.

use std::sync::atomic::Ordering;

use muster_shm_core::CellHeader;

use super::Node;
use super::fastbox::{self, FastboxReader, FastboxWriter, OwnershipMasks};
use super::layout::{
    ControlBlock, MAX_FASTBOXES, RECEIVE_QUEUE_CELLS, RECEIVE_QUEUE_LINES, ReceiveQueue,
};
use super::stores::Stores;
use crate::{Full, Header, Payload, Peer, Sink};

type ReceiveQueueReader<'a> =
    muster_shm_core::Consumer<'a, RECEIVE_QUEUE_CELLS, RECEIVE_QUEUE_LINES>;
type ReceiveQueueWriter<'a> =
    muster_shm_core::SharedProducer<'a, RECEIVE_QUEUE_CELLS, RECEIVE_QUEUE_LINES>;

/// A sender asks for a fastbox after this many packets, which start-up alone does not reach.
const PACKETS_BEFORE_FASTBOX: u8 = 16;

/// The most packets from one fastbox in a poll, so that no sender starves the others.
const PACKETS_PER_TURN: usize = 32;

/// This rank's ends of the node's rings.
///
/// Every rank has one receive queue that all may write to. Its busiest senders each get a fastbox of their
/// own instead, so a node's memory grows with its ranks and not with their square.
pub struct Endpoint<'a> {
    node: &'a Node,
    members: Vec<Peer>,
    routes: Vec<Route<'a>>,
    receive_queue: ReceiveQueueReader<'a>,
    /// With each sender and its place.
    fastboxes: heapless::Vec<(Peer, u16, FastboxReader<'a>), MAX_FASTBOXES>,
}

struct Route<'a> {
    control_block: &'a ControlBlock,
    receive_queue: ReceiveQueueWriter<'a>,
    fastbox: Fastbox<'a>,
    masks: OwnershipMasks<'a>,
    stores: Stores,
}

enum Fastbox<'a> {
    Unclaimed {
        packets: u8,
    },
    /// The next packet through the receive queue says that the rest come by this fastbox, which keeps order.
    Claimed(u8),
    Open(FastboxWriter<'a>),
    Unavailable,
}

/// The first word of a cell's header in a receive queue.
struct Label {
    kind: u8,
    /// One more than the fastbox that the sender moves to, or zero.
    next_fastbox: u8,
    sender: u16,
}

impl Label {
    #[inline(always)]
    fn onto(self, [a, b, c]: [u32; 3]) -> CellHeader {
        let word = u32::from(self.kind) | u32::from(self.next_fastbox) << 8;
        [word | u32::from(self.sender) << 16, a, b, c]
    }

    #[inline(always)]
    fn from([word, a, b, c]: CellHeader) -> (Self, Header) {
        let label =
            Self { kind: word as u8, next_fastbox: (word >> 8) as u8, sender: (word >> 16) as u16 };
        (label, Header { kind: word as u8, words: [a, b, c] })
    }
}

impl<'a> Endpoint<'a> {
    /// The largest payload of one packet.
    pub const MAX_PAYLOAD: usize = ReceiveQueue::MAX_PAYLOAD;

    /// The ends of `node`, whose ranks are the processes `members`. Each node gives them once.
    pub fn new(node: &'a Node, members: Vec<Peer>) -> Option<Self> {
        let layout = &node.layout;
        if members.len() != layout.ranks() || node.has_endpoint.swap(true, Ordering::Relaxed) {
            return None;
        }
        let route = |rank| Route {
            control_block: layout.control_block(rank),
            // SAFETY: receive queues have shared producers only.
            receive_queue: unsafe { ReceiveQueueWriter::attach(layout.receive_queue(rank)) },
            fastbox: if rank == node.rank {
                Fastbox::Unavailable
            } else {
                Fastbox::Unclaimed { packets: 0 }
            },
            masks: OwnershipMasks::default(),
            stores: Stores::default(),
        };
        let routes = (0..layout.ranks()).map(route).collect();
        // SAFETY: each place has one node, and each node one endpoint.
        let receive_queue = unsafe { ReceiveQueueReader::attach(layout.receive_queue(node.rank)) };
        Some(Self { node, members, routes, receive_queue, fastboxes: heapless::Vec::new() })
    }

    /// Takes the packet, or none of it. `to` is a place among the node's ranks.
    #[inline(always)]
    pub fn send(&mut self, to: usize, header: Header, payload: &impl Payload) -> Result<(), Full> {
        let route = &mut self.routes[to];
        let Fastbox::Open(fastbox) = &mut route.fastbox else {
            return self.send_to_receive_queue(to, header, payload);
        };
        route.masks.send(fastbox, &mut route.stores, header, payload)?;
        // A fence would stall each send until its cell's line had crossed to this core.
        if route.control_block.asleep.claim_unfenced() {
            self.node.ring(route.control_block);
        }
        Ok(())
    }

    /// As [`send`](Self::send), but never through a fastbox. Only packets that go this way keep their
    /// order among each other.
    #[inline(never)]
    pub fn send_to_receive_queue(
        &mut self,
        to: usize,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        let route = &mut self.routes[to];
        let next_fastbox =
            if let Fastbox::Claimed(fastbox) = route.fastbox { fastbox + 1 } else { 0 };
        let label = Label { kind: header.kind, next_fastbox, sender: self.node.rank as u16 };
        let fill = |out: &mut [u8]| route.stores.write(payload, out);
        route
            .receive_queue
            .send(label.onto(header.words), payload.size(), fill)
            .map_err(|_| Full)?;
        if route.control_block.asleep.claim() {
            self.node.ring(route.control_block);
        }
        match &mut route.fastbox {
            Fastbox::Unclaimed { packets: PACKETS_BEFORE_FASTBOX } => {
                route.fastbox = claim_fastbox(self.node, to)
            }
            Fastbox::Unclaimed { packets } => *packets += 1,
            &mut Fastbox::Claimed(fastbox) => {
                let fastbox = self.node.layout.fastbox(to, fastbox.into());
                // SAFETY: the control block's counter gave this fastbox to this sender alone.
                unsafe {
                    route.fastbox = Fastbox::Open(FastboxWriter::attach(&fastbox.ring));
                    route.masks.add_own(&fastbox.bounce_buffers);
                }
            }
            Fastbox::Open(_) | Fastbox::Unavailable => {}
        }
        Ok(())
    }

    /// Delivers one packet from each ring, and more only while the sink expects them, so that a
    /// waiter stops as soon as it is served. True if there was any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = self.receive_queue.is_ready() && self.poll_receive_queue(sink);
        for (from, place, fastbox) in &mut self.fastboxes {
            for turn in 0..PACKETS_PER_TURN {
                let taken = fastbox.receive(
                    #[inline(always)]
                    |cell_header, in_ring| {
                        let route = &mut self.routes[usize::from(*place)];
                        // An answer is likely. Its cell crosses over while this packet is handled.
                        if turn == 0
                            && let Fastbox::Open(back) = &route.fastbox
                        {
                            back.prepare();
                        }
                        let (label, header) = fastbox::Label::from(cell_header);
                        // SAFETY: it has just come through the fastbox of this route's peer.
                        let in_bounce_buffers = unsafe { route.masks.take(label) };
                        sink.packet(*from, header, in_bounce_buffers.unwrap_or(in_ring));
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
    fn poll_receive_queue(&mut self, sink: &mut impl Sink) -> bool {
        let Some(taken) = self.receive_queue.receive(|cell_header, payload| {
            let (label, header) = Label::from(cell_header);
            let from = self.members[usize::from(label.sender)];
            sink.packet(from, header, payload);
            label.next_fastbox.checked_sub(1).map(|fastbox| (from, label.sender, fastbox))
        }) else {
            return false;
        };
        if let Some((from, place, fastbox)) = taken.value {
            let fastbox = self.node.layout.fastbox(self.node.rank, fastbox.into());
            self.routes[usize::from(place)].masks.add_peers(&fastbox.bounce_buffers);
            // SAFETY: a fastbox is claimed once and announced once, to its owner's only endpoint.
            let opened =
                self.fastboxes.push((from, place, unsafe { FastboxReader::attach(&fastbox.ring) }));
            debug_assert!(opened.is_ok(), "a station has at most MAX_LANES lanes");
        }
        if taken.wake_producers {
            self.node.wake_all();
        }
        true
    }

    /// Asks `to` for the doorbell when its full ring has room. Try once more before sleeping.
    pub fn request_room(&self, to: usize) {
        self.routes[to].receive_queue.request_wake();
        if let Fastbox::Open(fastbox) = &self.routes[to].fastbox {
            fastbox.request_wake();
        }
    }
}

/// Takes one of the fastboxes of `owner`, if one is left and there is memory for it.
#[cold]
fn claim_fastbox<'a>(node: &Node, owner: usize) -> Fastbox<'a> {
    let layout = &node.layout;
    let has_memory = |&fastbox: &u32| {
        let bytes = layout.fastbox_bytes(owner, fastbox as usize);
        layout.segment().is_some_and(|segment| segment.reserve(bytes).is_ok())
    };
    let fastbox = layout.control_block(owner).fastboxes_claimed.claim(layout.fastboxes() as u32);
    fastbox
        .filter(has_memory)
        .map_or(Fastbox::Unavailable, |fastbox| Fastbox::Claimed(fastbox as u8))
}
