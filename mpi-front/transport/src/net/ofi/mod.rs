//! Packets over libfabric: each is one message between registered buffers. `transfers` has RDMA.

mod abi;
mod endpoint;
mod hello;
mod library;
mod link;
mod liveness;
mod object;
mod offers;
mod open;
mod regions;
mod slots;
#[cfg(test)]
mod tests;
mod transfers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};

use self::endpoint::{Endpoint, Refusal};
use self::hello::Hellos;
use self::link::{PeerState, ProcessAddress, Queued, Route, Secret, SequenceHeader};
use self::liveness::Liveness;
pub(super) use self::open::open_endpoint;
use self::slots::{LARGE, Slot};
use self::transfers::Transfers;
use super::frame::{self, GOODBYE, PREFIX_LEN};
use super::lookups::Lookups;
use super::{Alerts, Config, Discard, random};
use crate::{
    Descriptors, Directory, Found, Full, Header, LinkError, Network, Payload, Peer, ProcessName,
    RemoteMemory, Sink,
};

const MAX_PAYLOAD: usize = 64 << 10;
static_assertions::const_assert!(size_of::<SequenceHeader>() + PREFIX_LEN + MAX_PAYLOAD <= LARGE);

const POSTED_RECEIVES: usize = 32;
/// The buffer space that one peer may hold.
const LINK_LIMIT: usize = 512 << 10;
/// Past this total, each peer has one message at a time, so that stalled ones starve nobody.
const TOTAL_LIMIT: usize = 16 << 20;
/// Providers may never report a broken link, so linked processes exchange heartbeats (beats).
const BEAT_INTERVAL: Duration = Duration::from_secs(5);
/// A peer that is silent for this many beats is lost. Those for which either end is stopped are
/// not counted.
const SILENT_BEATS: u32 = 12;
/// From this many on, a peer is pinged. One or two are usual, as the ends do not beat in step.
const PINGED_BEATS: u32 = 3;
/// How often pings are looked for.
const PING_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Beats are quicker while the network closes, since a peer that has gone is no longer an error.
const CLOSING_BEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A send may fail just before the goodbye that explains it is read.
const FAILURE_GRACE: Duration = Duration::from_millis(200);
/// The sleep when the awaited event, such as a connection or an address, does not show on the descriptor.
const SHORT_SLEEP: Duration = Duration::from_millis(1);
/// Another thread's poll can disarm the descriptor, so no sleep is longer.
const LONG_SLEEP: Duration = Duration::from_millis(100);

pub struct Ofi {
    name: ProcessName,
    secret: Secret,
    provider: String,
    process_address: Vec<u8>,
    directory: Arc<dyn Directory>,
    lookups: Lookups,
    endpoint: Endpoint,
    peers: HashMap<ProcessName, Peer>,
    links: HashMap<Peer, PeerState>,
    /// The peers with a route whose queue is not empty.
    backlog: HashSet<Peer>,
    /// The destination of each posted send, by slot.
    posted: HashMap<usize, Peer>,
    held: usize,
    hellos: Hellos,
    transfers: Transfers,
    next_beat: Instant,
    liveness: Liveness,
    next_ping_poll: Instant,
    unposted_receives: Vec<Slot>,
    /// Each with the time at which to report it.
    failures: VecDeque<(Instant, Peer, String)>,
}

impl Ofi {
    pub fn open(config: Config, directory: Arc<dyn Directory>) -> Result<Self, String> {
        Self::start(config, directory).map_err(|cause| format!("cannot use libfabric: {cause}"))
    }

    fn start(config: Config, directory: Arc<dyn Directory>) -> Result<Self, String> {
        let mut endpoint = open_endpoint(&config)?;
        let offer = endpoint.provider();
        log::info!("libfabric: provider {offer}");
        let provider = offer.provider.clone();
        let secret = random().map_err(|error| error.to_string())?;
        let liveness = Liveness::open(&config, &directory);
        let (tcp, address) = (&liveness.process_address(), &endpoint.address()?);
        let process_address =
            ProcessAddress { secret, provider: &provider, host: &config.host, tcp, address }
                .encode();
        let receives = (0..POSTED_RECEIVES).map(|_| endpoint.take_slot(LARGE));
        let mut network = Self {
            name: config.name,
            secret,
            provider,
            process_address,
            directory,
            lookups: Lookups::new()
                .map_err(|error| format!("cannot open a descriptor: {error}"))?,
            unposted_receives: receives
                .collect::<Result<_, _>>()
                .map_err(|cause| open::explain(&offer, cause))?,
            endpoint,
            peers: HashMap::new(),
            links: HashMap::new(),
            backlog: HashSet::new(),
            posted: HashMap::new(),
            held: 0,
            hellos: Hellos::default(),
            transfers: Transfers::default(),
            next_beat: Instant::now() + BEAT_INTERVAL,
            liveness,
            next_ping_poll: Instant::now(),
            failures: VecDeque::new(),
        };
        network.post_receives()?;
        Ok(network)
    }

    fn link(&mut self, peer: Peer) -> &mut PeerState {
        self.links.entry(peer).or_insert_with(|| PeerState::new(peer))
    }

    #[cold]
    fn take_addresses(&mut self) {
        for (peer, found) in self.lookups.take() {
            self.link(peer).is_resolving = false;
            match self.route_of(peer, found) {
                Ok(route) => self.try_route(peer, route),
                Err(cause) if self.link(peer).has_packets => self.fail(peer, cause),
                // The address of another job's process may not have come yet. The next beat asks again.
                Err(_) => {
                    self.drop_queue(peer);
                    self.link(peer).sent = 0;
                }
            }
        }
    }

    fn route_of(&mut self, peer: Peer, found: Found) -> Result<Route, String> {
        let (_, theirs) = found?;
        let theirs =
            ProcessAddress::decode(&theirs).ok_or("it does not use the libfabric transport")?;
        self.link(peer).host = theirs.host.into();
        if theirs.provider != self.provider {
            return Err(format!("its provider is {}, not {}", theirs.provider, self.provider));
        }
        Ok(Route { address: self.endpoint.insert(theirs.address)?, secret: theirs.secret })
    }

    fn use_route(&mut self, peer: Peer, route: Route) {
        let link = self.links.entry(peer).or_insert_with(|| PeerState::new(peer));
        link.route = Some(route);
        for queued in &link.queue {
            SequenceHeader::set_secret(self.endpoint.slots.bytes(&queued.slot), route.secret);
        }
        self.post_sends(peer);
    }

    /// Queues a frame, and posts what the provider takes. A beat has no prefix and no payload.
    fn enqueue(&mut self, peer: Peer, prefix: &[u8], payload: &dyn Payload) -> Result<(), String> {
        let &mut PeerState { route, sent, .. } = self.link(peer);
        let secret = route.map(|route| route.secret).unwrap_or_default();
        let sequence_header = SequenceHeader::new(secret, self.name, sent);
        let len = size_of::<SequenceHeader>() + prefix.len() + payload.size();
        let slot = self.endpoint.take_slot(len)?;
        let (front, rest) =
            self.endpoint.slots.bytes(&slot)[..len].split_at_mut(size_of::<SequenceHeader>());
        front.copy_from_slice(bytemuck::bytes_of(&sequence_header));
        rest[..prefix.len()].copy_from_slice(prefix);
        payload.write_to(&mut rest[prefix.len()..]);

        let capacity = self.endpoint.slots.place(&slot).capacity;
        self.held += capacity;
        let link = self.link(peer);
        link.held += capacity;
        link.sent = link.sent.wrapping_add(1);
        link.queue.push_back(Queued { slot, len, is_goodbye: prefix == GOODBYE });
        self.resolve(peer);
        self.post_sends(peer);
        Ok(())
    }

    /// Asks for the address of `peer`, unless that is known or asked for.
    fn resolve(&mut self, peer: Peer) {
        let link = self.link(peer);
        if link.route.is_none() && !std::mem::replace(&mut link.is_resolving, true) {
            self.lookups.begin(&*self.directory, peer);
            self.take_addresses();
        }
    }

    /// True if the provider took any.
    fn post_sends(&mut self, peer: Peer) -> bool {
        let Some(link) = self.links.get_mut(&peer) else { return false };
        let Some(route) = link.route else { return false };
        let queued = link.queue.len();
        while let Some(Queued { slot, len, is_goodbye }) = link.queue.pop_front() {
            let index = slot.index();
            let (slot, failure) = match self.endpoint.send(slot, len, route.address, is_goodbye) {
                Ok(()) => {
                    self.posted.insert(index, peer);
                    continue;
                }
                Err(Refusal::Failed(slot, cause)) => (slot, Some(cause)),
                Err(Refusal::Busy(slot)) => (slot, None),
            };
            link.queue.push_front(Queued { slot, len, is_goodbye });
            let moved = link.queue.len() < queued;
            self.backlog.insert(peer);
            if let Some(cause) = failure {
                self.fail(peer, cause);
            }
            return moved;
        }
        self.backlog.remove(&peer);
        queued > 0
    }

    fn post_receives(&mut self) -> Result<(), String> {
        while let Some(slot) = self.unposted_receives.pop() {
            match self.endpoint.receive(slot) {
                Ok(()) => {}
                Err(Refusal::Busy(slot)) => {
                    self.unposted_receives.push(slot);
                    break;
                }
                Err(Refusal::Failed(_, cause)) => return Err(cause),
            }
        }
        Ok(())
    }

    fn release(&mut self, peer: Peer, slot: Slot) {
        let capacity = self.endpoint.slots.place(&slot).capacity;
        let link = self.link(peer);
        if !link.is_forgotten {
            link.held -= capacity;
            self.held -= capacity;
        }
        self.endpoint.slots.release(slot);
    }

    fn end(&mut self, peer: Peer) {
        self.link(peer).ended = true;
        self.drop_queue(peer);
    }

    fn drop_queue(&mut self, peer: Peer) {
        self.backlog.remove(&peer);
        while let Some(queued) = self.link(peer).queue.pop_front() {
            self.release(peer, queued.slot);
        }
    }

    #[cold]
    fn fail(&mut self, peer: Peer, cause: String) {
        let cause = open::explain(&self.endpoint.provider(), cause);
        let link = self.link(peer);
        if !link.ended {
            let reason = match link.host.as_str() {
                "" => format!("cannot use a libfabric link: {cause}"),
                host => format!("lost the libfabric link to host {host}: {cause}"),
            };
            self.failures.push_back((Instant::now() + FAILURE_GRACE, peer, reason));
            self.end(peer);
        }
    }

    fn deliver(&mut self, slot: &Slot, len: usize, sink: &mut dyn Sink) {
        let message = self.endpoint.slots.bytes(slot).get(..len).unwrap_or_default();
        let Some((sequence_header, frame)) = message.split_at_checked(size_of::<SequenceHeader>())
        else {
            return;
        };
        let sequence_header: SequenceHeader = bytemuck::pod_read_unaligned(sequence_header);
        if sequence_header.secret != self.secret {
            return log::debug!("libfabric: dropped a stranger's message");
        }
        let sender = sequence_header.sender();
        let peer = *self.peers.entry(sender).or_insert_with(|| self.directory.identify(sender));
        let PeerState { incoming, silent_beats, is_forgotten: false, .. } =
            self.links.entry(peer).or_insert_with(|| PeerState::new(peer))
        else {
            return;
        };
        *silent_beats = 0;
        match incoming.take(sequence_header.sequence, frame, sink) {
            Ok(()) if incoming.has_ended() => {
                self.failures.retain(|&(_, failed, _)| failed != peer);
                self.end(peer);
            }
            Ok(()) => {}
            Err(error) => self.fail(peer, error.to_string()),
        }
    }

    fn open_links(&self) -> Vec<Peer> {
        self.links.iter().filter(|(_, link)| !link.ended).map(|(&peer, _)| peer).collect()
    }

    /// Serves pings on the way.
    fn is_beat_due(&mut self, now: Instant, interval: Duration) -> bool {
        if now < self.next_ping_poll {
            return false;
        }
        self.next_ping_poll = now + PING_POLL_INTERVAL;
        self.liveness.poll();
        let is_due = self.next_beat <= now;
        if is_due {
            self.next_beat = now + interval;
        }
        is_due
    }

    /// Counts a beat against `peer`, unless it is stopped. True if it is lost.
    fn count_beat(&mut self, peer: Peer) -> bool {
        let before = self.link(peer).silent_beats;
        let more = if before + 1 < PINGED_BEATS { 1 } else { self.liveness.check(peer) };
        self.link(peer).silent_beats = before.saturating_add(more);
        self.link(peer).silent_beats > SILENT_BEATS
    }

    #[cold]
    fn beat(&mut self) {
        for peer in self.open_links() {
            if self.link(peer).silent_beats > 0 && self.directory.has_left(peer) {
                self.end(peer);
            } else if self.count_beat(peer) {
                let silence = BEAT_INTERVAL * SILENT_BEATS;
                self.fail(peer, format!("no answer in {} s", silence.as_secs()));
            } else if self.link(peer).held == 0 {
                _ = self.enqueue(peer, &[], &[].as_slice());
            }
        }
    }

    fn drive(&mut self, sink: &mut dyn Sink) -> Result<bool, String> {
        if self.lookups.is_waiting() {
            self.take_addresses();
        }
        let completions = self.endpoint.completions()?;
        let mut moved = !completions.is_empty();
        for (slot, outcome) in completions {
            if let Some(peer) = self.posted.remove(&slot.index()) {
                self.release(peer, slot);
                if let Err(cause) = outcome {
                    self.fail(peer, cause);
                }
            } else if let Some(ongoing) = self.transfers.take_posted(&slot) {
                self.end_part(slot, ongoing, outcome.err());
            } else if let Some(hello) = self.hellos.take_posted(&slot) {
                self.end_hello(slot, hello, outcome.is_ok());
            } else {
                // A failed receive names no sender. If that is a peer, its send fails too.
                self.deliver(&slot, outcome.unwrap_or(0), sink);
                self.unposted_receives.push(slot);
            }
        }
        self.post_receives()?;
        self.post_hellos();
        for peer in self.backlog.iter().copied().collect::<Vec<_>>() {
            moved |= self.post_sends(peer);
        }
        Ok(moved | self.post_all_transfers())
    }
}

impl Network for Ofi {
    fn process_address(&self) -> Vec<u8> {
        self.process_address.clone()
    }

    fn max_payload(&self) -> usize {
        MAX_PAYLOAD
    }

    fn send(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        let limit = if self.held < TOTAL_LIMIT { LINK_LIMIT } else { 1 };
        let link = self.link(to);
        if link.ended {
            return Ok(());
        }
        if link.held >= limit {
            return Err(Full);
        }
        link.has_packets = true;
        if let Err(cause) = self.enqueue(to, &frame::prefix(header, payload.size()), payload) {
            self.fail(to, cause);
        }
        Ok(())
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, LinkError> {
        let moved = self.drive(sink).map_err(|cause| LinkError {
            peer: None,
            reason: format!("libfabric failed: {cause}"),
        })?;
        let now = Instant::now();
        if self.is_beat_due(now, BEAT_INTERVAL) {
            self.beat();
        }
        match self.failures.pop_front_if(|(due, ..)| *due <= now) {
            Some((_, peer, reason)) => Err(LinkError { peer: Some(peer), reason }),
            None => Ok(moved),
        }
    }

    fn remote_memory(&mut self, _: Option<Peer>) -> Option<&mut dyn RemoteMemory> {
        if self.endpoint.limits.has_rma { Some(self) } else { None }
    }

    fn forget(&mut self, peer: Peer) {
        self.end(peer);
        self.failures.retain(|&(_, failed, _)| failed != peer);
        self.liveness.forget(peer);
        // The provider may keep the posted sends for ever, so they stop counting now.
        self.link(peer).is_forgotten = true;
        self.held -= std::mem::take(&mut self.link(peer).held);
    }

    fn alerts(&self) -> Option<Arc<Alerts>> {
        self.liveness.alerts()
    }

    fn linked_peers(&self) -> Vec<Peer> {
        self.links.keys().copied().collect()
    }

    fn has_unsent(&self) -> bool {
        self.held > 0
    }

    fn prepare_to_sleep(&mut self, descriptors: &mut Descriptors) -> Option<Duration> {
        self.endpoint.descriptor().inspect(|it| descriptors.add(it));
        Some(if !self.endpoint.may_sleep() {
            Duration::ZERO
        } else if self.backlog.is_empty()
            && !self.hellos.has_unposted()
            && !self.transfers.has_queued()
            && !self.lookups.is_waiting()
            && self.endpoint.descriptor().is_some()
        {
            LONG_SLEEP
        } else {
            SHORT_SLEEP
        })
    }

    fn close(&mut self) {
        let start = Instant::now();
        while self.drive(&mut Discard) == Ok(true) && start.elapsed() < CLOSING_BEAT_INTERVAL {}
        for peer in self.open_links() {
            _ = self.enqueue(peer, &GOODBYE, &[].as_slice());
        }
        self.next_beat = Instant::now() + CLOSING_BEAT_INTERVAL;
        while self.links.values().any(|link| !link.ended && link.held > 0) {
            if self.is_beat_due(Instant::now(), CLOSING_BEAT_INTERVAL) {
                for peer in self.open_links() {
                    if self.link(peer).held > 0
                        && (self.directory.has_left(peer) || self.count_beat(peer))
                    {
                        self.end(peer);
                    }
                }
            }
            match self.drive(&mut Discard) {
                Ok(true) => {}
                Ok(false) => std::thread::sleep(SHORT_SLEEP),
                Err(_) => break,
            }
        }
    }
}
