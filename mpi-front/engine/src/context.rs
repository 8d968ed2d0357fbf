//! The numbers that keep communicators' messages apart.
//!
//! Each receiver picks its own number and tells its peers, so the numbers need not agree.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use hashbrown::{HashMap, HashSet};

use crate::Group;

/// Each context has this many consecutive numbers, enough for its planes.
pub(crate) const STRIDE: u32 = 8;

/// Kinds of traffic on one communicator that never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    /// The application's own messages.
    User,
    /// The steps of collective operations.
    Collective,
    /// Requests to a window, a file or the like.
    Service,
    /// The messages that match partitioned sends with their receives.
    Partitioned,
    /// The constructors that only some ranks call, which the death of another does not concern.
    Subgroup,
}

impl Plane {
    pub(crate) const ALL: [Self; 5] =
        [Self::User, Self::Collective, Self::Service, Self::Partitioned, Self::Subgroup];

    pub(crate) fn of(number: u32) -> Self {
        match number % STRIDE {
            0 => Self::User,
            1 => Self::Collective,
            2 => Self::Service,
            3 => Self::Partitioned,
            _ => Self::Subgroup,
        }
    }
}

/// A number under which this process receives. It is free again once dropped.
#[derive(Debug)]
pub struct Context(AtomicU32);

/// What a report needs to know about a context's communicator.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) name: String,
    pub(crate) targets: Option<Group>,
}

/// The contexts in use.
#[derive(Default)]
struct Table {
    /// Numbers come round again only after half a billion others, so that a message which was never
    /// received cannot turn up in a later communicator.
    last: u32,
    records: HashMap<u32, Record>,
    /// Those with a plane that has been closed, whose messages are dropped for ever.
    retired: HashSet<u32>,
}

impl Table {
    fn insert(&mut self, record: Record) -> u32 {
        loop {
            self.last = self.last.wrapping_add(STRIDE);
            let is_taken =
                self.records.contains_key(&self.last) || self.retired.contains(&self.last);
            if self.last > Context::BOOTSTRAP && !is_taken {
                self.records.insert(self.last, record);
                return self.last;
            }
        }
    }
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Context {
    pub(crate) const WORLD: u32 = 0;
    pub(crate) const ALONE: u32 = STRIDE;
    pub(crate) const FINALIZE: u32 = 2 * STRIDE;
    pub(crate) const BOOTSTRAP: u32 = 3 * STRIDE;

    /// Picks an unused number.
    pub fn reserve() -> Self {
        Self(table().insert(Record::default()).into())
    }

    /// Takes the number `id` instead, or the next one if this process has been there already.
    /// Nothing has used the old one yet.
    pub fn move_to(&self, id: u32) {
        let mut table = table();
        if id != self.id() {
            let record = table.records.remove(&self.id()).unwrap_or_default();
            if id.wrapping_sub(table.last).cast_signed() > 0 {
                table.last = id.wrapping_sub(STRIDE);
            }
            self.0.store(table.insert(record), Ordering::Relaxed);
        }
    }

    /// One of the numbers that are the same in every process.
    pub(crate) fn fixed(id: u32) -> Self {
        Self(id.into())
    }

    /// The number to tell peers.
    #[inline]
    pub fn id(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    /// A tag that no other live context has, and that is above those which services use.
    pub(crate) fn as_tag(&self) -> i32 {
        ((1 << 30) | (self.id() / STRIDE)) as i32
    }

    pub(crate) fn set_name(&self, name: &str) {
        table().records.entry(self.id()).or_default().name = name.into();
    }

    pub(crate) fn set_targets(&self, targets: &Group) {
        table().records.entry(self.id()).or_default().targets = Some(targets.clone());
    }

    pub(crate) fn retire(&self) {
        table().retired.insert(self.id());
    }

    /// Whether a communicator has this number, or is about to.
    pub(crate) fn is_reserved(id: u32) -> bool {
        table().records.contains_key(&id)
    }

    /// The communicator that receives under `number`, on any plane.
    pub(crate) fn record(number: u32) -> Record {
        table().records.get(&(number - number % STRIDE)).cloned().unwrap_or_default()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        table().records.remove(&self.id());
    }
}
