//! How the ranks of a node check in and run collectives in slots.

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, Ordering};
use loom::thread;
use muster_shm_core::{Latch, SlotData, SlotHeaders, SlotWriter, WakeFlag};

use crate::{Bell, check, until};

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

/// Two headers and two lines, so that three steps use both again.
type Small = (SlotHeaders<2>, SlotData<2>);

/// One member's part in a call for each of `lens`. Member 0 writes in each, and member 1 reads, or
/// with `both_write` writes too. Only then does a writer know how far its reader is without asking.
fn take_part(slots: &[Small; 2], own: usize, lens: &[usize], both_write: bool) {
    let ((headers, data), (their_headers, their_data)) = (&slots[own], &slots[1 - own]);
    // SAFETY: the caller has claimed the slots for a group that each member joins once.
    let mut writer = unsafe { SlotWriter::<(), 2, 2>::new(headers, data) };
    for (call, &len) in lens.iter().enumerate() {
        let mark = |member: usize| (10 * call + member) as u8;
        if own == 0 || both_write {
            let is_free = |(): &mut (), step| {
                (both_write || their_headers.passing(step).has_come()).then_some(()).ok_or(())
            };
            // SAFETY: the reader has passed the step, or has published in a later one.
            until(|| unsafe { writer.reserve(len, is_free) }.ok().map(|room| room.fill(mark(own))));
            writer.publish(7, mark(own).into(), ());
        }
        if own == 1 || both_write {
            until(|| their_headers.publishing(writer.step(), 7).has_come().then_some(()));
            // SAFETY: the slot has come, and this member stays in its step.
            let slot = unsafe { their_headers.read(their_data, writer.step()) };
            assert_eq!(slot, (mark(1 - own).into(), &vec![mark(1 - own); len][..]));
        }
        writer.next_call();
    }
    // SAFETY: this member has finished.
    slots.iter().for_each(|(headers, _)| unsafe { headers.leave() });
}

/// Two members make the calls, and the first then claims its slots again and overwrites them.
fn run_pair(lens: &'static [usize], both_write: bool) {
    let slots = Arc::<[Small; 2]>::default();
    assert!(slots.iter().all(|(headers, _)| headers.claim(2) && !headers.claim(2)));
    let theirs = slots.clone();
    let other = thread::spawn(move || take_part(&theirs, 1, lens, both_write));
    take_part(&slots, 0, lens, both_write);
    let (headers, data) = &slots[0];
    until(|| headers.claim(1).then_some(()));
    // SAFETY: they have just been claimed, and no slot has been published.
    unsafe {
        let mut writer = SlotWriter::<(), 2, 2>::new(headers, data);
        writer.reserve(lens[0], |(), _| Err(())).unwrap().fill(0);
    }
    other.join().unwrap();
}

#[test]
fn a_writer_reuses_a_slot_only_when_its_reader_has_passed() {
    check(|| run_pair(&[8, 8, 8], false));
    check(|| run_pair(&[64, 64, 64], false));
}

#[test]
fn members_that_all_write_need_not_ask_each_other() {
    check(|| run_pair(&[64, 8, 64], true));
}
