//! A node's ranks as endpoints in one process, each with its own mapping of the segment.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use muster_session::{Segment, SegmentServer};
use muster_transport::shm::{Endpoint, FastboxSize, Node};
use muster_transport::{Full, Header, Peer, Sink};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Log(Vec<(Peer, Header, Vec<u8>)>);

impl Sink for Log {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        self.0.push((from, header, payload.into()));
    }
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

/// Checks that each sender's packets arrive whole and in order.
struct Checker {
    received: Vec<u32>,
    expects_more: bool,
}

impl Sink for Checker {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        let serial = &mut self.received[from.index() - 100];
        assert_eq!(header, Header { kind: 255, words: [*serial, payload.len() as u32, u32::MAX] });
        assert!(payload == vec![*serial as u8; payload.len()]);
        *serial += 1;
    }

    fn expects_more(&self) -> bool {
        self.expects_more
    }
}

/// All the ranks of a node, with numbered packets between each pair.
struct Job<'a> {
    ends: Vec<Endpoint<'a>>,
    checkers: Vec<Checker>,
    /// By receiver, and then by sender.
    sent: Vec<Vec<u32>>,
}

impl<'a> Job<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        let zeros = || vec![0; nodes.len()];
        let checker = |_| Checker { received: zeros(), expects_more: false };
        let checkers = nodes.iter().map(checker).collect();
        Self { ends: endpoints(nodes), checkers, sent: vec![zeros(); nodes.len()] }
    }

    fn send(&mut self, from: usize, to: usize, size: usize) -> Result<(), Full> {
        let serial = &mut self.sent[to][from];
        let header = Header { kind: 255, words: [*serial, size as u32, u32::MAX] };
        self.ends[from].send(to, header, &&vec![*serial as u8; size][..]).map(|()| *serial += 1)
    }

    fn poll(&mut self, rank: usize) -> bool {
        self.ends[rank].poll(&mut self.checkers[rank])
    }

    /// In each step, every sender polls and then sends rank 0 a packet, which that receives.
    fn gather(&mut self, senders: Range<usize>, steps: usize, size: impl Fn(usize) -> usize) {
        for from in (0..steps).flat_map(|_| senders.clone()) {
            self.poll(from);
            self.send(from, 0, size(from)).unwrap();
            while self.poll(0) {}
        }
    }

    fn finish(mut self) {
        for rank in 0..self.ends.len() {
            while self.poll(rank) {}
            assert_eq!(self.checkers[rank].received, self.sent[rank]);
        }
    }

    fn holders(&self, senders: Range<usize>, size: FastboxSize) -> Vec<usize> {
        senders.filter(|&from| self.ends[from].fastbox_to(0) == Some(size)).collect()
    }
}

#[test]
fn a_stencil_gets_fastboxes_after_set_up_traffic_and_its_faces_get_the_large_ones() {
    let nodes = nodes(67);
    let (mut job, others, stencil) = (Job::new(&nodes), 1..41, 41..67);
    job.gather(others.clone(), 24, |_| 8);
    assert_eq!(job.holders(others.clone(), FastboxSize::Large).len(), 4);
    assert_eq!(job.holders(others.clone(), FastboxSize::Small).len(), 32);

    for _ in 0..50 {
        job.gather(stencil.clone(), 10, |from| if from % 7 == 0 { 16 << 10 } else { 8 });
        // The others stay in MPI, and one of them still sends a little.
        others.clone().for_each(|rank| _ = job.poll(rank));
        job.gather(10..11, 1, |_| 8);
    }
    assert_eq!(job.holders(stencil.clone(), FastboxSize::Large), [42, 49, 56, 63]);
    assert_eq!(job.holders(stencil, FastboxSize::Small).len(), 22);
    job.finish();
}

#[test]
fn equally_busy_senders_do_not_take_fastboxes_from_each_other() {
    let nodes = nodes(50);
    let mut job = Job::new(&nodes);
    let holders = |job: &Job<'_>| {
        [FastboxSize::Large, FastboxSize::Small].map(|size| job.holders(1..50, size))
    };
    job.gather(1..50, 24, |_| 8);
    let first = holders(&job);
    for _ in 0..100 {
        job.gather(1..50, 1, |_| 8);
        assert_eq!(holders(&job), first);
    }
}

#[test]
fn an_arrival_shows_for_its_sender_alone_until_it_is_taken() {
    let nodes = nodes(3);
    let mut job = Job::new(&nodes);
    job.gather(1..3, 24, |_| 8);
    let arrivals = |job: &Job<'_>| [1, 2].map(|from| job.ends[0].has_arrival_from(from));
    job.send(2, 0, 9000).unwrap();
    assert_eq!(arrivals(&job), [false, true]);
    job.poll(0);
    assert_eq!(arrivals(&job), [false, false]);
}

#[test]
fn idle_small_fastboxes_are_no_longer_polled() {
    let nodes = nodes(12);
    let mut job = Job::new(&nodes);
    job.gather(1..12, 24, |_| 8);
    assert_eq!(job.ends[0].polled_fastboxes(), 11);
    for _ in 0..140 {
        (0..1000).for_each(|_| _ = job.poll(0));
        (1..12).for_each(|rank| _ = job.poll(rank));
        job.gather(11..12, 1, |_| 8);
    }
    assert_eq!(job.holders(1..12, FastboxSize::Small), [11]);
    assert_eq!(job.ends[0].polled_fastboxes(), 5);
    job.finish();
}

#[test]
fn order_holds_through_grants_overflows_and_revocations() {
    const RANKS: usize = 44;
    let nodes = nodes(RANKS);
    let (mut job, mut random) = (Job::new(&nodes), fastrand::Rng::with_seed(3));
    let mut losses = [0; 2];
    for phase in 0..24 {
        // A few ranks, or many, trade packets with rank 0. The others only poll.
        let busy: Vec<_> = (0..[3, 40][phase % 2]).map(|_| random.usize(1..RANKS)).collect();
        job.checkers.iter_mut().for_each(|checker| checker.expects_more = random.bool());
        for _ in 0..4000 {
            let peer = busy[random.usize(..busy.len())];
            for (from, to) in [(peer, 0), (0, peer)] {
                for _ in 0..random.usize(..3) {
                    _ = job.send(from, to, [0, 40, 41, 3008, 3009, 9000][random.usize(..6)]);
                }
            }
            for rank in [0, peer, random.usize(1..RANKS)] {
                let before = job.ends[rank].fastbox_to(0);
                (0..random.usize(..3)).for_each(|_| _ = job.poll(rank));
                if let (Some(size), None) = (before, job.ends[rank].fastbox_to(0)) {
                    losses[size as usize] += 1;
                }
            }
        }
    }
    assert!(losses.iter().all(|&count| count >= 10), "revocations of each size: {losses:?}");
    job.finish();
}

#[test]
fn one_poll_takes_several_packets_from_the_receive_queue_if_they_are_expected() {
    let nodes = nodes(6);
    let mut job = Job::new(&nodes);
    (1..6).for_each(|from| job.send(from, 0, 8).unwrap());
    job.poll(0);
    assert_eq!(job.checkers[0].received, [0, 1, 0, 0, 0, 0]);
    job.checkers[0].expects_more = true;
    job.poll(0);
    assert_eq!(job.checkers[0].received, job.sent[0]);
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
fn a_packet_rings_an_armed_doorbell_only() {
    let nodes = nodes(6);
    let mut job = Job::new(&nodes);
    job.send(1, 0, 8).unwrap();
    assert!(!has_rung(&nodes[0]));
    // Enough packets to try the receive queue and both sizes of fastbox.
    for from in (0..30).flat_map(|_| 1..6) {
        nodes[0].arm_doorbell();
        assert!(!has_rung(&nodes[0]));
        job.gather(from..from + 1, 1, |_| 8);
        assert!(has_rung(&nodes[0]));
    }
    assert_eq!(job.holders(1..6, FastboxSize::Small), [5]);
}

#[test]
fn freed_room_wakes_only_the_senders_that_wait_for_it() {
    let nodes = nodes(5);
    let mut job = Job::new(&nodes);
    job.gather(1..2, 24, |_| 8);
    assert_eq!(job.holders(1..5, FastboxSize::Large), [1]);
    // Rank 1 fills its fastbox, and then ranks 2 and 3 the receive queue.
    for (waiters, expected) in
        [(1..2, [true, false, false, false]), (2..4, [false, true, true, false])]
    {
        nodes[1..].iter().for_each(Node::arm_doorbell);
        for from in waiters {
            while job.send(from, 0, 8).is_ok() {}
            job.ends[from].request_room(0);
        }
        while job.poll(0) {}
        assert_eq!(Vec::from_iter(nodes[1..].iter().map(has_rung)), expected);
    }
}

#[test]
fn the_first_abort_and_the_least_cores_reach_every_rank() {
    let nodes = nodes(2);
    nodes[0].check_in(&[0, 1], 1);
    assert_eq!((nodes[1].job(), nodes[1].cores(), nodes[1].abort_code()), (7, None, None));
    nodes[1].check_in(&[0, 1], 1);
    nodes[1].announce_abort(0);
    nodes[0].announce_abort(-5);
    assert_eq!((nodes[0].cores(), nodes[0].abort_code()), (Some(1), Some(0)));
}
