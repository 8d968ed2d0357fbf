//! Datatypes.

use crate::prelude::*;

pub struct Type {
    pub engine: muster_datatype::Datatype,
}

impl Object for Type {
    object!(Datatype);
}

impl Type {
    #[inline]
    pub fn is_committed(&self) -> bool {
        true
    }
}
