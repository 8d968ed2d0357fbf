//! Files.

use crate::prelude::*;

pub struct File {
    pub errhandler: HandlerSlot,
}

impl Object for File {
    object!(File);
}
