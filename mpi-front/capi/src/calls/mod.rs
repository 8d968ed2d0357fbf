//! The behaviours. A public function here is the C function of the same name, in lower case and
//! less `MPI_`; `cargo xtask codegen` finds it, and writes its entry points.
#![allow(clippy::too_many_arguments, reason = "the standard sets the parameters")]

pub mod attribute;

pub mod collective;

pub mod comm;

pub mod conversion;

pub mod datatype;

pub mod environment;

pub mod errors;

pub mod extension;

pub mod file;

pub mod group;

pub mod info;

pub mod init;

pub mod op;

pub mod p2p;

pub mod pack;

pub mod partitioned;

pub mod process;

pub mod recovery;
pub mod request;

pub mod session;

pub mod tool;

pub mod topology;

pub mod window;
