//! One step of a collective call: its tag, its slots, and the teams that run it.

use std::sync::OnceLock;

use muster_engine::{Comm, FloatMode, Plane, Result};

use crate::algorithms::inter::Sides;
use crate::engine_link::EngineLink;
use crate::sequence::Kind;
use crate::state::{CommState, NodeSlots};
use crate::team::{Common, Team};

/// What all steps of a call have in common.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub comm: &'a Comm,
    /// That of the caller's own group.
    pub state: &'a CommState,
    pub tag: i32,
    pub is_blocking: bool,
    pub float_mode: Option<FloatMode>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(comm: &'a Comm, tag: i32) -> Self {
        Self { comm, state: CommState::of(comm.local()), tag, is_blocking: false, float_mode: None }
    }

    #[inline(always)]
    pub fn common(
        self,
        comm: &'a Comm,
        kind: Kind,
        slots: Option<&'a NodeSlots>,
    ) -> Common<'a, EngineLink<'a>> {
        let Self { tag, is_blocking, float_mode, state, .. } = self;
        let link = EngineLink {
            channel: comm.channel(Plane::Collective),
            comm: self.comm,
            slots: slots.map(|it| &it.group),
            tag: tag + kind as i32,
            is_blocking,
            float_mode,
        };
        Common {
            link,
            hierarchy: slots.map(|it| &it.hierarchy),
            policy: state.policy,
            fault: OnceLock::new(),
        }
    }

    #[inline(always)]
    pub fn step(self, kind: Kind, slots: Option<&'a NodeSlots>) -> Step<'a> {
        let remote = self.comm.is_inter().then(|| Box::new(self.common(self.comm, kind, None)));
        Step { call: self, local: self.common(self.comm.local(), kind, slots), remote }
    }
}

pub(crate) struct Step<'a> {
    call: Call<'a>,
    local: Common<'a, EngineLink<'a>>,
    /// On an intercommunicator.
    remote: Option<Box<Common<'a, EngineLink<'a>>>>,
}

impl<'a> Step<'a> {
    /// The caller's own group.
    #[inline(always)]
    pub fn team(&self) -> Team<'_, EngineLink<'a>> {
        let Call { comm, state, .. } = self.call;
        Team::new(&self.local, comm.rank(), comm.size(), state.placement.as_ref())
    }

    /// Both groups, if the communicator has two.
    #[inline(always)]
    pub fn sides(&self) -> Option<Sides<'_, EngineLink<'a>>> {
        let comm = self.call.comm;
        let remote = Team::new(self.remote.as_ref()?, comm.rank(), comm.target_count(), None);
        Some(Sides { local: self.team(), remote })
    }

    #[inline(always)]
    pub fn outcome(&self) -> Result<()> {
        let fault = self.local.fault.get().or_else(|| self.remote.as_ref()?.fault.get());
        fault.cloned().map_or(Ok(()), Err)
    }
}
