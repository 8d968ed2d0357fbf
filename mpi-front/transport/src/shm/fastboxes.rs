//! A rank's own fastboxes: it grants, revokes and reclaims them as the [`Policy`] decides.

use muster_shm_core::{FastboxReader, LINE_BYTES};

use super::Node;
use super::layout::{
    LARGE_CELLS, LARGE_FASTBOXES, LARGE_LINES, SMALL_CELLS, SMALL_FASTBOXES, SMALL_LINES,
};
use super::policy::Policy;
use super::route::{Class, Route};
use crate::{Header, Peer};

/// A small fastbox that stays empty for this many polls is revoked. By then, polling it has
/// taken tens of microseconds, which is more than waking its sender and granting it again.
const IDLE_POLLS: u32 = 1 << 16;
/// How often to look whether revoked fastboxes have been released.
const RECLAIM_POLLS: u32 = 1 << 8;

/// A fastbox that is leased to a sender.
pub(super) struct Granted<'a, const CELLS: usize, const LINES: usize> {
    pub(super) reader: FastboxReader<'a, CELLS, LINES>,
    pub(super) from: Peer,
    /// The local rank of `from`.
    pub(super) sender: u16,
    /// No packet has come since the last check. Kept up for small fastboxes only.
    pub(super) is_idle: bool,
}

pub(super) struct Fastboxes<'a> {
    node: &'a Node,
    pub(super) large: heapless::Vec<Granted<'a, LARGE_CELLS, LARGE_LINES>, LARGE_FASTBOXES>,
    pub(super) small: heapless::Vec<Granted<'a, SMALL_CELLS, SMALL_LINES>, SMALL_FASTBOXES>,
    pub(super) policy: Policy,
    polls: u32,
}

impl<'a> Fastboxes<'a> {
    pub(super) fn new(node: &'a Node) -> Self {
        let policy = Policy::new(node.layout.ranks(), node.layout.fastboxes());
        Self { node, large: heapless::Vec::new(), small: heapless::Vec::new(), policy, polls: 0 }
    }

    /// Grants `sender` a fastbox, if it has none and one is free.
    #[cold]
    pub(super) fn offer(
        &mut self,
        routes: &mut [Route<'a>],
        sender: u16,
        from: Peer,
        dequeued: u32,
    ) {
        self.reclaim(routes);
        if self.policy.has_fastbox(sender) {
            return;
        }
        let (layout, me) = (&self.node.layout, self.node.rank);
        // The receiver reserves the pages, which puts them on its NUMA node.
        let reserve = |index| {
            layout.segment().is_some_and(|it| it.reserve(layout.fastbox_bytes(me, index)).is_ok())
        };
        let Some(index) = self.policy.assign(sender, reserve) else { return };
        let lease = &layout.receive_queue(me).leases[index];
        let is_listed = if index < LARGE_FASTBOXES {
            let fastbox = layout.large_fastbox(me, index);
            routes[usize::from(sender)].masks.open_incoming(&fastbox.bounce_buffers);
            // SAFETY: the lease is the fastbox's own, and `reclaim` has dropped its last reader.
            let reader = unsafe { FastboxReader::grant(&fastbox.ring, lease, sender, dequeued) };
            self.large.push(Granted { reader, from, sender, is_idle: false }).is_ok()
        } else {
            let ring = layout.small_fastbox(me, index);
            // SAFETY: as above.
            let reader = unsafe { FastboxReader::grant(ring, lease, sender, dequeued) };
            self.small.push(Granted { reader, from, sender, is_idle: false }).is_ok()
        };
        debug_assert!(is_listed, "each list has room for all fastboxes of its size");
    }

    /// Follows each poll of the small fastboxes.
    #[inline(always)]
    pub(super) fn after_poll(&mut self, routes: &mut [Route<'a>]) {
        self.polls = self.polls.wrapping_add(1);
        if self.polls.is_multiple_of(RECLAIM_POLLS) {
            self.reclaim(routes);
            if self.polls.is_multiple_of(IDLE_POLLS) {
                self.revoke_idle(routes);
            }
        }
        self.rebalance_if_due(routes);
    }

    #[inline(always)]
    pub(super) fn rebalance_if_due(&mut self, routes: &mut [Route<'a>]) {
        if self.policy.is_epoch_over() {
            self.rebalance(routes);
        }
    }

    #[cold]
    fn rebalance(&mut self, routes: &mut [Route<'a>]) {
        self.reclaim(routes);
        for Granted { reader, sender, .. } in &mut self.large {
            let in_ring = u64::from(reader.take_line_count()) * LINE_BYTES as u64;
            let bounced = routes[usize::from(*sender)].masks.take_byte_count();
            self.policy.count_bytes(*sender, in_ring + bounced);
        }
        self.policy.end_epoch().into_iter().for_each(|sender| self.revoke(routes, sender));
    }

    #[cold]
    fn revoke_idle(&mut self, routes: &mut [Route<'a>]) {
        for index in 0..self.small.len() {
            if std::mem::replace(&mut self.small[index].is_idle, true) {
                self.revoke(routes, self.small[index].sender);
            }
        }
    }

    /// Asks `sender` to release its fastbox. If its receive queue is full, a later check asks again.
    fn revoke(&mut self, routes: &mut [Route<'a>], sender: u16) {
        let (route, header) = (&mut routes[usize::from(sender)], Header { kind: 0, words: [0; 3] });
        if !self.policy.is_revoked(sender)
            && route.enqueue(self.node, Class::Revoke, header, &&[0u8; 0][..]).is_ok()
        {
            route.masks.stop_replying();
            self.policy.note_revoked(sender);
        }
    }

    /// Takes back the fastbox of `sender`, if it has one.
    ///
    /// # Safety
    /// It has died.
    pub(super) unsafe fn evict(&mut self, routes: &mut [Route<'a>], sender: u16) {
        // SAFETY: the caller vouches for it.
        unsafe {
            self.large.iter_mut().filter(|it| it.sender == sender).for_each(|it| it.reader.evict());
            self.small.iter_mut().filter(|it| it.sender == sender).for_each(|it| it.reader.evict());
        }
        self.policy.note_revoked(sender);
        self.reclaim(routes);
    }

    /// Frees the revoked fastboxes that have been released and read to their end.
    #[cold]
    fn reclaim(&mut self, routes: &mut [Route<'a>]) {
        let mut free = |sender: u16, is_released: &dyn Fn() -> bool| {
            let is_free = self.policy.is_revoked(sender) && is_released();
            if is_free {
                self.policy.note_released(sender);
                routes[usize::from(sender)].masks.close_incoming();
            }
            is_free
        };
        self.large.retain(|it| !free(it.sender, &|| it.reader.is_released()));
        self.small.retain(|it| !free(it.sender, &|| it.reader.is_released()));
    }
}
