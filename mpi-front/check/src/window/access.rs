//! Follows an origin's puts, gets and accumulates until they complete.

use std::ops::RangeInclusive;

use muster_datatype::Primitive;
use muster_engine::{self as engine, Peer};
use muster_hook::{Block, Call, Integer, Kind, Operation, Rank, Side};
use muster_reduce::Op;

use super::conflict::{Access, Effect};
use super::{Windows, comm_of};
use crate::buffers::{self, Buffer, Loans};
use crate::footprint::Footprint;
use crate::index::Slot;
use crate::memory::Mapped;
use crate::place::Place;
use crate::report::Report;
use crate::signature::{self, Signature};
use crate::{State, state};

/// Bounds the memory for an epoch. Further accesses are checked against these, but not kept.
const MOST_PENDING: usize = 64 << 10;
/// So much of a get's buffer is copied, to see whether the program writes to it.
const WATCHED_BYTES: usize = 4 << 10;

/// The window's context, the target and a serial number.
#[derive(Clone, Copy)]
pub struct AccessId(u32, (u32, u64));

pub struct Pending {
    place: Place,
    target: Peer,
    effect: Effect,
    /// Its entry in [`Windows::reached`].
    reach: Option<Slot>,
    /// Whether it has been carried out at the target once it is complete at the origin.
    fetches: bool,
    loans: Loans,
    result: Option<Watch>,
}

/// Data arrives at any time until the access completes, so each byte of its buffer holds either the
/// old value or the final one. Any third value is the program's.
struct Watch {
    footprint: Footprint,
    first: Vec<u8>,
    /// Just before the call that completes the access.
    later: Option<Vec<u8>>,
    /// Whether `first` is final.
    has_arrived: bool,
}

impl Watch {
    fn now(&self) -> Option<Vec<u8>> {
        Mapped::new(&self.footprint).map(Mapped::to_vec)
    }

    fn is_touched(&self) -> bool {
        let Some(last) = self.now() else { return true };
        let later = self.later.as_ref().unwrap_or(&last);
        let is_third = |(first, later, last)| later != first && (self.has_arrived || later != last);
        itertools::izip!(&self.first, later, &last).any(is_third)
    }
}

/// The library refuses data that is too long for where it goes.
fn compare_types(call: &Call<'_>, target: Block<'_>, place: Place) {
    for (side, name) in [(Side::Out, "origin"), (Side::In, "result")] {
        let Some(own) = (call.blocks(side) > 0).then(|| call.block(side, 0)).flatten() else {
            continue;
        };
        let bytes = own.bytes().min(target.bytes());
        if !Signature::prefix(own.datatype, bytes)
            .matches(&Signature::prefix(target.datatype, bytes))
        {
            let name = if call.function().kind == Kind::Get { "origin" } else { name };
            let (own, target) = (Signature::of(own), Signature::of(target));
            let deed = format_args!("has {own} as its {name}, and {target} as its target");
            Report::new("type signatures do not match").own(place, deed).end_job();
        }
    }
}

/// Surrounds a put, a get or an accumulate.
pub fn issue(call: &mut Call<'_>, place: Place) {
    let buffers = buffers::of(call, place);
    state().buffers.admit(&buffers, place);
    // The library's own errors come first, and nothing here needs to.
    if call.run() {
        let mut state = state();
        let access = state.add_access(call, &buffers, place);
        if let Some(key) = call.request() {
            state.requests.add_access(key, place, access);
        }
    }
}

impl State {
    fn add_access(
        &mut self,
        call: &Call<'_>,
        buffers: &[Buffer],
        place: Place,
    ) -> Option<AccessId> {
        let (Rank::Is(rank), comm) = (call.peer(Side::Out)?, comm_of(call)?) else { return None };
        let (block, kind) = (call.block(Side::Target, 0)?, call.function().kind);
        compare_types(call, block, place);
        let Windows { open, reached, serial } = &mut self.windows;
        let result = buffers.iter().find(|it| it.is_written);
        let is_exposed = result
            .is_some_and(|it| open.values().any(|window| window.memory.may_hold(&it.footprint)));
        let window = open.get_mut(&comm.context().id())?;
        let ((target, context), (base, unit)) = (comm.target(rank), window.parts[rank as usize]);
        let effect = match kind {
            Kind::Get => Effect::Read,
            Kind::Put => Effect::Write,
            _ if call.op() == Some(Operation::Predefined(Op::NoOp)) => Effect::AtomicRead,
            _ => Effect::Update,
        };
        let primitive = block.datatype.uniform_primitive().filter(|&it| it != Primitive::Byte);
        let primitive = primitive.map(|it| signature::plain(it) as u8);
        let access =
            Access { origin: engine::me().0, place, effect, primitive, window: context, base };

        // Only so much of the target is reached as the origin sends.
        let is_partial = effect.writes() && call.bytes(Side::Out) < block.bytes();
        let count =
            if is_partial { call.bytes(Side::Out) / block.datatype.size() } else { block.count };
        let offset = (call.integer(Integer::Displacement)? as usize).wrapping_mul(unit);
        let address = base.wrapping_add(offset) as *mut u8;
        let (footprint, shared) = Footprint::of([Block { address, count, ..block }]);
        if let Some(address) = shared.filter(|_| effect.writes()) {
            let deed = access.deed(address, target.0) + " twice";
            Report::new("the target of an access overlaps itself").own(place, deed).end_job();
        }
        let reached = reached.entry(target).or_default();
        reached.admit(&footprint, &access, target.0, |_| true);
        let is_full = window.pending.len() >= MOST_PENDING;
        let fetches = !matches!(kind, Kind::Put | Kind::Accumulate);
        window.epochs.has_unlisted |= effect.writes() && (is_full || is_partial || fetches);
        if is_full {
            return None;
        }

        let is_direct =
            rank == comm.rank() || !call.window()?.parts()[rank as usize].base.is_null();
        // In a window, the final value may be gone before it can be seen.
        let result = result.filter(|_| is_direct || !is_exposed).and_then(|buffer| {
            let footprint = buffer.footprint.head(WATCHED_BYTES);
            let first = Mapped::new(&footprint)?.to_vec();
            Some(Watch { footprint, first, later: None, has_arrived: is_direct })
        });
        let mut loans = self.buffers.lend(buffers, (place, None));
        self.buffers.seal(&mut loans);
        let reach = (!footprint.is_empty()).then(|| reached.insert(footprint, access));
        *serial += 1;
        window.pending.insert(
            (rank, *serial),
            Pending { place, target, effect, reach, fetches, loans, result },
        );
        Some(AccessId(comm.context().id(), (rank, *serial)))
    }

    /// The call at `place` has given the access's buffers back to the program.
    pub fn complete_locally(&mut self, id: AccessId, place: Place) {
        self.complete_access(id, false, place);
    }

    pub(super) fn complete_access(
        &mut self,
        AccessId(context, key): AccessId,
        is_remote: bool,
        place: Place,
    ) {
        let Some(window) = self.windows.open.get_mut(&context) else { return };
        let Some(pending) = window.pending.get_mut(&key) else { return };
        self.buffers.verify(&mut pending.loans, place);
        self.buffers.give_back(std::mem::take(&mut pending.loans));
        if let Some(watch) = pending.result.take().filter(Watch::is_touched) {
            Report::new("a buffer was changed before its access to a window completed")
                .own(
                    pending.place,
                    format_args!("writes to the buffer at {:#x}", watch.footprint.span().start),
                )
                .own(place, "completes it, and finds that the program has written there")
                .end_job();
        }
        if is_remote || pending.fetches {
            if let Some((slot, reached)) =
                pending.reach.zip(self.windows.reached.get_mut(&pending.target))
            {
                reached.remove(pending.effect, slot);
            }
            window.pending.remove(&key);
        }
    }

    /// A call is about to complete the access. Once it has, other ranks may write to buffers that
    /// lie in a window.
    pub fn look_before_completion(&mut self, AccessId(context, key): AccessId, place: Place) {
        let window = self.windows.open.get_mut(&context);
        let Some(pending) = window.and_then(|window| window.pending.get_mut(&key)) else { return };
        self.buffers.verify(&mut pending.loans, place);
        if let Some(watch) = &mut pending.result {
            watch.later = watch.now();
        }
    }
}

impl Windows {
    /// The incomplete accesses to some ranks of a window, from the serial number `since` on.
    pub(super) fn pending(
        &self,
        context: u32,
        ranks: RangeInclusive<u32>,
        since: u64,
    ) -> Vec<AccessId> {
        let Some(window) = self.open.get(&context) else { return Vec::new() };
        let keys = window.pending.range((*ranks.start(), since)..=(*ranks.end(), u64::MAX));
        keys.filter(|(key, _)| key.1 >= since).map(|(&key, _)| AccessId(context, key)).collect()
    }

    pub(super) fn place_of(&self, AccessId(context, key): AccessId) -> Option<Place> {
        Some(self.open.get(&context)?.pending.get(&key)?.place)
    }
}
