//! The algorithms' link, on the engine.

use std::sync::OnceLock;

use muster_engine::{
    Buffer, Channel, Combine, Comm, Error, Mode, Plane, Request, Result, Side, Status,
};
use muster_reduce::Kernel;

use crate::algorithms::inter::Sides;
use crate::locality::Locality;
use crate::memory::Span;
use crate::sequence::Kind;
use crate::team::{Link, Team};

pub(crate) struct EngineLink<'a> {
    channel: Channel<'a>,
    tag: i32,
    blocking: bool,
}

impl Link for EngineLink<'_> {
    type Transfer = Request;

    #[inline]
    fn send(&self, data: &Buffer, to: u32) -> Option<Request> {
        Some(self.channel.send(data, to, self.tag, Mode::Standard))
            .filter(|request| !request.is_complete())
    }

    #[inline]
    fn receive(&self, into: Buffer, from: u32) -> Request {
        self.channel.receive(into, Some(from), Some(self.tag))
    }

    #[inline]
    fn receive_promptly(&self, into: Buffer, from: u32) -> Request {
        self.channel.receive_promptly(into, from, self.tag)
    }

    fn receive_past_cache(&self, into: Buffer, from: u32) -> Request {
        self.channel.receive_past_cache(into, from, self.tag)
    }

    #[inline]
    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        (kernel, incoming): (Kernel, Side),
        own: Span<'_>,
    ) -> Request {
        let combine = Combine { kernel, own: own.buffer(), incoming };
        self.channel.receive_combining(into.buffer(), from, self.tag, combine)
    }

    #[inline]
    fn receive_now(&self, into: &Buffer, from: u32) -> Option<Status> {
        self.blocking.then(|| self.channel.receive_blocking(into, Some(from), Some(self.tag)))
    }
}

/// What one step of a collective needs for its duration.
pub(crate) struct Step<'a> {
    comm: &'a Comm,
    local: EngineLink<'a>,
    remote: EngineLink<'a>,
    fault: OnceLock<Error>,
}

impl<'a> Step<'a> {
    #[inline]
    pub fn new(comm: &'a Comm, tag: i32, kind: Kind, blocking: bool) -> Self {
        let link = |comm: &'a Comm| EngineLink {
            channel: comm.channel(Plane::Collective),
            tag: tag + kind as i32,
            blocking,
        };
        Self { comm, local: link(comm.local()), remote: link(comm), fault: OnceLock::new() }
    }

    /// The caller's own group.
    #[inline]
    pub fn team(&self) -> Team<'_, EngineLink<'a>> {
        let comm = self.comm.local();
        Team::new(
            &self.local,
            comm.rank(),
            comm.size(),
            Locality::of(comm).nodes.as_ref(),
            &self.fault,
        )
    }

    /// Both groups of an intercommunicator.
    pub fn sides(&self) -> Sides<'_, EngineLink<'a>> {
        let remote =
            Team::new(&self.remote, self.comm.rank(), self.comm.target_count(), None, &self.fault);
        Sides { local: self.team(), remote }
    }

    #[inline]
    pub fn outcome(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }
}
