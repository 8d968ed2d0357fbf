//! Joins several protocols by small, slow queues, and drives them in seeded random orders.

mod failures;
mod reads;

use std::collections::VecDeque;

use fastrand::Rng;
use muster_datatype::Primitive;
use muster_matching::{Envelope, Pattern};
use muster_reduce::{Kernel, Op};
use muster_transport::Sink;

use self::reads::Memory;
use super::*;
use crate::{Buffer, Combine, ErrorClass, FloatMode, Side, Status};

const EAGER_LIMIT: usize = 4096;
const CHUNK: usize = 1000;
const QUEUE_DEPTH: usize = 3;

/// One rank's outgoing queues, and its remote memory if it has any.
struct Queues(Vec<VecDeque<(Header, Vec<u8>)>>, Option<Memory>);

impl Wire for Queues {
    fn send(&mut self, to: Peer, header: Header, payload: &impl Payload) -> Result<(), Full> {
        let queue = &mut self.0[to.index()];
        if queue.len() == QUEUE_DEPTH {
            return Err(Full);
        }
        let mut bytes = vec![0; payload.size()];
        payload.write_to(&mut bytes);
        queue.push_back((header, bytes));
        Ok(())
    }

    fn is_eager(&self, _: Peer, bytes: u64) -> bool {
        bytes <= EAGER_LIMIT as u64
    }

    fn uncut_limit(&self, _: Peer) -> usize {
        CHUNK
    }

    /// Some messages then go as `Whole` packets.
    fn chunk_size(&self, _: Peer, bytes: u64, _: Option<usize>) -> usize {
        if bytes <= 2 * CHUNK as u64 { 2 * CHUNK } else { CHUNK }
    }

    /// As with a peer that never stops sending, which must not starve this rank's long messages.
    fn should_receive_first(&self, _: Peer, bytes: u64, _: bool) -> bool {
        bytes > 2 * EAGER_LIMIT as u64
    }

    fn remote_memory(&mut self, _: Peer) -> Option<&mut dyn RemoteMemory> {
        self.1.as_mut().map(|memory| memory as _)
    }

    fn reading(&self, _: Peer) -> Reading {
        self.1.as_ref().map_or(Reading::Never, |memory| memory.reading)
    }
}

struct Job {
    ranks: Vec<(Protocol, Queues)>,
    random: Rng,
    dead: Option<usize>,
}

fn buffer_of(bytes: &mut [u8]) -> Buffer {
    // SAFETY: each test keeps its vectors until their operations have completed.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

impl Job {
    fn new(size: u32, seed: u64) -> Self {
        let rank =
            |_| (Protocol::new(size, None), Queues(vec![VecDeque::new(); size as usize], None));
        Self { ranks: (0..size).map(rank).collect(), random: Rng::with_seed(seed), dead: None }
    }

    fn send(&mut self, from: u32, to: u32, tag: i32, mode: Mode, mut bytes: Vec<u8>) -> Id {
        let (protocol, wire) = &mut self.ranks[from as usize];
        let address =
            Address { to: Peer(to), envelope: Envelope { context: 0, source: from, tag }, mode };
        let buffer = buffer_of(&mut bytes);
        if protocol.try_send(wire, address, &buffer) {
            return DONE;
        }
        protocol.send(wire, Outflow::new(address, 0, buffer, bytes), 0)
    }

    fn receive(&mut self, at: u32, from: Option<u32>, tag: Option<i32>, target: Target) -> Id {
        let (protocol, wire) = &mut self.ranks[at as usize];
        protocol.receive(wire, Pattern::new(0, from, tag), target, 0)
    }

    /// Moves one packet, whole or in two landings.
    fn deliver(&mut self, from: usize, to: usize) -> bool {
        if self.dead.is_some_and(|dead| dead == from || dead == to) {
            return false;
        }
        let (sender, wire) = &mut self.ranks[from];
        sender.flush(wire);
        let Some((header, bytes)) = wire.0[to].pop_front() else { return false };
        let (receiver, from) = (&mut self.ranks[to].0, Peer(from as u32));
        if self.random.bool() && receiver.landing(from, header, bytes.len()).is_some() {
            let (head, tail) = bytes.split_at(self.random.usize(..bytes.len()));
            for (fragment, missing) in [(head, bytes.len()), (tail, tail.len())] {
                let place = receiver.landing(from, header, missing).unwrap();
                place[..fragment.len()].copy_from_slice(fragment);
                receiver.landed(from, header, fragment.len());
            }
        } else {
            receiver.packet(from, header, &bytes);
        }
        assert_eq!(receiver.fault, None);
        let (receiver, wire) = &mut self.ranks[to];
        receiver.flush(wire);
        true
    }

    fn finish(&mut self) {
        let size = self.ranks.len();
        while (0..size * size).filter(|link| self.deliver(link / size, link % size)).count() > 0 {}
        let living = (0..).zip(&self.ranks).filter(|(rank, _)| Some(*rank) != self.dead);
        assert_eq!(living.fold(0, |sum, (_, (it, _))| it.balance().wrapping_add(sum)), 0);
    }

    fn status(&self, rank: usize, id: Id) -> Option<&Status> {
        self.ranks[rank].0.requests.status(id)
    }

    fn cancel(&mut self, rank: usize, id: Id) {
        let (protocol, wire) = &mut self.ranks[rank];
        protocol.cancel(wire, id);
    }
}

#[test]
fn random_traffic_arrives_whole_and_in_order() {
    for seed in 0..20 {
        let (mut job, mut random) = (Job::new(3, seed), Rng::with_seed(seed));
        let mut transports: [(Vec<Vec<u8>>, Vec<Id>); 9] = Default::default();
        for _ in 0..600 {
            let link = random.usize(..9);
            let ((sent, receives), from, to) =
                (&mut transports[link], link as u32 / 3, link as u32 % 3);
            match random.u8(..6) {
                0 => {
                    let mut bytes =
                        vec![
                            0;
                            [0, 8, CHUNK, CHUNK + 1, EAGER_LIMIT, EAGER_LIMIT + 1, 9999]
                                [random.usize(..7)]
                        ];
                    random.fill(&mut bytes);
                    let mode = if random.u8(..4) == 0 { Mode::Synchronous } else { Mode::Standard };
                    job.send(from, to, sent.len() as i32, mode, bytes.clone());
                    sent.push(bytes);
                }
                1 => receives.push(job.receive(to, Some(from), None, Target::Collect(Vec::new()))),
                _ => _ = job.deliver(from as usize, to as usize),
            }
        }
        job.finish();
        for (link, (sent, receives)) in transports.into_iter().enumerate() {
            for (tag, (bytes, id)) in sent.into_iter().zip(receives).enumerate() {
                let (status, received) = job.ranks[link % 3].0.requests.take_collected(id).unwrap();
                assert_eq!((status.source, status.tag), (link as u32 / 3, tag as i32));
                assert!(received == bytes, "seed {seed}, link {link}, message {tag}");
            }
        }
    }
}

#[test]
fn a_short_buffer_is_filled_and_no_more() {
    for (size, room) in [(10, 4), (4000, 1500), (4000, 0), (9000, 5000), (9000, 0)] {
        let (mut job, mut memory) = (Job::new(2, 0), vec![0; size]);
        let receive = job.receive(1, None, None, Target::Copy(buffer_of(&mut memory[..room])));
        let send = job.send(0, 1, 7, Mode::Standard, vec![1; size]);
        job.finish();
        let status = job.status(1, receive).unwrap();
        assert_eq!(
            (status.bytes, status.error.as_ref().unwrap().class()),
            (room as u64, ErrorClass::Truncate)
        );
        assert_eq!(memory, [vec![1; room], vec![0; size - room]].concat());
        assert_eq!(job.status(0, send), Some(&Status::EMPTY));
    }
}

#[test]
fn a_flood_stays_with_its_sender_until_credit_returns() {
    const FLOOD: usize = 4096;
    let mut job = Job::new(2, 0);
    for _ in 0..2 {
        let sends: Vec<_> =
            (0..FLOOD).map(|_| job.send(0, 1, 0, Mode::Standard, vec![0; EAGER_LIMIT])).collect();
        job.finish();
        let buffered =
            sends.iter().filter(|&&id| job.status(0, id).is_some()).count() * EAGER_LIMIT;
        assert!((5 << 20..=8 << 20).contains(&buffered), "{buffered} bytes are buffered");
        (0..FLOOD).for_each(|_| _ = job.receive(1, None, None, Target::Collect(Vec::new())));
        job.finish();
        assert!(sends.iter().all(|&id| job.status(0, id).is_some()));
    }
}

#[test]
fn a_stalled_receiver_holds_up_no_other() {
    let mut job = Job::new(3, 0);
    (0..10).for_each(|_| _ = job.send(0, 1, 0, Mode::Standard, vec![0; 8]));
    let receive = job.receive(2, None, None, Target::Collect(Vec::new()));
    job.send(0, 2, 0, Mode::Standard, vec![0; 9000]);
    while job.deliver(0, 2) | job.deliver(2, 0) {}
    assert_eq!(job.status(2, receive).unwrap().bytes, 9000);
}

#[test]
fn only_what_has_not_matched_is_cancelled() {
    for size in [8, 2 * CHUNK] {
        let mut job = Job::new(2, 0);
        let matching = job.receive(1, None, Some(1), Target::Collect(Vec::new()));
        let lonely = job.receive(1, None, Some(9), Target::Collect(Vec::new()));
        // Three RTS packets fill the queue, so the fourth has not left when it is cancelled.
        let sends = [0, 1, 2, 3].map(|tag| job.send(0, 1, tag, Mode::Synchronous, vec![0; size]));
        sends.into_iter().for_each(|id| job.cancel(0, id));
        job.cancel(1, lonely);
        job.finish();
        job.cancel(1, matching);
        assert_eq!(sends.map(|id| job.status(0, id).unwrap().cancelled), [true, false, true, true]);
        assert_eq!(
            [matching, lonely].map(|id| job.status(1, id).unwrap().cancelled),
            [false, true]
        );
        assert_eq!(job.ranks[1].0.counters().unexpected_messages, 0);
    }
}

#[test]
fn a_short_synchronous_send_takes_one_packet_each_way_and_returns_its_credit() {
    let mut job = Job::new(2, 0);
    // Together these are more than the credit.
    for round in 0..30_000 {
        let send = job.send(0, 1, 0, Mode::Synchronous, vec![7; 900]);
        job.finish();
        assert!(job.status(0, send).is_none(), "it has not matched");
        if round % 2 == 0 {
            job.cancel(0, send);
        } else {
            let receive = job.receive(1, None, None, Target::Collect(Vec::new()));
            assert_eq!(job.status(1, receive).map(|it| it.bytes), Some(900));
        }
        job.finish();
        assert_eq!(job.status(0, send).map(|it| it.cancelled), Some(round % 2 == 0));
    }
}

#[test]
fn an_unposted_receive_ends_as_a_posted_one_would() {
    let lengths = [0, 8, CHUNK, CHUNK + 1, EAGER_LIMIT, EAGER_LIMIT + 1];
    for seed in 0..200 {
        let outcomes = [false, true].map(|is_posted| {
            let (mut job, mut random) = (Job::new(2, seed), Rng::with_seed(seed));
            for byte in 1..=3 {
                let mode = random.choice([Mode::Standard, Mode::Synchronous]).unwrap();
                let tag = if byte == 3 { 0 } else { random.i32(0..2) };
                job.send(0, 1, tag, mode, vec![byte; random.choice(lengths).unwrap()]);
            }
            let mut room = vec![0; random.choice(lengths).unwrap()];
            let (buffer, tag) = (buffer_of(&mut room), random.bool().then_some(0));
            let outcome = if is_posted {
                Err(job.receive(1, Some(0), tag, Target::Copy(buffer)))
            } else {
                let packets = std::mem::take(&mut job.ranks[0].1.0[1]);
                let pattern = Pattern::new(0, Some(0), tag);
                let mut receive = Unposted::new(&mut job.ranks[1].0, pattern, &buffer, 0);
                packets.iter().for_each(|(header, bytes)| receive.packet(Peer(0), *header, bytes));
                receive.finish()
            };
            job.finish();
            let status = outcome.unwrap_or_else(|id| job.status(1, id).unwrap().clone());
            let error = status.error.map(|error| error.class());
            (status.tag, status.bytes, error, room, job.ranks[1].0.unexpected.count())
        });
        assert_eq!(outcomes[0], outcomes[1], "seed {seed}");
    }
}

#[test]
fn chunks_never_split_an_element_that_is_being_reduced() {
    let bytes = |value: fn(i128) -> i128| -> Vec<u8> {
        (0..1000).flat_map(|i| value(i).to_ne_bytes()).collect()
    };
    let (mut job, mut own) = (Job::new(2, 0), bytes(|i| i << 70));
    let kernel = Kernel::find(Op::Sum, Primitive::I128).unwrap();
    assert!(Combine::takes(kernel));
    assert!(!Combine::takes(Kernel::find(Op::MaxLocation, Primitive::DoubleInt).unwrap()));
    let combine = Combine {
        kernel,
        own: buffer_of(&mut own),
        incoming: Side::Left,
        float_mode: FloatMode::current(),
    };
    job.receive(1, None, None, Target::Combine(combine.own.clone(), combine));
    job.send(0, 1, 0, Mode::Standard, bytes(|i| -i));
    job.finish();
    assert!(own == bytes(|i| (i << 70) - i));
}

#[test]
fn a_senseless_packet_is_a_fault_and_no_panic() {
    for kind in [packet::DATA, packet::FRAGMENT, 3, 4, 5, 6, 7, 200] {
        let mut protocol = Protocol::new(2, None);
        protocol.packet(Peer(1), Header { kind, words: [77, 0, 0] }, &[1; 4]);
        assert_eq!(protocol.fault, Some(Fault::Garbled(Peer(1))), "kind {kind}");
    }
}
