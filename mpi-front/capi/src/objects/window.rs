//! Windows.

use crate::prelude::*;

pub struct Window {
    pub errhandler: HandlerSlot,
}

impl Object for Window {
    object!(Win);
}
