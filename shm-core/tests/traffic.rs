//! Random traffic through rings of a realistic size.
#![cfg(not(loom))]

use std::collections::VecDeque;

use muster_shm_core::{BOUNCE_BUFFER_BYTES, BounceBuffers, Full, OwnershipMask, Ring, WaiterSet};

type Small = Ring<16, 64>;

#[test]
fn a_full_ring_always_wakes_its_producer_before_it_is_empty() {
    fill_and_drain(Small::new());
    fill_and_drain(Ring::<16, 48>::new());
    fill_and_drain(Ring::<16, 33>::new());
}

fn fill_and_drain<const LINES: usize>(mut ring: Ring<16, LINES>) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut producer, mut consumer) = ring.split();
    let mut unread = VecDeque::new();
    for _ in 0..2000 {
        let largest = [40, 200, Ring::<16, LINES>::MAX_PAYLOAD][random.usize(..3)];
        loop {
            let (mark, size) = (random.u8(..), random.usize(..=largest));
            match producer.send([mark.into(); 4], size, |out| out.fill(mark)) {
                Ok(()) => unread.push_back(([u32::from(mark); 4], vec![mark; size])),
                Err(Full) => break,
            }
        }
        producer.request_wake();
        loop {
            let taken =
                consumer.receive(|cell_header, bytes| (cell_header, bytes.to_vec())).unwrap();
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

#[test]
fn bounce_buffers_go_back_and_forth_and_the_first_row_that_fits_is_chosen() {
    let (bounce_buffers, mut random) =
        (Box::<BounceBuffers>::default(), fastrand::Rng::with_seed(2));
    // SAFETY: the only full mask.
    let mut masks =
        [unsafe { OwnershipMask::full(&bounce_buffers) }, OwnershipMask::empty(&bounce_buffers)];
    let (mut holders, mut under_way) = ([Some(0); 32], VecDeque::new());
    for _ in 0..5000 {
        let (from, mark, size) = (random.usize(..2), random.u8(..), random.usize(1..30_000));
        let count = size.div_ceil(BOUNCE_BUFFER_BYTES);
        let expected =
            holders.windows(count).position(|row| row.iter().all(|&it| it == Some(from)));
        let room = masks[from].room(size);
        assert_eq!(room.as_ref().map(|room| room.first().into()), expected);
        if let Some(room) = room {
            holders[room.first().into()..][..count].fill(None);
            under_way.push_back((1 - from, room.first(), vec![mark; size]));
            room.fill(|out| out.fill(mark));
        }
        if let Some((to, first, bytes)) = under_way.pop_front_if(|_| random.bool()) {
            // SAFETY: the other mask has filled them.
            assert!(unsafe { masks[to].take(first, bytes.len()) } == Some(&bytes));
            holders[first.into()..][..bytes.len().div_ceil(BOUNCE_BUFFER_BYTES)].fill(Some(to));
        }
    }
    assert!(masks.iter_mut().all(|mask| mask.room(33 * BOUNCE_BUFFER_BYTES).is_none()));
}

#[test]
fn a_waiter_set_gives_its_members_once_with_those_that_share_their_bits() {
    let waiters = WaiterSet::default();
    let take = |producers| {
        let mut woken = Vec::new();
        waiters.take(producers, |producer| woken.push(producer));
        woken
    };
    [0, 64, 255].into_iter().for_each(|producer| waiters.insert(producer));
    assert_eq!(take(256), [0, 64, 255]);
    assert!(take(256).is_empty());
    waiters.insert(1030);
    assert_eq!(take(2050), [6, 1030]);
}
