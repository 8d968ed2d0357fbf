//! Joins the job.

use std::fmt::Display;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_rte::settings::{self, Settings, Transport};
use muster_rte::{Client, Event, cpus, logging};
use muster_session::{Segment, SegmentServer};
use muster_transport::net::Kind;
use muster_transport::shm::{Endpoint, Node, SingleCopy};
use muster_transport::{Peer, Sink};

use super::fabric::{self, Trial};
use super::{ALONE, FINALIZE, WORLD};
use crate::deadlock::{self, Detector};
use crate::process::peer_table::{ADDRESS_KEY, PeerTable};
use crate::process::{self, ATTACHED, CLIENT, PROCESS, Process, departures, process};
use crate::progress::{Engine, Helper, HomeCpu, LOCK, Transports};
use crate::protocol::Protocol;
use crate::{
    Comm, Context, Error, Group, Result, os, recovery, stacks, thread_sanitizer, valgrind,
};

const JOB_KEY: &str = "job";
const SEGMENT_KEY: &str = "segment";
const NO_SHARED_MEMORY: &str = "cannot set up shared memory";

pub(super) enum Phase {
    Fresh,
    Running(Helper),
    Stopped,
    Failed(Error),
}

pub(super) fn phase() -> MutexGuard<'static, Phase> {
    static PHASE: Mutex<Phase> = Mutex::new(Phase::Fresh);
    PHASE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Joins the job, unless this process has already. All of the job's ranks must call it.
///
/// After [`stop`](super::stop), only a job that needs no network can start again.
pub fn start() -> Result<()> {
    let mut phase = phase();
    match &*phase {
        Phase::Running(_) => return process::client().set_idle(false).map_err(Error::other),
        Phase::Failed(error) => return Err(error.clone()),
        Phase::Fresh => join().inspect_err(|error| *phase = Phase::Failed(error.clone()))?,
        Phase::Stopped if !needs_network(process::client(), process().settings) => {}
        Phase::Stopped => {
            return Err(Error::other("MPI cannot start again once its network has closed"));
        }
    }
    process::node().segment().inspect(|it| valgrind::stop_tracking(it));
    let helper = Helper::start(process().local_ranks.div_ceil(process().cores));
    *phase = Phase::Running(helper.map_err(because("cannot start a thread"))?);
    if process::is_fault_tolerant() {
        // From here on, the launcher lets the job outlive this rank.
        process::client().set_idle(false).map_err(Error::other)?;
    }
    Ok(())
}

fn join() -> Result<()> {
    LOCK.favour_this_thread();
    deadlock::favour_this_thread();
    os::fill_standard_descriptors();
    thread_sanitizer::detect();
    let attached = Client::attach().map_err(Error::other)?;
    let client = CLIENT.get_or_init(|| attached);
    ATTACHED.store(true, Ordering::Relaxed);
    let (settings, job) = (settings::load().map_err(Error::other)?, client.job());
    logging::start(settings, job.rank);
    let is_first_job = client.has_launcher() && job.parent_port.is_none();
    if settings.fault_tolerance && is_first_job && client.job_number().is_none() {
        return Err(Error::other(format_args!(
            "MUSTER_FT asks for fault tolerance, but {} cannot report deaths: start the job with \
             Muster's mpiexec --with-ft ulfm",
            job.launcher
        )));
    }

    let is_here = |peer: &Peer| job.node_of[peer.index()] == job.node_of[job.rank as usize];
    let members: Vec<Peer> = (0..job.size).map(Peer).filter(is_here).collect();
    let mut kind = if settings.transport == Transport::Ofi { Kind::Ofi } else { Kind::Tcp };
    let mut early_packets = Vec::new();
    let (node, peer_table, network) = if needs_network(client, settings) {
        let spans_nodes = members.len() < job.size as usize;
        let may_choose = settings.transport == Transport::Auto;
        let has_device = may_choose && fabric::announce_device(client, &members);
        let (number, tries_fabric) = agree_on_job(client, has_device)?;
        let peer_table = Arc::new(PeerTable::new(number));
        let mut network = peer_table.open_network(kind, settings, spans_nodes)?;
        client.put(ADDRESS_KEY, &network.process_address());
        let trial = tries_fabric.then(|| Trial::open(&peer_table, settings, has_device));
        let node = share_segment(client, settings, &members, number)?;
        match trial {
            Some(trial) => {
                (kind, network, early_packets) = trial.choose(network, watch_launcher)?
            }
            None if has_device => fabric::explain_unused_device(client, &members),
            None => {}
        }
        (node, peer_table, Some(network))
    } else {
        let node = share_segment(client, settings, &members, job_number(client)?)?;
        (node, Arc::new(PeerTable::new(node.job())), None)
    };
    let single_copy = SingleCopy::new(node, &members).map_err(because(NO_SHARED_MEMORY))?;
    let (local_ranks, cores) = (members.len() as u32, count_cores(client, node) as u32);
    PROCESS.get_or_init(|| Process {
        id: std::process::id(),
        settings,
        node,
        peer_table,
        network: kind,
        local_ranks,
        cores,
        pass_on_abort: |code| LOCK.lock().iter_mut().for_each(|it| it.pass_on_abort(code)),
    });
    departures::start(process::name_of(process::me()));
    stacks::catch_crashes();

    let places = members.iter().copied().zip(0..).filter(|&(peer, _)| process::shares_memory(peer));
    let endpoint = Endpoint::new(node, members.clone()).expect("a node is set up once");
    let transports =
        Transports::new(endpoint, single_copy, settings.prefer_single_copy, places, network);
    let detector = Box::new(Detector::new(job.rank, job.size, settings.deadlock));
    let home_cpu = HomeCpu::new(node.place(), members.len(), &cpus::allowed());
    let mut protocol = Protocol::new(job.size, settings.eager_credit);
    protocol.inbox.reader = Some(recovery::task);
    early_packets
        .iter()
        .for_each(|(from, header, payload)| protocol.packet(*from, *header, payload));
    *LOCK.lock() = Some(Engine::new(protocol, transports, detector, home_cpu));

    let fixed = |group, context, name| {
        let comm = Comm::fixed(group, context);
        comm.set_name(name);
        comm
    };
    WORLD.get_or_init(|| fixed(Group::of_job(job.size), Context::WORLD, "MPI_COMM_WORLD"));
    ALONE.get_or_init(|| {
        fixed(Group::from_peers(vec![process::me()]), Context::ALONE, "MPI_COMM_SELF")
    });
    if process::is_fault_tolerant() {
        FINALIZE.get_or_init(|| Comm::fixed(Group::of_job(job.size), Context::FINALIZE));
    }
    log::info!("launcher: {}", job.launcher);
    log::info!("transport: {}", process::transport_summary());
    log::debug!("{local_ranks} ranks share {cores} cores on {}", job.host);
    Ok(())
}

fn needs_network(client: &Client, settings: &Settings) -> bool {
    let job = client.job();
    job.size > 1
        && (settings.transport != Transport::Auto || job.node_of.iter().any(|&node| node != 0))
}

/// The job's number, and whether rank 0 `has_device`. A network needs both before it can make its
/// address, which takes a fence of its own.
fn agree_on_job(client: &Client, has_device: bool) -> Result<(u64, bool)> {
    if client.job().rank == 0 {
        let mut facts = job_number(client)?.to_le_bytes().to_vec();
        facts.extend(has_device.then_some(1));
        client.put(JOB_KEY, &facts);
    }
    client.fence().map_err(Error::other)?;
    let facts = client.get(0, JOB_KEY).map_err(Error::other)?;
    let malformed = || Error::other("rank 0 sent a malformed job number");
    let (&number, rest) = facts.split_first_chunk().ok_or_else(malformed)?;
    Ok((u64::from_le_bytes(number), !rest.is_empty()))
}

/// Fences with the whole job, and shares the first member's segment with the others.
fn share_segment(
    client: &Client,
    settings: &Settings,
    members: &[Peer],
    job: u64,
) -> Result<&'static Node> {
    let place = members.partition_point(|peer| peer.0 < client.job().rank);
    let node = if place == 0 {
        let node = Node::create(members.len(), job, settings.shm_dir.as_deref())
            .map_err(because(NO_SHARED_MEMORY))?;
        let server = node
            .segment()
            .map(|_| SegmentServer::new())
            .transpose()
            .map_err(because(NO_SHARED_MEMORY))?;
        server.iter().for_each(|server| client.put(SEGMENT_KEY, server.address()));
        client.fence().map_err(Error::other)?;
        if let Some((server, segment)) = server.zip(node.segment()) {
            server
                .serve_while(segment, members.len() - 1, || {
                    watch_launcher(client);
                    true
                })
                .map_err(because(NO_SHARED_MEMORY))?;
        }
        node
    } else {
        client.fence().map_err(Error::other)?;
        let address = client.get(members[0].0, SEGMENT_KEY).map_err(Error::other)?;
        let segment = Segment::fetch(&address, Duration::MAX).map_err(because(NO_SHARED_MEMORY))?;
        Node::join(segment, members.len(), place).map_err(because(NO_SHARED_MEMORY))?
    };
    // An abort may need the node at any moment until the process ends.
    Ok(Box::leak(Box::new(node)))
}

/// Waits until all of the node's ranks have said which cores they may use.
fn count_cores(client: &Client, node: &Node) -> usize {
    node.check_in(&cpus::allowed(), cpus::usable());
    loop {
        node.arm_doorbell();
        if let Some(cores) = node.cores() {
            node.disarm_doorbell();
            return cores;
        }
        muster_transport::Descriptors::default()
            .sleep([Some(node.doorbell().as_raw_fd())], Duration::from_millis(20));
        watch_launcher(client);
    }
}

/// Ranks wait for each other without a deadline, because one may be stopped. If it has died, the
/// launcher ends the job.
fn watch_launcher(client: &Client) {
    match client.poll_event() {
        Some(Event::LauncherLost) => process::lose_launcher(),
        Some(Event::ReportState) => client.report_state("waits for its node's ranks to start MPI"),
        None => {}
    }
}

/// A random one, unless the launcher will name the dead by its own.
fn job_number(client: &Client) -> Result<u64> {
    client
        .job_number()
        .map_or_else(getrandom::u64, Ok)
        .map_err(because("cannot get random numbers"))
}

fn because<E: Display>(what: &str) -> impl Fn(E) -> Error {
    move |cause| Error::other(format_args!("{what}: {cause}"))
}
