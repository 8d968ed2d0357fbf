//! The Rust API, used as a program would use it.

mod checker;
mod collectives;
mod failures;
mod files;
mod messages;
mod profile;
mod recovery;
mod windows;

use muster_mpi::{Element, ErrorClass, Result};

/// Has padding, and fields that the compiler reorders.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Reading<T> {
    sensor: u8,
    value: T,
    flags: [u16; 2],
}

fn reading(number: usize) -> Reading<f64> {
    Reading { sensor: number as u8, value: number as f64 / 2.0, flags: [1, number as u16] }
}

fn class_of<T>(result: Result<T>) -> Option<ErrorClass> {
    result.err().map(|error| error.class())
}
