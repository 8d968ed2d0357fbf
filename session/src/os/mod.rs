//! What differs between Linux and other systems.

#[cfg_attr(all(target_os = "linux", not(muster_portable)), path = "linux.rs")]
#[cfg_attr(any(not(target_os = "linux"), muster_portable), path = "posix.rs")]
mod side;

pub(crate) use side::*;
