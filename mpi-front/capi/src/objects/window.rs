//! Windows.

use crate::prelude::*;

pub struct Window {
    pub errhandler: HandlerSlot,
    pub attributes: Attributes,
}

impl Object for Window {
    object!(Win);
}
