//! Opening and closing epochs.

use constants::{MODE_NOCHECK, MODE_NOPRECEDE, MODE_NOPUT, MODE_NOSTORE, MODE_NOSUCCEED};
use muster_rma::{Assertions, Lock};

use super::rank_in;
use crate::prelude::*;

fn assertions(assert: Int, allowed: i32) -> Result<Assertions> {
    if assert.get() & !i64::from(allowed) != 0 {
        return Err(assert.invalid("must hold only assertions that this call takes"));
    }
    let holds = |mode| assert.get() & i64::from(mode) != 0;
    Ok(Assertions { no_check: holds(MODE_NOCHECK), no_succeed: holds(MODE_NOSUCCEED) })
}

/// Does nothing for `MPI_PROC_NULL`.
#[inline(always)]
fn on_rank(
    win: &Window,
    rank: Int,
    act: impl FnOnce(&muster_rma::Window, u32) -> engine::Result<()>,
) -> Result<()> {
    Ok(rank_in(win, rank)?.map_or(Ok(()), |rank| act(&win.engine, rank))?)
}

pub fn win_fence(assert: Int, win: Lent<Window>) -> Result<()> {
    let allowed = MODE_NOSTORE | MODE_NOPUT | MODE_NOPRECEDE | MODE_NOSUCCEED;
    Ok(win.engine.fence(assertions(assert, allowed)?)?)
}

pub fn win_post(group: Lent<ProcessGroup>, assert: Int, win: Lent<Window>) -> Result<()> {
    let allowed = MODE_NOCHECK | MODE_NOSTORE | MODE_NOPUT;
    Ok(win.engine.post(&group.engine, assertions(assert, allowed)?)?)
}

pub fn win_start(group: Obj<ProcessGroup>, assert: Int, win: Lent<Window>) -> Result<()> {
    Ok(win.engine.start(&group.engine, assertions(assert, MODE_NOCHECK)?)?)
}

pub fn win_complete(win: Lent<Window>) -> Result<()> {
    Ok(win.engine.complete()?)
}

pub fn win_wait(win: Lent<Window>) -> Result<()> {
    Ok(win.engine.wait()?)
}

pub fn win_test(win: Lent<Window>, flag: Out) -> Result<()> {
    flag.set(win.engine.test()?)
}

pub fn win_lock(lock_type: Int, rank: Int, assert: Int, win: Lent<Window>) -> Result<()> {
    let lock = match lock_type {
        _ if lock_type.is(constants::LOCK_SHARED) => Lock::Shared,
        _ if lock_type.is(constants::LOCK_EXCLUSIVE) => Lock::Exclusive,
        _ => return Err(lock_type.invalid("must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE")),
    };
    let assertions = assertions(assert, MODE_NOCHECK)?;
    on_rank(&win, rank, |window, rank| window.lock(lock, rank, assertions))
}

pub fn win_unlock(rank: Int, win: Lent<Window>) -> Result<()> {
    on_rank(&win, rank, muster_rma::Window::unlock)
}

pub fn win_lock_all(assert: Int, win: Lent<Window>) -> Result<()> {
    Ok(win.engine.lock_all(assertions(assert, MODE_NOCHECK)?)?)
}

pub fn win_unlock_all(win: Lent<Window>) -> Result<()> {
    Ok(win.engine.unlock_all()?)
}

#[inline(always)]
pub fn win_flush(rank: Int, win: Lent<Window>) -> Result<()> {
    on_rank(&win, rank, muster_rma::Window::flush)
}

pub fn win_flush_all(win: Lent<Window>) -> Result<()> {
    Ok(win.engine.flush_all()?)
}

#[inline(always)]
pub fn win_flush_local(rank: Int, win: Lent<Window>) -> Result<()> {
    on_rank(&win, rank, muster_rma::Window::flush_local)
}

pub fn win_flush_local_all(win: Lent<Window>) -> Result<()> {
    Ok(win.engine.flush_local_all()?)
}

pub fn win_sync(win: Lent<Window>) -> Result<()> {
    win.engine.sync();
    Ok(win.engine.check_members()?)
}
