//! Put, get and the atomic operations.

use muster_datatype::Datatype;
use muster_engine::{Buffer, Error, ErrorClass, Request, Result};
use muster_reduce::Op;

use crate::am::ActiveMessages;
use crate::combine::{self, Update};
use crate::control::Control;
use crate::epoch::{Lock, out_of_order};
use crate::outcome;
use crate::window::{Flavor, Mechanism, Part, Route, Window};

/// The target's memory in an operation.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// Whose part of the window it is in.
    pub rank: u32,
    /// Where it starts, in that part's units.
    pub displacement: i64,
    /// How many elements it has.
    pub count: u64,
    /// How they are laid out.
    pub datatype: &'a Datatype,
}

/// A checked [`Target`] at another process.
pub(crate) struct Remote<'a> {
    pub rank: u32,
    pub lock: Option<Lock>,
    /// In bytes from the part's base.
    pub offset: i64,
    pub count: u64,
    pub datatype: &'a Datatype,
}

enum Place<'a> {
    Here(Buffer, &'a Control),
    There(Remote<'a>, &'a ActiveMessages),
}

impl Window {
    /// Copies `origin` to `target`.
    #[inline(always)]
    pub fn put(&self, origin: &Buffer, target: Target<'_>) -> Result<()> {
        match self.shared_run(target, origin) {
            Some(memory) => {
                // SAFETY: `shared_run` has found this many bytes of window memory.
                unsafe { Buffer::bytes(memory, origin.len() as usize) }.copy_from(origin)
            }
            None => self.put_anywhere(origin, &target)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn put_anywhere(&self, origin: &Buffer, target: &Target<'_>) -> Result<()> {
        let len = fitting(origin.len(), "origin", target.len()?, "target")?;
        match self.locate(target, len)? {
            Some(Place::Here(memory, _)) => memory.copy_from(origin),
            Some(Place::There(ref remote, am)) => am.put(remote, origin)?,
            None => {}
        }
        Ok(())
    }

    /// Copies `target` to `origin`.
    #[inline(always)]
    pub fn get(&self, origin: &Buffer, target: Target<'_>) -> Result<()> {
        match self.shared_run(target, origin) {
            Some(memory) => {
                // SAFETY: `shared_run` has found this many bytes of window memory.
                origin.copy_from(&unsafe { Buffer::bytes(memory, origin.len() as usize) })
            }
            None => self.get_anywhere(origin, &target)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn get_anywhere(&self, origin: &Buffer, target: &Target<'_>) -> Result<()> {
        let len = fitting(target.len()?, "target", origin.len(), "origin")?;
        match self.locate(target, len)? {
            Some(Place::Here(memory, _)) => origin.copy_from(&memory),
            Some(Place::There(ref remote, am)) => am.get(remote, &origin.slice(0..len))?,
            None => {}
        }
        Ok(())
    }

    /// Combines `origin` into `target`, each element atomically.
    #[inline(always)]
    pub fn accumulate(&self, origin: &Buffer, target: Target<'_>, op: Op) -> Result<()> {
        self.update(origin, None, target, op)
    }

    /// Like [`accumulate`](Self::accumulate), and leaves the old values in `result`.
    /// [`Op::NoOp`] ignores `origin`.
    #[inline(always)]
    pub fn get_accumulate(
        &self,
        origin: &Buffer,
        result: &Buffer,
        target: Target<'_>,
        op: Op,
    ) -> Result<()> {
        self.update(origin, Some(result), target, op)
    }

    #[inline(always)]
    fn update(
        &self,
        origin: &Buffer,
        old: Option<&Buffer>,
        target: Target<'_>,
        op: Op,
    ) -> Result<()> {
        if let Some(memory) = self.shared_run(target, origin)
            && let Route::Direct(control) = self.route(target.rank)
            && old.is_none_or(|old| old.len() == origin.len())
        {
            // SAFETY: `shared_run` has found this many bytes of window memory.
            let memory = unsafe { Buffer::bytes(memory, origin.len() as usize) };
            let update = Update::new(op, target.datatype.uniform_primitive())?;
            update.apply(control, &memory, memory.len(), origin, old);
            return Ok(());
        }
        self.update_anywhere(origin, old, &target, op)
    }

    #[inline(never)]
    fn update_anywhere(
        &self,
        origin: &Buffer,
        old: Option<&Buffer>,
        target: &Target<'_>,
        op: Op,
    ) -> Result<()> {
        let len = match op {
            Op::NoOp => target.len()?,
            _ => fitting(origin.len(), "origin", target.len()?, "target")?,
        };
        if let Some(old) = old {
            fitting(len, "target", old.len(), "result")?;
        }
        let Some(place) = &self.locate(target, len)? else { return Ok(()) };
        let update = Update::new(op, target.datatype.uniform_primitive())?;
        if len != target.len()? && !update.is_whole(len) {
            return Err(Error::new(ErrorClass::Type, "the origin's elements are not the target's"));
        }
        match place {
            Place::Here(memory, control) => update.apply(control, memory, len, origin, old),
            Place::There(remote, am) => am.update(remote, update, len, origin, old)?,
        }
        Ok(())
    }

    /// Atomically replaces the one element of `target` with `new` if it equals `expected`, and
    /// leaves its old value in `result`.
    pub fn compare_and_swap(
        &self,
        new: &Buffer,
        expected: &Buffer,
        result: &Buffer,
        target: Target<'_>,
    ) -> Result<()> {
        let len = target.len()?;
        if [new, expected, result].iter().any(|buffer| buffer.len() != len) {
            return Err(Error::new(ErrorClass::Type, "the operands differ in size"));
        }
        let (new, expected) = (combine::element(new), combine::element(expected));
        match self.locate(&target, len)? {
            Some(Place::Here(memory, control)) => {
                result.write(0, &combine::compare_and_swap(control, &memory, &new, &expected));
            }
            Some(Place::There(remote, am)) => {
                am.compare_and_swap(&remote, &new, &expected, result.clone())?;
            }
            None => {}
        }
        Ok(())
    }

    /// Completes when no earlier operation on `rank` needs its buffers any more.
    pub fn request(&self, rank: u32) -> Request {
        match &self.mechanism {
            Mechanism::SharedMemory(_) => {
                self.stay_responsive();
                outcome(self.comm.check_members())
            }
            Mechanism::ActiveMessages(am) => am.request(rank),
        }
    }

    /// The memory of the commonest access: a legal one, to one run of a shared-memory window that is just
    /// as long as `origin`. Any other takes the slow path, which also reports errors.
    #[inline(always)]
    fn shared_run(&self, target: Target<'_>, origin: &Buffer) -> Option<*mut u8> {
        let (Mechanism::SharedMemory(_), Some(_)) = (&self.mechanism, origin.as_run()) else {
            return None;
        };
        let part = self.parts.get(target.rank as usize)?;
        let Some((0, len @ 1..)) = target.datatype.run(target.count) else { return None };
        let offset = u64::try_from(target.displacement).ok()?.checked_mul(part.unit)?;
        if len != origin.len() || len > part.size.checked_sub(offset)? {
            return None;
        }
        self.epochs.admit(target.rank)?;
        Some(part.base.wrapping_add(offset as usize))
    }

    /// Checks an access of `len` bytes, and finds its memory unless there are none.
    #[inline(always)]
    fn locate<'a>(&'a self, target: &Target<'a>, len: u64) -> Result<Option<Place<'a>>> {
        let Target { rank, displacement, count, datatype } = *target;
        let part = self.part(rank)?;
        self.check_members()?;
        let closed = || out_of_order(format!("no access epoch is open for rank {rank}"));
        let lock = self.lock_at_target(self.epochs.admit(rank).ok_or_else(closed)?);
        if len == 0 {
            return Ok(None);
        }
        let offset = match self.flavor {
            Flavor::Dynamic => self.check_address(target, len).map(|()| displacement)?,
            _ => target.offset_in(part).ok_or_else(|| target.outside(part))?,
        };
        Ok(Some(match self.route(rank) {
            Route::Direct(control) => {
                let base = part.base.wrapping_offset(offset as isize);
                // SAFETY: the elements lie in window memory, which is valid until `free`.
                Place::Here(unsafe { Buffer::new(base, count, datatype) }, control)
            }
            Route::Remote(am) => Place::There(Remote { rank, lock, offset, count, datatype }, am),
        }))
    }

    /// Only a rank itself knows what it has attached. An origin learns of an error when it flushes.
    fn check_address(&self, target: &Target<'_>, len: u64) -> Result<()> {
        match &self.mechanism {
            Mechanism::ActiveMessages(am)
                if target.rank == self.comm.rank()
                    && !am.exposes(target.displacement, target.count, target.datatype, 0..len) =>
            {
                Err(crate::am::unattached(target.rank, target.displacement))
            }
            _ => Ok(()),
        }
    }
}

impl Target<'_> {
    #[inline]
    fn len(&self) -> Result<u64> {
        let len = self.datatype.packed_size(self.count);
        len.ok_or_else(|| Error::new(ErrorClass::Count, "target_count is too large for its type"))
    }

    #[inline]
    fn offset_in(&self, part: &Part) -> Option<i64> {
        let offset = self.displacement.checked_mul(part.unit as i64)?;
        let span = match self.datatype.run(self.count) {
            Some((start, len)) => start..start.checked_add_unsigned(len)?,
            None => self.datatype.span(self.count)?,
        };
        let (start, end) = (offset.checked_add(span.start)?, offset.checked_add(span.end)?);
        (offset >= 0 && start >= 0 && end as u64 <= part.size).then_some(offset)
    }

    #[cold]
    fn outside(&self, part: &Part) -> Error {
        let Self { rank, displacement, count, .. } = self;
        if *displacement < 0 {
            let message = format!("target_disp is {displacement}, but must not be negative");
            return Error::new(ErrorClass::Disp, message);
        }
        let message = format!(
            "target_disp {displacement} (in units of {}) with target_count {count} (of extent {}) \
             lies outside the {} bytes that rank {rank} exposes",
            part.unit,
            self.datatype.extent(),
            part.size,
        );
        Error::new(ErrorClass::RmaRange, message)
    }
}

/// `len`, unless the data would not fit where it is going.
#[inline]
fn fitting(len: u64, source: &str, room: u64, destination: &str) -> Result<u64> {
    #[cold]
    fn refuse(len: u64, source: &str, room: u64, destination: &str) -> Error {
        let message = format!("the {source} has {len} bytes, but the {destination} only {room}");
        Error::new(ErrorClass::Truncate, message)
    }
    if len <= room { Ok(len) } else { Err(refuse(len, source, room, destination)) }
}
