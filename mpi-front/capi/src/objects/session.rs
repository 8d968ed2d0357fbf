//! Sessions.

use crate::prelude::*;

pub struct Session {
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
}

impl Object for Session {
    object!(Session);
}
