//! Communicators.

use crate::prelude::*;

pub struct Communicator {
    pub engine: engine::Comm,
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
    pub session: Option<Obj<Session>>,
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
        Some(Self { engine, errhandler, send_buffer, session: None })
    }
}

impl Communicator {
    /// Deletes the attributes of `MPI_COMM_SELF`, then those of `MPI_COMM_WORLD`.
    pub fn finalize_world() -> Result<()> {
        Ok(())
    }
}
