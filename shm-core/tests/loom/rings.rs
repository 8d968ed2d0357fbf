//! Rings, bounce buffers and wake-up flags.

use loom::sync::Arc;
use loom::thread;
use muster_shm_core::{
    BounceBuffers, Consumer, OwnershipMask, Producer, Ring, SharedProducer, WaiterSet, WakeFlag,
};

use crate::{Bell, check, until};

type Tiny = Ring<2, 4>;

fn verify(cell_header: [u32; 4], payload: &[u8]) -> (u8, usize) {
    assert!(payload.iter().all(|&byte| u32::from(byte) == cell_header[0]));
    (cell_header[0] as u8, payload.len())
}

#[test]
fn one_producer_wraps_around_a_full_ring() {
    const SIZES: [usize; 5] = [64, 8, 64, 50, 64];
    check(|| {
        let ring = Arc::new(Tiny::new());
        let theirs = ring.clone();
        let sender = thread::spawn(move || {
            // SAFETY: the only producer.
            let mut producer = unsafe { Producer::attach(&theirs) };
            for (mark, size) in (1u8..).zip(SIZES) {
                until(|| producer.send([mark.into(); 4], size, |out| out.fill(mark)).ok());
            }
        });
        // SAFETY: the only consumer.
        let mut consumer = unsafe { Consumer::attach(&ring) };
        for expected in (1u8..).zip(SIZES) {
            assert_eq!(until(|| consumer.receive(verify)).value, expected);
        }
        sender.join().unwrap();
    });
}

#[test]
fn the_pool_fills_and_wraps_before_the_cells_do() {
    const SIZES: [usize; 5] = [128, 64, 128, 128, 128];
    check(|| {
        let ring = Arc::new(Ring::<8, 8>::new());
        let theirs = ring.clone();
        let sender = thread::spawn(move || {
            // SAFETY: the only producer.
            let mut producer = unsafe { Producer::attach(&theirs) };
            for (mark, size) in (1u8..).zip(SIZES) {
                until(|| producer.send([mark.into(); 4], size, |out| out.fill(mark)).ok());
            }
        });
        // SAFETY: the only consumer.
        let mut consumer = unsafe { Consumer::attach(&ring) };
        for expected in (1u8..).zip(SIZES) {
            assert_eq!(until(|| consumer.receive(verify)).value, expected);
        }
        sender.join().unwrap();
    });
}

/// Two producers race for the cells that the consumer is freeing, `unread` of them.
fn race_for_freed_cells(unread: u8) {
    let ring = Arc::new(Tiny::new());
    let send = |ring: &Tiny, mark: u8| {
        // SAFETY: the ring has shared producers only.
        let producer = unsafe { SharedProducer::attach(ring) };
        producer.send([mark.into(); 4], 64, |out| out.fill(mark)).ok().map(|()| mark)
    };
    (0..unread).for_each(|mark| assert!(send(&ring, mark).is_some()));
    let senders = [2, 3].map(|mark| {
        let ring = ring.clone();
        thread::spawn(move || send(&ring, mark))
    });
    // SAFETY: the only consumer.
    let mut consumer = unsafe { Consumer::attach(&ring) };
    let mut receive = || consumer.receive(verify).map(|taken| taken.value.0);
    (0..unread).for_each(|mark| assert_eq!(receive(), Some(mark)));
    let mut received = Vec::from_iter(receive());
    let sent: Vec<u8> = senders.into_iter().filter_map(|sender| sender.join().unwrap()).collect();
    received.extend(std::iter::from_fn(receive));
    received.sort_unstable();
    assert!(sent.len() >= usize::from(2 - unread));
    assert_eq!(received, sent);
}

#[test]
fn several_producers_race_for_the_last_cell() {
    check(|| race_for_freed_cells(1));
}

#[test]
fn several_producers_share_news_of_room_in_a_full_ring() {
    check(|| race_for_freed_cells(2));
}

#[test]
fn a_sleeping_consumer_is_woken() {
    check(|| {
        let shared = Arc::new((Tiny::new(), WakeFlag::new(), Bell::default()));
        let theirs = shared.clone();
        let sender = thread::spawn(move || {
            let (ring, asleep, bell) = &*theirs;
            // SAFETY: the ring has shared producers only.
            let producer = unsafe { SharedProducer::attach(ring) };
            for mark in 1..=2u8 {
                producer.send([mark.into(); 4], 1, |out| out.fill(mark)).unwrap();
                if asleep.claim() {
                    bell.ring();
                }
            }
        });
        let (ring, asleep, bell) = &*shared;
        // SAFETY: the only consumer.
        let mut consumer = unsafe { Consumer::attach(ring) };
        for mark in 1..=2 {
            while !consumer.is_ready() {
                asleep.raise();
                if !consumer.is_ready() {
                    bell.wait();
                }
                asleep.lower();
            }
            assert_eq!(consumer.receive(verify).unwrap().value, (mark, 1));
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_producer_that_sleeps_on_a_full_ring_is_woken() {
    check(|| {
        let shared = Arc::new((Ring::<4, 4>::new(), Bell::default()));
        let theirs = shared.clone();
        let sender = thread::spawn(move || {
            let (ring, bell) = &*theirs;
            // SAFETY: the only producer.
            let mut producer = unsafe { Producer::attach(ring) };
            for mark in 1..=5u8 {
                let mut requested = false;
                while producer.send([mark.into(); 4], 1, |out| out.fill(mark)).is_err() {
                    if requested {
                        bell.wait()
                    } else {
                        producer.request_wake()
                    }
                    requested = !requested;
                }
            }
        });
        let (ring, bell) = &*shared;
        // SAFETY: the only consumer.
        let mut consumer = unsafe { Consumer::attach(ring) };
        for mark in 1..=5 {
            let taken = until(|| consumer.receive(verify));
            assert_eq!(taken.value, (mark, 1));
            if taken.wake_producers {
                bell.ring();
            }
        }
        sender.join().unwrap();
    });
}

#[test]
fn a_producer_that_sleeps_on_a_full_shared_ring_is_in_the_waiter_set() {
    check(|| {
        let shared = Arc::<(Tiny, WaiterSet, Bell)>::default();
        let theirs = shared.clone();
        let sender = thread::spawn(move || {
            let (ring, waiters, bell) = &*theirs;
            // SAFETY: the ring has shared producers only.
            let producer = unsafe { SharedProducer::attach(ring) };
            for mark in 1..=3u8 {
                let mut requested = false;
                while producer.send([mark.into(); 4], 1, |out| out.fill(mark)).is_err() {
                    if requested {
                        bell.wait();
                    } else {
                        waiters.insert(5);
                        producer.request_wake();
                    }
                    requested = !requested;
                }
            }
        });
        let (ring, waiters, bell) = &*shared;
        // SAFETY: the only consumer.
        let mut consumer = unsafe { Consumer::attach(ring) };
        for _ in 1..=3 {
            if until(|| consumer.receive(verify)).wake_producers {
                waiters.take(8, |producer| {
                    assert_eq!(producer, 5);
                    bell.ring();
                });
            }
        }
        sender.join().unwrap();
    });
}

#[test]
fn an_answer_is_written_in_the_bounce_buffer_of_its_question() {
    /// One party's turn, with the ring that it reads and the one that it writes.
    fn play(mut mask: OwnershipMask<'_>, [from, to]: [&Tiny; 2], marks: [u8; 2]) {
        // SAFETY: each ring has one party at each end.
        let (mut consumer, mut producer) =
            unsafe { (Consumer::attach(from), Producer::attach(to)) };
        for mark in marks {
            if mark > 1 {
                let first = until(|| consumer.receive(|[first, ..], _| first as u8)).value;
                // SAFETY: the ring has brought word of it.
                assert_eq!(unsafe { mask.take(first, 3) }, Some(&[mark - 1; 3][..]));
            }
            let room = mask.room(3).unwrap();
            let cell_header = [room.first().into(); 4];
            producer.send(cell_header, 0, |_| room.fill(|out| out.fill(mark))).unwrap();
        }
    }
    check(|| {
        // Loom's first thread has too small a stack for the bounce buffers.
        let roomy = thread::Builder::new().stack_size(1 << 20).spawn(|| {
            let shared = Arc::new((BounceBuffers::default(), Tiny::new(), Tiny::new()));
            let theirs = shared.clone();
            let answering = thread::spawn(move || {
                play(OwnershipMask::empty(&theirs.0), [&theirs.1, &theirs.2], [2, 4])
            });
            // SAFETY: the only full mask.
            play(unsafe { OwnershipMask::full(&shared.0) }, [&shared.2, &shared.1], [1, 3]);
            answering.join().unwrap();
        });
        roomy.unwrap().join().unwrap();
    });
}
