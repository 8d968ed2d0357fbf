//! Chooses between a fabric and TCP, where `MUSTER_TRANSPORT` leaves that open.
//!
//! If rank 0's host has an RDMA device, all ranks open both networks. They agree over TCP that all have
//! opened the fabric, greet each other over it along the job's tree, and agree that all have been heard.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use muster_rte::Client;
use muster_rte::settings::Settings;
use muster_session::clock;
use muster_transport::net::{self, Kind};
use muster_transport::{Descriptors, Header, Network, Peer, Sink};

use crate::process::peer_table::{FABRIC_KEY, PeerTable};
use crate::process::{self, client, job, node_of, tree};
use crate::{Error, Result};

/// Under which the first rank of each node says whether that has an RDMA device.
const DEVICE_KEY: &str = "rdma";

/// The packet kinds of the trial, which the protocol does not use.
const GREETING: u8 = u8::MAX;
/// Words: the round. Payload: why the fabric cannot be used, or nothing.
const VERDICT: u8 = u8::MAX - 1;

/// Connections over verbs take milliseconds, or a few seconds while a subnet manager is swamped.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_NAP: Duration = Duration::from_millis(20);

type Packet = (Peer, Header, Vec<u8>);

/// Whether this host has an active RDMA device. A fence must follow.
pub(super) fn announce_device(client: &Client, members: &[Peer]) -> bool {
    let has_device = net::rdma_devices().iter().any(|device| device.is_active);
    if members[0].0 == client.job().rank {
        client.put(DEVICE_KEY, if has_device { b"yes" } else { b"no" });
    }
    has_device
}

/// For a host with a device, in a job whose rank 0 has none. The first such host says so. Each looks
/// only as far back as the one before it.
pub(super) fn explain_unused_device(client: &Client, members: &[Peer]) {
    let job = client.job();
    if members[0].0 != job.rank {
        return;
    }
    let mut seen = hashbrown::HashSet::new();
    let firsts: Vec<_> =
        (0..job.rank).filter(|&it| seen.insert(job.node_of[it as usize])).collect();
    let has_device = |&rank: &u32| client.get(rank, DEVICE_KEY).is_ok_and(|it| it == b"yes");
    if !firsts.iter().rev().any(has_device) {
        explain(&format!(
            "the host of rank 0 has no active RDMA device, although {} has",
            job.host
        ));
    }
}

fn explain(reason: &str) {
    let cure = "MUSTER_TRANSPORT=ofi insists on libfabric, and `mpiexec --doctor` examines a host";
    _ = writeln!(std::io::stderr(), "muster: hosts use TCP, not RDMA: {reason}. {cure}.");
}

/// This rank's fabric, or why it has none.
pub(super) struct Trial(Result<Box<dyn Network>, String>);

impl Trial {
    /// A fence must follow.
    pub(super) fn open(peer_table: &Arc<PeerTable>, settings: &Settings, has_device: bool) -> Self {
        let fabric = match has_device {
            true => {
                peer_table.open_network(Kind::Rdma, settings, true).map_err(|it| it.to_string())
            }
            false => Err("there is no active RDMA device".into()),
        };
        fabric.iter().for_each(|fabric| client().put(FABRIC_KEY, &fabric.process_address()));
        Self(fabric)
    }

    /// The network that all ranks use, and the packets that quicker ones have sent over it already.
    pub(super) fn choose(
        self,
        tcp: Box<dyn Network>,
        watch_launcher: fn(&Client),
    ) -> Result<(Kind, Box<dyn Network>, Vec<Packet>)> {
        let (fabric, failure) = match self.0 {
            Ok(fabric) => (Some(fabric), None),
            Err(reason) => (None, Some(reason)),
        };
        let mut both =
            Networks { tcp, fabric, failure, arrivals: Arrivals::default(), watch_launcher };
        let mut objection = both.agree(0)?;
        if objection.is_empty() {
            both.greet()?;
            objection = both.agree(1)?;
        }
        while both.tcp.has_unsent() {
            both.poll()?;
        }
        let Networks { mut tcp, fabric, arrivals: Arrivals(mut packets), .. } = both;
        packets.retain(|(_, header, _)| header.kind < VERDICT);
        if let Some(fabric) = fabric.filter(|_| objection.is_empty()) {
            tcp.close();
            return Ok((Kind::Rdma, fabric, packets));
        }
        if job().rank == 0 {
            explain(&objection);
        }
        Ok((Kind::Tcp, tcp, packets))
    }
}

struct Networks {
    tcp: Box<dyn Network>,
    fabric: Option<Box<dyn Network>>,
    /// Why this rank cannot use the fabric.
    failure: Option<String>,
    arrivals: Arrivals,
    watch_launcher: fn(&Client),
}

fn neighbours() -> (Option<Peer>, impl Iterator<Item = Peer> + Clone) {
    (tree::parent(job().rank).map(Peer), tree::children(job().rank, job().size).map(Peer))
}

impl Networks {
    /// The same objection on all ranks, which is empty if no rank has one.
    fn agree(&mut self, round: u32) -> Result<String> {
        let (header, (parent, children)) =
            (Header { kind: VERDICT, words: [round, 0, 0] }, neighbours());
        let own = self.failure.as_ref().map(|reason| format!("on {}, {reason}", job().host));
        let mut objection = own.unwrap_or_default().into_bytes();
        for child in children.clone() {
            let theirs = self.receive(child, header)?;
            if objection.is_empty() {
                objection = theirs;
            }
        }
        if let Some(parent) = parent {
            self.send(parent, header, &objection)?;
            objection = self.receive(parent, header)?;
        }
        children.into_iter().try_for_each(|child| self.send(child, header, &objection))?;
        Ok(String::from_utf8_lossy(&objection).into_owned())
    }

    /// Sets `failure` if a neighbour on another node is not heard over the fabric.
    fn greet(&mut self) -> Result<()> {
        let (header, (parent, children)) = (Header { kind: GREETING, words: [0; 3] }, neighbours());
        let is_elsewhere = |peer: &Peer| node_of(*peer) != node_of(process::me());
        let mut unheard: Vec<_> = children.chain(parent).filter(is_elsewhere).collect();
        if let Some(fabric) = &mut self.fabric {
            // A link's first packet always has room.
            unheard.iter().for_each(|&peer| _ = fabric.send(peer, header, &[].as_slice()));
        }
        let deadline = clock::now() + GREETING_TIMEOUT;
        while let Some(&Peer(rank)) = unheard.first().filter(|_| self.failure.is_none()) {
            self.poll()?;
            unheard.retain(|&peer| self.arrivals.take(peer, header).is_none());
            if !unheard.is_empty() && clock::now() > deadline {
                self.failure = Some(format!("rank {rank} does not answer over the fabric"));
            }
        }
        Ok(())
    }

    fn send(&mut self, to: Peer, header: Header, payload: &[u8]) -> Result<()> {
        while self.tcp.send(to, header, &payload).is_err() {
            self.poll()?;
        }
        Ok(())
    }

    fn receive(&mut self, from: Peer, header: Header) -> Result<Vec<u8>> {
        loop {
            match self.arrivals.take(from, header) {
                Some(payload) => return Ok(payload),
                None => self.poll()?,
            }
        }
    }

    /// One round of progress, or else a short sleep.
    fn poll(&mut self) -> Result<()> {
        let mut moved = self.tcp.poll(&mut self.arrivals).map_err(|it| Error::other(it.reason))?;
        if let Some(fabric) = self.fabric.as_mut().filter(|_| self.failure.is_none()) {
            match fabric.poll(&mut self.arrivals) {
                Ok(has_moved) => moved |= has_moved,
                Err(error) => self.failure = Some(error.reason),
            }
        }
        if !moved {
            let fabric = self.fabric.as_mut().filter(|_| self.failure.is_none());
            let mut networks = [Some(&mut self.tcp), fabric];
            let mut descriptors = Descriptors::default();
            let naps = networks
                .iter_mut()
                .flatten()
                .filter_map(|it| it.prepare_to_sleep(&mut descriptors));
            let nap = naps.fold(LONGEST_NAP, Duration::min);
            descriptors.sleep([], nap);
            (self.watch_launcher)(client());
        }
        Ok(())
    }
}

#[derive(Default)]
struct Arrivals(Vec<Packet>);

impl Arrivals {
    fn take(&mut self, from: Peer, header: Header) -> Option<Vec<u8>> {
        let place = self.0.iter().position(|packet| (packet.0, packet.1) == (from, header))?;
        Some(self.0.remove(place).2)
    }
}

impl Sink for Arrivals {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        self.0.push((from, header, payload.to_vec()));
    }
}
