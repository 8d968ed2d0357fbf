//! Reduction operations.

use crate::prelude::*;

pub struct Operation {}

impl Object for Operation {
    object!(Op);
}
