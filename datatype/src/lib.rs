#![doc = include_str!("../README.md")]
#![no_std]

extern crate alloc;

mod array;
mod bounds;
mod columns;
mod construct;
mod copy;
mod cursor;
mod datatype;
mod error;
mod external;
mod long_double;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod masked;
mod os;
mod plan;
mod primitive;
mod recipe;
mod signature;

pub use array::{Dimension, Distribution, Order, Window};
pub use construct::{Block, Field};
pub use cursor::Runs;
pub use datatype::Datatype;
pub use error::{Error, Result};
pub use primitive::{DataModel, Primitive};
pub use signature::Signature;
