//! Process creation and management: spawning, ports, the name service and disconnecting.

pub mod port;
pub mod spawn;

use crate::prelude::*;

/// The root of a call that only an intracommunicator can make.
fn root_of(comm: &Communicator, root: Int) -> Result<u32> {
    if comm.engine.is_inter() {
        return Err(Error::new(ErrorClass::Comm, "comm must be an intracommunicator"));
    }
    root.below(comm.engine.size())
}

/// Reads arguments that count at the root alone, in a form whose failure all ranks can share.
fn at_root<T>(read: impl FnOnce() -> Result<T>) -> impl FnOnce() -> engine::Result<T> {
    || read().map_err(|error| engine::Error::new(error.class(), error.message()))
}

fn hint(info: &Option<Obj<Info>>, key: &str) -> Option<String> {
    info.as_ref()?.get(key)
}

/// The value of an info key, if it is set. `expected` says what `parse` accepts.
fn parsed_hint<T>(
    info: &Option<Obj<Info>>,
    key: &str,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = hint(info, key) else { return Ok(None) };
    let complaint = || format!("the info key {key} is {value:?}, but must be {expected}");
    parse(value.trim()).map(Some).ok_or_else(|| Error::new(ErrorClass::InfoValue, complaint()))
}
