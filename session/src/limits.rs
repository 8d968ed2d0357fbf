//! How much of the machine this process may use.

use crate::os;

/// The bytes of memory that can still be taken, by the machine's figures and the control groups'.
/// Systems other than Linux give all of the machine's memory.
pub fn available_memory() -> Option<u64> {
    os::available_memory()
}

/// The number of whole CPUs, at least one, that the control groups' time quota pays for.
pub fn cpu_quota() -> Option<usize> {
    os::cpu_quota()
}
