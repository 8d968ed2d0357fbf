//! String arguments.

use std::{
    ffi::{CStr, OsStr, OsString},
    fmt::Display,
    os::unix::ffi::OsStrExt,
};

use super::{Param, Pointer, Take};
use crate::prelude::*;

/// A string that has not been checked.
#[derive(Clone, Copy)]
pub struct Text {
    start: Pointer,
    param: &'static Param,
}

impl Text {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self { start, param }
    }

    pub fn os_string(&self) -> Result<OsString> {
        self.param.require(self.start)?;
        // SAFETY: the promise made to the constructor.
        Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(self.start.cast()) }.to_bytes()).into())
    }

    pub fn string(&self) -> Result<String> {
        Ok(self.os_string()?.to_string_lossy().into_owned())
    }

    pub fn invalid(&self, why: impl Display) -> Error {
        match self.string() {
            Ok(text) => self.param.refuse(ErrorClass::Arg, format_args!("\"{text:.80}\""), why),
            Err(error) => error,
        }
    }
}

impl Take<String> for Text {
    fn take(self) -> Result<String> {
        self.string()
    }
}

impl Take<OsString> for Text {
    fn take(self) -> Result<OsString> {
        self.os_string()
    }
}

/// A string that the call sets.
#[derive(Clone, Copy)]
pub struct OutText {
    start: Pointer,
    param: &'static Param,
    /// With the terminator; 0 if another argument gives it.
    capacity: usize,
}

impl OutText {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self { start, param, capacity: 0 }
    }

    pub fn limited(self, limit: Limit) -> Self {
        Self { capacity: abi::limit(limit), ..self }
    }

    pub fn is_null(&self) -> bool {
        self.start.is_null()
    }

    /// Writes as much as this ABI's limit for the parameter allows, and returns that length.
    pub fn set(&self, text: impl AsRef<[u8]>) -> Result<usize> {
        self.set_within(text, self.capacity)
    }

    /// Writes what fits in `size` bytes, and sets that to the size which the whole would take.
    pub fn set_sized(&self, text: impl AsRef<[u8]>, size: Out) -> Result<()> {
        self.set_within(&text, size.get().to()?)?;
        size.set(text.as_ref().len() + 1)
    }

    /// Writes as much as fits, with a terminator, and returns the length without that.
    pub fn set_within(&self, text: impl AsRef<[u8]>, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        self.param.require(self.start)?;
        let text = text.as_ref();
        let length = text.len().min(room);
        // SAFETY: the promise made to the constructor; `length` is less than the capacity.
        unsafe {
            self.start.copy_from_nonoverlapping(text.as_ptr(), length);
            self.start.add(length).write(0);
        }
        Ok(length)
    }
}

/// An array of strings.
#[derive(Clone, Copy)]
pub struct Texts {
    start: *const Pointer,
    param: &'static Param,
}

impl Texts {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self { start: start.cast(), param }
    }

    pub fn is_null(&self) -> bool {
        self.start.is_null()
    }

    /// An element, or null if the array itself is.
    fn pointer(&self, index: usize) -> Pointer {
        // SAFETY: the promise made to the constructor.
        if self.is_null() { std::ptr::null_mut() } else { unsafe { self.start.add(index).read() } }
    }

    fn at(&self, index: usize) -> Result<OsString> {
        Text { start: self.pointer(index), param: self.param }.os_string()
    }

    pub fn read(&self, count: usize) -> Result<Vec<OsString>> {
        (0..count).map(|index| self.at(index)).collect()
    }

    pub fn until_null(&self) -> Vec<OsString> {
        (0..).map_while(|index| self.at(index).ok()).collect()
    }
}

/// An array of arrays of strings.
#[derive(Clone, Copy)]
pub struct TextLists(Texts);

impl TextLists {
    /// # Safety
    /// See the module.
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self(Texts { start: start.cast(), param })
    }

    pub fn at(&self, index: usize) -> Texts {
        Texts { start: self.0.pointer(index).cast(), param: self.0.param }
    }
}
