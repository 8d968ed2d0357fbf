//! Sessions.

use std::{collections::BTreeSet, sync::Mutex};

use crate::prelude::*;

pub struct Session {
    pub errhandler: HandlerSlot,
    pub send_buffer: SendBuffer,
    /// What the session provides: its thread level, and kinds of memory.
    pub provided: Info,
    /// The ids that its communicators have had. Some may have gone to others since.
    pub communicators: Mutex<BTreeSet<u32>>,
}

impl Object for Session {
    object!(Session);
}
