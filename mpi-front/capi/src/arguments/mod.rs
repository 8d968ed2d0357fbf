//! Typed views of the arguments of a C call.
//!
//! Each constructor is `unsafe`: the program promises that its argument is what the standard asks
//! for, and that arrays are as long as the standard says. Behaviours then use safe methods, and read
//! and write no more than that.

mod addresses;
mod attribute;
mod callback;
mod handles;
mod integers;
mod language;
mod status;
mod text;

use std::fmt::Display;

pub use addresses::{Address, OutAddress};
pub use attribute::{Attribute, OutAttribute};
pub use callback::Callback;
pub use handles::{
    Form, Handle, Handles, InOutHandle, LocalComm, OutHandle, OutHandles, tool_handle,
};
pub use integers::{Int, Ints, Out, OutInts, Width};
pub use status::{GivenStatus, NULL_PROCESS, OutStatus, OutStatuses};
pub use text::{OutText, Text, TextLists, Texts};

use crate::prelude::{Error, ErrorClass, Family, Result};

pub type Pointer = *mut u8;

/// What a kind of integer means.
pub struct Meaning {
    /// In the plain function, and in its large-count twin.
    pub widths: [Width; 2],
    pub class: ErrorClass,
    pub family: Option<Family>,
}

/// A parameter's name, its meaning, and whether it belongs to a large-count function.
pub struct Param(pub &'static str, pub &'static Meaning, pub bool);

impl Param {
    #[inline]
    fn name(&self) -> &'static str {
        self.0
    }

    #[inline]
    fn meaning(&self) -> &'static Meaning {
        self.1
    }

    #[inline]
    fn is_large(&self) -> bool {
        self.2
    }

    #[cold]
    fn refuse(&self, class: ErrorClass, value: impl Display, why: impl Display) -> Error {
        Error::new(class, format!("{} is {value}, but {why}", self.name()))
    }

    #[cold]
    fn null_pointer(&self) -> Error {
        Error::new(ErrorClass::Arg, format!("{} is a null pointer", self.name()))
    }

    #[inline]
    fn require(&self, pointer: Pointer) -> Result<()> {
        if pointer.is_null() { Err(self.null_pointer()) } else { Ok(()) }
    }
}

/// Converts an argument into the type that a behaviour asks for.
pub trait Take<T> {
    fn take(self) -> Result<T>;
}

impl<T> Take<T> for T {
    #[inline(always)]
    fn take(self) -> Result<T> {
        Ok(self)
    }
}

/// An output whose pointer has not been checked yet.
pub struct Nullable<T> {
    output: Option<T>,
    param: &'static Param,
}

impl<T> Nullable<T> {
    #[inline]
    fn new(pointer: Pointer, param: &'static Param, output: T) -> Self {
        Self { output: (!pointer.is_null()).then_some(output), param }
    }
}

impl<T> Take<T> for Nullable<T> {
    #[inline]
    fn take(self) -> Result<T> {
        self.output.ok_or_else(|| self.param.null_pointer())
    }
}

impl<T> Take<Option<T>> for Nullable<T> {
    #[inline]
    fn take(self) -> Result<Option<T>> {
        Ok(self.output)
    }
}
