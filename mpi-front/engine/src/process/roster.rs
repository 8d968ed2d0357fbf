//! Who is who beyond this node: the job's other ranks, and the processes of other jobs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hashbrown::HashMap;
use muster_rte::client::Presence;
use muster_rte::settings::{Settings, Transport};
use muster_transport::{Directory, Network, Peer, ProcessName, net};

use super::{client, job, process};
use crate::progress::{engine, os};
use crate::{Error, ErrorClass, Group, Result};

/// Where a rank puts its network's card.
pub(super) const CARD_KEY: &str = "card";

const NAME_BYTES: usize = 12;

static HAS_MET_OUTSIDERS: AtomicBool = AtomicBool::new(false);

pub(super) struct Roster {
    job: u64,
    outsiders: Mutex<Outsiders>,
}

/// The processes of other jobs. Their peer numbers follow this job's ranks.
#[derive(Default)]
struct Outsiders {
    list: Vec<Outsider>,
    places: HashMap<ProcessName, usize>,
}

struct Outsider {
    name: ProcessName,
    card: Option<Vec<u8>>,
    /// The live communicators that address it.
    ties: usize,
}

impl Roster {
    pub(super) fn new(job: u64) -> Self {
        Self { job, outsiders: Mutex::default() }
    }

    pub(super) fn job(&self) -> u64 {
        self.job
    }

    pub(super) fn open_network(
        self: &Arc<Self>,
        settings: &Settings,
        outside: bool,
    ) -> Result<Box<dyn Network>> {
        let config = net::Config {
            kind: if settings.transport == Transport::Ofi {
                net::Kind::Ofi
            } else {
                net::Kind::Tcp
            },
            name: ProcessName { job: self.job, rank: job().rank },
            host: job().host.clone(),
            loopback_only: !outside,
            interface: settings.interface.clone(),
        };
        os::with_own_threads(|| net::open(config, self.clone())).map_err(Error::other)
    }

    fn outsiders(&self) -> MutexGuard<'_, Outsiders> {
        self.outsiders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` for a rank of this job.
    fn with_outsider<T>(&self, peer: Peer, visit: impl FnOnce(&mut Outsider) -> T) -> Option<T> {
        let place = peer.index().checked_sub(job().size as usize)?;
        Some(visit(&mut self.outsiders().list[place]))
    }
}

impl Directory for Roster {
    fn look_up(&self, peer: Peer) -> Result<(ProcessName, Vec<u8>), String> {
        match self.with_outsider(peer, |outsider| (outsider.name, outsider.card.clone())) {
            Some((name, card)) => Ok((name, card.ok_or("its address is not known")?)),
            None => {
                let card = client().get(peer.0, CARD_KEY).map_err(|error| error.to_string())?;
                Ok((ProcessName { job: self.job, rank: peer.0 }, card))
            }
        }
    }

    fn has_left(&self, peer: Peer) -> bool {
        peer.0 < job().size
            && client().has_rank_left()
            && client().presence(peer.0, Duration::from_secs(1)) == Presence::Left
    }

    fn identify(&self, name: ProcessName) -> Peer {
        if name.job == self.job && name.rank < job().size {
            return Peer(name.rank);
        }
        HAS_MET_OUTSIDERS.store(true, Ordering::Relaxed);
        let Outsiders { list, places } = &mut *self.outsiders();
        let place = *places.entry(name).or_insert_with(|| {
            list.push(Outsider { name, card: None, ties: 0 });
            list.len() - 1
        });
        Peer(job().size + place as u32)
    }
}

/// The name that `peer` has in every process.
pub fn name_of(peer: Peer) -> ProcessName {
    let roster = &process().roster;
    roster
        .with_outsider(peer, |outsider| outsider.name)
        .unwrap_or(ProcessName { job: roster.job, rank: peer.0 })
}

/// The peer called `name`. One of another job can be reached once it is [`introduce`]d.
pub fn peer_named(name: ProcessName) -> Peer {
    process().roster.identify(name)
}

/// What a process of another job needs to reach this one. It holds a secret.
///
/// A job on one node starts to listen now: on loopback alone, unless `outside` or
/// `MUSTER_INTERFACE` asks for more.
pub fn card(outside: bool) -> Result<Vec<u8>> {
    let (process, name) = (process(), encode_name(name_of(super::me())));
    let links = &mut engine().links;
    let network = match &mut links.network {
        Some(network) => network,
        closed => {
            let outside = outside || process.settings.interface.is_some();
            closed.insert(process.roster.open_network(process.settings, outside)?)
        }
    };
    Ok([&name[..], &network.card()].concat())
}

/// Learns how to reach the process whose [`card`] this is.
pub fn introduce(card: &[u8]) -> Result<Peer> {
    let malformed = || Error::new(ErrorClass::Port, "a peer sent a malformed address");
    let (name, card) = card.split_first_chunk().ok_or_else(malformed)?;
    let peer = peer_named(decode_name(name));
    process().roster.with_outsider(peer, |outsider| outsider.card = Some(card.into()));
    Ok(peer)
}

pub(crate) fn encode_name(name: ProcessName) -> [u8; NAME_BYTES] {
    bytemuck::cast([name.job as u32, (name.job >> 32) as u32, name.rank].map(u32::to_le))
}

pub(crate) fn decode_name(bytes: &[u8; NAME_BYTES]) -> ProcessName {
    let [low, high, rank] = bytemuck::cast::<_, [u32; 3]>(*bytes).map(u32::from_le);
    ProcessName { job: u64::from(high) << 32 | u64::from(low), rank }
}

pub(crate) fn has_met_outsiders() -> bool {
    HAS_MET_OUTSIDERS.load(Ordering::Relaxed)
}

pub(super) fn describe(peer: Peer) -> String {
    let other_job = if super::node_of(peer).is_none() { " of a connected job" } else { "" };
    format!("rank {}{other_job}", name_of(peer).rank)
}

/// Whether `peer` is of another job, and some communicator addresses it.
pub(super) fn is_tied(peer: Peer) -> bool {
    process().roster.with_outsider(peer, |outsider| outsider.ties > 0).unwrap_or(false)
}

/// While this lives, the death of the group's members in other jobs ends this job too.
pub(crate) struct Ties(Group);

impl Ties {
    pub(crate) fn to(group: &Group) -> Option<Self> {
        has_met_outsiders().then(|| {
            let ties = Self(group.clone());
            ties.count(1);
            ties
        })
    }

    fn count(&self, change: isize) {
        for &peer in self.0.peers() {
            process().roster.with_outsider(peer, |outsider| {
                outsider.ties = outsider.ties.saturating_add_signed(change)
            });
        }
    }
}

impl Drop for Ties {
    fn drop(&mut self) {
        self.count(-1);
    }
}
