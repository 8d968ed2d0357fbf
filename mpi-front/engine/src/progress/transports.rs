//! Picks the transport for each peer.

use std::cell::OnceCell;
use std::time::Duration;

use muster_transport::shm::{Endpoint, LINE_BYTES, SingleCopy};
use muster_transport::{Descriptors, Full, Header, Network, Payload, Peer, RemoteMemory, Sink};

use crate::process::is_fault_tolerant;
use crate::protocol::{GRANULE, Reading, Wire};

/// Up to here, asking first would cost more than an unexpected message's extra copy.
const SHARED_EAGER_LIMIT: usize = 128 << 10;
/// Where no single copy is to be had by asking, as much as a large fastbox is sure to have room for.
const TWO_COPY_EAGER_LIMIT: usize = 256 << 10;
/// Ranks that share a core are seldom ready for each other, so most such copies would be made.
const OVERSUBSCRIBED_EAGER_LIMIT: usize = 32 << 10;
/// Longer messages go in chunks, so that both sides copy at once.
const SHARED_UNCUT_LIMIT: usize = 16 << 10;
/// A rank that is receiving too has copying of its own to do meanwhile, so fewer packets are better.
const SHARED_EXCHANGE_UNCUT_LIMIT: usize = 32 << 10;
/// Every network's packets hold this much.
const NETWORK_UNCUT_LIMIT: usize = 64 << 10;
/// Up to here, sparing TCP a round trip gains a tenth or more. A network whose packets are shorter
/// sends only one of them eagerly, as it can read longer messages.
const NETWORK_EAGER_LIMIT: usize = 256 << 10;

const ELSEWHERE: u32 = u32::MAX;

pub(crate) struct Transports {
    pub(super) endpoint: Endpoint<'static>,
    single_copy: SingleCopy<'static>,
    /// Whether it is better than two copies that cannot overlap.
    prefers_single_copy: OnceCell<bool>,
    /// The lowest rank that shared memory reaches.
    first_neighbour: u32,
    /// For each rank from that to the highest, its place on this node if shared memory reaches it.
    places: Box<[u32]>,
    /// Whether shared memory reaches any rank but this one.
    pub(super) has_neighbours: bool,
    /// Ranks outnumber cores.
    pub(crate) oversubscribed: bool,
    pub(crate) network: Option<Box<dyn Network>>,
}

impl Transports {
    /// `neighbours` are the peers to reach through `endpoint`, in order, with their places.
    pub(crate) fn new(
        mut endpoint: Endpoint<'static>,
        single_copy: SingleCopy<'static>,
        prefers_single_copy: Option<bool>,
        neighbours: impl Iterator<Item = (Peer, usize)>,
        network: Option<Box<dyn Network>>,
    ) -> Self {
        let neighbours: Vec<_> = neighbours.collect();
        let first_neighbour = neighbours.first().map_or(0, |(peer, _)| peer.0);
        let index = |peer: Peer| (peer.0 - first_neighbour) as usize;
        let span = neighbours.last().map_or(0, |&(peer, _)| index(peer) + 1);
        let mut places = vec![ELSEWHERE; span].into_boxed_slice();
        neighbours.iter().for_each(|&(peer, place)| places[index(peer)] = place as u32);
        let (has_neighbours, oversubscribed) = (neighbours.len() > 1, crate::is_oversubscribed());
        if is_fault_tolerant() {
            // SAFETY: the launcher says the same to all ranks, and none has sent yet.
            unsafe { endpoint.tolerate_deaths() };
        }
        if oversubscribed {
            endpoint.withhold_small_fastboxes();
        }
        Self {
            endpoint,
            single_copy,
            prefers_single_copy: prefers_single_copy.map_or_else(OnceCell::new, OnceCell::from),
            first_neighbour,
            places,
            has_neighbours,
            oversubscribed,
            network,
        }
    }

    pub(crate) fn prefers_single_copy(&self) -> bool {
        *self.prefers_single_copy.get_or_init(SingleCopy::is_fast)
    }

    #[inline(always)]
    pub(crate) fn prepare(&self, to: Peer) {
        self.place(to).into_iter().for_each(|place| self.endpoint.prepare(place));
    }

    #[inline(always)]
    fn place(&self, peer: Peer) -> Option<usize> {
        self.places
            .get(peer.0.wrapping_sub(self.first_neighbour) as usize)
            .filter(|&&place| place != ELSEWHERE)
            .map(|&place| place as usize)
    }

    /// Whether the network holds packets that only a poll will write.
    #[inline(always)]
    pub(crate) fn has_unsent(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.has_unsent())
    }

    /// Asks for a wake-up when `to` has room. A network's descriptor always tells.
    pub(super) fn request_room(&self, to: Peer) {
        if let Some(place) = self.place(to) {
            self.endpoint.request_room(place);
        }
    }

    /// Has the helper thread of `peer` make progress now, unless its application does.
    pub(super) fn alert(&self, peer: Peer) {
        match self.place(peer) {
            Some(place) => crate::process::node().alert(place),
            None => {
                let alerts = self.network.as_ref().and_then(|network| network.alerts());
                alerts.inspect(|alerts| alerts.send(peer));
            }
        }
    }

    pub(crate) fn is_neighbour(&self, peer: Peer) -> bool {
        self.place(peer).is_some()
    }

    /// # Safety
    /// If `peer` is on this node, it has ended.
    pub(super) unsafe fn forget(&mut self, peer: Peer, sink: &mut impl Sink) {
        match self.place(peer) {
            // SAFETY: the caller vouches for it.
            Some(place) => unsafe { self.endpoint.forget(place, sink) },
            None => self.network.iter_mut().for_each(|network| network.forget(peer)),
        }
    }

    /// What to watch during a sleep, and how long the network allows it to last.
    pub(super) fn prepare_to_sleep(&mut self) -> (Descriptors, Duration) {
        let mut descriptors = Descriptors::default();
        let limit = self.network.as_mut().and_then(|it| it.prepare_to_sleep(&mut descriptors));
        (descriptors, limit.unwrap_or(Duration::MAX))
    }

    #[inline(never)]
    fn send_over_network(
        &mut self,
        to: Peer,
        header: Header,
        payload: &dyn Payload,
    ) -> Result<(), Full> {
        match &mut self.network {
            Some(network) => network.send(to, header, payload),
            None => crate::abort(1, "a message is for a process that can no longer be reached"),
        }
    }
}

impl Wire for Transports {
    #[inline(always)]
    fn send(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        match self.place(to) {
            Some(place) => self.endpoint.send(place, header, payload),
            None => self.send_over_network(to, header, payload),
        }
    }

    #[inline(always)]
    fn send_chunk(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        match (self.place(to), &mut self.network) {
            (None, Some(network)) => network.send_chunk(to, header, payload),
            _ => self.send(to, header, payload),
        }
    }

    fn send_data(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        match self.place(to) {
            // With several ranks to a core, all their fastboxes together would not stay in the cache.
            Some(place) if self.oversubscribed => {
                self.endpoint.send_to_receive_queue(place, header, payload)
            }
            _ => self.send_chunk(to, header, payload),
        }
    }

    #[inline(always)]
    fn is_eager(&self, to: Peer, bytes: u64) -> bool {
        let limit = match self.place(to) {
            Some(_) if self.oversubscribed => OVERSUBSCRIBED_EAGER_LIMIT,
            Some(_) if bytes <= SHARED_EAGER_LIMIT as u64 => return true,
            Some(_) => return bytes <= TWO_COPY_EAGER_LIMIT as u64 && !self.prefers_single_copy(),
            None => self
                .network
                .as_ref()
                .map_or(0, |it| it.max_payload())
                .clamp(NETWORK_UNCUT_LIMIT, NETWORK_EAGER_LIMIT),
        };
        bytes <= limit as u64
    }

    #[inline(always)]
    fn uncut_limit(&self, to: Peer) -> usize {
        if self.place(to).is_some() { SHARED_UNCUT_LIMIT } else { NETWORK_UNCUT_LIMIT }
    }

    #[inline(always)]
    fn exchange_uncut_limit(&self, to: Peer) -> usize {
        if self.place(to).is_some() { SHARED_EXCHANGE_UNCUT_LIMIT } else { NETWORK_UNCUT_LIMIT }
    }

    fn chunk_size(&self, to: Peer, bytes: u64, source: Option<usize>) -> usize {
        match &self.network {
            Some(network) if self.place(to).is_none() => network.max_payload(),
            _ => source
                .and_then(rest_of_line)
                .unwrap_or_else(|| shared_chunk(bytes, self.oversubscribed)),
        }
    }

    fn should_receive_first(&self, peer: Peer, bytes: u64, has_inflows: bool) -> bool {
        match self.place(peer) {
            // The next chunk then goes in the bounce buffers that were just read, and not in the ring's
            // pool. Between chiplets that saves a sixth of an exchange of 256 KiB. A message that fits
            // in the bounce buffers anyway is faster in one go.
            Some(place) => {
                bytes > Endpoint::BOUNCE_BYTES as u64 && self.endpoint.has_arrival_from(place)
            }
            // What has arrived would otherwise leave the cache while megabytes are written.
            None => has_inflows && bytes > NETWORK_EAGER_LIMIT as u64,
        }
    }

    fn remote_memory(&mut self, peer: Peer) -> Option<&mut dyn RemoteMemory> {
        match self.place(peer) {
            Some(_) => Some(&mut self.single_copy),
            // A transfer cannot be called back, so a lost host that returns could write to a buffer that
            // its program has long been using for something else.
            None if is_fault_tolerant() => None,
            None => self.network.as_mut()?.remote_memory(Some(peer)),
        }
    }

    fn reading(&self, from: Peer) -> Reading {
        match self.place(from) {
            Some(_) if !self.single_copy.may_reach(from) => Reading::Never,
            Some(_) if !self.prefers_single_copy() => Reading::WhenStalled,
            // Two copies cannot overlap then, and an alltoall of 128 KiB takes half as long again.
            Some(_) if self.oversubscribed => Reading::AtOnceOrWhenStalled,
            Some(_) => Reading::InExchangesOrWhenStalled,
            None => Reading::AtOnce,
        }
    }
}

/// Short first chunks make the others begin cache lines, as they do in shared memory. Then
/// `rep movsb` is an eighth faster. Each fits a cell, or it would break up a run of bounce buffers.
fn rest_of_line(source: usize) -> Option<usize> {
    let rest = source.wrapping_neg() % LINE_BYTES;
    (rest > 0 && rest.is_multiple_of(GRANULE)).then_some(rest.min(2 * GRANULE))
}

/// The receiver waits for the first chunk, and each chunk costs a hand-over. Their sum is least
/// at about the geometric mean of the message and four kibibytes. On an oversubscribed node
/// chunks go through the receive queue, where each costs two fences more.
fn shared_chunk(bytes: u64, oversubscribed: bool) -> usize {
    let most = if oversubscribed { 64 << 10 } else { 32 << 10 };
    (64 << (bytes.max(1).ilog2().div_ceil(2))).clamp(8u64 << 10, most) as usize
}
