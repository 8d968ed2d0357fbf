//! Handles and statuses, between C and Fortran.

use crate::{
    abi::{RawHandle, RawStatus},
    prelude::*,
};

/// `MPI_Comm_toint`, `MPI_Comm_c2f` and their kin.
pub fn to_integer<T: Object>(handle: Handle<T>) -> i32 {
    RawHandle::integer_of(handle.id())
}

/// `MPI_Comm_fromint`, `MPI_Comm_f2c` and their kin.
pub fn from_integer<T: Object>(value: i32) -> RawHandle {
    RawHandle::from_integer(value, T::KIND)
}

/// `MPI_Status_c2f` and its kin: every language has the same layout.
pub fn copy_status(from: Address, to: Address) -> Result<()> {
    for status in [from, to] {
        if status.is_null() || status.ptr() as usize == abi::Sentinel::StatusIgnore.address() {
            return Err(status.invalid("must be a status").with_class(ErrorClass::Arg));
        }
    }
    // SAFETY: the program passed two statuses.
    unsafe { to.ptr().copy_from(from.ptr(), RawStatus::size()) };
    Ok(())
}
