//! Wakes a process on another node that does not poll its network, by a UDP datagram.
//!
//! An alert is a hint. Where a firewall drops it, the peer is only slower to answer.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashbrown::HashMap;

use super::process_address::ProcessAddress;
use crate::{Directory, Found, Peer};

/// Bounds the time that a flood of datagrams can take.
const MOST_DRAINED: usize = 64;

/// Where a peer's alerts go, and what they hold: the number of its job.
type Route = (SocketAddr, u64);

/// Sends and takes alerts. Any thread may use it.
pub struct Alerts {
    job: u64,
    directory: Arc<dyn Directory>,
    sender: Arc<Sender>,
}

/// The part that the answer to a look-up needs.
struct Sender {
    socket: UdpSocket,
    own_address: ProcessAddress,
    /// `None` while the peer's address is looked up, or if that has failed.
    routes: Mutex<HashMap<Peer, Option<Route>>>,
}

impl Alerts {
    /// Listens where the TCP listener of `own_address` does, and adds the port to that.
    pub(super) fn open(
        job: u64,
        own_address: &mut ProcessAddress,
        directory: Arc<dyn Directory>,
    ) -> io::Result<Self> {
        let local = match &own_address.addresses[..] {
            [] => IpAddr::from(Ipv4Addr::LOCALHOST),
            all if all.iter().all(IpAddr::is_ipv4) => Ipv4Addr::UNSPECIFIED.into(),
            _ => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((local, 0))?;
        socket.set_nonblocking(true)?;
        own_address.alert_port = socket.local_addr()?.port();
        let (own_address, routes) = (own_address.clone(), Mutex::default());
        Ok(Self { job, directory, sender: Arc::new(Sender { socket, own_address, routes }) })
    }

    /// Makes the descriptor of `peer` readable.
    pub fn send(&self, peer: Peer) {
        let mut routes = self.sender.routes();
        if let Some(&route) = routes.get(&peer) {
            return self.sender.send(route);
        }
        routes.insert(peer, None);
        drop(routes);
        let sender = self.sender.clone();
        self.directory.look_up(peer, Box::new(move |found| sender.add_route(peer, found)));
    }

    /// Whether an alert has come since the last call.
    pub fn take(&self) -> bool {
        let mut content = [0; 8];
        let is_ours = |_| {
            let len = self.sender.socket.recv(&mut content).ok()?;
            Some(content[..len] == self.job.to_le_bytes())
        };
        (0..MOST_DRAINED).map_while(is_ours).filter(|&is_ours| is_ours).count() > 0
    }
}

impl AsFd for Alerts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sender.socket.as_fd()
    }
}

impl Sender {
    fn routes(&self) -> MutexGuard<'_, HashMap<Peer, Option<Route>>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_route(&self, peer: Peer, found: Found) {
        let route = found.ok().and_then(|(name, theirs)| {
            let theirs = ProcessAddress::decode(&theirs).filter(|it| it.alert_port != 0)?;
            let ip = theirs.routes_from(&self.own_address).first()?.ip();
            Some(((ip, theirs.alert_port).into(), name.job))
        });
        self.routes().insert(peer, route);
        self.send(route);
    }

    fn send(&self, route: Option<Route>) {
        if let Some((address, job)) = route {
            _ = self.socket.send_to(&job.to_le_bytes(), address);
        }
    }
}
