//! Communicators.

use std::{cell::UnsafeCell, ops::Deref, sync::Arc};

use muster_coll::topology::Topology;

use super::{attribute, info::memory_kinds};
use crate::prelude::*;

pub struct Communicator {
    pub engine: EngineComm,
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
    pub session: Option<Obj<Session>>,
    pub topology: Option<Arc<Topology>>,
    pub attributes: Attributes,
    /// The hints that have been set.
    pub hints: Info,
}

/// The engine's communicator, which `MPIX_Comm_ishrink` supplies after the handle.
pub struct EngineComm(UnsafeCell<engine::Comm>);

// SAFETY: it changes only while no other thread uses it.
unsafe impl Sync for EngineComm {}

impl Deref for EngineComm {
    type Target = engine::Comm;

    #[inline(always)]
    fn deref(&self) -> &engine::Comm {
        // SAFETY: as above.
        unsafe { &*self.0.get() }
    }
}

impl EngineComm {
    /// # Safety
    /// Nothing else is using it.
    pub unsafe fn replace(&self, comm: engine::Comm) {
        // SAFETY: the caller vouches for it.
        unsafe { *self.0.get() = comm };
    }
}

impl Object for Communicator {
    object!(Comm);

    fn predefined(id: u32) -> Option<Self> {
        let engine = match id {
            _ if !lifetime::is_running() => return None,
            handles::COMM_WORLD => engine::world(),
            handles::COMM_SELF => engine::alone(),
            _ => return None,
        };
        Some(Self { errhandler: HandlerSlot::initial(), ..Self::new(engine.clone()) })
    }

    fn created(&self, id: u32) {
        if let Some(session) = &self.session {
            lifetime::lock(&session.communicators).insert(id);
        }
    }

    #[inline(always)]
    fn check_ready(&self) -> Result<()> {
        let why = "the nonblocking call that makes the communicator has not completed";
        if self.engine.is_ready() { Ok(()) } else { Err(Error::new(ErrorClass::Comm, why)) }
    }
}

impl Communicator {
    /// A communicator with no parent.
    pub fn new(engine: engine::Comm) -> Self {
        let (errhandler, send_buffer, attributes, hints) = Default::default();
        let engine = EngineComm(engine.into());
        Self { engine, errhandler, send_buffer, session: None, topology: None, attributes, hints }
    }

    /// A communicator with the error handler and the session of `parent`.
    pub fn derived(parent: &Self, engine: engine::Comm) -> Self {
        let (errhandler, session) = (parent.errhandler.clone(), parent.session.clone());
        Self { errhandler, session, ..Self::new(engine) }
    }

    /// The value of `mpi_memory_alloc_kinds`, for it and for its windows and files.
    pub fn memory_kinds(&self) -> String {
        let granted = self.session.as_ref().and_then(|it| it.provided.get(memory_kinds::KEY));
        granted.unwrap_or_else(|| memory_kinds::DEFAULT.into())
    }

    /// What comes before a handle is freed: attributes are deleted, and buffered messages leave.
    pub fn retire(comm: &Obj<Self>) -> Result<()> {
        attribute::delete_all(comm)?;
        comm.send_buffer.detach();
        Ok(())
    }

    /// Retires `MPI_COMM_SELF`, then `MPI_COMM_WORLD`.
    pub fn finalize_world() -> Result<()> {
        let [alone, world] = [handles::COMM_SELF, handles::COMM_WORLD].map(|id| {
            let comm = Obj::predefined(id)?;
            Self::retire(&comm).map_err(|error| error.on(comm))
        });
        alone.and(world)
    }
}
