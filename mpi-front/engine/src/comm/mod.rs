//! Communicators: a group, and the contexts under which its members receive.

mod health;
pub(crate) mod registry;

use std::any::{Any, TypeId};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use muster_transport::Peer;

pub(crate) use self::health::{Damage, Health};
use crate::context::STRIDE;
use crate::{Context, Group, Plane, Result, process};

/// A communicator. Clones are the same communicator, which ends with the last of them.
#[derive(Clone)]
pub struct Comm(Arc<Inner>);

struct Inner {
    rank: u32,
    context: Context,
    label: AtomicU32,
    /// Whom ranks address: the remote group of an inter-communicator, else the own group.
    targets: Group,
    target_contexts: OnceLock<Contexts>,
    /// All that a send tests: the targets' common context, [`EACH`] or [`CHECKED`].
    route: AtomicU32,
    health: Health,
    /// The own side of an inter-communicator.
    local: Option<Comm>,
    /// With its type, which a collective would otherwise ask for by an indirect call.
    cache: OnceLock<(TypeId, Box<dyn Any + Send + Sync>)>,
    _connections: Option<Connections>,
}

/// The targets have different contexts.
const EACH: u32 = 1;
/// The communicator is damaged, or not ready.
const CHECKED: u32 = 2;

/// The contexts of a group's members.
#[derive(Clone)]
pub(crate) enum Contexts {
    /// Ranks that make their communicators in step pick the same numbers.
    Same(u32),
    Each(Arc<[u32]>),
}

impl Contexts {
    #[inline(always)]
    pub(crate) fn of(&self, rank: u32) -> u32 {
        match self {
            Self::Same(id) => *id,
            Self::Each(ids) => ids[rank as usize],
        }
    }
}

impl From<Vec<u32>> for Contexts {
    fn from(ids: Vec<u32>) -> Self {
        match ids.split_first() {
            Some((&first, rest)) if rest.iter().all(|&id| id == first) => Self::Same(first),
            _ => Self::Each(ids.into()),
        }
    }
}

impl Comm {
    /// The communicator of `group`, which includes this process. `ids` has each rank's context,
    /// or is empty if [`set_context_ids`](Self::set_context_ids) follows.
    pub fn intra(group: Group, context: Context, ids: Vec<u32>) -> Self {
        let comm = Self::new(group, context, None);
        comm.set_context_ids(ids);
        comm
    }

    /// The communicator between the members of `local`, which nothing else uses, and `remote`.
    pub fn inter(local: Self, remote: Group, context: Context, remote_ids: Vec<u32>) -> Self {
        let comm = Self::new(remote, context, Some(local));
        comm.set_context_ids(remote_ids);
        comm
    }

    /// Gives the contexts that a nonblocking constructor learns late. Sending needs them.
    pub fn set_context_ids(&self, ids: Vec<u32>) {
        if !ids.is_empty() {
            assert_eq!(ids.len(), self.0.targets.peers().len());
            self.become_ready(ids.into());
        }
    }

    /// As [`set_context_ids`](Self::set_context_ids), if all ranks have the same.
    pub fn set_common_context_id(&self, id: u32) {
        self.become_ready(Contexts::Same(id));
    }

    fn become_ready(&self, contexts: Contexts) {
        let route = if let Contexts::Same(id) = contexts { id } else { EACH };
        if self.0.target_contexts.set(contexts).is_ok() {
            self.0.route.store(route, Ordering::Release);
            registry::add(self);
        }
    }

    /// The context under which this process receives.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Whether it may be used: false until the nonblocking constructor has ended.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.0.target_contexts.get().is_some()
    }

    /// A communicator that takes no messages to set up. All of these share one context, so their
    /// users keep apart by tag alone.
    pub fn bootstrap(group: Group) -> Self {
        Self::fixed(group, Context::BOOTSTRAP)
    }

    pub(crate) fn fixed(group: Group, id: u32) -> Self {
        let comm = Self::new(group, Context::fixed(id), None);
        comm.set_common_context_id(id);
        comm
    }

    fn new(targets: Group, context: Context, local: Option<Self>) -> Self {
        let rank = local.as_ref().map(Self::rank).or_else(|| targets.rank());
        context.set_targets(&targets);
        Self(Arc::new(Inner {
            rank: rank.expect("a process makes only communicators that include it"),
            context,
            label: AtomicU32::new(0),
            _connections: Connections::to(&targets),
            targets,
            target_contexts: OnceLock::new(),
            route: AtomicU32::new(CHECKED),
            health: Health::default(),
            local,
            cache: OnceLock::new(),
        }))
    }

    /// This process's rank in its own group.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.0.rank
    }

    /// The size of its own group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    /// Its own group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.local().0.targets
    }

    /// The other side of an inter-communicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.0.targets)
    }

    /// How many ranks a message can go to: the size of the remote group if there is one.
    #[inline]
    pub fn target_count(&self) -> u32 {
        self.0.targets.size()
    }

    /// Whether this joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.local.is_some()
    }

    /// An intra-communicator of the own group: this one, unless it joins two.
    #[inline]
    pub fn local(&self) -> &Self {
        self.0.local.as_ref().unwrap_or(self)
    }

    /// Whether `other` is a clone of this.
    pub fn same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// A number that belongs to a binding, and that requests inherit. Zero at first.
    #[inline]
    pub fn label(&self) -> u32 {
        self.0.label.load(Ordering::Relaxed)
    }

    /// Sets the [`label`](Self::label).
    pub fn set_label(&self, label: u32) {
        self.0.label.store(label, Ordering::Relaxed);
    }

    /// What reports call this communicator. Empty at first.
    pub fn name(&self) -> String {
        Context::record(self.0.context.id()).name
    }

    /// Sets the [`name`](Self::name).
    pub fn set_name(&self, name: &str) {
        self.0.context.set_name(name);
    }

    /// Whether one of the application's sends or receives on it may be incomplete.
    pub fn has_pending_messages(&self) -> bool {
        crate::progress::engine().protocol.is_busy_on(self.own_context() + Plane::User as u32)
    }

    /// What the collectives know about this communicator, worked out on first use.
    #[inline]
    pub fn cache<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let (kind, cached) = self.0.cache.get_or_init(|| (TypeId::of::<T>(), Box::new(make())));
        assert!(*kind == TypeId::of::<T>(), "a communicator caches one type");
        // SAFETY: it is a `T`.
        unsafe { &*std::ptr::from_ref(&**cached).cast() }
    }

    #[inline(always)]
    pub(crate) fn own_context(&self) -> u32 {
        self.0.context.id()
    }

    /// The process that `rank` addresses, and its context.
    #[inline(always)]
    pub fn target(&self, rank: u32) -> (Peer, u32) {
        (self.0.targets.peer(rank), self.contexts().of(rank))
    }

    /// As [`target`](Self::target), unless the communicator is damaged.
    #[inline(always)]
    pub(crate) fn sound_target(&self, rank: u32) -> Option<(Peer, u32)> {
        match self.0.route.load(Ordering::Acquire) {
            context if context.is_multiple_of(STRIDE) => Some((self.0.targets.peer(rank), context)),
            EACH => Some(self.target(rank)),
            _ => None,
        }
    }

    /// Whom ranks address.
    pub(crate) fn targets(&self) -> &Group {
        &self.0.targets
    }

    /// Theirs.
    #[inline(always)]
    pub(crate) fn contexts(&self) -> &Contexts {
        self.0.target_contexts.get().expect("the communicator is not ready yet")
    }

    #[inline(always)]
    pub(crate) fn health(&self) -> &Health {
        &self.0.health
    }

    /// Fails if it has been revoked, or a member's death has been acted on. No collective call may
    /// begin then.
    #[inline(always)]
    pub fn check_sound(&self) -> Result<()> {
        if self.0.health.is_sound() { Ok(()) } else { Err(self.0.health.error()) }
    }

    #[inline(always)]
    pub(crate) fn are_collectives_closed(&self) -> bool {
        self.0.health.has(Damage::Collectives)
    }

    /// Says whether the damage is new.
    pub(crate) fn damage(&self, damage: Damage) -> bool {
        self.0.route.store(CHECKED, Ordering::Release);
        self.0.health.add(damage)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.target_contexts.get().is_some() {
            registry::remove(self);
        }
    }
}

/// While this lives, the death of the group's members in other jobs ends this job too.
struct Connections(Group);

impl Connections {
    fn to(group: &Group) -> Option<Self> {
        process::has_connected_processes().then(|| {
            let connections = Self(group.clone());
            connections.count(1);
            connections
        })
    }

    fn count(&self, change: isize) {
        self.0.peers().for_each(|peer| process::count_connections(peer, change));
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.count(-1);
    }
}

impl std::fmt::Debug for Comm {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Comm({:?}, rank {} of {})", self.name(), self.rank(), self.size())
    }
}
