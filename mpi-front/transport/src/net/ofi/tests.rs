//! Silent peers, with beats that the test makes, so that no test waits for the clock.

use std::sync::Mutex;

use super::*;
use crate::net::Kind;

#[derive(Default)]
struct ProcessAddresses(Mutex<Vec<Vec<u8>>>);

impl Directory for ProcessAddresses {
    fn look_up(&self, peer: Peer, reply: crate::Reply) {
        reply(Ok((
            ProcessName { job: 1, rank: peer.0 },
            self.0.lock().unwrap()[peer.index()].clone(),
        )));
    }

    fn identify(&self, name: ProcessName) -> Peer {
        Peer(name.rank)
    }
}

/// A rank, and the peer that it has a link to, whose fabric is never polled.
fn pair() -> Option<[Ofi; 2]> {
    library::Library::get().inspect_err(|cause| eprintln!("skipped: {cause}")).ok()?;
    let process_addresses = Arc::new(ProcessAddresses::default());
    let mut ranks = [0, 1].map(|rank| {
        let (kind, name, host) = (Kind::Ofi, ProcessName { job: 1, rank }, format!("node{rank}"));
        let config = Config { kind, name, job_size: 2, host, loopback_only: true, interface: None };
        let network = Ofi::open(config, process_addresses.clone()).unwrap();
        process_addresses.0.lock().unwrap().push(network.process_address());
        network
    });
    ranks[0].link(Peer(1));
    Some(ranks)
}

/// Whether the peer is given up within an hour's worth of beats.
fn loses_peer(rank: &mut Ofi, mut run_peer: impl FnMut()) -> bool {
    (0..3600 / BEAT_INTERVAL.as_secs()).any(|_| {
        rank.beat();
        run_peer();
        std::thread::sleep(Duration::from_millis(1));
        rank.liveness.poll();
        rank.failures.iter().any(|(.., reason)| reason.ends_with("node1: no answer in 60 s"))
    })
}

#[test]
fn a_stopped_peer_is_not_lost_until_it_dies() {
    let Some([mut rank, peer]) = pair() else { return };
    assert!(!loses_peer(&mut rank, || {}));
    assert!(rank.failures.is_empty());
    drop(peer);
    assert!(loses_peer(&mut rank, || {}));
}

#[test]
fn a_running_peer_that_the_fabric_does_not_reach_is_lost() {
    let Some([mut rank, mut peer]) = pair() else { return };
    assert!(loses_peer(&mut rank, || peer.liveness.poll()));
}
