//! Communicators.

use crate::prelude::*;

pub struct Communicator {
    pub engine: engine::Comm,
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
    pub session: Option<Obj<Session>>,
    pub topology: Option<std::sync::Arc<muster_coll::topology::Topology>>,
}

impl Object for Communicator {
    object!(Comm);

    fn predefined(id: u32) -> Option<Self> {
        let engine = match id {
            _ if !lifetime::is_running() => return None,
            handles::COMM_WORLD => engine::world().clone(),
            handles::COMM_SELF => engine::alone().clone(),
            _ => return None,
        };
        let (errhandler, send_buffer) = Default::default();
        Some(Self { engine, errhandler, send_buffer, session: None, topology: None })
    }
}

impl Communicator {
    pub fn derived(parent: &Self, engine: engine::Comm) -> Self {
        let (errhandler, send_buffer) = Default::default();
        Self { engine, errhandler, send_buffer, session: parent.session.clone(), topology: None }
    }

    /// Deletes the attributes of `MPI_COMM_SELF`, then those of `MPI_COMM_WORLD`.
    pub fn finalize_world() -> Result<()> {
        Ok(())
    }
}
