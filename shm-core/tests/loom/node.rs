//! How the ranks of a node check in, claim rings, and run collectives in slots.

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, Ordering};
use loom::thread;
use muster_shm_core::{Grants, Latch, Slot, SlotGroup, WakeFlag};

use crate::{Bell, check, until};

#[test]
fn each_grant_goes_to_one_claimant() {
    check(|| {
        let grants = Arc::new(Grants::default());
        let others = [grants.clone(), grants.clone()].map(|it| thread::spawn(move || it.claim(2)));
        let own = grants.claim(2);
        let [first, second] = others.map(|other| other.join().unwrap());
        let mut claims = [own, first, second];
        claims.sort_unstable();
        assert_eq!(claims, [None, Some(0), Some(1)]);
    });
}

#[test]
fn the_last_to_check_in_wakes_a_sleeper_who_sees_what_all_wrote() {
    check(|| {
        let shared = Arc::<(Latch, AtomicU32, WakeFlag, Bell)>::default();
        let others = [1, 2].map(|bit| {
            let shared = shared.clone();
            thread::spawn(move || {
                let (latch, mask, asleep, bell) = &*shared;
                mask.fetch_or(bit, Ordering::Relaxed);
                if latch.arrive(2) && asleep.claim() {
                    bell.ring();
                }
            })
        });
        let (latch, mask, asleep, bell) = &*shared;
        if !latch.is_open(2) {
            asleep.raise();
            if !latch.is_open(2) {
                bell.wait();
                until(|| latch.is_open(2).then_some(()));
            }
        }
        assert_eq!(mask.load(Ordering::Relaxed), 3);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

type Small = Slot<64>;

/// One member's part in a round for each of `lens`.
fn take_part(slots: &[Small], own: usize, lens: &[usize]) {
    // SAFETY: the caller has claimed the slots for a group that each member joins once.
    let mut group = unsafe { SlotGroup::new(Vec::from_iter(slots), own) };
    for (round, &len) in lens.iter().enumerate() {
        let mark = |member: usize| (10 * round + member) as u8;
        group.write(7, mark(own).into(), len, |out| out.fill(mark(own)));
        until(|| group.awaited().is_none().then_some(()));
        for member in 0..slots.len() {
            assert_eq!(group.read(member), (mark(member).into(), &vec![mark(member); len][..]));
        }
    }
}

/// Two members run the rounds, and the first then has its slot for a group of its own.
fn run_pair(lens: &'static [usize]) {
    let slots = Arc::<[Small; 2]>::default();
    assert!(slots.iter().all(|slot| slot.claim(2) && !slot.claim(2)));
    let theirs = slots.clone();
    let other = thread::spawn(move || take_part(&*theirs, 1, lens));
    take_part(&*slots, 0, lens);
    until(|| slots[0].claim(1).then_some(()));
    take_part(&slots[..1], 0, &lens[..2]);
    other.join().unwrap();
}

#[test]
fn short_buffers_and_then_the_slot_are_reused() {
    check(|| run_pair(&[8, 8, 8]));
}

#[test]
fn two_members_swap_their_long_buffers() {
    check(|| run_pair(&[64, 64, 64]));
}
