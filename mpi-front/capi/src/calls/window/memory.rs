//! Memory for windows: allocating it, attaching it, and finding other ranks'.

use std::collections::BTreeMap;
use std::sync::Mutex;

use muster_rma::Allocation;

use super::{hints, rank_in};
use crate::prelude::*;

/// What `MPI_Alloc_mem` has handed out, by address.
static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

pub fn alloc_mem(size: u64, info: Option<Obj<Info>>, baseptr: OutAddress) -> Result<()> {
    let allocation = Allocation::new(size, hints::placement(info.as_deref())?.alignment)?;
    let base = allocation.base();
    lifetime::lock(&ALLOCATIONS).insert(base.addr(), allocation);
    baseptr.set(base);
    Ok(())
}

pub fn free_mem(base: Address) -> Result<()> {
    let freed = lifetime::lock(&ALLOCATIONS).remove(&base.ptr().addr());
    if freed.is_none() && !base.is_null() {
        return Err(base.invalid("must come from MPI_Alloc_mem").with_class(ErrorClass::Base));
    }
    Ok(())
}

pub fn win_attach(win: Obj<Window>, base: Address, size: u64) -> Result<()> {
    super::create::expect_memory(base, size)?;
    // SAFETY: the program lends this memory until it detaches it or frees the window.
    Ok(unsafe { win.engine.attach(base.ptr(), size) }?)
}

pub fn win_detach(win: Obj<Window>, base: Address) -> Result<()> {
    Ok(win.engine.detach(base.ptr())?)
}

/// A part that this process cannot load and store has size 0.
pub fn win_shared_query(
    win: Obj<Window>,
    rank: Int,
    size: Out,
    disp_unit: Out,
    baseptr: OutAddress,
) -> Result<()> {
    if win.engine.flavor() == muster_rma::Flavor::Dynamic {
        return Err(Error::new(ErrorClass::RmaFlavor, "a dynamic window has no parts to query"));
    }
    let parts = win.engine.parts();
    let part = match rank_in(&win, rank)? {
        Some(rank) => &parts[rank as usize],
        None => parts.iter().find(|part| part.size > 0).unwrap_or(&parts[0]),
    };
    size.set(if part.base.is_null() { 0 } else { part.size })?;
    disp_unit.set(part.unit)?;
    baseptr.set(part.base);
    Ok(())
}
