//! Two networks as one: a job's own, and another for the processes of other jobs.

use std::sync::Arc;
use std::time::Duration;

use super::Alerts;
use crate::{Descriptors, Full, Header, LinkError, Network, Payload, Peer, RemoteMemory, Sink};

/// Jobs choose their networks apart, so one that has found a fabric still meets others over TCP.
pub struct Split {
    job_size: u32,
    /// The job's, and the other.
    networks: [Box<dyn Network>; 2],
}

impl Split {
    /// Replaces `network`. Its process address becomes that of `outside`.
    pub fn extend(
        network: &mut Option<Box<dyn Network>>,
        outside: Box<dyn Network>,
        job_size: u32,
    ) {
        *network = Some(match network.take() {
            Some(inside) => Box::new(Self { job_size, networks: [inside, outside] }),
            None => outside,
        });
    }

    fn to(&mut self, peer: Peer) -> &mut dyn Network {
        &mut *self.networks[usize::from(peer.0 >= self.job_size)]
    }
}

impl Network for Split {
    fn process_address(&self) -> Vec<u8> {
        self.networks[1].process_address()
    }

    fn max_payload(&self) -> usize {
        self.networks[0].max_payload().min(self.networks[1].max_payload())
    }

    fn send(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.to(to).send(to, header, payload)
    }

    fn send_chunk(&mut self, to: Peer, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.to(to).send_chunk(to, header, payload)
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> Result<bool, LinkError> {
        Ok(self.networks[0].poll(sink)? | self.networks[1].poll(sink)?)
    }

    fn remote_memory(&mut self, peer: Option<Peer>) -> Option<&mut dyn RemoteMemory> {
        let is_inside = peer.is_none_or(|peer| peer.0 < self.job_size);
        self.networks[0].remote_memory(peer).filter(|_| is_inside)
    }

    fn forget(&mut self, peer: Peer) {
        self.to(peer).forget(peer);
    }

    fn alerts(&self) -> Option<Arc<Alerts>> {
        self.networks[0].alerts()
    }

    fn linked_peers(&self) -> Vec<Peer> {
        self.networks.iter().flat_map(|network| network.linked_peers()).collect()
    }

    fn has_unsent(&self) -> bool {
        self.networks.iter().any(|network| network.has_unsent())
    }

    fn is_delivered(&self) -> bool {
        self.networks.iter().all(|network| network.is_delivered())
    }

    fn prepare_to_sleep(&mut self, descriptors: &mut Descriptors) -> Option<Duration> {
        self.networks.iter_mut().filter_map(|network| network.prepare_to_sleep(descriptors)).min()
    }

    fn close(&mut self) {
        self.networks.iter_mut().for_each(|network| network.close());
    }
}
