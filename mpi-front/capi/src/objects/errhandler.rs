//! Error handlers.

use crate::prelude::*;

pub struct Errhandler;

impl Object for Errhandler {
    object!(Errhandler);
}

/// An object's error handler.
#[derive(Default)]
pub struct HandlerSlot;

/// Gives an error to its owner's handler, and returns its code.
pub fn raise(function: &'static str, _owner: Owner, error: Error) -> i32 {
    lifetime::abort(error.code(), &format!("{function}: {}", error.message()))
}
