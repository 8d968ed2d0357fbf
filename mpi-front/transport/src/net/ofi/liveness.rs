//! Tells a peer that is stopped from one that is lost, which a fabric cannot: both are silent.
//!
//! A silent peer is pinged over TCP. If its kernel takes the ping and the process does not answer,
//! it is stopped. If it answers, or TCP fails too, the fabric's silence counts.

use std::sync::Arc;

use hashbrown::HashMap;

use super::link::ProcessAddress;
use crate::net::tcp::Tcp;
use crate::net::{Alerts, Config};
use crate::{Directory, Header, Network, Peer, ProcessName, Reply, Sink};

const PING: Header = Header { kind: 0, words: [0; 3] };
const PONG: Header = Header { kind: 1, words: [0; 3] };

/// Finds the TCP address within a peer's address.
struct TcpProcessAddresses(Arc<dyn Directory>);

impl Directory for TcpProcessAddresses {
    fn look_up(&self, peer: Peer, reply: Reply) {
        let tcp_part = |(name, whole): (ProcessName, Vec<u8>)| {
            Ok((
                name,
                ProcessAddress::decode(&whole).ok_or("it does not use libfabric")?.tcp.into(),
            ))
        };
        self.0.look_up(peer, Box::new(move |found| reply(found.and_then(tcp_part))));
    }

    fn identify(&self, name: ProcessName) -> Peer {
        self.0.identify(name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ping {
    /// For so many checks.
    Unanswered(u32),
    /// After so many checks, which have yet to be counted.
    Failed(u32),
}

#[derive(Default)]
struct Arrivals(Vec<(Peer, Header)>);

impl Sink for Arrivals {
    fn packet(&mut self, from: Peer, header: Header, _: &[u8]) {
        self.0.push((from, header));
    }
}

pub struct Liveness {
    /// Absent on a host where TCP cannot be had. All silence counts there.
    tcp: Option<Tcp>,
    pings: HashMap<Peer, Ping>,
}

impl Liveness {
    pub fn open(config: &Config, directory: &Arc<dyn Directory>) -> Self {
        let open = |config| Tcp::open(config, Arc::new(TcpProcessAddresses(directory.clone())));
        // The interface may be a device that has no IP address.
        let tcp =
            open(config.clone()).or_else(|_| open(Config { interface: None, ..config.clone() }));
        let tcp = tcp.inspect_err(|cause| log::info!("a stopped rank will pass for lost: {cause}"));
        Self { tcp: tcp.ok(), pings: HashMap::new() }
    }

    pub fn process_address(&self) -> Vec<u8> {
        self.tcp.as_ref().map(Tcp::process_address).unwrap_or_default()
    }

    pub fn alerts(&self) -> Option<Arc<Alerts>> {
        self.tcp.as_ref()?.alerts()
    }

    pub fn forget(&mut self, peer: Peer) {
        self.tcp.iter_mut().for_each(|tcp| tcp.forget(peer));
    }

    /// Answers pings, and takes answers.
    pub fn poll(&mut self) {
        let Some(tcp) = &mut self.tcp else { return };
        let mut arrivals = Arrivals::default();
        if let Some(peer) = tcp.poll(&mut arrivals).err().and_then(|error| error.peer) {
            let ping = self.pings.entry(peer).or_insert(Ping::Failed(0));
            if let Ping::Unanswered(checks) = *ping {
                *ping = Ping::Failed(checks);
            }
        }
        for (peer, header) in arrivals.0 {
            if header == PING {
                _ = tcp.send(peer, PONG, &[].as_slice());
            } else if let Some(Ping::Unanswered(_)) = self.pings.get(&peer) {
                self.pings.remove(&peer);
            }
        }
    }

    /// Checks on a peer that is still silent. Gives the number of checks that now count against
    /// it: none while it is stopped, and all of those if it turns out to be lost.
    pub fn check(&mut self, peer: Peer) -> u32 {
        match self.pings.get_mut(&peer) {
            Some(Ping::Unanswered(checks)) => {
                *checks = checks.saturating_add(1);
                0
            }
            Some(Ping::Failed(checks)) => std::mem::take(checks).saturating_add(1),
            None => {
                if self.tcp.as_mut().is_some_and(|tcp| tcp.send(peer, PING, &[].as_slice()).is_ok())
                {
                    self.pings.insert(peer, Ping::Unanswered(0));
                }
                1
            }
        }
    }
}
