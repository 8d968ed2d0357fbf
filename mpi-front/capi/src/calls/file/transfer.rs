//! What every read and write does.

use muster_datatype::Primitive;
use muster_io::{Access, Data, Direction, Position};

use crate::{
    arguments::{Nullable, Take},
    lifetime::lock,
    objects::datarep::Datarep,
    prelude::*,
};

/// How the program learns that an access is over.
pub enum Ending {
    Return(OutStatus),
    Request(OutHandle<Request>),
    /// From the second half of a split collective.
    Split,
}

impl Take<Ending> for Nullable<OutStatus> {
    fn take(self) -> Result<Ending> {
        Take::take(self).map(Ending::Return)
    }
}

impl Take<Ending> for Nullable<OutHandle<Request>> {
    fn take(self) -> Result<Ending> {
        Take::take(self).map(Ending::Request)
    }
}

/// Where an access starts, as the program gave it.
pub(super) enum Start {
    At(Int),
    Individual,
    Shared,
}

/// The buffer, count and datatype of an access, unchecked.
pub(super) type Memory = (Address, Int, Handle<Type>);

/// A direction, and whether all the file's ranks take part.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub direction: Direction,
    pub collective: bool,
}

pub(super) fn split_in_progress() -> Error {
    Error::new(ErrorClass::Io, "a split collective on this file has begun, and not ended")
}

fn bytes(buffer: engine::Buffer) -> Data {
    Data { buffer, datatype: Primitive::Byte.into() }
}

fn moved(bytes: u64) -> engine::Status {
    engine::Status { bytes, ..engine::Status::EMPTY }
}

impl Transfer {
    pub fn run(self, file: Obj<File>, start: Start, memory: Memory, ending: Ending) -> Result<()> {
        if matches!(ending, Ending::Split) && lock(&file.split).is_some() {
            return Err(split_in_progress());
        }
        let datarep = lock(&file.view).datarep.clone();
        let future = self.begin(&file, &datarep, &start, memory).inspect_err(|_| {
            self.abstain(&file, &start, matches!(ending, Ending::Return(_)));
        })?;
        let spawn = |future| match datarep {
            Datarep::Registered(_) => engine::spawn_foreground(future),
            _ => engine::spawn(future),
        };
        match ending {
            Ending::Return(status) => status.set_bytes(engine::block_on(future)?.bytes),
            Ending::Request(request) => request.start(Request::new(spawn(future), &file))?,
            Ending::Split => {
                let request = spawn(future);
                *lock(&file.split) = Some((self.direction, request));
            }
        }
        Ok(())
    }

    fn at(self, position: Position) -> Access {
        Access { direction: self.direction, position, collective: self.collective }
    }

    fn begin(
        self,
        file: &File,
        datarep: &Datarep,
        start: &Start,
        (address, count, datatype): Memory,
    ) -> Result<impl Future<Output = engine::Result<engine::Status>> + Send + use<>> {
        let (count, datatype) = (count.to()?, datatype.get()?);
        let buffer = address.buffer(count, &datatype)?;
        let access = self.at(match start {
            Start::At(offset) => Position::At(offset.to()?),
            Start::Individual => Position::Individual,
            Start::Shared => Position::Shared,
        });
        let mut conversion = match datarep {
            Datarep::Registered(own) => {
                own.conversion(self.direction, address, count, &datatype)?
            }
            _ => None,
        };
        let data = match &mut conversion {
            None => Data { buffer, datatype: datatype.engine.clone() },
            Some(conversion) => {
                let length = conversion.image.len();
                if self.direction == Direction::Write {
                    conversion.run(length as u64)?;
                }
                // SAFETY: the future keeps the image, and leaves it alone until the access is over.
                bytes(unsafe { engine::Buffer::bytes(conversion.image.as_mut_ptr(), length) })
            }
        };
        let moving = file.engine.begin(access, data)?;
        let is_registered = matches!(datarep, Datarep::Registered(_));
        Ok(async move {
            let mut bytes = if is_registered {
                // Only conversion waits for the program's threads. Other ranks may need the rest.
                let status = engine::spawn(async { moving.await.map(moved) }).await;
                status.error.map_or(Ok(status.bytes), Err)?
            } else {
                moving.await?
            };
            if let Some(mut conversion) = conversion {
                if self.direction == Direction::Read {
                    conversion.run(bytes)?;
                }
                bytes = conversion.native_bytes(bytes);
            }
            Ok(moved(bytes))
        })
    }

    /// Takes part in a collective with no data, so that a rank with a bad argument leaves none waiting.
    fn abstain(self, file: &File, start: &Start, blocking: bool) {
        let position = if let Start::Shared = start { Position::Shared } else { Position::At(0) };
        if self.collective
            && let Ok(future) = file.engine.begin(self.at(position), bytes(engine::Buffer::empty()))
        {
            let request = engine::spawn(async { drop(future.await) });
            if blocking {
                request.wait();
            }
        }
    }

    /// The second half of a split collective.
    pub fn end(self, file: &File, status: OutStatus) -> Result<()> {
        let begun = lock(&file.split).take_if(|(direction, _)| *direction == self.direction);
        let unmatched = || Error::new(ErrorClass::Io, "no such split collective has begun");
        let outcome = begun.ok_or_else(unmatched)?.1.wait();
        status.set(&outcome);
        outcome.error.map_or(Ok(()), |error| Err(error.into()))
    }
}
