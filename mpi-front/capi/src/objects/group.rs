//! Groups.

use crate::prelude::*;

pub struct ProcessGroup {
    pub engine: engine::Group,
}

impl Object for ProcessGroup {
    object!(Group);
}
