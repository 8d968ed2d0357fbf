//! An ownership mask never gives room beyond its bounce buffers.
#![cfg(not(loom))]

use muster_shm_core::{BOUNCE_BUFFER_BYTES, BounceBuffers, OwnershipMask};

const ALL: usize = 32 * BOUNCE_BUFFER_BYTES;

#[test]
fn room_ends_with_the_bounce_buffers() {
    let bounce_buffers = Box::<BounceBuffers>::default();
    // SAFETY: the only full mask.
    let mut mask = unsafe { OwnershipMask::full(&bounce_buffers) };
    for size in [ALL + 1, 2 * ALL - 1, 2 * ALL, 4 * ALL, usize::MAX] {
        assert!(mask.room(size).is_none(), "{size}");
    }
    mask.room(ALL).unwrap().fill(|out| assert_eq!(out.len(), ALL));
    assert!(mask.room(1).is_none());
}
