//! A sender, or the holder of a lock, that stops for ever. Joining its thread stands for the news of its death.

use loom::sync::Arc;
use loom::thread;
use muster_shm_core::{Claims, Consumer, Ring, RobustLock, SharedProducer};

use crate::{check, until};

const FILLER: u32 = 99;

#[derive(Default)]
struct Queue {
    ring: Ring<4, 8>,
    claims: Claims<4>,
}

impl Queue {
    /// With `stops`, the sender never gets further than its claim.
    fn send(&self, sender: u8, size: usize, stops: bool) {
        let room = until(|| {
            // SAFETY: all producers claim.
            unsafe { SharedProducer::attach(&self.ring).claim(&self.claims, sender.into(), size) }
                .ok()
        });
        if !stops {
            room.send([sender.into(); 4], |out| out.fill(sender));
        }
    }
}

/// Senders 1 and 2 race, and 1 dies. The consumer gets every message that was sent, and nothing else.
fn race_with_the_dying(stops: bool, second_stops: bool) {
    let queue = Arc::new(Queue::default());
    let [first, second] = [(1, 128, stops), (2, 64, second_stops)].map(|(sender, size, stops)| {
        let queue = queue.clone();
        thread::spawn(move || queue.send(sender, size, stops))
    });
    // SAFETY: the only consumer.
    let mut consumer = unsafe { Consumer::attach(&queue.ring) };
    first.join().unwrap();
    // SAFETY: it has stopped.
    unsafe { consumer.fill_in(&queue.claims, 1, [FILLER; 4]) };
    second.join().unwrap();
    if second_stops {
        // SAFETY: so has this one.
        unsafe { consumer.fill_in(&queue.claims, 2, [FILLER; 4]) };
    }
    queue.send(3, 128, false);
    let read = |[sender, ..]: [u32; 4], payload: &[u8]| {
        assert!(sender == FILLER || payload.iter().all(|&byte| u32::from(byte) == sender));
        sender
    };
    let mut senders: Vec<_> =
        std::iter::from_fn(|| consumer.receive(read)).map(|it| it.value).collect();
    assert_eq!(senders.pop(), Some(3));
    senders.sort_unstable();
    let mut expected = [if stops { FILLER } else { 1 }, if second_stops { FILLER } else { 2 }];
    expected.sort_unstable();
    assert_eq!(senders, expected);
}

#[test]
fn a_sender_that_stops_for_ever_holds_up_no_other() {
    check(|| race_with_the_dying(true, false));
}

#[test]
fn two_senders_may_stop_with_payloads_of_different_sizes() {
    check(|| race_with_the_dying(true, true));
}

#[test]
fn what_a_sender_has_published_outlives_it() {
    check(|| race_with_the_dying(false, false));
}

#[test]
fn one_party_takes_the_lock_of_the_dead() {
    check(|| {
        let lock = Arc::new(RobustLock::default());
        assert!(lock.try_lock(1));
        let heirs = [2, 3].map(|party| {
            let lock = lock.clone();
            thread::spawn(move || lock.take_over(1, party).then_some(party))
        });
        let winners: Vec<_> = heirs.into_iter().filter_map(|it| it.join().unwrap()).collect();
        assert_eq!(winners, [lock.holder().unwrap()]);
    });
}
