//! The info keys of windows and of allocated memory.

use muster_rma::Placement;

use crate::prelude::*;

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

/// The value of each of [`HINTS`].
pub struct Hints([String; HINTS.len()]);

impl Hints {
    pub(super) fn new(info: Option<&Info>) -> Self {
        let mut hints = Self(HINTS.map(|(_, default, _)| default.into()));
        hints.update(info);
        hints
    }

    fn update(&mut self, info: Option<&Info>) {
        for ((key, _, takes), value) in HINTS.iter().zip(&mut self.0) {
            if let Some(given) = lookup(info, key).filter(|given| takes(given)) {
                *value = given;
            }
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
    lifetime::lock(&win.hints).update(info.as_deref());
    Ok(())
}

pub fn win_get_info(win: Obj<Window>, info_used: OutHandle<Info>) -> Result<()> {
    let (info, hints) = (Info::default(), lifetime::lock(&win.hints));
    for ((key, ..), value) in HINTS.iter().zip(&hints.0) {
        info.set(key, value);
    }
    info_used.set(Obj::new(info)?);
    Ok(())
}
