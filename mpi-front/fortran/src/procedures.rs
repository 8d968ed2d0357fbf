//! The procedures that have no C function. The linker gives them their many names.

use crate::{Pointer, SUCCESS, glue::report, sections::NativeHead};

/// Defines `MPI_COMM_DUP_FN` and its kin, for attribute values of one type.
macro_rules! duplicate {
    ($name:ident, $value:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _object: Pointer,
            _keyval: Pointer,
            _extra: Pointer,
            value: *const $value,
            copy: *mut $value,
            flag: &mut i32,
            ierror: &mut i32,
        ) {
            // SAFETY: see the crate.
            unsafe { copy.write(value.read()) };
            (*flag, *ierror) = (1, SUCCESS);
        }
    };
}

duplicate!(muster_f_duplicate, isize);
duplicate!(muster_f_duplicate_integer, i32);

#[unsafe(no_mangle)]
extern "C" fn muster_f_skip(
    _object: Pointer,
    _keyval: Pointer,
    _extra: Pointer,
    _value: Pointer,
    _copy: Pointer,
    flag: &mut i32,
    ierror: &mut i32,
) {
    (*flag, *ierror) = (0, SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn muster_f_forget(
    _object: Pointer,
    _keyval: Pointer,
    _value: Pointer,
    _extra: Pointer,
    ierror: &mut i32,
) {
    *ierror = SUCCESS;
}

/// `MPI_F_sync_reg`, which only has to be opaque to the compiler, and `MPI_CONVERSION_FN_NULL`,
/// which only has to have an address.
#[unsafe(no_mangle)]
extern "C" fn muster_f_nothing() {}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_f_sizeof(variable: &NativeHead, size: &mut i32, ierror: Pointer) {
    *size = variable.element_size as i32;
    // SAFETY: see the crate.
    unsafe { report(ierror, SUCCESS) }
}

/// Defines `MPI_SIZEOF` as the peers' modules call it, with a procedure for each type.
macro_rules! sizes {
    ($($name:ident = $size:literal),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_variable: Pointer, size: &mut i32, ierror: &mut i32) {
            (*size, *ierror) = ($size, SUCCESS);
        }
    )*};
}

sizes!(muster_f_size1 = 1, muster_f_size2 = 2, muster_f_size4 = 4, muster_f_size8 = 8);
sizes!(muster_f_size16 = 16, muster_f_size32 = 32);

/// `==` on handles, for the peers' modules.
#[unsafe(no_mangle)]
extern "C" fn muster_f_equal(left: &i32, right: &i32) -> i32 {
    (left == right).into()
}

#[unsafe(no_mangle)]
extern "C" fn muster_f_unequal(left: &i32, right: &i32) -> i32 {
    (left != right).into()
}

/// Every procedure of a peer's `mpi_f08`.
#[unsafe(no_mangle)]
extern "C" fn muster_f_foreign() {
    eprintln!(
        "muster: this program uses another MPI's mpi_f08 module; rebuild it with Muster's mpifort"
    );
    std::process::exit(1);
}
