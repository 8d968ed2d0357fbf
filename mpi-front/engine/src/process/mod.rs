//! What this process knows of its job, and how it aborts it. Nothing here needs the engine's lock.

mod abort;
pub(crate) mod departures;
pub(crate) mod ending;
pub(crate) mod peer_table;
mod resolver;
mod survivors;
pub(crate) mod tree;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub use abort::abort;
pub(crate) use abort::{
    STEP_TIME, announce_abort, announced_abort, end_if_peer_is_lost, exit_if_aborted, is_aborting,
    lose_launcher, lose_link,
};
pub use departures::{has_signer_died, is_fault_tolerant, own_signature};
use muster_rte::settings::{Settings, Transport};
use muster_rte::{Client, Job};
use muster_transport::shm::Node;
use muster_transport::{Peer, net};
use peer_table::PeerTable;
pub(crate) use peer_table::{count_connections, decode_name, encode_name};
pub use peer_table::{has_connected_processes, introduce, name_of, peer_named};
pub(crate) use survivors::Survivors;

/// Set as soon as the launcher answers, so that the rest of the start can abort.
pub(crate) static CLIENT: OnceLock<Client> = OnceLock::new();
pub(crate) static PROCESS: OnceLock<Process> = OnceLock::new();
/// Whether the launcher still counts on this process.
pub(crate) static ATTACHED: AtomicBool = AtomicBool::new(false);

pub(crate) const NOT_STARTED: &str = "MPI has not been started";

pub(crate) struct Process {
    pub(crate) id: u32,
    pub(crate) settings: &'static Settings,
    pub(crate) node: &'static Node,
    pub(crate) peer_table: Arc<PeerTable>,
    /// The job's own network, also if it has not needed one.
    pub(crate) network: net::Kind,
    pub(crate) local_ranks: u32,
    pub(crate) cores: u32,
    /// Sends an abort, with its code, to the other nodes. It needs the engine, and may block.
    pub(crate) pass_on_abort: fn(i32),
}

pub(crate) fn process() -> &'static Process {
    PROCESS.get().expect(NOT_STARTED)
}

pub(crate) fn node() -> &'static Node {
    process().node
}

pub(crate) fn is_attached() -> bool {
    ATTACHED.load(Ordering::Relaxed)
}

/// Whether this process is a copy, made by `fork`, of the one that joined the job.
pub fn is_forked_child() -> bool {
    PROCESS.get().is_some_and(|process| process.id != std::process::id())
}

/// The link to the launcher.
pub fn client() -> &'static Client {
    CLIENT.get().expect(NOT_STARTED)
}

/// What the launcher says about the job.
pub fn job() -> &'static Job {
    client().job()
}

/// This process.
pub fn me() -> Peer {
    Peer(job().rank)
}

/// The node of a rank of this job. `None` for a process of another job.
pub fn node_of(peer: Peer) -> Option<u32> {
    job().node_of.get(peer.index()).copied()
}

/// Whether messages to `peer` go through shared memory.
pub fn shares_memory(peer: Peer) -> bool {
    peer == me() || uses_shared_memory() && node_of(peer) == node_of(me())
}

/// On one node, the only reason to ask for libfabric is to use it there.
fn uses_shared_memory() -> bool {
    match process().settings.transport {
        Transport::Auto => true,
        Transport::Tcp => false,
        Transport::Ofi => process().local_ranks < job().size,
    }
}

/// Whether this node's ranks outnumber its cores. They all get the same answer.
#[inline]
pub fn is_oversubscribed() -> bool {
    let Process { settings, local_ranks, cores, .. } = process();
    settings.oversubscribed.unwrap_or(local_ranks > cores)
}

/// The name of the algorithm that collectives run wherever they can, if the user has given one.
pub fn forced_algorithm() -> Option<&'static str> {
    process().settings.algorithm.name()
}

/// The transports through which this rank reaches the others.
pub fn transports() -> &'static str {
    let Process { settings, local_ranks, .. } = process();
    match (uses_shared_memory() && *local_ranks > 1, settings.transport == Transport::Ofi) {
        _ if job().size == 1 => "none",
        (true, _) if *local_ranks == job().size => "shared memory",
        (true, false) => "shared memory and TCP",
        (true, true) => "shared memory and libfabric",
        (false, false) => "TCP",
        (false, true) => "libfabric",
    }
}

/// Which transports this rank uses, and why.
pub fn transport_summary() -> String {
    let Process { network, node, local_ranks, .. } = process();
    let (size, memory) = (job().size, node.segment().map(|segment| segment.describe()));
    let network = if *network == net::Kind::Tcp { "tcp" } else { "ofi" };
    match memory {
        _ if size == 1 => "none, because the job has one rank".into(),
        _ if !uses_shared_memory() => format!("{network}, because MUSTER_TRANSPORT says so"),
        None => format!("{network}, because no other rank is on this node"),
        Some(memory) if *local_ranks == size => {
            format!("shared memory ({memory}), because all {size} ranks are on this node")
        }
        Some(memory) => format!(
            "shared memory ({memory}) for the {local_ranks} ranks on this node, and {network} for the rest"
        ),
    }
}
