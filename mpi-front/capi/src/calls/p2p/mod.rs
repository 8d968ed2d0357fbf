//! Point-to-point communication.

pub mod buffering;
pub mod exchange;
pub mod probe;
pub mod receive;
pub mod send;

use std::borrow::Borrow;

use engine::{Buffer, Channel, Mode, Plane, Status};

use crate::{arguments::NULL_PROCESS, prelude::*};

/// What a receive from `MPI_PROC_NULL` gives.
pub(super) const FROM_NOBODY: Status = {
    let mut status = Status::EMPTY;
    status.source = NULL_PROCESS;
    status
};

#[inline]
fn channel(comm: &Communicator) -> Channel<'_> {
    comm.engine.channel(Plane::User)
}

/// How a receive from `MPI_PROC_NULL` ends, or a send to it. Revocation concerns those too.
#[inline(never)]
fn with_nobody(comm: &Communicator) -> Status {
    Status { error: channel(comm).check_open().err(), ..FROM_NOBODY }
}

/// The mode of a standard send, which buffers unless the checker forbids it.
const fn standard_mode(buffers: bool) -> Mode {
    if buffers { Mode::Standard } else { Mode::Synchronous }
}

/// The checked arguments of a send. The commonest calls lend the buffer: to move one that has
/// just been written stalls the processor.
struct Outgoing<B = Buffer> {
    data: B,
    /// `None` is `MPI_PROC_NULL`.
    to: Option<u32>,
    tag: i32,
}

impl<B: Borrow<Buffer>> Outgoing<B> {
    #[inline(always)]
    fn new(data: B, dest: Int, tag: Int, comm: &Communicator) -> Result<Self> {
        let is_null = dest.is(constants::PROC_NULL);
        let to = if is_null { None } else { Some(dest.below(comm.engine.target_count())?) };
        Ok(Self { data, to, tag: tag.to::<u32>()? as i32 })
    }

    #[inline(always)]
    fn start(&self, comm: &Communicator, mode: Mode) -> engine::Request {
        let Some(to) = self.to else {
            return match channel(comm).check_open() {
                Ok(()) => engine::Request::done(),
                failed => engine::Request::finished(failed.into()),
            };
        };
        channel(comm).send(self.data.borrow(), to, self.tag, mode)
    }

    /// Sends data that `incoming` is going to replace, and hence from a copy.
    fn start_replaced(
        &self,
        incoming: &Incoming,
        comm: &Communicator,
        mode: Mode,
    ) -> Result<engine::Request> {
        Ok(match self.to.filter(|_| incoming.pattern.is_some()) {
            Some(to) => {
                channel(comm).send_vec_in(mode, self.data.borrow().try_to_vec()?, to, self.tag)
            }
            None => self.start(comm, mode),
        })
    }
}

/// The messages that a receive or a probe accepts; `None` is a wildcard.
#[derive(Clone, Copy)]
struct Pattern {
    from: Option<u32>,
    tag: Option<i32>,
}

impl Pattern {
    /// Gives `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    fn new(source: Int, tag: Int, comm: &Communicator) -> Result<Option<Self>> {
        let tag = if tag.is(constants::ANY_TAG) { None } else { Some(tag.to::<u32>()? as i32) };
        Ok(if source.is(constants::PROC_NULL) {
            None
        } else if source.is(constants::ANY_SOURCE) {
            Some(Self { from: None, tag })
        } else {
            Some(Self { from: Some(source.below(comm.engine.target_count())?), tag })
        })
    }
}

/// The checked arguments of a receive.
struct Incoming<B = Buffer> {
    space: B,
    pattern: Option<Pattern>,
}

impl<B: Borrow<Buffer>> Incoming<B> {
    #[inline(always)]
    fn new(space: B, source: Int, tag: Int, comm: &Communicator) -> Result<Self> {
        Ok(Self { space, pattern: Pattern::new(source, tag, comm)? })
    }

    #[inline(always)]
    fn start(&self, comm: &Communicator) -> engine::Request {
        match self.pattern {
            Some(Pattern { from, tag }) => channel(comm).receive(self.space.borrow(), from, tag),
            None => engine::Request::finished(with_nobody(comm)),
        }
    }

    /// As [`start`](Self::start), for a receive that has a request to itself.
    #[inline(always)]
    fn start_alone(&self, comm: &Communicator) -> engine::Request {
        match self.pattern {
            Some(Pattern { from: None, tag }) if engine::is_fault_tolerant() => {
                channel(comm).receive_resumable(self.space.borrow(), tag)
            }
            _ => self.start(comm),
        }
    }

    #[inline(always)]
    fn wait(&self, comm: &Communicator, out: OutStatus) -> Result<()> {
        let status = match self.pattern {
            Some(Pattern { from, tag }) => {
                channel(comm).receive_blocking(self.space.borrow(), from, tag)
            }
            None => with_nobody(comm),
        };
        out.set(&status);
        status.error.map_or(Ok(()), |error| Err(error.into()))
    }
}
