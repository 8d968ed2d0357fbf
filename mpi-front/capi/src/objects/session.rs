//! Sessions.

use crate::prelude::*;

pub struct Session {
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
    /// What the session provides: its thread level, and kinds of memory.
    pub provided: Info,
}

impl Object for Session {
    object!(Session);
}
