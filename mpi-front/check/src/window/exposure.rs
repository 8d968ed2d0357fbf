//! Checks that the memory which a program exposes is there, until the window is freed.

use muster_coll::Collective;
use muster_engine as engine;
use muster_hook::{Call, Integer, Kind};
use muster_rma::Flavor;

use super::{Window, comm_of};
use crate::footprint::Footprint;
use crate::memory::{self, HeapBlock, Mapped};
use crate::place::Place;
use crate::report::Report;
use crate::{collective, state};

/// So much of a window is searched for stores at each fence.
const SUMMED_BYTES: usize = 64 << 10;

/// This rank's part of a window.
pub struct Memory {
    footprint: Footprint,
    flavor: Flavor,
    heap: Option<HeapBlock>,
    /// Whether other ranks may change it in other ways than through this window.
    is_aliased: bool,
}

impl Memory {
    /// Whether other ranks may reach `footprint` through this window.
    pub fn may_hold(&self, footprint: &Footprint) -> bool {
        matches!(self.flavor, Flavor::Shared | Flavor::Dynamic)
            || self.footprint.first_common(footprint).is_some()
    }

    /// `None` if a change need not be this rank's doing.
    pub fn checksum(&self) -> Option<u64> {
        let head = Some(self.footprint.head(SUMMED_BYTES)).filter(|_| !self.is_aliased)?;
        Mapped::new(&head).map(Mapped::checksum)
    }
}

/// Memory that has gone from under a window.
pub struct Loss {
    creator: Place,
    footprint: Footprint,
    finding: &'static str,
}

impl Loss {
    pub fn report(self, place: Place) -> ! {
        Report::new("a window's memory has gone")
            .own(self.creator, format_args!("exposes {}", self.footprint))
            .own(place, self.finding)
            .end_job()
    }
}

/// Looks at the memory of the call's window, if the call exposes it or frees the window.
pub fn lost_memory(call: &Call<'_>) -> Option<Loss> {
    matches!(call.function().kind, Kind::Fence | Kind::Post | Kind::WinWait | Kind::WinFree)
        .then_some(())?;
    let state = state();
    let Window { creator, memory, .. } = state.windows.open.get(&comm_of(call)?.context().id())?;
    let start = memory.footprint.span().start;
    let is_below_caller = |top| {
        memory::stack().is_some_and(|it| it.contains(&top) && (it.start..top).contains(&start))
    };
    let finding = if memory.flavor != Flavor::Create {
        return None;
    } else if Mapped::new(&memory.footprint).is_none() {
        "finds them unmapped"
    } else if memory.heap.is_some_and(HeapBlock::is_freed) {
        "finds them freed"
    } else if call.stack().is_some_and(is_below_caller) {
        "finds them on the stack of a function that has returned"
    } else {
        return None;
    };
    Some(Loss { creator: *creator, footprint: memory.footprint.clone(), finding })
}

/// The program's own memory that the call exposes, which is mapped.
fn exposed(call: &Call<'_>, place: Place) -> Option<Footprint> {
    let size = call.integer(Integer::Size)?.try_into().ok()?;
    let footprint = Footprint::range(call.integer(Integer::Base)? as usize, size);
    if Mapped::new(&footprint).is_none() {
        Report::new("a window's memory is not mapped")
            .own(place, format_args!("exposes {footprint}"))
            .end_job();
    }
    Some(footprint)
}

/// Notes that other windows' memory is also exposed at `footprint`, and says whether any is.
fn alias(footprint: &Footprint) -> bool {
    let mut has_alias = false;
    for Window { memory, .. } in state().windows.open.values_mut() {
        let overlaps = memory.footprint.first_common(footprint).is_some();
        memory.is_aliased |= overlaps;
        has_alias |= overlaps || memory.flavor == Flavor::Dynamic;
    }
    has_alias
}

pub fn create(call: &mut Call<'_>, place: Place) {
    let heap = exposed(call, place).and_then(|it| HeapBlock::at(it.span().start, it.span().len()));
    collective::compare(call, place);
    let Some(window) = call.run().then(|| call.window()).flatten() else { return };
    let (comm, own, flavor) = (window.comm(), window.own_part(), window.flavor());
    if !crate::is_within_job(comm) {
        return;
    }
    let Ok(bases) = engine::block_on(Collective::blocking(comm).all_gather_value(own.base.addr()))
    else {
        return;
    };
    let parts = bases.into_iter().zip(window.parts().iter().map(|it| it.unit as usize)).collect();
    let footprint = Footprint::range(own.base.addr(), own.size as usize);
    let is_aliased = alias(&footprint) || flavor == Flavor::Shared;
    let memory = Memory { footprint, flavor, heap, is_aliased };
    let (pending, epochs) = Default::default();
    state()
        .windows
        .open
        .insert(comm.context().id(), Window { creator: place, parts, memory, pending, epochs });
}

pub fn attach(call: &mut Call<'_>, place: Place) {
    exposed(call, place).as_ref().map(alias);
    call.run();
}

pub fn free_memory(call: &mut Call<'_>, place: Place) {
    let base = call.integer(Integer::Base).map(|base| base as usize);
    let is_freed = |it: &&Window| {
        it.memory.footprint.runs().first().is_some_and(|run| Some(run.start) == base)
    };
    let loss = state().windows.open.values().find(is_freed).map(|window| Loss {
        creator: window.creator,
        footprint: window.memory.footprint.clone(),
        finding: "frees them before the window",
    });
    if let Some(loss) = loss {
        loss.report(place);
    }
    call.run();
}
