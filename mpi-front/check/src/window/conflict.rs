//! Which accesses to a window's memory exclude each other.

use borsh::{BorshDeserialize, BorshSerialize};
use muster_datatype::Primitive;

use crate::footprint::Footprint;
use crate::index::{Index, Slot};
use crate::place::Place;
use crate::report::Report;
use crate::signature;

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Effect {
    Read,
    Write,
    AtomicRead,
    Update,
}

impl Effect {
    const ALL: [Self; 4] = [Self::Read, Self::Write, Self::AtomicRead, Self::Update];

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }

    fn is_atomic(self) -> bool {
        matches!(self, Self::AtomicRead | Self::Update)
    }
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Access {
    /// The rank in the job.
    pub origin: u32,
    pub place: Place,
    pub effect: Effect,
    /// The primitive of its elements, if they have one.
    pub primitive: Option<u8>,
    /// The target's context for the window.
    pub window: u32,
    /// The address from which the window's displacements count.
    pub base: usize,
}

impl Access {
    fn excludes(&self, other: &Self) -> bool {
        let are_atomic = self.effect.is_atomic() && other.effect.is_atomic();
        !are_atomic || self.primitive.zip(other.primitive).is_some_and(|(a, b)| a != b)
    }

    pub fn deed(&self, address: usize, target: u32) -> String {
        let primitive = self.primitive.and_then(|it| Primitive::ALL.get(usize::from(it)));
        let elements = primitive.filter(|_| self.effect.is_atomic());
        let elements =
            elements.map(|&it| format!(", as {}", signature::spell(it))).unwrap_or_default();
        let verb = match self.effect {
            Effect::Read | Effect::AtomicRead => "reads",
            Effect::Write => "writes",
            Effect::Update => "updates",
        };
        format!(
            "{verb} byte {} of rank {target}'s window{elements}",
            address.wrapping_sub(self.base)
        )
    }
}

/// Accesses to the memory of one process, by effect.
#[derive(Default)]
pub struct Accesses([Index<Access>; 4]);

impl Accesses {
    /// Ends the job if `access` conflicts with one that `counts`.
    pub fn admit(
        &self,
        footprint: &Footprint,
        access: &Access,
        target: u32,
        counts: impl Fn(&Access) -> bool,
    ) {
        for effect in Effect::ALL.into_iter().filter(|it| it.writes() || access.effect.writes()) {
            let conflicts = |it: &Access| it.excludes(access) && counts(it);
            if let Some(((_, other), address)) = self.0[effect as usize].find(footprint, conflicts)
            {
                let title = match other.window == access.window {
                    true => "accesses conflict in one epoch of a window",
                    false => "accesses conflict in two windows whose memory overlaps",
                };
                Report::new(title)
                    .line(other.origin, other.place, other.deed(address, target))
                    .line(access.origin, access.place, access.deed(address, target))
                    .end_job();
            }
        }
    }

    pub fn insert(&mut self, footprint: Footprint, access: Access) -> Slot {
        self.0[access.effect as usize].insert(footprint, access)
    }

    pub fn remove(&mut self, effect: Effect, slot: Slot) {
        self.0[effect as usize].remove(slot);
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Footprint, Access)> {
        self.0.iter().flat_map(Index::iter)
    }
}
