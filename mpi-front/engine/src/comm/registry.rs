//! This process's communicators, for what concerns them from outside: deaths, and other ranks'
//! revocations and agreements.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::{Comm, Inner};
use crate::process::departures;
use crate::progress::engine;

/// A context, whether it stands for an inter-communicator, and an address to tell apart those that
/// share a context.
type Key = (u32, bool, usize);

struct Registry {
    ready: BTreeMap<Key, Weak<Inner>>,
    /// Once something could concern a communicator that is yet to be made: those made since the last look.
    new: Option<Vec<Weak<Inner>>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> = Mutex::new(Registry { ready: BTreeMap::new(), new: None });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An inter-communicator's own group reaches it under the context of its local side.
fn keys(comm: &Inner) -> impl Iterator<Item = Key> {
    let (is_inter, address) = (comm.local.is_some(), std::ptr::from_ref(comm).addr());
    let local = comm.local.as_ref().map(Comm::own_context);
    [comm.context.id()].into_iter().chain(local).map(move |id| (id, is_inter, address))
}

/// Adds a communicator that is ready, or has it looked at again.
pub(crate) fn add(Comm(comm): &Comm) {
    let mut registry = registry();
    keys(comm).for_each(|key| _ = registry.ready.insert(key, Arc::downgrade(comm)));
    if let Some(new) = &mut registry.new {
        new.push(Arc::downgrade(comm));
        drop(registry);
        departures::count_news();
        engine().protocol.schedule_recovery();
    }
}

pub(super) fn remove(comm: &Inner) {
    let mut registry = registry();
    keys(comm).for_each(|key| _ = registry.ready.remove(&key));
}

/// The communicator that receives under `context`. If there is none, new ones are reported from now on.
pub(crate) fn find(context: u32, is_inter: bool) -> Option<Comm> {
    let mut registry = registry();
    let mut found = registry.ready.range((context, is_inter, 0)..=(context, is_inter, usize::MAX));
    let found = found.find_map(|(_, comm)| comm.upgrade()).map(Comm);
    if found.is_none() {
        registry.new.get_or_insert_default();
    }
    found
}

/// All communicators, some of them twice. New ones are reported from now on.
pub(crate) fn all() -> Vec<Comm> {
    let mut registry = registry();
    registry.new.get_or_insert_default();
    registry.ready.values().filter_map(Weak::upgrade).map(Comm).collect()
}

pub(crate) fn take_new() -> Vec<Comm> {
    let new = registry().new.as_mut().map(std::mem::take);
    new.iter().flatten().filter_map(Weak::upgrade).map(Comm).collect()
}
