//! The CPUs that this process may use.

use itertools::Itertools;
pub use muster_session::limits::cpu_quota as quota;

use crate::os;

/// The numbers of the CPUs that the calling thread may run on, in order.
///
/// A launcher may have bound each rank to its own CPUs, so to learn whether a node's ranks have
/// one each, take the union over the ranks.
pub fn allowed() -> Vec<usize> {
    os::allowed_cpus()
}

/// How many threads can run at once: the [`allowed`] CPUs, or the [`quota`] if that is lower.
pub fn usable() -> usize {
    allowed().len().min(quota().unwrap_or(usize::MAX))
}

/// A kind of part of a machine, which some of its CPUs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// All of it.
    Machine,
    /// A socket.
    Package,
    /// A memory domain.
    Numa,
    /// The data cache of this level.
    Cache(u8),
    /// A core.
    Core,
    /// A hardware thread.
    Thread,
}

/// A number that CPUs share when they are in the same part, or `None` if there is no such part.
pub fn part_of(cpu: usize, part: Part) -> Option<u32> {
    match part {
        Part::Machine => Some(0),
        Part::Thread => cpu.try_into().ok(),
        _ => os::part_of(cpu, part),
    }
}

/// Whether the machine has such parts.
pub fn has(part: Part) -> bool {
    allowed().first().is_some_and(|&cpu| part_of(cpu, part).is_some())
}

/// The part that holds all the [`allowed`] CPUs, if one does.
pub fn confined_to(part: Part) -> Option<u32> {
    allowed().into_iter().map(|cpu| part_of(cpu, part)).all_equal_value().ok()?
}
