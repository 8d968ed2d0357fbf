//! Windows.

use crate::prelude::*;

pub struct Window {
    pub engine: muster_rma::Window,
    pub errhandler: HandlerSlot,
    pub attributes: Attributes,
    /// The hints in effect.
    pub hints: Info,
    pub session: Option<Obj<Session>>,
}

impl Object for Window {
    object!(Win);
}
