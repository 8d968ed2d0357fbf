//! The info keys of windows and of allocated memory.

use muster_rma::Placement;

use crate::{objects::info::memory_kinds, prelude::*};

const ALIGNMENT: &str = "mpi_minimum_memory_alignment";
const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

/// A key, its default, and which values it takes.
type Hint = (&'static str, &'static str, fn(&str) -> bool);

/// Only placement acts on any of them. The rest are promises that a window has no use for.
const HINTS: [Hint; 7] = [
    ("no_locks", "false", is_boolean),
    ("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    ("mpi_accumulate_granularity", "0", |value| value.parse::<u64>().is_ok()),
    ("same_size", "false", is_boolean),
    ("same_disp_unit", "false", is_boolean),
    (NONCONTIGUOUS, "false", is_boolean),
];

fn is_boolean(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_ordering(value: &str) -> bool {
    value == "none" || value.split(',').all(|it| matches!(it.trim(), "rar" | "raw" | "war" | "waw"))
}

/// The hints of a new window on `comm`.
pub(super) fn initial(comm: &Communicator, info: Option<&Info>) -> Info {
    let hints: Info = HINTS.iter().map(|&(key, default, _)| (key, default)).collect();
    hints.set(memory_kinds::KEY, comm.memory_kinds());
    take(&hints, info);
    hints
}

/// Keeps the hints that are known and well formed.
fn take(hints: &Info, info: Option<&Info>) {
    let known = HINTS.iter().map(|&(key, _, takes)| (key, takes));
    for (key, takes) in known.chain([(memory_kinds::ASSERTED, memory_kinds::are_supported as _)]) {
        if let Some(given) = lookup(info, key).filter(|given| takes(given)) {
            hints.set(key, given);
        }
    }
}

fn lookup(info: Option<&Info>, key: &str) -> Option<String> {
    Some(info?.get(key)?.trim().into())
}

pub(super) fn placement(info: Option<&Info>) -> Result<Placement> {
    let scattered = lookup(info, NONCONTIGUOUS).is_some_and(|value| value == "true");
    let alignment = lookup(info, ALIGNMENT).map_or(Ok(0), |value| {
        value.parse().ok().filter(|&it: &u32| it == 0 || it.is_power_of_two()).ok_or_else(|| {
            let message = format!("{ALIGNMENT} is {value:?}, but must be a power of two");
            Error::new(ErrorClass::InfoValue, message)
        })
    })?;
    Ok(Placement { scattered, alignment })
}

pub fn win_set_info(win: Obj<Window>, info: Option<Obj<Info>>) -> Result<()> {
    take(&win.hints, info.as_deref());
    Ok(())
}

pub fn win_get_info(win: Obj<Window>, info_used: OutHandle<Info>) -> Result<()> {
    info_used.create(win.hints.clone())
}
