//! Waiting for other PEs to change this one's memory.

use std::cell::Cell;
use std::ffi::c_int;

use muster_engine::{self as engine, Result};
use muster_rma::{Atomic, AtomicOp, Width};

use crate::World;
use crate::access::expect_aligned;

/// With a core for each PE, looks before the engine takes over the wait: a few microseconds.
const SPINS: u32 = 2048;

/// A C integer type.
#[derive(Clone, Copy)]
pub struct Integer {
    /// Its size.
    pub width: Width,
    /// Whether it has negative values.
    pub is_signed: bool,
}

impl Integer {
    /// Maps the type's values to numbers of the same order.
    #[inline(always)]
    fn rank(self, word: u64) -> u64 {
        (word << (64 - 8 * self.width as u32)) ^ u64::from(self.is_signed) << 63
    }
}

/// How a variable must compare with a value.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// Whether it may be less, equal, or greater.
    pub accepts: [bool; 3],
}

/// Variables of this PE, each with a condition.
pub struct WaitSet {
    /// Their type.
    pub integer: Integer,
    /// The first of them.
    pub variables: *const u8,
    /// Their number.
    pub len: usize,
    /// Null, or for each one a number that excludes it unless it is zero.
    pub status: *const c_int,
    /// The condition.
    pub comparison: Comparison,
    /// What the variables are compared with.
    pub values: *const u8,
    /// Whether each has a value of its own.
    pub is_vector: bool,
}

/// A wait set whose pointers are valid.
pub struct Watch<'a> {
    world: &'a World,
    set: WaitSet,
    /// Whether to wait, or only to test.
    blocks: bool,
}

impl World {
    /// Checks `set`, whose variables are the `argument` of a call that waits if it `blocks`.
    ///
    /// # Safety
    /// Its status and values can be read while the result lives.
    #[inline(always)]
    pub unsafe fn watch(&self, argument: &str, set: WaitSet, blocks: bool) -> Result<Watch<'_>> {
        if set.len > 0 {
            let width = set.integer.width;
            self.expect_symmetric(argument, set.variables, set.len.saturating_mul(width as usize))?;
            expect_aligned(argument, set.variables, width)?;
        }
        Ok(Watch { world: self, set, blocks })
    }

    /// Makes progress until `attempt` succeeds, for which another PE must act.
    #[inline(always)]
    pub(crate) fn wait_for<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        self.dispatch();
        // The update may be a message, which only progress brings.
        let spins = if self.has_remote || engine::is_oversubscribed() { 1 } else { SPINS };
        let mut found = (0..spins).find_map(|_| attempt());
        loop {
            if let Some(found) = found {
                return found;
            }
            poll(&mut || {
                found = attempt();
                found.is_some()
            });
        }
    }
}

#[inline(never)]
fn poll(condition: &mut dyn FnMut() -> bool) {
    engine::poll_for_ranks(condition);
}

impl Watch<'_> {
    /// The value of a variable, if it meets its condition.
    #[inline(always)]
    fn look(&self, index: usize) -> Option<u64> {
        let WaitSet { integer, variables, comparison, values, is_vector, .. } = self.set;
        let (width, offset) = (integer.width, index * integer.width as usize);
        // SAFETY: `watch` has checked the variables, and its caller vouches for the values.
        let (found, value) = unsafe {
            let found =
                Atomic::new(AtomicOp::Load, width, 0).apply(variables.add(offset).cast_mut());
            (found, width.read(values.add(if is_vector { offset } else { 0 })))
        };
        let order = integer.rank(found).cmp(&integer.rank(value));
        comparison.accepts[(order as i8 + 1) as usize].then_some(found)
    }

    /// The indices that are not excluded, from `first` on and around the end.
    fn members(&self, first: usize) -> impl Iterator<Item = usize> {
        let status = self.set.status;
        // SAFETY: the caller of `watch` vouches for it.
        let is_member =
            move |&index: &usize| status.is_null() || unsafe { *status.add(index) } == 0;
        (first..self.set.len).chain(0..first).filter(is_member)
    }

    #[inline(always)]
    fn settle<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        if self.blocks {
            return Some(self.world.wait_for(attempt));
        }
        attempt().or_else(|| {
            self.world.dispatch();
            engine::progress();
            attempt()
        })
    }

    /// The value with which the first variable meets its condition.
    #[inline(always)]
    pub fn one(&self) -> Option<u64> {
        self.settle(|| self.look(0))
    }

    /// Whether each member has met its condition.
    pub fn all(&self) -> bool {
        self.members(0).all(|index| self.settle(|| self.look(index)).is_some())
    }

    /// A member that meets its condition. Calls start at different ones, so that none is passed over for ever.
    pub fn any(&self) -> Option<usize> {
        thread_local! {
            static CALLS: Cell<u64> = const { Cell::new(0) };
        }
        self.members(0).next()?;
        // A plain count would keep a program that takes turns between sets to some of their members.
        let mixed = CALLS.replace(CALLS.get().wrapping_add(1)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = ((u128::from(mixed) * self.set.len as u128) >> 64) as usize;
        self.settle(|| self.members(first).find(|&index| self.look(index).is_some()))
    }

    /// Gives `found` the members that meet their conditions, each with its place among them, and counts them.
    pub fn some(&self, mut found: impl FnMut(usize, usize)) -> usize {
        let attempt = || {
            let met = self.members(0).filter(|&index| self.look(index).is_some());
            Some(met.enumerate().map(|(place, index)| found(place, index)).count())
                .filter(|&it| it > 0)
        };
        self.members(0).next().and_then(|_| self.settle(attempt)).unwrap_or(0)
    }
}
