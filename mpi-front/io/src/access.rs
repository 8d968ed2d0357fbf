//! Reading and writing. One future serves every form that the standard has.

use std::slice;
use std::sync::Arc;

use muster_coll::{Collective, Ticket};
use muster_datatype::Datatype;
use muster_engine::{Buffer, ErrorClass, Result};
use muster_reduce::Op;

use crate::file::{Shared, State};
use crate::memory::{scratch, zeroed};
use crate::storage::Storage;
use crate::two_phase::{Call, TwoPhase};
use crate::view::{BATCH_PIECES, Limits, Stretch};
use crate::{File, Representation, lock, mapping};

/// Scattered memory is packed in parts of this size, which stay in the second-level cache.
const STAGE_BYTES: usize = 512 << 10;

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// Where in the view an access starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this etype.
    At(u64),
    /// At this rank's file pointer, which then advances.
    Individual,
    /// At the shared file pointer, which then advances: in rank order, if the access is collective.
    Shared,
}

/// The form of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Which way data moves.
    pub direction: Direction,
    /// Where it starts.
    pub position: Position,
    /// Whether all the file's ranks take part.
    pub collective: bool,
}

/// The memory of an access.
#[derive(Clone)]
pub struct Data {
    /// Whole elements of `datatype`.
    pub buffer: Buffer,
    /// Their type, which a representation other than the native one converts by.
    pub datatype: Datatype,
}

impl File {
    /// Checks an access and gives it its place in the order of calls. The future does the rest, and
    /// must run to its end. It returns the packed bytes moved, which are fewer at the end of the file.
    pub fn begin(
        &self,
        access: Access,
        data: Data,
    ) -> Result<impl Future<Output = Result<u64>> + Send + use<>> {
        let file = Arc::clone(&self.0);
        match access.direction {
            Direction::Read => {
                file.require(file.mode.read, ErrorClass::Access, "MPI_MODE_WRONLY")?
            }
            Direction::Write => file.require_writable()?,
        }
        if access.position != Position::Shared {
            file.require_random_access()?;
        }
        let count = data.buffer.len().checked_div(data.datatype.size()).unwrap_or(0);
        let (state, length, units) = {
            let mut state = lock(&file.state);
            state.storage()?;
            let length = match state.view.representation {
                Representation::Native => data.buffer.len(),
                Representation::External32 => {
                    data.datatype.external32_size(count).unwrap_or(u64::MAX)
                }
            };
            let (before, units) = (state.clone(), state.view.units(length)?);
            state.collective_accesses =
                before.collective_accesses.wrapping_add(access.collective.into());
            if access.position == Position::Individual {
                state.pointer = state.pointer.saturating_add(units);
            }
            (before, length, units)
        };
        let ticket = access.collective.then(|| Ticket::new(&file.comm));
        Ok(async move {
            let collective = ticket.as_ref().map(Ticket::collective);
            let position = match (access.position, collective) {
                (Position::At(position), _) => position,
                (Position::Individual, _) => state.pointer,
                (Position::Shared, None) => file.coordinator.advance(units).await?,
                (Position::Shared, Some(collective)) => file.take_turn(collective, units).await?,
            };
            let job = Job {
                file: &file,
                state: &state,
                storage: state.storage()?,
                call: collective
                    .map(|collective| Call { collective, number: state.collective_accesses }),
                direction: access.direction,
                position,
            };
            match state.view.representation {
                Representation::Native => job.run(Ok(data.buffer)).await,
                Representation::External32 => job.run_converted(&data, count, length).await,
            }
        })
    }
}

impl Shared {
    /// Advances the shared pointer past every rank's `units`, and returns where this rank's start.
    async fn take_turn(&self, collective: Collective<'_>, units: u64) -> Result<u64> {
        let before =
            collective.exclusive_scan_i64(units.cast_signed(), Op::Sum).await?.cast_unsigned();
        // The last rank knows the total, and that all have made their earlier accesses.
        let last = self.comm.size() - 1;
        let total = before.saturating_add(units);
        let start =
            if self.comm.rank() == last { self.coordinator.advance(total).await? } else { 0 };
        Ok(collective.broadcast_value(start, last).await?.saturating_add(before))
    }
}

/// An access whose position is known.
struct Job<'a> {
    file: &'a Shared,
    state: &'a State,
    storage: &'a Storage,
    call: Option<Call<'a>>,
    direction: Direction,
    position: u64,
}

impl Job<'_> {
    /// A rank that has failed still takes part in a collective, with no data, so that none waits for it.
    async fn run(&self, buffer: Result<Buffer>) -> Result<u64> {
        let view = &self.state.view;
        match buffer.and_then(|buffer| Ok((view.stretch(self.position, buffer.len())?, buffer))) {
            Ok((stretch, buffer)) => self.transfer(stretch, &buffer).await,
            Err(error) => {
                self.transfer(view.stretch(0, 0)?, &Buffer::empty()).await.and(Err(error))
            }
        }
    }

    async fn run_converted(
        &self,
        Data { buffer, datatype }: &Data,
        count: u64,
        length: u64,
    ) -> Result<u64> {
        let mut image = match zeroed(length) {
            Ok(image) => image,
            Err(error) => return self.run(Err(error)).await,
        };
        if self.direction == Direction::Write {
            datatype.to_external32(count, |offset, part| buffer.read(offset, part), &mut image);
        }
        // SAFETY: the image outlives the access, and nothing else uses it meanwhile.
        let staged = unsafe { Buffer::bytes(image.as_mut_ptr(), image.len()) };
        let moved = self.run(Ok(staged)).await? as usize;
        Ok(match self.direction {
            Direction::Write if moved == 0 => 0,
            Direction::Write => buffer.len(),
            Direction::Read => {
                datatype.from_external32(count, &image[..moved], |at, part| buffer.write(at, part))
            }
        })
    }

    async fn transfer(&self, stretch: Stretch<'_>, buffer: &Buffer) -> Result<u64> {
        let Self { file, state, storage, direction, .. } = *self;
        let Shared { comm, coordinator, .. } = file;
        if state.atomic {
            let grant = coordinator.lock(stretch.span(), direction == Direction::Write).await?;
            let moved = independently(storage, direction, stretch, buffer);
            return coordinator.unlock(grant).await.and(moved);
        }
        if let Some(call) = self.call.filter(|_| comm.size() > 1)
            && let Some(two_phase) =
                TwoPhase::negotiate(call, file, storage, state.hints, direction, stretch).await?
        {
            return two_phase.transfer(stretch, buffer).await;
        }
        independently(storage, direction, stretch, buffer)
    }
}

fn independently(
    storage: &Storage,
    direction: Direction,
    stretch: Stretch,
    buffer: &Buffer,
) -> Result<u64> {
    let contiguous = buffer.as_run();
    let bytes = if contiguous.is_some() { mapping::GRAIN as usize } else { STAGE_BYTES };
    let (mut pieces, mut batch, mut stage, mut done) =
        (stretch.pieces(), Vec::new(), Vec::new(), 0);
    while done < stretch.length {
        let length =
            pieces.fill(&mut batch, Limits { pieces: BATCH_PIECES, bytes, offset: u64::MAX })?;
        let in_place = contiguous.map(|start| start.wrapping_add(done as usize));
        let stage = scratch(&mut stage, if in_place.is_some() { 0 } else { length as u64 })?;
        let moved = match (direction, in_place) {
            (Direction::Write, Some(start)) => {
                // SAFETY: these bytes are part of the buffer, which stays valid during the access.
                storage.write(&batch, unsafe { slice::from_raw_parts(start, length) })?;
                length
            }
            (Direction::Write, None) => {
                buffer.read(done, stage);
                storage.write(&batch, stage)?;
                length
            }
            (Direction::Read, Some(start)) => {
                // SAFETY: likewise, and nothing else may use a buffer that is being read into.
                storage.read(&batch, unsafe { slice::from_raw_parts_mut(start, length) })?
            }
            (Direction::Read, None) => {
                let found = storage.read(&batch, stage)?;
                buffer.write(done, &stage[..found]);
                found
            }
        };
        done += moved as u64;
        if moved < length {
            break;
        }
    }
    Ok(done)
}
