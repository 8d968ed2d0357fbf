//! The program's functions, called as its ABI and its language expect.

use super::{Param, Pointer, language::Language};
use crate::{
    abi::{RawHandle, RawStatus},
    prelude::*,
};

/// The standard ABI's `MPI_COMM_DUP_FN` and its kin.
const DUPLICATE: usize = 1;

/// A function pointer. Each method calls it as one type, which must be the type it was passed as.
#[derive(Clone, Copy)]
pub struct Callback {
    address: usize,
    language: Language,
    large: bool,
}

/// Calls `$callback` as a C function with arguments of these types.
macro_rules! call {
    ($callback:expr, ($($argument:expr => $type:ty),*) $(-> $result:ty)?) => {{
        type Function = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
        let (function, outer_call) = ($callback.address, engine::current_call());
        // SAFETY: the program passed a function of this type, and the caller has ruled out null.
        #[allow(clippy::macro_metavars_in_unsafe)]
        let result = unsafe { std::mem::transmute::<usize, Function>(function)($($argument),*) };
        // The callback may have called MPI, and a deadlock report must name the call that waits.
        engine::enter(outer_call);
        result
    }};
}

/// Calls `$callback` as a Fortran subroutine whose last argument is an error code, and gives that.
/// A word or an `i64` may stand for a narrower integer, because the target is little-endian.
macro_rules! call_fortran {
    ($callback:expr, $($argument:expr),*) => {{
        let mut code = constants::SUCCESS;
        call!($callback, ($($argument as *mut _ as Pointer => Pointer,)* &mut code => &mut i32));
        code
    }};
}

fn outcome(code: i32) -> Result<()> {
    if code == constants::SUCCESS { Ok(()) } else { Err(Error::from_code(code)) }
}

fn fortran_handle<T: Object>(object: &Obj<T>) -> i32 {
    RawHandle::integer_of(object.id())
}

impl Callback {
    /// # Safety
    /// See the module.
    pub unsafe fn new(address: Pointer, param: &'static Param) -> Self {
        Self { address: address as usize, language: Language::current(), large: param.is_large() }
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn is_null(&self) -> bool {
        self.address == 0
    }

    pub fn is_large(&self) -> bool {
        self.large
    }

    fn is_c(&self) -> bool {
        self.language == Language::C
    }

    /// A handle in the callback's language, for passing by reference.
    fn handle(&self, id: u32) -> usize {
        let raw = RawHandle::new(id);
        if self.is_c() { raw.word() } else { RawHandle::integer_of(id) as usize }
    }

    /// The most elements that one call can take.
    fn most(&self) -> u64 {
        if self.large { i64::MAX as u64 } else { i32::MAX as u64 }
    }

    /// An `MPI_User_function`.
    pub fn reduce(&self, input: *const u8, inout: *mut u8, count: u64, datatype: &Obj<Type>) {
        let mut done = 0;
        while done < count && !self.is_null() {
            let part = (count - done).min(self.most());
            let offset = (done as i64).wrapping_mul(datatype.engine.extent()) as isize;
            call!(self, (
                input.wrapping_offset(offset) => *const u8,
                inout.wrapping_offset(offset) => *mut u8,
                &mut (part as i64) => &mut i64,
                &mut self.handle(datatype.id()) => &mut usize
            ));
            done += part;
        }
    }

    /// An `MPI_Comm_copy_attr_function`, or its kin.
    pub fn copy_attribute<T: Object>(
        &self,
        object: &Obj<T>,
        keyval: i32,
        extra: Address,
        attribute: &Attribute,
    ) -> Result<Option<Attribute>> {
        if self.address <= DUPLICATE {
            return Ok((self.address == DUPLICATE).then(|| attribute.clone()));
        }
        let (original, mut copy, mut flag) = (attribute.word(self.language), 0isize, 0);
        outcome(if self.is_c() {
            call!(self, (
                RawHandle::new(object.id()) => RawHandle, keyval => i32, extra.ptr() => Pointer,
                original => isize, &mut copy => &mut isize, &mut flag => &mut i32
            ) -> i32)
        } else {
            let (mut handle, mut keyval, mut original) = (fortran_handle(object), keyval, original);
            call_fortran!(
                self,
                &mut handle,
                &mut keyval,
                &mut extra.ptr(),
                &mut original,
                &mut copy,
                &mut flag
            )
        })?;
        // A plain copy of what C sees may point into the original.
        let is_same = self.is_c() && copy == original;
        Ok((flag != 0).then(|| {
            if is_same { attribute.clone() } else { Attribute::from_word(copy, self.language) }
        }))
    }

    /// An `MPI_Comm_delete_attr_function`, or its kin.
    pub fn delete_attribute<T: Object>(
        &self,
        object: &Obj<T>,
        mut keyval: i32,
        attribute: &Attribute,
        extra: Address,
    ) -> Result<()> {
        let mut value = attribute.word(self.language);
        outcome(if self.is_null() {
            constants::SUCCESS
        } else if self.is_c() {
            call!(self, (
                RawHandle::new(object.id()) => RawHandle, keyval => i32, value => isize,
                extra.ptr() => Pointer
            ) -> i32)
        } else {
            call_fortran!(
                self,
                &mut fortran_handle(object),
                &mut keyval,
                &mut value,
                &mut extra.ptr()
            )
        })
    }

    /// An `MPI_Comm_errhandler_function` or its kin, for the object or null handle with this id.
    pub fn handle_error(&self, id: u32, code: &mut i32) {
        type Handler = unsafe extern "C-unwind" fn(&mut usize, &mut i32, ...);
        if !self.is_null() {
            // SAFETY: the program passed a handler. Both peers end the optional arguments with null.
            unsafe {
                let handler = std::mem::transmute::<usize, Handler>(self.address);
                handler(&mut self.handle(id), code, 0usize, 0usize);
            }
        }
    }

    /// An `MPI_Datarep_conversion_function`.
    pub fn convert(
        &self,
        user: *mut u8,
        datatype: &Obj<Type>,
        count: u64,
        file: *mut u8,
        mut position: i64,
        extra: Address,
    ) -> Result<()> {
        if count > self.most() || self.is_null() {
            let message = format!("the conversion function cannot take {count} elements");
            return Err(Error::new(ErrorClass::Conversion, message));
        }
        let raw = RawHandle::new(datatype.id());
        outcome(if !self.is_c() {
            let mut code = constants::SUCCESS;
            call!(self, (
                user => Pointer, &mut fortran_handle(datatype) => &mut i32,
                &mut (count as i64) => &mut i64, file => Pointer, &mut position => &mut i64,
                &mut extra.ptr() => &mut Pointer, &mut code => &mut i32
            ));
            code
        } else if self.large {
            call!(self, (
                user => Pointer, raw => RawHandle, count as i64 => i64, file => Pointer,
                position => i64, extra.ptr() => Pointer
            ) -> i32)
        } else {
            call!(self, (
                user => Pointer, raw => RawHandle, count as i32 => i32, file => Pointer,
                position => i64, extra.ptr() => Pointer
            ) -> i32)
        })
    }

    /// An `MPI_Datarep_extent_function`.
    pub fn file_extent(&self, datatype: &Obj<Type>, extra: Address) -> Result<i64> {
        let mut extent = 0isize;
        outcome(if self.is_null() {
            abi::error_code(ErrorClass::Conversion)
        } else if self.is_c() {
            call!(self, (
                RawHandle::new(datatype.id()) => RawHandle, &mut extent => &mut isize,
                extra.ptr() => Pointer
            ) -> i32)
        } else {
            call_fortran!(self, &mut fortran_handle(datatype), &mut extent, &mut extra.ptr())
        })?;
        Ok(extent as i64)
    }

    /// An `MPI_T_event_cb_function`.
    pub fn handle_event(&self, instance: usize, registration: usize, safety: i32, data: Address) {
        if !self.is_null() {
            call!(self, (instance => usize, registration => usize, safety => i32, data.ptr() => Pointer));
        }
    }

    /// An `MPI_T_event_dropped_cb_function`, for the only source.
    pub fn report_dropped_events(
        &self,
        count: i64,
        registration: usize,
        safety: i32,
        data: Address,
    ) {
        if !self.is_null() {
            call!(self, (count => i64, registration => usize, 0 => i32, safety => i32, data.ptr() => Pointer));
        }
    }

    /// An `MPI_T_event_free_cb_function`.
    pub fn free_event(&self, registration: usize, safety: i32, data: Address) {
        if !self.is_null() {
            call!(self, (registration => usize, safety => i32, data.ptr() => Pointer));
        }
    }

    /// An `MPI_Grequest_query_function`. In Fortran `extra` is the address of the program's variable.
    pub fn query_request(&self, extra: Address, status: RawStatus) -> Result<()> {
        outcome(if self.is_null() {
            constants::SUCCESS
        } else if self.is_c() {
            call!(self, (extra.ptr() => Pointer, status => RawStatus) -> i32)
        } else {
            let mut code = constants::SUCCESS;
            call!(self, (extra.ptr() => Pointer, status => RawStatus, &mut code => &mut i32));
            code
        })
    }

    /// An `MPI_Grequest_free_function`.
    pub fn free_request(&self, extra: Address) -> Result<()> {
        outcome(if self.is_null() {
            constants::SUCCESS
        } else if self.is_c() {
            call!(self, (extra.ptr() => Pointer) -> i32)
        } else {
            call_fortran!(self, extra.ptr())
        })
    }

    /// An `MPI_Grequest_cancel_function`.
    pub fn cancel_request(&self, extra: Address, complete: bool) -> Result<()> {
        outcome(if self.is_null() {
            constants::SUCCESS
        } else if self.is_c() {
            call!(self, (extra.ptr() => Pointer, complete.into() => i32) -> i32)
        } else {
            call_fortran!(self, extra.ptr(), &mut i32::from(complete))
        })
    }
}
