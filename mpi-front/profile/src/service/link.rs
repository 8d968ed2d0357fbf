//! Carries control messages between the ranks' profilers, over a TCP network of their own.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use muster_engine as engine;
use muster_transport::{
    Descriptors, Directory, Header, Network, Notifier, Peer, ProcessName, Reply, Sink, net,
};

use crate::control::Control;

const ADDRESS_KEY: &str = "profile";
/// The kinds of packet. A long message takes several.
const LAST: u8 = 0;
const MORE: u8 = 1;

pub struct Link {
    me: u32,
    network: Box<dyn Network>,
    /// For each peer, the messages that the network has yet to take, and how much it has of the first.
    outgoing: HashMap<u32, (VecDeque<Vec<u8>>, usize)>,
    inbox: Inbox,
    /// The ranks whose links have broken.
    pub lost: BTreeSet<u32>,
}

#[derive(Default)]
struct Inbox {
    partial: HashMap<u32, Vec<u8>>,
    messages: VecDeque<(u32, Control)>,
}

impl Link {
    /// All ranks call it together.
    pub fn open() -> Result<Self, String> {
        let (job, client) = (engine::job(), engine::client());
        let settings = muster_rte::settings::load().map_err(|error| error.to_string())?;
        let loopback_only = job.node_of.iter().all(|&node| node == 0);
        let config = net::Config {
            job_size: 1,
            kind: net::Kind::Tcp,
            name: engine::name_of(engine::me()),
            host: job.host.clone(),
            loopback_only,
            interface: settings.interface.clone().filter(|_| !loopback_only),
        };
        let network = net::open(config, Arc::new(Launcher))?;
        client.put(ADDRESS_KEY, &network.process_address());
        client.fence().map_err(|error| error.to_string())?;
        let (outgoing, inbox, lost) = Default::default();
        Ok(Self { me: job.rank, network, outgoing, inbox, lost })
    }

    /// What goes to a lost rank is dropped.
    pub fn send(&mut self, to: u32, control: Control) {
        if to == self.me {
            self.inbox.messages.push_back((to, control));
        } else if let Ok(bytes) = borsh::to_vec(&control) {
            self.outgoing.entry(to).or_default().0.push_back(bytes);
            self.write(to);
        }
    }

    fn write(&mut self, to: u32) {
        let Some((queue, taken)) = self.outgoing.get_mut(&to) else { return };
        while let Some(message) = queue.front() {
            let end = message.len().min(*taken + self.network.max_payload());
            let header =
                Header { kind: if end < message.len() { MORE } else { LAST }, words: [0; 3] };
            if self.network.send(Peer(to), header, &&message[*taken..end]).is_err() {
                return;
            }
            *taken = end;
            if header.kind == LAST {
                queue.pop_front();
                *taken = 0;
            }
        }
        self.outgoing.remove(&to);
    }

    pub fn receive(&mut self) -> Option<(u32, Control)> {
        self.inbox.messages.pop_front()
    }

    /// Moves what can move. If nothing has come, sleeps until `wake_up` is readable, or for `limit`.
    pub fn progress(&mut self, wake_up: &Notifier, limit: Duration) {
        if !self.poll() && self.inbox.messages.is_empty() {
            let mut descriptors = Descriptors::default();
            descriptors.add(wake_up);
            let own = self.network.prepare_to_sleep(&mut descriptors);
            descriptors.sleep([], own.map_or(limit, |own| own.min(limit)));
            self.poll();
        }
        wake_up.take();
    }

    fn poll(&mut self) -> bool {
        let moved = self.network.poll(&mut self.inbox).unwrap_or_else(|error| {
            log::debug!("profile: {}", error.reason);
            error.peer.is_some_and(|peer| self.lost.insert(peer.0))
        });
        self.outgoing.keys().copied().collect::<Vec<_>>().into_iter().for_each(|to| self.write(to));
        moved
    }

    /// Whether all that was sent has left this process.
    pub fn is_flushed(&self) -> bool {
        self.outgoing.is_empty() && !self.network.has_unsent()
    }
}

impl Sink for Inbox {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        let mut bytes = self.partial.remove(&from.0).unwrap_or_default();
        bytes.extend_from_slice(payload);
        if header.kind == MORE {
            self.partial.insert(from.0, bytes);
        } else if let Ok(control) = borsh::from_slice(&bytes) {
            self.messages.push_back((from.0, control));
        }
    }
}

/// Asks the launcher for addresses. That holds up only the profiler's thread.
struct Launcher;

impl Directory for Launcher {
    fn look_up(&self, peer: Peer, reply: Reply) {
        let address = engine::client().get(peer.0, ADDRESS_KEY).map_err(|error| error.to_string());
        reply(address.map(|address| (engine::name_of(peer), address)));
    }

    fn identify(&self, name: ProcessName) -> Peer {
        Peer(name.rank)
    }
}
