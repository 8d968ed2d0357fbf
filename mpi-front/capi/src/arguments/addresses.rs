//! Untyped pointers.

use std::fmt::Display;

use super::{Nullable, Param, Pointer};
use crate::{abi::Sentinel, prelude::*};

/// No buffer starts in the first page.
const FIRST_PAGE: usize = 4096;

/// A buffer, or a word that the program wants back.
#[derive(Clone, Copy)]
pub struct Address {
    value: usize,
    param: &'static Param,
}

impl Address {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(pointer: Pointer, param: &'static Param) -> Self {
        Self { value: pointer as usize, param }
    }

    #[inline]
    pub fn ptr(self) -> *mut u8 {
        self.value as *mut u8
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self.value == 0
    }

    #[inline]
    pub fn is_in_place(self) -> bool {
        self.value == Sentinel::InPlace.address()
    }

    pub fn is_automatic(self) -> bool {
        self.value == Sentinel::AutomaticBuffer.address()
    }

    #[inline]
    pub fn offset(self, bytes: i64) -> Self {
        Self { value: self.value.wrapping_add(bytes as usize), ..self }
    }

    #[cold]
    pub fn invalid(self, why: impl Display) -> Error {
        match self.value {
            0 => self.param.refuse(ErrorClass::Buffer, "a null pointer", why),
            _ if self.is_in_place() => self.param.refuse(ErrorClass::Buffer, "MPI_IN_PLACE", why),
            value => self.param.refuse(ErrorClass::Buffer, format_args!("{value:#x}"), why),
        }
    }

    /// The memory that holds `count` elements from here.
    #[inline(always)]
    pub fn buffer(self, count: u64, datatype: &Type) -> Result<engine::Buffer> {
        // Null and every sentinel are within a page of zero. Two numbers below 2^31 cannot overflow.
        let is_near_zero = self.value.wrapping_add(FIRST_PAGE) < 2 * FIRST_PAGE;
        if is_near_zero | ((count | datatype.engine.size()) >> 31 != 0) | !datatype.is_committed() {
            self.examine(count, datatype)?;
        }
        // SAFETY: the program lends this memory for as long as the operation needs it.
        Ok(unsafe { engine::Buffer::new(self.ptr(), count, &datatype.engine) })
    }

    #[cold]
    fn examine(self, count: u64, datatype: &Type) -> Result<()> {
        let name = self.param.name();
        if !datatype.is_committed() {
            let message = format!("the datatype of {name} is not committed");
            return Err(Error::new(ErrorClass::Type, message));
        }
        let size = datatype.engine.size();
        let Some(length) = count.checked_mul(size).filter(|&length| length <= i64::MAX as u64)
        else {
            let message = format!("{name} cannot hold {count} elements of {size} bytes");
            return Err(Error::new(ErrorClass::Count, message));
        };
        let first_byte = self.offset(datatype.engine.true_lower_bound()).value;
        if length > 0 && (self.is_in_place() || first_byte < FIRST_PAGE) {
            return Err(self.invalid(format_args!("must hold {length} bytes")));
        }
        Ok(())
    }
}

/// A pointer that the call sets.
pub struct OutAddress(*mut *mut u8);

impl OutAddress {
    /// # Safety
    /// See the module.
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        Nullable::new(place, param, Self(place.cast()))
    }

    pub fn set(&self, pointer: *mut u8) {
        // SAFETY: the promise made to the constructor. C declares it `void *`, so it may be unaligned.
        unsafe { self.0.write_unaligned(pointer) }
    }
}
