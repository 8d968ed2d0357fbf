//! Sends and receives through a node's rings.

use std::sync::atomic::Ordering;

use muster_shm_core::{CellHeader, Consumer};

use super::Node;
use super::bounce::Label;
use super::fastboxes::Fastboxes;
use super::layout::{QUEUE_CELLS, QUEUE_LINES, QueueRing};
use super::route::{Class, Fastbox, QueueLabel, Route};
use crate::{Full, Header, Payload, Peer, Sink};

/// The most packets from one ring in a poll, so that no sender starves the others.
const PACKETS_PER_TURN: usize = 32;

/// This rank's ends of the node's rings.
///
/// Every rank has one receive queue that all may write to, and a fixed number of fastboxes that it
/// grants to its busiest senders. So a node's memory grows with its ranks, not with their square.
pub struct Endpoint<'a> {
    node: &'a Node,
    routes: Vec<Route<'a>>,
    receive_queue: Consumer<'a, QUEUE_CELLS, QUEUE_LINES>,
    /// For each sender, its ordered packets that have come through the receive queue.
    dequeued: Box<[u32]>,
    /// For each sender, the process that it is, until it is forgotten.
    members: Box<[Option<Peer>]>,
    fastboxes: Fastboxes<'a>,
}

/// The two sizes of fastbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FastboxSize {
    /// For short packets. Others overflow into the receive queue.
    Small,
    /// For streams of any packets.
    Large,
}

impl<'a> Endpoint<'a> {
    /// The largest payload of one packet.
    pub const MAX_PAYLOAD: usize = QueueRing::MAX_PAYLOAD;

    /// The size of all the bounce buffers of one large fastbox.
    pub const BOUNCE_BYTES: usize = size_of::<muster_shm_core::BounceBuffers>();

    /// The endpoint of `node`, whose ranks are the processes `members`. A node has only one. Send
    /// to a rank only once it has joined the node.
    pub fn new(node: &'a Node, members: Vec<Peer>) -> Option<Self> {
        let ranks = node.layout.ranks();
        if members.len() != ranks || node.has_endpoint.swap(true, Ordering::Relaxed) {
            return None;
        }
        Some(Self {
            node,
            members: members.into_iter().map(Some).collect(),
            routes: (0..ranks).map(|to| Route::new(node, to)).collect(),
            // SAFETY: each local rank has one node, and each node one endpoint.
            receive_queue: unsafe { Consumer::attach(&node.layout.receive_queue(node.rank).ring) },
            dequeued: vec![0; ranks].into(),
            fastboxes: Fastboxes::new(node),
        })
    }

    /// Grants only the large fastboxes. A rank that shares its core finds each ring that it polls
    /// gone from the cache, so among 32 ranks on two cores the small ones slow an alltoall by half.
    pub fn withhold_small_fastboxes(&mut self) {
        self.fastboxes.policy.withhold_small();
    }

    /// Fetches the cell of the next packet to the local `rank`, for a caller that is about to send.
    #[inline(always)]
    pub fn prepare(&self, rank: usize) {
        self.routes[rank].prepare();
    }

    /// Lets the other ranks go on if this one dies in the middle of a send.
    ///
    /// # Safety
    /// All of the node's ranks call it before they first send, or none does.
    pub unsafe fn tolerate_deaths(&mut self) {
        for (to, route) in self.routes.iter_mut().enumerate() {
            route.claims = Some(&self.node.layout.receive_queue(to).claims);
        }
    }

    /// Delivers what the local `rank` had sent when it died, as far as no other sender is in the way,
    /// and nothing of it afterwards.
    ///
    /// # Safety
    /// The rank has died.
    pub unsafe fn forget(&mut self, rank: usize, sink: &mut impl Sink) {
        if self.members[rank].is_none() {
            return;
        }
        if let Some(claims) = self.routes[self.node.rank].claims {
            let header = Header { kind: 0, words: [0; 3] };
            let filler = QueueLabel { class: Class::Filler, sender: rank as u16 }.encode(header);
            // SAFETY: they are this queue's claims, and the caller vouches for the death.
            unsafe { self.receive_queue.fill_in(claims, rank as u16, filler) };
        }
        for _ in 0..QUEUE_CELLS {
            if !self.receive_queue.is_ready() {
                break;
            }
            self.poll_receive_queue(sink);
        }
        drain_fastbox(self.node, &mut self.fastboxes, rank as u16, &mut self.routes[rank], sink);
        self.members[rank] = None;
        // SAFETY: as above.
        unsafe { self.fastboxes.evict(&mut self.routes, rank as u16) };
    }

    /// Takes the packet, or none of it. `to` is a local rank.
    #[inline(always)]
    pub fn send(&mut self, to: usize, header: Header, payload: &impl Payload) -> Result<(), Full> {
        self.routes[to].send(self.node, header, payload)
    }

    /// As [`send`](Self::send), but never through a fastbox. These packets keep their order among
    /// each other only.
    pub fn send_to_receive_queue(
        &mut self,
        to: usize,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        self.routes[to].enqueue(self.node, Class::Unordered, header, payload)
    }

    /// The fastbox through which this rank now sends to `to`.
    pub fn fastbox_to(&self, to: usize) -> Option<FastboxSize> {
        match self.routes[to].fastbox {
            Fastbox::None => None,
            Fastbox::Small { .. } => Some(FastboxSize::Small),
            Fastbox::Large(_) | Fastbox::LargeUnmarked(_) => Some(FastboxSize::Large),
        }
    }

    /// How many fastboxes a poll looks at.
    pub fn polled_fastboxes(&self) -> usize {
        self.fastboxes.large.len() + self.fastboxes.small.len()
    }

    /// Whether a packet waits in a large fastbox from the local `rank`.
    pub fn has_arrival_from(&self, rank: usize) -> bool {
        let mut fastboxes = self.fastboxes.large.iter();
        fastboxes.any(|it| usize::from(it.sender) == rank && it.reader.is_ready())
    }

    /// Delivers one packet from each ring, and more only while the sink expects them, so that a
    /// waiter stops as soon as it is served. True if there was any.
    #[inline(always)]
    pub fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = self.receive_queue.is_ready() && self.poll_receive_queue(sink);
        for fastbox in &mut self.fastboxes.large {
            for turn in 0..PACKETS_PER_TURN {
                let taken = fastbox.reader.receive(
                    #[inline(always)]
                    |cell_header, in_ring| {
                        let route = &mut self.routes[usize::from(fastbox.sender)];
                        // A reply is likely, so prefetch its cell while this packet is handled.
                        if turn == 0 {
                            route.prepare();
                        }
                        // SAFETY: it has just come through the fastbox of this route's peer.
                        unsafe { deliver(sink, fastbox.from, route, cell_header, in_ring) };
                    },
                );
                let Some(taken) = taken else { break };
                any = true;
                if taken.wake_producers {
                    self.node.wake_rank(fastbox.sender.into());
                }
                if taken.value.is_some() && !sink.expects_more() {
                    break;
                }
            }
        }
        if !self.fastboxes.small.is_empty() {
            any |= self.poll_small_fastboxes(sink);
        }
        any
    }

    /// Nobody waits for room in a small fastbox, so there is nobody to wake.
    #[inline(never)]
    fn poll_small_fastboxes(&mut self, sink: &mut impl Sink) -> bool {
        let mut any = false;
        for fastbox in &mut self.fastboxes.small {
            for _ in 0..PACKETS_PER_TURN {
                let taken = fastbox.reader.receive(|cell_header, payload| {
                    self.fastboxes.policy.count_packet(fastbox.sender, payload.len());
                    sink.packet(fastbox.from, Label::decode(cell_header).1, payload);
                });
                let Some(taken) = taken else { break };
                (any, fastbox.is_idle) = (true, false);
                if taken.value.is_some() && !sink.expects_more() {
                    break;
                }
            }
        }
        self.fastboxes.after_poll(&mut self.routes);
        any
    }

    #[inline(never)]
    fn poll_receive_queue(&mut self, sink: &mut impl Sink) -> bool {
        let Self { node, members, routes, receive_queue, dequeued, fastboxes } = self;
        for _ in 0..PACKETS_PER_TURN {
            let taken = receive_queue.receive(|cell_header, payload| {
                let (QueueLabel { class, sender }, header) = QueueLabel::decode(cell_header);
                let rank = usize::from(sender);
                let Some(from) = members[rank] else { return };
                if class == Class::Unordered || rank == node.rank {
                    return sink.packet(from, header, payload);
                }
                let has_fastbox = fastboxes.policy.has_fastbox(sender);
                if has_fastbox {
                    drain_fastbox(node, fastboxes, sender, &mut routes[rank], sink);
                }
                dequeued[rank] = dequeued[rank].wrapping_add(1);
                match class {
                    Class::Revoke => return routes[rank].release_fastbox(node),
                    Class::Filler => return,
                    Class::Ordered | Class::Unordered => {}
                }
                sink.packet(from, header, payload);
                fastboxes.policy.count_packet(sender, payload.len());
                if fastboxes.policy.is_offer_due(sender, dequeued[rank]) {
                    fastboxes.offer(routes, sender, from, dequeued[rank]);
                }
            });
            let Some(taken) = taken else { break };
            if taken.wake_producers {
                let waiters = &node.layout.receive_queue(node.rank).waiters;
                waiters.take(members.len(), |rank| node.wake_rank(rank));
            }
            if !sink.expects_more() {
                break;
            }
        }
        fastboxes.rebalance_if_due(routes);
        true
    }

    /// Asks `to` for the doorbell when its full ring has room. Arm the doorbell first, and try
    /// once more before sleeping.
    pub fn request_room(&self, to: usize) {
        self.routes[to].request_room(self.node);
    }
}

/// Delivers what `sender` put in its fastbox before the packet that heads the receive queue.
fn drain_fastbox(
    node: &Node,
    fastboxes: &mut Fastboxes<'_>,
    sender: u16,
    route: &mut Route<'_>,
    sink: &mut impl Sink,
) {
    if let Some(fastbox) = fastboxes.large.iter_mut().find(|it| it.sender == sender) {
        let may_wait = fastbox.reader.drain_before_queued(|cell_header, in_ring| {
            // SAFETY: it has just come through the fastbox of this route's peer.
            unsafe { deliver(sink, fastbox.from, route, cell_header, in_ring) }
        });
        if may_wait {
            node.wake_rank(sender.into());
        }
    } else if let Some(fastbox) = fastboxes.small.iter_mut().find(|it| it.sender == sender) {
        fastbox.is_idle = false;
        fastbox.reader.drain_before_queued(|cell_header, payload| {
            fastboxes.policy.count_packet(sender, payload.len());
            sink.packet(fastbox.from, Label::decode(cell_header).1, payload);
        });
    }
}

/// # Safety
/// The cell has just come through the large fastbox of the route's peer.
#[inline(always)]
unsafe fn deliver(
    sink: &mut impl Sink,
    from: Peer,
    route: &mut Route<'_>,
    cell_header: CellHeader,
    in_ring: &[u8],
) {
    let (label, header) = Label::decode(cell_header);
    // SAFETY: the caller vouches for it.
    let in_bounce_buffers = unsafe { route.masks.take(label) };
    sink.packet(from, header, in_bounce_buffers.unwrap_or(in_ring));
}
