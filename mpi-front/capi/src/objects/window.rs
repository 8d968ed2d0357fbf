//! Windows.

use std::sync::Mutex;

use crate::calls::window::hints::Hints;
use crate::prelude::*;

pub struct Window {
    pub engine: muster_rma::Window,
    pub errhandler: HandlerSlot,
    pub hints: Mutex<Hints>,
}

impl Object for Window {
    object!(Win);
}
