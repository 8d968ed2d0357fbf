//! The sending side: how packets go to one rank of the node.

use std::mem;

use muster_shm_core::{CellHeader, Claims, FastboxWriter, SharedProducer};

use super::Node;
use super::bounce::{self, OwnershipMasks};
use super::layout::{
    ControlBlock, LARGE_CELLS, LARGE_FASTBOXES, LARGE_LINES, QUEUE_CELLS, QUEUE_LINES, SMALL_CELLS,
    SMALL_LINES, SmallRing,
};
use super::stores::Stores;
use crate::{Full, Header, Payload};

pub(super) type LargeWriter<'a> = FastboxWriter<'a, LARGE_CELLS, LARGE_LINES>;
type SmallWriter<'a> = FastboxWriter<'a, SMALL_CELLS, SMALL_LINES>;

/// A sender without a fastbox reads the receiver's leases, three cache lines, once in so many packets.
const PACKETS_PER_LEASE_CHECK: u32 = 4;

/// Senders take turns in a queue, so each would take a page fault on most of its first hundred packets.
const PACKETS_BEFORE_PREFAULT: u32 = 2 * PACKETS_PER_LEASE_CHECK;
/// The faults of one packet this long cost as much as mapping the whole queue.
const PREFAULT_BYTES: usize = 32 << 10;

/// What a packet in a receive queue is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// In order with the sender's fastbox.
    Ordered,
    /// In order only with the sender's other packets in the queue.
    Unordered,
    /// Asks for the fastbox back that its sender has granted. It is ordered.
    Revoke,
    /// Stands for the packet that its sender died writing. It is ordered.
    Filler,
}

/// The first word of a cell header in a receive queue, less the packet's kind.
pub(super) struct QueueLabel {
    pub(super) class: Class,
    pub(super) sender: u16,
}

impl QueueLabel {
    #[inline(always)]
    pub(super) fn encode(self, Header { kind, words: [a, b, c] }: Header) -> CellHeader {
        [u32::from(kind) | (self.class as u32) << 8 | u32::from(self.sender) << 16, a, b, c]
    }

    #[inline(always)]
    pub(super) fn decode([word, a, b, c]: CellHeader) -> (Self, Header) {
        let class = match (word >> 8) as u8 {
            0 => Class::Ordered,
            1 => Class::Unordered,
            2 => Class::Revoke,
            _ => Class::Filler,
        };
        (Self { class, sender: (word >> 16) as u16 }, Header { kind: word as u8, words: [a, b, c] })
    }
}

/// The fastbox that the receiver has granted to this rank. It is unmarked at first and after each
/// ordered packet in the receive queue, and then needs a marker before its next packet.
pub(super) enum Fastbox<'a> {
    None,
    Large(LargeWriter<'a>),
    LargeUnmarked(LargeWriter<'a>),
    Small { writer: SmallWriter<'a>, is_marked: bool },
}

pub(super) struct Route<'a> {
    pub(super) control_block: &'a ControlBlock,
    pub(super) fastbox: Fastbox<'a>,
    pub(super) masks: OwnershipMasks<'a>,
    stores: Stores,
    receive_queue: SharedProducer<'a, QUEUE_CELLS, QUEUE_LINES>,
    /// The ordered packets that have gone through the receive queue.
    enqueued: u32,
    to: u16,
    /// The rank has used the receive queue beside its fastbox, and so may be waiting for either.
    sends_unordered: bool,
    is_prefaulted: bool,
    /// The receive queue's, if senders may die.
    pub(super) claims: Option<&'a Claims<QUEUE_CELLS>>,
}

impl<'a> Route<'a> {
    pub(super) fn new(node: &'a Node, to: usize) -> Self {
        Self {
            control_block: node.layout.control_block(to),
            fastbox: Fastbox::None,
            masks: OwnershipMasks::default(),
            stores: Stores::default(),
            // SAFETY: receive queues have shared producers only.
            receive_queue: unsafe { SharedProducer::attach(&node.layout.receive_queue(to).ring) },
            enqueued: 0,
            to: to as u16,
            sends_unordered: false,
            is_prefaulted: false,
            claims: None,
        }
    }

    /// Fetches the next packet's cell.
    #[inline(always)]
    pub(super) fn prepare(&self) {
        if let Fastbox::Large(writer) = &self.fastbox {
            writer.prepare();
        }
    }

    #[inline(always)]
    pub(super) fn send(
        &mut self,
        node: &'a Node,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        let Fastbox::Large(writer) = &mut self.fastbox else {
            return self.send_otherwise(node, header, payload);
        };
        self.masks.send(writer, &mut self.stores, header, payload)?;
        self.wake_unfenced(node);
        Ok(())
    }

    #[inline(never)]
    fn send_otherwise(
        &mut self,
        node: &'a Node,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        match &mut self.fastbox {
            Fastbox::LargeUnmarked(_) => {
                self.mark_large()?;
                return self.send(node, header, payload);
            }
            // What is too long for it, or finds it full, overflows into the receive queue.
            Fastbox::Small { writer, is_marked } if payload.size() <= SmallRing::MAX_PAYLOAD => {
                *is_marked = *is_marked || writer.mark(self.enqueued).is_ok();
                let (cell_header, size) = (bounce::Label::in_ring(header), payload.size());
                if *is_marked && writer.send(cell_header, size, |out| payload.write_to(out)).is_ok()
                {
                    self.wake_unfenced(node);
                    return Ok(());
                }
            }
            _ => {}
        }
        self.send_queued(node, header, payload)
    }

    #[inline(never)]
    fn send_queued(
        &mut self,
        node: &'a Node,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        self.enqueue(node, Class::Ordered, header, payload)?;
        if self.enqueued.is_multiple_of(PACKETS_PER_LEASE_CHECK) {
            if self.enqueued == PACKETS_BEFORE_PREFAULT {
                self.prefault(node);
            }
            self.accept_fastbox(node);
        }
        Ok(())
    }

    #[inline]
    fn prefault(&mut self, node: &Node) {
        if !mem::replace(&mut self.is_prefaulted, true) {
            node.layout.prefault(node.layout.receive_queue_bytes(self.to.into()));
        }
    }

    /// A fence would stall each send until its cell's line had reached this core.
    #[inline(always)]
    fn wake_unfenced(&self, node: &Node) {
        if self.control_block.asleep.claim_unfenced() {
            node.ring(self.control_block);
        }
    }

    #[cold]
    fn mark_large(&mut self) -> Result<(), Full> {
        if let Fastbox::LargeUnmarked(writer) = &mut self.fastbox {
            writer.mark(self.enqueued).map_err(|_| Full)?;
        }
        self.fastbox = match mem::replace(&mut self.fastbox, Fastbox::None) {
            Fastbox::LargeUnmarked(writer) => Fastbox::Large(writer),
            other => other,
        };
        Ok(())
    }

    /// Sends through the receive queue.
    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        node: &Node,
        class: Class,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        if class == Class::Unordered && !mem::replace(&mut self.sends_unordered, true) {
            // This may be the last try before a sleep, for which only the fastbox was asked.
            self.request_room(node);
        }
        if payload.size() >= PREFAULT_BYTES {
            self.prefault(node);
        }
        let cell_header = QueueLabel { class, sender: node.rank as u16 }.encode(header);
        let (size, stores) = (payload.size(), &mut self.stores);
        match self.claims {
            None => self.receive_queue.send(
                cell_header,
                size,
                #[inline(always)]
                |out| stores.write(payload, out),
            ),
            // SAFETY: all of a node's ranks tolerate deaths, or none does.
            Some(claims) => unsafe { self.receive_queue.claim(claims, node.rank as u16, size) }
                .map(|room| {
                    room.send(
                        cell_header,
                        #[inline(always)]
                        |out| stores.write(payload, out),
                    )
                }),
        }
        .map_err(|_| Full)?;
        node.wake(self.control_block);
        if class != Class::Unordered {
            self.enqueued = self.enqueued.wrapping_add(1);
            self.unmark();
        }
        Ok(())
    }

    fn unmark(&mut self) {
        self.fastbox = match mem::replace(&mut self.fastbox, Fastbox::None) {
            Fastbox::Large(writer) => Fastbox::LargeUnmarked(writer),
            Fastbox::Small { writer, .. } => Fastbox::Small { writer, is_marked: false },
            other => other,
        };
    }

    /// Takes up a fastbox that the receiver has granted, unless this rank has one.
    fn accept_fastbox(&mut self, node: &'a Node) {
        let (layout, to, me) = (&node.layout, usize::from(self.to), node.rank as u16);
        if !matches!(self.fastbox, Fastbox::None) || to == node.rank {
            return;
        }
        let leases = &layout.receive_queue(to).leases[..layout.fastboxes()];
        let Some(index) = leases.iter().position(|lease| lease.is_held_by(me)) else { return };
        // SAFETY: the lease is the fastbox's own. This is the rank's only route to `to`, and has no
        // writer. A receiver grants a large fastbox only when none of its bounce buffers is in use.
        self.fastbox = unsafe {
            if index < LARGE_FASTBOXES {
                let fastbox = layout.large_fastbox(to, index);
                LargeWriter::accept(&fastbox.ring, &leases[index], me).map(|writer| {
                    self.masks.open_outgoing(&fastbox.bounce_buffers);
                    Fastbox::LargeUnmarked(writer)
                })
            } else {
                SmallWriter::accept(layout.small_fastbox(to, index), &leases[index], me)
                    .map(|writer| Fastbox::Small { writer, is_marked: false })
            }
        }
        .unwrap_or(Fastbox::None);
    }

    /// Answers a [`Class::Revoke`]. That was ordered, so every reply that the peer wrote in this
    /// fastbox's bounce buffers has been read.
    #[cold]
    pub(super) fn release_fastbox(&mut self, node: &'a Node) {
        // This rank may not have noticed the grant yet.
        self.accept_fastbox(node);
        self.masks.close_outgoing();
        match mem::replace(&mut self.fastbox, Fastbox::None) {
            Fastbox::Large(writer) | Fastbox::LargeUnmarked(writer) => writer.release(),
            Fastbox::Small { writer, .. } => writer.release(),
            Fastbox::None => {}
        }
    }

    pub(super) fn request_room(&self, node: &Node) {
        if let Fastbox::Large(writer) | Fastbox::LargeUnmarked(writer) = &self.fastbox {
            writer.request_wake();
            if !self.sends_unordered {
                return;
            }
        }
        node.layout.receive_queue(self.to.into()).waiters.insert(node.rank);
        self.receive_queue.request_wake();
    }
}
