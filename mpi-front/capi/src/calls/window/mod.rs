//! One-sided communication.

pub mod access;
pub mod create;
pub mod hints;
pub mod memory;
pub mod synchronize;

use crate::prelude::*;

/// A rank of the window, or `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn rank_in(win: &Window, rank: Int) -> Result<Option<u32>> {
    if rank.is(constants::PROC_NULL) { Ok(None) } else { rank.below(win.engine.ranks()).map(Some) }
}
