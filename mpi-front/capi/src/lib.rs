//! Muster's C interface, in three ABIs.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! An entry point in `generated` wraps each raw argument in a type from `arguments`, and calls a
//! behaviour in `calls`, which works on `objects`. Only `abi` knows how the ABIs differ. The crate
//! is compiled once; `link/flavor.c` tells each shared library which ABI it speaks.

mod abi;
mod arguments;
mod calls;
mod entry;
mod error;
mod fortran;
#[rustfmt::skip]
#[allow(dead_code, unused_variables, unused_unsafe, clippy::undocumented_unsafe_blocks)]
mod generated;
mod hook;
mod lifetime;
mod memory;
mod objects;
mod os;
mod prelude;
mod shmem;
mod stdio;
