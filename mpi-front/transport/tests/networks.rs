//! Several networks in one process, joined over loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use muster_transport::net::{self, Config, Kind};
use muster_transport::{Directory, Found, LinkError, Network, Payload, Peer, ProcessName, Reply};

mod support;
use support::{Packet, Received, packet};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct ProcessAddresses {
    known: Mutex<Vec<Vec<u8>>>,
    /// The answers that are held back, while the directory is stalled.
    stalled: Mutex<Option<Vec<(Reply, Found)>>>,
}

impl ProcessAddresses {
    fn stall(&self) {
        *self.stalled.lock().unwrap() = Some(Vec::new());
    }

    /// Gives the number of answers that were held back.
    fn resume(&self) -> usize {
        let held = self.stalled.lock().unwrap().take().unwrap();
        let count = held.len();
        held.into_iter().for_each(|(reply, found)| reply(found));
        count
    }
}

impl Directory for ProcessAddresses {
    fn look_up(&self, peer: Peer, reply: Reply) {
        let known = self.known.lock().unwrap().get(peer.index()).cloned();
        let name = ProcessName { job: 1, rank: peer.0 };
        let found = known.map(|it| (name, it)).ok_or_else(|| "no such rank".into());
        match &mut *self.stalled.lock().unwrap() {
            Some(held) => held.push((reply, found)),
            None => reply(found),
        }
    }

    fn identify(&self, name: ProcessName) -> Peer {
        Peer(name.rank)
    }
}

struct Rank {
    network: Box<dyn Network>,
    received: Received,
    errors: Vec<LinkError>,
}

impl Rank {
    fn offer(&mut self, to: u32, (header, payload): &Packet) -> bool {
        self.network.send(Peer(to), *header, &payload.as_slice()).is_ok()
    }

    fn poll(&mut self) -> bool {
        self.network
            .poll(&mut self.received)
            .map_err(|error| self.errors.push(error))
            .unwrap_or(true)
    }
}

fn job(kind: Kind, size: u32) -> (Vec<Rank>, Arc<ProcessAddresses>) {
    let process_addresses = Arc::new(ProcessAddresses::default());
    let open = |rank| {
        let (name, host) = (ProcessName { job: 1, rank }, format!("node{rank}"));
        let config =
            Config { kind, name, job_size: size, host, loopback_only: true, interface: None };
        let network = net::open(config, process_addresses.clone()).unwrap();
        process_addresses.known.lock().unwrap().push(network.process_address());
        Rank { network, received: Received::default(), errors: Vec::new() }
    };
    ((0..size).map(open).collect(), process_addresses)
}

/// Sleeps whenever nothing moves, so a lost wake-up runs into the deadline.
fn run_until(ranks: &mut [Rank], mut done: impl FnMut(&mut [Rank]) -> bool) {
    let start = Instant::now();
    while !done(ranks) {
        let left = TIMEOUT.checked_sub(start.elapsed()).expect("no progress");
        if !ranks.iter_mut().fold(false, |moved, rank| rank.poll() | moved) && !done(ranks) {
            let mut descriptors = muster_transport::Descriptors::default();
            let naps =
                ranks.iter_mut().filter_map(|rank| rank.network.prepare_to_sleep(&mut descriptors));
            let nap = naps.fold(left, Duration::min);
            descriptors.sleep([], nap);
        }
    }
}

fn linked_pair(kind: Kind) -> Vec<Rank> {
    let (mut ranks, _) = job(kind, 2);
    assert!(ranks[0].offer(1, &packet(0, 8)));
    run_until(&mut ranks, |ranks| ranks[1].received.from(0).len() == 1);
    ranks
}

fn everyone_sends_to_everyone(kind: Kind) {
    let (mut ranks, _) = job(kind, 3);
    let mut random = fastrand::Rng::with_seed(2);
    let limits = [1, 100, 100, 100, 5000, 60_000, ranks[0].network.max_payload()];
    let mut packets: Vec<_> =
        (0..150).map(|n| packet(n, random.usize(..limits[n as usize % limits.len()]))).collect();
    packets.push(packet(151, ranks[0].network.max_payload()));
    let pairs = [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)];
    let mut sent = [0; 6];
    run_until(&mut ranks, |ranks| {
        for (&(from, to), sent) in pairs.iter().zip(&mut sent) {
            while packets.get(*sent).is_some_and(|packet| ranks[from].offer(to as u32, packet)) {
                *sent += 1;
            }
        }
        pairs.iter().all(|&(from, to)| ranks[to].received.from(from as u32).len() >= packets.len())
    });
    for (from, to) in pairs {
        assert!(ranks[to].received.from(from as u32) == packets, "from {from} to {to}");
        assert_eq!(ranks[to].errors, []);
    }
}

fn a_stalled_receiver_stops_only_its_own_link(kind: Kind) {
    let (mut ranks, _) = job(kind, 3);
    assert!(ranks[0].offer(2, &packet(0, 0)));
    run_until(&mut ranks, |ranks| ranks[2].received.from(0).len() == 1);
    let large = packet(1, 60_000);
    let taken = (0..2000).take_while(|_| ranks[0].offer(2, &large)).count();
    assert!(taken < 2000, "the queue has no bound");

    assert!(ranks[0].offer(1, &large));
    run_until(&mut ranks[..2], |ranks| ranks[1].received.from(0).len() == 1);
    run_until(&mut ranks, |ranks| ranks[2].received.from(0).len() == taken + 1);
}

fn closing_delivers_what_is_queued(kind: Kind) {
    let (mut ranks, _) = job(kind, 2);
    let packets: Vec<_> = (0..50).map(|number| packet(number, 100)).collect();
    let mut leaver = ranks.remove(0);
    assert!(packets.iter().all(|packet| leaver.offer(1, packet)));
    let closing = std::thread::spawn(move || leaver.network.close());
    run_until(&mut ranks, |ranks| ranks[0].received.from(0).len() == packets.len());
    while !closing.is_finished() {
        ranks[0].poll();
        std::thread::sleep(Duration::from_millis(1));
    }
    for _ in 0..10 {
        assert!(ranks[0].offer(0, &packets[0]));
        ranks[0].poll();
    }
    assert_eq!(ranks[0].received.from(0), packets);
    assert_eq!(ranks[0].errors, []);
}

fn an_unknown_peer_is_reported(kind: Kind) {
    let (mut ranks, _) = job(kind, 1);
    assert!(ranks[0].offer(7, &packet(0, 0)));
    run_until(&mut ranks, |ranks| !ranks[0].errors.is_empty());
    assert_eq!(ranks[0].errors[0].peer, Some(Peer(7)));
    assert!(ranks[0].errors[0].reason.contains("no such rank"));
}

fn a_slow_look_up_holds_up_only_its_own_packets(kind: Kind) {
    let (mut ranks, directory) = job(kind, 3);
    assert!(ranks[0].offer(1, &packet(0, 8)));
    directory.stall();
    let packets: Vec<_> = (0..20).map(|number| packet(number, 100)).collect();
    assert!(packets.iter().all(|packet| ranks[0].offer(2, packet)));
    assert!(ranks[0].offer(7, &packets[0]));
    run_until(&mut ranks, |ranks| ranks[1].received.from(0).len() == 1);
    assert!(ranks[0].network.has_unsent() && ranks[0].errors.is_empty());
    assert_eq!(ranks[2].received.from(0), []);

    assert!(directory.resume() >= 2);
    run_until(&mut ranks, |ranks| {
        ranks[2].received.from(0) == packets && !ranks[0].errors.is_empty()
    });
    assert_eq!(ranks[0].errors[0].peer, Some(Peer(7)));
}

fn a_forgotten_peer_is_not_heard_and_causes_no_error(kind: Kind) {
    // One has a link already, and the other tries to make one.
    let (mut ranks, _) = job(kind, 4);
    assert!(ranks[1].offer(0, &packet(0, 8)));
    run_until(&mut ranks, |ranks| ranks[0].received.from(1).len() == 1);
    for lost in [1, 2] {
        ranks[0].network.forget(Peer(lost));
        assert!(
            ranks[0].offer(lost, &packet(0, 8)) && ranks[lost as usize].offer(0, &packet(1, 8))
        );
    }
    for number in 0..20 {
        assert!(ranks[3].offer(0, &packet(number, 8)));
        run_until(&mut ranks, |ranks| ranks[0].received.from(3).len() > number as usize);
    }
    assert_eq!([1, 2].map(|lost| ranks[0].received.from(lost).len()), [1, 0]);
    assert!(ranks[0].errors.is_empty() && !ranks[0].network.has_unsent());
    assert!(ranks[1..3].iter().all(|lost| lost.received.from(0).is_empty()));
}

fn has_libfabric() -> bool {
    // SAFETY: its initialisers only set libfabric up, and it is never unloaded.
    let loaded = unsafe { libloading::Library::new("libfabric.so.1") }.map(std::mem::forget);
    loaded.inspect_err(|error| eprintln!("skipped: {error}")).is_ok()
}

macro_rules! on_each_network {
    ($($test:ident),*) => {
        mod tcp {
            $(#[test] fn $test() { super::$test(super::Kind::Tcp) })*
        }

        mod ofi {
            $(#[test] fn $test() { if super::has_libfabric() { super::$test(super::Kind::Ofi) } })*
        }
    };
}

on_each_network!(
    everyone_sends_to_everyone,
    a_stalled_receiver_stops_only_its_own_link,
    closing_delivers_what_is_queued,
    an_unknown_peer_is_reported,
    a_forgotten_peer_is_not_heard_and_causes_no_error,
    a_slow_look_up_holds_up_only_its_own_packets
);

#[test]
fn crossed_calls_make_one_link_in_any_order() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let (mut ranks, _) = job(Kind::Tcp, 2);
        let mut sent = [0; 2];
        for _ in 0..24 {
            let rank = random.usize(..2);
            if random.u8(..3) == 0 {
                assert!(ranks[rank].offer(1 - rank as u32, &packet(sent[rank], 8)));
                sent[rank] += 1;
            } else {
                ranks[rank].poll();
            }
        }
        let expected = sent.map(|count| (0..count).map(|n| packet(n, 8)).collect::<Vec<_>>());
        run_until(&mut ranks, |ranks| {
            assert!(ranks.iter().all(|rank| rank.errors.is_empty()));
            ranks[1].received.from(0) == expected[0] && ranks[0].received.from(1) == expected[1]
        });
    }
}

#[test]
fn a_peer_that_connects_during_its_look_up_gets_what_was_queued() {
    let (mut ranks, directory) = job(Kind::Tcp, 2);
    assert!(ranks[1].offer(0, &packet(0, 8)));
    directory.stall();
    assert!(ranks[0].offer(1, &packet(0, 8)));
    run_until(&mut ranks, |ranks| ranks[1].received.from(0).len() == 1);
    assert_eq!(directory.resume(), 1);
    ranks[0].poll();
    assert!(ranks[0].offer(1, &packet(1, 8)));
    run_until(&mut ranks, |ranks| ranks[1].received.from(0).len() == 2);
    assert!(ranks.iter().all(|rank| rank.errors.is_empty()));
}

#[test]
fn a_lone_message_leaves_without_a_poll() {
    let mut ranks = linked_pair(Kind::Tcp);
    ranks[0].poll();
    assert!(ranks[0].offer(1, &packet(1, 8)));
    assert!(!ranks[0].network.has_unsent());
    run_until(&mut ranks[1..], |ranks| ranks[0].received.from(0).len() == 2);
}

/// A payload that is not one run.
struct Scattered<'a>(&'a [u8]);

impl Payload for Scattered<'_> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn write_to(&self, out: &mut [u8]) {
        out.copy_from_slice(self.0);
    }

    fn as_slice(&self) -> Option<&[u8]> {
        None
    }
}

#[test]
fn chunks_that_were_taken_arrive_without_their_sender() {
    for is_scattered in [false, true] {
        let mut ranks = linked_pair(Kind::Tcp);
        let chunk = packet(1, ranks[0].network.max_payload() - 1);
        let (run, scattered) = (chunk.1.as_slice(), Scattered(&chunk.1));
        let payload: &dyn Payload = if is_scattered { &scattered } else { &run };
        let offer = |rank: &mut Rank| rank.network.send_chunk(Peer(1), chunk.0, payload).is_ok();
        let taken = (0..2000).take_while(|_| offer(&mut ranks[0])).count();
        run_until(&mut ranks[1..], |ranks| ranks[0].received.from(0).len() == 1 + taken);

        let mut is_taken = false;
        run_until(&mut ranks, |ranks| {
            is_taken = is_taken || offer(&mut ranks[0]);
            is_taken
        });
        run_until(&mut ranks[1..], |ranks| ranks[0].received.from(0).len() == 2 + taken);
        assert!(ranks[1].received.from(0)[1..].iter().all(|arrived| *arrived == chunk));
    }
}

#[test]
fn a_peer_that_vanishes_is_reported_once_by_host() {
    let mut ranks = linked_pair(Kind::Tcp);
    ranks.remove(0);
    run_until(&mut ranks, |ranks| !ranks[0].errors.is_empty());
    assert!(ranks[0].offer(0, &packet(0, 8)));
    ranks[0].poll();
    let [error] = &ranks[0].errors[..] else { panic!("{:?}", ranks[0].errors) };
    assert_eq!(error.peer, Some(Peer(0)));
    assert!(error.reason.contains("node0"), "{}", error.reason);
}

#[test]
fn a_call_that_races_with_the_peer_s_end_is_reported() {
    let start = Instant::now();
    for delay in (0..100).cycle().take_while(|_| start.elapsed() < Duration::from_secs(2)) {
        let (mut ranks, _) = job(Kind::Tcp, 2);
        let (leaving, together) = (ranks.pop(), Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                together.wait();
                drop(leaving);
            });
            together.wait();
            let call = Instant::now() + Duration::from_micros(delay);
            while Instant::now() < call {}
            assert!(ranks[0].offer(1, &packet(0, 8)));
        });
        run_until(&mut ranks, |ranks| !ranks[0].errors.is_empty());
    }
}

#[test]
fn the_wrong_process_at_an_address_is_not_taken_for_the_peer() {
    let (mut ranks, process_addresses) = job(Kind::Tcp, 3);
    process_addresses.known.lock().unwrap().swap(1, 2);
    assert!(ranks[0].offer(1, &packet(0, 8)));
    run_until(&mut ranks, |ranks| !ranks[0].errors.is_empty());
    let reason = &ranks[0].errors[0].reason;
    assert!(reason.contains("127.0.0.1") && reason.contains("another process"), "{reason}");
    assert_eq!(ranks[2].received.from(0), []);
}

#[test]
fn strangers_neither_stall_nor_end_a_job() {
    let (mut ranks, _) = job(Kind::Tcp, 2);
    let process_address = ranks[1].network.process_address();
    let port = u16::from_le_bytes([process_address[20], process_address[21]]);
    let connect = || TcpStream::connect(("127.0.0.1", port)).unwrap();
    let mut noisy = connect();
    noisy.write_all(&packet(5, 4000).1).unwrap();
    let _silent: Vec<_> = (0..100).map(|_| connect()).collect();
    drop(connect());

    assert!(ranks[0].offer(1, &packet(0, 8)));
    run_until(&mut ranks, |ranks| ranks[1].received.from(0).len() == 1);
    assert!(ranks.iter().all(|rank| rank.errors.is_empty()));
    noisy.set_read_timeout(Some(TIMEOUT)).unwrap();
    let end = noisy.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(end, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
}
