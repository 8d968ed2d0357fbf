//! Random traffic through rings of a realistic size.
#![cfg(not(loom))]

use std::collections::VecDeque;

use muster_shm_core::{Full, Ring};

type Small = Ring<16, 64>;

#[test]
fn a_full_ring_always_wakes_its_producer_before_it_is_empty() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut ring = Small::new();
    let (mut producer, mut consumer) = ring.split();
    let mut unread = VecDeque::new();
    for _ in 0..2000 {
        let largest = [40, 200, Small::MAX_PAYLOAD][random.usize(..3)];
        loop {
            let (mark, size) = (random.u8(..), random.usize(..=largest));
            match producer.send([mark.into(); 4], size, |out| out.fill(mark)) {
                Ok(()) => unread.push_back(([u32::from(mark); 4], vec![mark; size])),
                Err(Full) => break,
            }
        }
        producer.request_wake();
        loop {
            let taken = consumer.receive(|envelope, bytes| (envelope, bytes.to_vec())).unwrap();
            assert_eq!(Some(taken.value), unread.pop_front());
            if taken.wake_producers {
                break;
            }
        }
    }
}

#[test]
fn an_oversized_payload_is_refused() {
    let mut ring = Small::new();
    let (mut producer, consumer) = ring.split();
    for size in [Small::MAX_PAYLOAD + 1, usize::MAX] {
        assert_eq!(producer.send([0; 4], size, |_| ()), Err(Full));
    }
    assert!(!consumer.is_ready());
}

#[test]
fn each_of_many_producers_keeps_its_order() {
    const EACH: u32 = 2000;
    let mut ring = Small::new();
    let (producer, mut consumer) = ring.split_shared();
    std::thread::scope(|scope| {
        for sender in 0..3 {
            scope.spawn(move || {
                for serial in 0..EACH {
                    let fill = |out: &mut [u8]| out.fill(serial as u8);
                    while producer
                        .send([sender, serial, 0, 0], serial as usize % 300, fill)
                        .is_err()
                    {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut next = [0; 3];
        while next != [EACH; 3] {
            let taken = consumer.receive(|[sender, serial, ..], bytes| {
                assert_eq!(serial, next[sender as usize]);
                assert_eq!(bytes, vec![serial as u8; serial as usize % 300]);
                next[sender as usize] += 1;
            });
            if taken.is_none() {
                std::thread::yield_now();
            }
        }
    });
}
