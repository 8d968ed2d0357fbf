//! A hand never gives room beyond its trays.
#![cfg(not(loom))]

use muster_shm_core::{Hand, TRAY_BYTES, Trays};

const ALL: usize = 32 * TRAY_BYTES;

#[test]
fn room_ends_with_the_trays() {
    let trays = Box::<Trays>::default();
    // SAFETY: the only full hand.
    let mut hand = unsafe { Hand::full(&trays) };
    for size in [ALL + 1, 2 * ALL - 1, 2 * ALL, 4 * ALL, usize::MAX] {
        assert!(hand.room(size).is_none(), "{size}");
    }
    hand.room(ALL).unwrap().fill(|out| assert_eq!(out.len(), ALL));
    assert!(hand.room(1).is_none());
}
