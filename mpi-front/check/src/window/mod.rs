//! Checks one-sided communication.
//!
//! An origin keeps its accesses until they complete, and compares each new one with them. At the end
//! of an active-target epoch it also sends them to the target, which compares those of all origins.

mod access;
mod conflict;
mod epoch;
mod exposure;

use std::collections::BTreeMap;

pub use access::AccessId;
use conflict::Accesses;
pub use epoch::Epoch;
pub use exposure::lost_memory;
use hashbrown::HashMap;
use muster_engine::{Comm, Peer};
use muster_hook::{Call, Kind};

use crate::place::Place;

struct Window {
    creator: Place,
    /// Each rank's address and unit of displacement.
    parts: Vec<(usize, usize)>,
    memory: exposure::Memory,
    /// This rank's incomplete accesses, by target and serial number.
    pending: BTreeMap<(u32, u64), access::Pending>,
    epochs: epoch::Epochs,
}

#[derive(Default)]
pub struct Windows {
    /// By context.
    open: HashMap<u32, Window>,
    /// What this rank's incomplete accesses reach, through any window.
    reached: HashMap<Peer, Accesses>,
    serial: u64,
}

/// The private communicator of the call's window.
fn comm_of<'a>(call: &'a Call<'_>) -> Option<&'a Comm> {
    Some(call.window()?.comm())
}

/// Surrounds a call that concerns windows or their memory.
pub fn call(call: &mut Call<'_>, place: Place) {
    match call.function().kind {
        Kind::WinCreate => exposure::create(call, place),
        Kind::Attach => exposure::attach(call, place),
        Kind::FreeMem => exposure::free_memory(call, place),
        kind if kind.is_access() => access::issue(call, place),
        _ => epoch::synchronize(call, place),
    }
}
