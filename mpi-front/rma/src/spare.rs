//! The segment of the last small window that this process has freed.
//!
//! Passing a new segment between processes takes dozens of system calls, and programs make windows for one use.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use muster_coll::Collective;
use muster_engine::{Comm, Result, block_on};
use muster_reduce::Op;
use muster_session::Mapping;

use crate::locked;

/// A segment is kept if it has no more than this for each of its ranks.
const BYTES_PER_RANK: usize = 64 << 10;

static SPARE: Mutex<Option<Shared>> = Mutex::new(None);

/// A segment that just so many ranks have mapped, under a name that no other has.
pub struct Shared {
    pub mapping: Mapping,
    pub ranks: usize,
    name: i64,
}

impl Shared {
    /// The spare segment, if every rank of `comm` has the same one and it has `len` bytes. Otherwise
    /// what `make` gives. Also says whether it is the spare, and so has been written to. Collective.
    pub fn find_or(
        comm: &Comm,
        len: usize,
        make: impl FnOnce() -> Result<Mapping>,
    ) -> Result<(Self, bool)> {
        let ranks = comm.size() as usize;
        let spare = locked(&SPARE).take_if(|it| it.ranks == ranks && it.mapping.len() == len);
        let own = spare.as_ref().map_or(0, |it| it.name);
        let mut names = [own, !own, RandomState::new().hash_one(len).cast_signed() | 1];
        block_on(Collective::blocking(comm).all_reduce_i64(&mut names, Op::Max))?;
        let [highest, lowest, name] = [names[0], !names[1], names[2]];
        match spare.filter(|_| highest == lowest) {
            Some(spare) => Ok((spare, true)),
            None => Ok((Self { mapping: make()?, ranks, name }, false)),
        }
    }

    /// This process uses it no more.
    pub fn release(self) {
        if self.mapping.len() <= self.ranks.saturating_mul(BYTES_PER_RANK) {
            *locked(&SPARE) = Some(self);
        }
    }
}
