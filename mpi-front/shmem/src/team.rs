//! Teams, the active sets that they replace, and contexts.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use muster_coll::create_group;
use muster_engine::{Comm, Peer, Result, block_on};
use slab::Slab;

use crate::{Team, World, invalid, locked, reading, writing};

const TEAM_BITS: u32 = usize::BITS / 2;

/// A team's number in this process. Zero is no team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct TeamId(usize);

impl TeamId {
    /// No team.
    pub const INVALID: Self = Self(0);
    /// All PEs.
    pub const WORLD: Self = Self(1);
    const SHARED: Self = Self(2);
}

/// A context's number, above its team's. So an operation on the world team needs no look-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct ContextId(usize);

impl ContextId {
    /// No context.
    pub const INVALID: Self = Self(0);
    /// The one that always exists.
    pub const DEFAULT: Self = Self(TeamId::WORLD.0);

    /// The team whose numbers its operations use.
    #[inline(always)]
    pub fn team(self) -> TeamId {
        TeamId(self.0 % (1 << TEAM_BITS))
    }

    #[inline(always)]
    pub(crate) fn is_of_world(self) -> bool {
        self.team() == TeamId::WORLD
    }

    fn key(self) -> usize {
        self.0 >> TEAM_BITS
    }
}

/// The PEs of a collective in OpenSHMEM 1.4.
#[derive(Clone, Copy)]
pub struct ActiveSet {
    /// The first.
    pub start: i32,
    /// The logarithm of the distance between them.
    pub log_stride: i32,
    /// Their number.
    pub size: i32,
    /// The call's work array. Only its address is used.
    pub sync: *const u8,
}

struct Record {
    comm: Comm,
    num_contexts: i32,
}

struct Context {
    team: TeamId,
    /// In a session that lets puts wait in their batches.
    is_batching: bool,
}

pub struct Teams {
    /// By their numbers, less one.
    teams: RwLock<Slab<Record>>,
    contexts: Mutex<Slab<Context>>,
    /// How many contexts are batching.
    batching: AtomicUsize,
    /// By their arguments, and with threads by the offset of their work array.
    active_sets: Mutex<HashMap<([i32; 3], usize), Comm>>,
    has_threads: bool,
}

/// The ranks `start`, `start + stride` and so on, if all `size` are different ranks of `parent`.
fn strided(parent: &Comm, start: i32, stride: i64, size: i32) -> Option<Vec<u32>> {
    let rank = |index: i32| u32::try_from(i64::from(start) + i64::from(index) * stride).ok();
    let member = |index| rank(index).filter(|&rank| rank < parent.size());
    (size > 0 && (stride != 0 || size == 1)).then(|| (0..size).map(member).collect())?
}

/// `None` on the PEs that are not among the `ranks`, which take no part.
fn subset(parent: &Comm, ranks: &[u32], tag: i32, kind: &str) -> Result<Option<Comm>> {
    let comm = block_on(create_group(parent, &parent.group().include(ranks)?, tag))?;
    Ok(comm.inspect(|comm| comm.set_name(&format!("{kind} of {} PEs", comm.size()))))
}

impl Teams {
    pub fn new(world: Comm, shared: Comm, has_threads: bool) -> Self {
        let record = |comm| Record { comm, num_contexts: 0 };
        let default = Context { team: TeamId::WORLD, is_batching: false };
        shared.set_name("SHMEM_TEAM_SHARED");
        Self {
            teams: RwLock::new([world, shared].map(record).into_iter().enumerate().collect()),
            contexts: Mutex::new([(0, default)].into_iter().collect()),
            batching: AtomicUsize::new(0),
            active_sets: Mutex::default(),
            has_threads,
        }
    }

    fn with<T>(&self, argument: &str, team: TeamId, look: impl FnOnce(&Record) -> T) -> Result<T> {
        reading(&self.teams).get(team.0.wrapping_sub(1)).map(look).ok_or_else(|| match team {
            TeamId::INVALID => invalid(format_args!("{argument} is invalid")),
            _ => invalid(format_args!("{argument} was never made, or has been destroyed")),
        })
    }

    fn add(&self, comm: Option<Comm>, num_contexts: i32) -> TeamId {
        let mut teams = writing(&self.teams);
        let comm = comm.filter(|_| teams.vacant_key() + 1 < 1 << TEAM_BITS);
        comm.map_or(TeamId::INVALID, |comm| TeamId(teams.insert(Record { comm, num_contexts }) + 1))
    }

    #[inline(never)]
    pub fn pe_in_world(&self, context: ContextId, pe: i32) -> Result<u32> {
        self.with("ctx", context.team(), |Record { comm, .. }| match u32::try_from(pe) {
            Ok(rank) if rank < comm.size() => Ok(comm.group().peer(rank).0),
            _ => {
                Err(invalid(format_args!("pe is {pe}, but must be from 0 to {}", comm.size() - 1)))
            }
        })?
    }

    pub fn is_batching(&self, context: ContextId) -> bool {
        self.batching.load(Relaxed) > 0
            && locked(&self.contexts).get(context.key()).is_some_and(|it| it.is_batching)
    }

    fn remove_contexts_of(&self, team: TeamId) {
        locked(&self.contexts).retain(|_, context| {
            let is_removed = context.team == team;
            self.batching.fetch_sub((is_removed && context.is_batching).into(), Relaxed);
            !is_removed
        });
    }
}

impl World {
    /// This PE's number in `team`, and the team's size.
    pub fn place_in(&self, team: TeamId) -> Result<(u32, u32)> {
        self.teams.with("team", team, |it| (it.comm.rank(), it.comm.size()))
    }

    /// The number of contexts that `team` was made for. There is no limit.
    pub fn num_contexts(&self, team: TeamId) -> Result<i32> {
        self.teams.with("team", team, |it| it.num_contexts)
    }

    /// The number in the team `to` of a PE in the team `from`, if it is in both.
    pub fn translate(&self, from: TeamId, pe: i32, to: TeamId) -> Result<Option<u32>> {
        let peer = |comm: &Comm| {
            u32::try_from(pe).ok().filter(|&it| it < comm.size()).map(|it| comm.group().peer(it))
        };
        let peer: Option<Peer> = self.teams.with("src_team", from, |it| peer(&it.comm))?;
        self.teams.with("dest_team", to, |it| it.comm.group().rank_of(peer?))
    }

    /// The team of `size` PEs of `parent`, from `start` on: invalid if this PE is not among them,
    /// and `None` if `parent` has no such PEs.
    pub fn split(
        &self,
        parent: TeamId,
        [start, stride, size]: [i32; 3],
        num_contexts: i32,
    ) -> Result<Option<TeamId>> {
        let parent = self.teams.with("parent_team", parent, |it| it.comm.clone())?;
        let Some(ranks) = strided(&parent, start, stride.into(), size) else { return Ok(None) };
        self.dispatch();
        Ok(Some(self.teams.add(subset(&parent, &ranks, 0, "a team")?, num_contexts)))
    }

    /// This PE's row and column, with `parent` laid out in rows of `width`.
    pub fn split_in_rows(
        &self,
        parent: TeamId,
        width: i32,
        num_contexts: [i32; 2],
    ) -> Result<Option<[TeamId; 2]>> {
        let (me, size) = self
            .teams
            .with("parent_team", parent, |it| (it.comm.rank() as i32, it.comm.size() as i32))?;
        if width < 1 {
            return Ok(None);
        }
        let width = width.min(size);
        let (x, first) = (me % width, me - me % width);
        let row = self.split(parent, [first, 1, width.min(size - first)], num_contexts[0])?;
        let column = self.split(parent, [x, width, (size - x - 1) / width + 1], num_contexts[1])?;
        Ok(row.zip(column).map(Into::into))
    }

    /// Destroys `team` and its contexts.
    pub fn destroy_team(&self, team: TeamId) -> Result<()> {
        self.teams.with("team", team, |_| ())?;
        if [TeamId::WORLD, TeamId::SHARED].contains(&team) {
            return Err(invalid(format_args!("team is a predefined one")));
        }
        self.quiet()?;
        self.teams.remove_contexts_of(team);
        let record = writing(&self.teams.teams).try_remove(team.0 - 1);
        drop(record);
        Ok(())
    }

    /// A context on `team`. It is invalid if there are too many.
    pub fn create_context(&self, team: TeamId) -> Result<ContextId> {
        self.teams.with("team", team, |_| ())?;
        let mut contexts = locked(&self.teams.contexts);
        Ok(match contexts.vacant_key() < 1 << TEAM_BITS {
            true => ContextId(
                contexts.insert(Context { team, is_batching: false }) << TEAM_BITS | team.0,
            ),
            false => ContextId::INVALID,
        })
    }

    /// Starts or stops a session in which short puts and atomics may wait in their batches.
    pub fn set_batching(&self, context: ContextId, is_batching: bool) -> Result<()> {
        let mut contexts = locked(&self.teams.contexts);
        let found = contexts.get_mut(context.key()).filter(|it| it.team == context.team());
        let found = found
            .ok_or_else(|| invalid(format_args!("ctx was never made, or has been destroyed")))?;
        match (std::mem::replace(&mut found.is_batching, is_batching), is_batching) {
            (false, true) => _ = self.teams.batching.fetch_add(1, Relaxed),
            (true, false) => _ = self.teams.batching.fetch_sub(1, Relaxed),
            _ => {}
        }
        drop(contexts);
        self.dispatch();
        Ok(())
    }

    /// Completes the operations of `context`, and destroys it.
    pub fn destroy_context(&self, context: ContextId) -> Result<()> {
        if context == ContextId::DEFAULT {
            return Err(invalid(format_args!("ctx is the default context")));
        }
        self.set_batching(context, false)?;
        locked(&self.teams.contexts).try_remove(context.key());
        self.quiet()
    }

    /// The collectives of `team`.
    #[inline]
    pub fn team(&self, team: TeamId) -> Result<Team<'_>> {
        match team {
            TeamId::WORLD => Ok(Team::new(self, &self.comm)),
            _ => self.teams.with("team", team, |it| Team::owning(self, it.comm.clone())),
        }
    }

    /// The collectives of `set`, which gets a communicator when it is first used.
    #[inline]
    pub fn active_set(&self, set: ActiveSet) -> Result<Team<'_>> {
        let is_world = (set.start, set.log_stride, set.size.cast_unsigned()) == (0, 0, self.size);
        match is_world && !self.teams.has_threads {
            true => Ok(Team::new(self, &self.comm)),
            false => self.other_active_set(set).map(|comm| Team::owning(self, comm)),
        }
    }

    fn other_active_set(
        &self,
        ActiveSet { start, log_stride, size, sync }: ActiveSet,
    ) -> Result<Comm> {
        // Only their work arrays keep the calls of different threads apart.
        let region = self.regions.find(sync.addr(), 0).filter(|_| self.teams.has_threads);
        let offset = region.map_or(0, |it| sync.addr() - it.range.start + it.range.len());
        let key = ([start, log_stride, size], offset);
        if let Some(comm) = locked(&self.teams.active_sets).get(&key) {
            return Ok(comm.clone());
        }
        let refuse = |why| {
            invalid(format_args!(
                "PE_start {start}, logPE_stride {log_stride} and PE_size {size} {why}"
            ))
        };
        let stride = (0..32).contains(&log_stride).then(|| 1 << log_stride);
        let ranks = stride.and_then(|stride| strided(&self.comm, start, stride, size));
        let ranks = ranks.ok_or_else(|| refuse(format!("are no set of the {} PEs", self.size)))?;
        let tag = BuildHasherDefault::<DefaultHasher>::default().hash_one(key) as i32;
        self.dispatch();
        let comm = subset(&self.comm, &ranks, tag, "an active set")?;
        let comm = comm.ok_or_else(|| refuse(format!("do not include this PE, {}", self.me())))?;
        locked(&self.teams.active_sets).insert(key, comm.clone());
        Ok(comm)
    }
}
