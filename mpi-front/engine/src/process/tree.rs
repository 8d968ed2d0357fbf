//! The tree of a job's ranks for the final barrier and for deadlock detection.

use std::ops::Range;

const FAN_OUT: u32 = 8;

pub(crate) fn parent(rank: u32) -> Option<u32> {
    rank.checked_sub(1).map(|before| before / FAN_OUT)
}

pub(crate) fn children(rank: u32, size: u32) -> Range<u32> {
    let first = rank.saturating_mul(FAN_OUT).saturating_add(1);
    first.min(size)..first.saturating_add(FAN_OUT).min(size)
}
