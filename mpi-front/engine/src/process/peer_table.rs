//! The names and addresses of peers. Only processes of other jobs have entries: a rank of this job is
//! its own peer number, and the launcher has its address.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use muster_rte::client::Presence;
use muster_rte::settings::Settings;
use muster_transport::{Directory, Network, Peer, ProcessName, Reply, net};

use super::resolver::Resolver;
use super::{client, job, process};
use crate::{Error, ErrorClass, Result, os};

/// Where a rank puts its network's address.
pub(crate) const ADDRESS_KEY: &str = "card";
/// The same for a fabric that the job tries beside that network.
pub(crate) const FABRIC_KEY: &str = "fabric";

const NAME_BYTES: usize = 12;

static HAS_CONNECTED_PROCESSES: AtomicBool = AtomicBool::new(false);

pub(crate) struct PeerTable {
    job: u64,
    connected_processes: Mutex<ConnectedProcesses>,
}

/// The processes of other jobs. Their peer numbers follow this job's ranks.
#[derive(Default)]
struct ConnectedProcesses {
    list: Vec<ConnectedProcess>,
    places: HashMap<ProcessName, usize>,
}

struct ConnectedProcess {
    name: ProcessName,
    process_address: Option<Vec<u8>>,
    /// The live communicators that address it.
    connections: usize,
}

impl PeerTable {
    pub(crate) fn new(job: u64) -> Self {
        Self { job, connected_processes: Mutex::default() }
    }

    pub(crate) fn open_network(
        self: &Arc<Self>,
        kind: net::Kind,
        settings: &Settings,
        outside: bool,
    ) -> Result<Box<dyn Network>> {
        let config = net::Config {
            kind,
            job_size: job().size,
            name: ProcessName { job: self.job, rank: job().rank },
            host: job().host.clone(),
            loopback_only: !outside,
            interface: settings.interface.clone(),
        };
        let resolver =
            Resolver::start(if kind == net::Kind::Rdma { FABRIC_KEY } else { ADDRESS_KEY })
                .map_err(|cause| Error::other(format_args!("cannot start a thread: {cause}")))?;
        let directory = Arc::new(PeerDirectory { table: self.clone(), resolver });
        os::with_own_threads(|| net::open(config, directory)).map_err(Error::other)
    }

    fn connected_processes(&self) -> MutexGuard<'_, ConnectedProcesses> {
        self.connected_processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` for a rank of this job.
    fn with_connected_process<T>(
        &self,
        peer: Peer,
        visit: impl FnOnce(&mut ConnectedProcess) -> T,
    ) -> Option<T> {
        let place = peer.index().checked_sub(job().size as usize)?;
        Some(visit(&mut self.connected_processes().list[place]))
    }

    fn peer_named(&self, name: ProcessName) -> Peer {
        if name.job == self.job && name.rank < job().size {
            return Peer(name.rank);
        }
        HAS_CONNECTED_PROCESSES.store(true, Ordering::Relaxed);
        let ConnectedProcesses { list, places } = &mut *self.connected_processes();
        let place = *places.entry(name).or_insert_with(|| {
            list.push(ConnectedProcess { name, process_address: None, connections: 0 });
            list.len() - 1
        });
        Peer(job().size + place as u32)
    }
}

/// What a network asks about peers. It ends with the network.
struct PeerDirectory {
    table: Arc<PeerTable>,
    resolver: Resolver,
}

impl Directory for PeerDirectory {
    fn look_up(&self, peer: Peer, reply: Reply) {
        match self.table.with_connected_process(peer, |it| (it.name, it.process_address.clone())) {
            Some((name, Some(process_address))) => reply(Ok((name, process_address))),
            Some((_, None)) => reply(Err("its address is not known".into())),
            None => self.resolver.look_up(ProcessName { job: self.table.job, rank: peer.0 }, reply),
        }
    }

    fn has_left(&self, peer: Peer) -> bool {
        peer.0 < job().size
            && client().has_rank_left()
            && client().presence(peer.0, Duration::from_secs(1)) == Presence::Left
    }

    fn identify(&self, name: ProcessName) -> Peer {
        self.table.peer_named(name)
    }
}

/// The name that `peer` has in every process.
pub fn name_of(peer: Peer) -> ProcessName {
    let peer_table = &process().peer_table;
    peer_table
        .with_connected_process(peer, |it| it.name)
        .unwrap_or(ProcessName { job: peer_table.job, rank: peer.0 })
}

/// The peer called `name`. One of another job can be reached once it is [`introduce`]d.
pub fn peer_named(name: ProcessName) -> Peer {
    process().peer_table.peer_named(name)
}

/// Learns how to reach the process whose [`process_address`](crate::process_address) this is.
pub fn introduce(process_address: &[u8]) -> Result<Peer> {
    let malformed = || Error::new(ErrorClass::Port, "a peer sent a malformed address");
    let (name, process_address) = process_address.split_first_chunk().ok_or_else(malformed)?;
    let peer = peer_named(decode_name(name));
    process()
        .peer_table
        .with_connected_process(peer, |it| it.process_address = Some(process_address.into()));
    Ok(peer)
}

pub(crate) fn encode_name(name: ProcessName) -> [u8; NAME_BYTES] {
    bytemuck::cast([name.job as u32, (name.job >> 32) as u32, name.rank].map(u32::to_le))
}

pub(crate) fn decode_name(bytes: &[u8; NAME_BYTES]) -> ProcessName {
    let [low, high, rank] = bytemuck::cast::<_, [u32; 3]>(*bytes).map(u32::from_le);
    ProcessName { job: u64::from(high) << 32 | u64::from(low), rank }
}

/// Whether this process has ever been introduced to one of another job.
pub fn has_connected_processes() -> bool {
    HAS_CONNECTED_PROCESSES.load(Ordering::Relaxed)
}

pub(crate) fn describe(peer: Peer) -> String {
    let other_job = if super::node_of(peer).is_none() { " of a connected job" } else { "" };
    format!("rank {}{other_job}", name_of(peer).rank)
}

/// Whether `peer` is of another job, and some communicator addresses it.
pub(crate) fn is_connected(peer: Peer) -> bool {
    process().peer_table.with_connected_process(peer, |it| it.connections > 0).unwrap_or(false)
}

/// Counts `change` more communicators that address `peer`, if it is of another job.
pub(crate) fn count_connections(peer: Peer, change: isize) {
    process().peer_table.with_connected_process(peer, |it| {
        it.connections = it.connections.saturating_add_signed(change)
    });
}
