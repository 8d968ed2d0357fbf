//! Packets over TCP: one connection for each pair of processes that talk.

mod alerts;
mod connector;
mod exchange;
mod handshake;
mod listener;
mod outbox;
mod process_address;
mod stream;
mod sys;

use std::collections::VecDeque;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::alerts::Alerts;
use self::connector::Connector;
use self::handshake::{HostName, Verdict};
use self::listener::{Authenticated, Listener};
use self::outbox::Outbox;
pub(super) use self::process_address::ADDRESS_LEN;
use self::process_address::ProcessAddress;
use self::stream::Stream;
use self::sys::{Event, Poller, Socket, Token};
use super::lookups::Lookups;
use super::{Config, Discard, frame, interfaces, random};
use crate::{
    Descriptors, Directory, Found, Full, Header, LinkError, Network, Payload, Peer, ProcessName,
    Sink,
};

/// A host that does not answer for this long is lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
/// How often deadlines are checked.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(2);
/// How often a closing network looks for acknowledgements, for which epoll has no event.
const CLOSING_INTERVAL: Duration = Duration::from_millis(1);
/// The buffer for bytes whose destination is not known until their header is decoded.
const SCRATCH_LEN: usize = 32 << 10;
/// While the latest sender keeps sending, the other sockets are looked at once in this many polls.
const POLLS_PER_EPOLL: u64 = 8;

enum Connection {
    /// The peer's address has been asked for.
    Resolving(Box<Outbox>),
    Connecting(HostName, Box<(Connector, Outbox)>),
    Open(HostName, Box<Stream>),
    /// The peer has left, or its loss has been reported. Packets for it are dropped.
    Ended,
}

pub struct Tcp {
    name: ProcessName,
    process_address: ProcessAddress,
    directory: Arc<dyn Directory>,
    lookups: Lookups,
    alerts: Option<Arc<Alerts>>,
    poller: Poller,
    listener: Listener,
    links: hashbrown::HashMap<Peer, Connection>,
    /// The latest sender is likely the next, and reading its socket without epoll saves a system call.
    latest_sender: Option<Peer>,
    /// Every link with unsent bytes, and perhaps some that have since written them.
    backlog: hashbrown::HashSet<Peer>,
    errors: VecDeque<LinkError>,
    scratch: Box<[u8]>,
    polls: u64,
    next_retry: Option<Instant>,
    next_inspection: Instant,
}

impl Tcp {
    pub fn open(config: Config, directory: Arc<dyn Directory>) -> Result<Self, String> {
        let mut addresses = Vec::new();
        if !config.loopback_only || config.interface.is_some() {
            addresses = interfaces::offered(config.interface.as_deref())?;
        }
        addresses.retain(|address| !config.loopback_only && !address.is_loopback());
        let listen = || {
            let (poller, secret) = (Poller::new()?, random()?);
            let listener = Listener::open(&poller, config.name, secret, addresses.is_empty())?;
            let lookups = Lookups::new()?;
            poller.add(&lookups, Token::Lookups)?;
            io::Result::Ok((listener.port()?, poller, secret, listener, lookups))
        };
        let (port, poller, secret, listener, lookups) =
            listen().map_err(|error| format!("cannot listen for TCP connections: {error}"))?;
        addresses.retain(|address| address.is_ipv4() || listener.takes_ipv6);
        log::debug!("tcp: listening on port {port} of loopback and {addresses:?}");
        let host = HostName::new(config.host.as_bytes());
        let mut process_address = ProcessAddress { secret, port, alert_port: 0, host, addresses };
        let alerts = Alerts::open(config.name.job, &mut process_address, directory.clone())
            .inspect_err(|error| log::debug!("tcp: no socket for alerts: {error}"));
        Ok(Self {
            name: config.name,
            process_address,
            alerts: alerts.ok().map(Arc::new),
            directory,
            lookups,
            poller,
            listener,
            links: Default::default(),
            latest_sender: None,
            backlog: Default::default(),
            errors: VecDeque::new(),
            scratch: vec![0; SCRATCH_LEN].into(),
            polls: 0,
            next_retry: None,
            next_inspection: Instant::now() + INSPECTION_INTERVAL,
        })
    }

    #[cold]
    fn resolve(&mut self, peer: Peer) {
        self.links.insert(peer, Connection::Resolving(Box::default()));
        self.lookups.begin(&*self.directory, peer);
        self.take_addresses();
    }

    #[cold]
    fn take_addresses(&mut self) {
        for (peer, found) in self.lookups.take() {
            // The peer may have connected first.
            let Some(Connection::Resolving(outbox)) = self.links.get_mut(&peer) else { continue };
            let outbox = std::mem::take(&mut **outbox);
            if let Err(reason) = self.connect(peer, found, outbox) {
                self.fail(peer, reason);
            }
        }
    }

    fn connect(&mut self, peer: Peer, found: Found, outbox: Outbox) -> Result<(), String> {
        let (name, theirs) = found?;
        let theirs = ProcessAddress::decode(&theirs).ok_or("it does not use the TCP transport")?;
        let me = (self.name, &self.process_address);
        let connector = Connector::new(&self.poller, me, peer, (name, &theirs));
        self.links.insert(peer, Connection::Connecting(theirs.host, Box::new((connector, outbox))));
        self.advance_connect(peer);
        Ok(())
    }

    fn advance_connect(&mut self, peer: Peer) {
        let Some(Connection::Connecting(host, pending)) = self.links.get_mut(&peer) else { return };
        let (host, connector) = (*host, &mut pending.0);
        match connector.advance(Instant::now()) {
            Ok(None) => {
                self.next_retry = self.next_retry.into_iter().chain(connector.next_try()).min()
            }
            Ok(Some(socket)) => self.establish(peer, host, socket),
            Err(reason) => self.fail(peer, reason),
        }
    }

    fn admit(&mut self, authenticated: Authenticated) {
        let caller = authenticated.caller;
        let peer = self.directory.identify(caller.name);
        let verdict = match self.links.get(&peer) {
            Some(Connection::Connecting(_, pending)) if pending.0.wins_tie() => Verdict::Crossed,
            Some(Connection::Open(..)) => Verdict::Crossed,
            Some(Connection::Ended) => return,
            _ => Verdict::Welcome,
        };
        if let (Ok(socket), Verdict::Welcome) = (authenticated.answer(verdict), verdict) {
            self.establish(peer, caller.host, socket);
        }
    }

    fn establish(&mut self, peer: Peer, host: HostName, socket: Socket) {
        log::debug!("tcp: linked to peer {} on {host} at {:?}", peer.0, socket.remote());
        let outbox = self.links.get_mut(&peer).and_then(Connection::early_outbox);
        let outbox = outbox.map(std::mem::take).unwrap_or_default();
        match Stream::new(socket, peer, outbox) {
            Ok(stream) => _ = self.links.insert(peer, Connection::Open(host, Box::new(stream))),
            Err(error) => self.fail(peer, error),
        }
    }

    #[cold]
    fn fail(&mut self, peer: Peer, cause: impl Display) {
        let reason = match self.links.insert(peer, Connection::Ended) {
            Some(Connection::Connecting(host, _)) => {
                format!("cannot reach host {host} over TCP: {cause}")
            }
            Some(Connection::Open(host, _)) => format!("lost the TCP link to host {host}: {cause}"),
            _ => format!("cannot open a TCP link: {cause}"),
        };
        self.errors.push_back(LinkError { peer: Some(peer), reason });
    }

    #[inline]
    fn receive(&mut self, peer: Peer, sink: &mut dyn Sink) -> bool {
        let Some(Connection::Open(_, stream)) = self.links.get_mut(&peer) else { return false };
        match stream.receive(&mut self.scratch, sink) {
            Ok(false) => return false,
            Ok(true) if stream.has_ended() => _ = self.links.insert(peer, Connection::Ended),
            Ok(true) => self.latest_sender = Some(peer),
            Err(error) => self.fail(peer, error),
        }
        true
    }

    /// Serves every socket that is ready, and the timers.
    fn serve_ready(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let events = self.poller.ready()?;
        for &Event { token, readable, writable } in &events {
            match token {
                Token::Lookups => self.take_addresses(),
                Token::Listener => self.listener.greet(Instant::now())?,
                Token::PendingConnection(number) => {
                    if let Some(authenticated) = self.listener.hear(number) {
                        self.admit(authenticated);
                    }
                }
                Token::Connection(peer) => match self.links.get_mut(&peer) {
                    Some(Connection::Open(_, stream)) => {
                        if writable {
                            stream.flush();
                        }
                        if readable {
                            self.receive(peer, sink);
                        }
                    }
                    _ => self.advance_connect(peer),
                },
            }
        }
        let now = Instant::now();
        if self.next_timer() <= now {
            self.run_timers(now);
        }
        Ok(!events.is_empty())
    }

    fn next_timer(&self) -> Instant {
        self.next_retry.map_or(self.next_inspection, |retry| retry.min(self.next_inspection))
    }

    #[cold]
    fn run_timers(&mut self, now: Instant) {
        self.next_retry = None;
        let inspect = self.next_inspection <= now;
        if inspect {
            self.next_inspection = now + INSPECTION_INTERVAL;
            self.listener.dismiss_silent(now);
        }
        for peer in self.links.keys().copied().collect::<Vec<_>>() {
            self.advance_connect(peer);
            if inspect
                && let Some(Connection::Open(_, stream)) = self.links.get_mut(&peer)
                && let Err(error) = stream.inspect()
            {
                self.fail(peer, error);
            }
        }
    }
}

impl Connection {
    /// Where packets wait until the connection is open.
    fn early_outbox(&mut self) -> Option<&mut Outbox> {
        match self {
            Connection::Resolving(outbox) => Some(outbox),
            Connection::Connecting(_, pending) => Some(&mut pending.1),
            Connection::Open(..) | Connection::Ended => None,
        }
    }

    fn has_unsent(&self) -> bool {
        match self {
            Connection::Resolving(_) | Connection::Connecting(..) => true,
            Connection::Open(_, stream) => stream.has_unsent(),
            Connection::Ended => false,
        }
    }
}

impl Network for Tcp {
    fn process_address(&self) -> Vec<u8> {
        self.process_address.encode()
    }

    fn max_payload(&self) -> usize {
        frame::MAX_PAYLOAD
    }

    fn send(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        let Some(link) = self.links.get_mut(&to) else {
            self.resolve(to);
            return self.send(to, header, payload);
        };
        if let Connection::Open(_, stream) = link {
            stream.send(header, payload, self.polls)?;
        } else if let Some(outbox) = link.early_outbox() {
            if outbox.pending().len() >= stream::BATCH {
                return Err(Full);
            }
            outbox.push_frame(header, payload);
        }
        if link.has_unsent() {
            self.backlog.insert(to);
        }
        Ok(())
    }

    fn send_chunk(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        match self.links.get_mut(&to) {
            Some(Connection::Open(_, stream)) => stream.send_chunk(header, payload),
            _ => self.send(to, header, payload),
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, LinkError> {
        self.polls += 1;
        let mut moved = self.latest_sender.is_some_and(|peer| self.receive(peer, sink));
        if !moved || !self.backlog.is_empty() || self.polls.is_multiple_of(POLLS_PER_EPOLL) {
            moved |= self.serve_ready(sink).map_err(|error| LinkError {
                peer: None,
                reason: format!(
                    "cannot take TCP connections on host {}: {error}",
                    self.process_address.host
                ),
            })?;
            self.backlog.retain(|peer| self.links.get(peer).is_some_and(Connection::has_unsent));
        }
        self.errors.pop_front().map_or(Ok(moved), Err)
    }

    fn forget(&mut self, peer: Peer) {
        self.links.insert(peer, Connection::Ended);
        self.backlog.remove(&peer);
        self.errors.retain(|error| error.peer != Some(peer));
    }

    fn alerts(&self) -> Option<Arc<Alerts>> {
        self.alerts.clone()
    }

    fn linked_peers(&self) -> Vec<Peer> {
        let links = self.links.iter();
        links
            .filter(|(_, it)| matches!(it, Connection::Connecting(..) | Connection::Open(..)))
            .map(|(&peer, _)| peer)
            .collect()
    }

    fn has_unsent(&self) -> bool {
        !self.backlog.is_empty()
    }

    fn is_delivered(&self) -> bool {
        self.links.values().all(|link| match link {
            Connection::Open(_, stream) => stream.is_acknowledged(),
            _ => !link.has_unsent(),
        })
    }

    fn prepare_to_sleep(&mut self, descriptors: &mut Descriptors) -> Option<Duration> {
        self.poller.add_to(descriptors);
        if !self.errors.is_empty() {
            return Some(Duration::ZERO);
        }
        (self.listener.has_pending() || !self.links.is_empty())
            .then(|| self.next_timer().saturating_duration_since(Instant::now()))
    }

    fn close(&mut self) {
        loop {
            self.links.retain(|_, link| match link {
                Connection::Open(_, stream) => !stream.leave(),
                Connection::Resolving(_) | Connection::Connecting(..) => true,
                Connection::Ended => false,
            });
            if self.links.is_empty() {
                break;
            }
            self.poller.wait(CLOSING_INTERVAL);
            if self.serve_ready(&mut Discard).is_err() {
                break;
            }
        }
        self.links.clear();
        self.backlog.clear();
        self.errors.clear();
    }
}
