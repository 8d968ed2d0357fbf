//! Versions, the clock, and the machine.

use rustix::time::Timespec;

use crate::{objects::info::host_name, prelude::*};

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn wtime() -> f64 {
    seconds(engine::monotonic_time())
}

pub fn wtick() -> f64 {
    seconds(engine::clock_tick())
}

/// The newest version whose constants the ABI has. Programs take it to say which they can use.
pub fn get_version(version: Out, subversion: Out) -> Result<()> {
    let (major, minor) = if abi::current() == Abi::OpenMpi { (4, 0) } else { (5, 0) };
    version.set(major).and(subversion.set(minor))
}

pub fn get_library_version(version: OutText, resultlen: Out) -> Result<()> {
    let (release, abi) = (env!("CARGO_PKG_VERSION"), abi::current().name());
    resultlen.set(version.set(format!("Muster {release} (MPI 5.0, {abi} ABI)"))?)
}

pub fn get_processor_name(name: OutText, resultlen: Out) -> Result<()> {
    resultlen.set(name.set(host_name())?)
}

/// Only a profiling layer gives this a meaning.
pub fn pcontrol(_level: i32) -> Result<()> {
    Ok(())
}
