#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod error;
pub mod pmi;
pub mod pmix;

pub use error::{Error, Result};
