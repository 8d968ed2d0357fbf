//! Muster's Fortran interface, in three ABIs.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! An entry point in `generated` converts its arguments and calls the C function. An output is
//! converted by a temporary, which writes to the program's variable when it is dropped. `mpif.h`
//! and both modules hold only declarations, and share the entry points wherever they can.
//!
//! Every `unsafe` function here asks the same of its caller: that each pointer is the argument that
//! the standard describes, passed as gfortran passes it.

/// Declares C functions, each under both its names.
macro_rules! declare {
    ($($name:ident $profiled:ident($($type:ty),*) -> $result:ty;)*) => {
        unsafe extern "C-unwind" {$(
            pub fn $name($(_: $type),*) -> $result;
            pub fn $profiled($(_: $type),*) -> $result;
        )*}
    };
}

/// A C function, under the name by which this ABI's Fortran calls it.
macro_rules! c {
    ($name:ident, $profiled:ident) => {
        (if FLAVOR.bypasses_c_tools { $profiled } else { $name })
    };
}

mod flavor;
#[rustfmt::skip]
#[allow(dead_code, clippy::undocumented_unsafe_blocks)]
mod generated;
mod handles;
mod integers;
mod procedures;
mod sections;
mod text;

/// The names that generated entry points use.
mod glue {
    pub(crate) use crate::{
        Pointer, RawHandle, flavor::*, generated::c::*, handles::*, integers::*, sections::*,
        text::*,
    };
}

type Pointer = *mut u8;

/// A handle as C passes it. In MPICH's ABI only the low half counts.
type RawHandle = usize;

const SUCCESS: i32 = 0;
