//! A node's ranks as endpoints in one process, each with its own mapping of the segment.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use muster_session::{Segment, SegmentServer};
use muster_transport::shm::{Endpoint, Node};
use muster_transport::{Full, Header, Peer, Sink};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Log(Vec<(Peer, Header, Vec<u8>)>);

impl Sink for Log {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        self.0.push((from, header, payload.into()));
    }

    fn landing(&mut self, _: Peer, _: Header) -> Option<&mut [u8]> {
        None
    }

    fn landed(&mut self, _: Peer, _: Header, _: usize) {}
}

fn nodes(ranks: usize) -> Vec<Node> {
    let (first, server) = (Node::create(ranks, 7, None).unwrap(), SegmentServer::new().unwrap());
    let rest: Vec<_> = thread::scope(|scope| {
        scope.spawn(|| server.serve(first.segment().unwrap(), ranks - 1, TIMEOUT).unwrap());
        let join =
            |rank| Node::join(Segment::fetch(server.address(), TIMEOUT).unwrap(), ranks, rank);
        (1..ranks).map(|rank| join(rank).unwrap()).collect()
    });
    [first].into_iter().chain(rest).collect()
}

fn endpoints(nodes: &[Node]) -> Vec<Endpoint<'_>> {
    let members: Vec<_> = (100..).map(Peer).take(nodes.len()).collect();
    nodes.iter().map(|node| Endpoint::new(node, members.clone()).unwrap()).collect()
}

fn has_rung(node: &Node) -> bool {
    let doorbell = node.doorbell();
    poll(&mut [PollFd::new(&doorbell, PollFlags::IN)], Some(&Timespec::default())).unwrap() == 1
}

#[test]
fn order_holds_through_the_move_to_a_fastbox_and_for_senders_without_one() {
    const RANKS: usize = 12;
    let nodes = nodes(RANKS);
    let (mut ends, mut log) = (endpoints(&nodes), Log::default());
    let (mut random, mut sent) = (fastrand::Rng::with_seed(3), [0; RANKS]);
    let payload = |serial: u32| vec![serial as u8; [0, 40, 41, 5000][serial as usize % 4]];
    for _ in 0..6000 {
        let from = random.usize(..RANKS);
        let header = Header { kind: 255, words: [sent[from], 0, u32::MAX] };
        match ends[from].send(0, header, &&payload(sent[from])[..]) {
            Ok(()) => sent[from] += 1,
            Err(Full) => assert!(ends[0].poll(&mut log)),
        }
    }
    while ends[0].poll(&mut log) {}
    let mut received = [0; RANKS];
    for (from, header, bytes) in log.0 {
        let serial = &mut received[from.index() - 100];
        assert_eq!(
            (header, bytes),
            (Header { kind: 255, words: [*serial, 0, u32::MAX] }, payload(*serial))
        );
        *serial += 1;
    }
    assert_eq!(received, sent);
}

#[test]
fn payloads_stay_whole_while_bounce_buffers_change_hands() {
    let nodes = nodes(2);
    let (mut ends, mut random) = (endpoints(&nodes), fastrand::Rng::with_seed(4));
    let mut unread = [VecDeque::new(), VecDeque::new()];
    for _ in 0..3000 {
        let (side, largest) = (random.usize(..2), [100, 9000, 1 << 16][random.usize(..3)]);
        for _ in 0..random.usize(..4) {
            let header = Header { kind: random.u8(..), words: [random.u32(..); 3] };
            let payload = vec![random.u8(..); (random.usize(..largest * 9 / 8)).min(largest)];
            if ends[side].send(1 - side, header, &&payload[..]).is_ok() {
                unread[1 - side].push_back((Peer(100 + side as u32), header, payload));
            }
        }
        let mut log = Log::default();
        (0..random.usize(..5)).for_each(|_| _ = ends[side].poll(&mut log));
        assert!(unread[side].drain(..log.0.len()).eq(log.0));
    }
    for (end, unread) in ends.iter_mut().zip(unread) {
        let mut log = Log::default();
        while end.poll(&mut log) {}
        assert!(unread == log.0);
    }
}

#[test]
fn packets_and_freed_room_ring_an_armed_doorbell_only() {
    let nodes = nodes(2);
    let mut ends = endpoints(&nodes);
    let (header, payload) = (Header { kind: 0, words: [0; 3] }, &&[0u8; 8][..]);
    ends[0].send(1, header, payload).unwrap();
    assert!(!has_rung(&nodes[1]));
    // Enough packets to try both the received and a fastbox.
    for _ in 0..40 {
        nodes[1].arm_doorbell();
        assert!(!has_rung(&nodes[1]));
        ends[0].send(1, header, payload).unwrap();
        assert!(has_rung(&nodes[1]));
    }
    while ends[0].send(1, header, payload).is_ok() {}
    nodes[0].arm_doorbell();
    ends[0].request_room(1);
    while ends[1].poll(&mut Log::default()) {}
    assert!(has_rung(&nodes[0]));
}

#[test]
fn the_first_abort_and_the_least_cores_reach_every_rank() {
    let nodes = nodes(2);
    nodes[0].check_in(1);
    assert_eq!((nodes[1].job(), nodes[1].cores(), nodes[1].abort_code()), (7, None, None));
    nodes[1].check_in(1);
    nodes[1].announce_abort(0);
    nodes[0].announce_abort(-5);
    assert_eq!((nodes[0].cores(), nodes[0].abort_code()), (Some(1), Some(0)));
}
