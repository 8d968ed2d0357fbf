//! The CPUs that this process may use.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
pub use muster_session::limits::cpu_quota as quota;
use rustix::thread::{CpuSet, sched_getaffinity};

/// The numbers of the CPUs that the calling thread may run on, in order.
///
/// A launcher may have bound each rank to its own CPUs, so to learn whether a node's ranks have
/// one each, take the union over the ranks.
pub fn allowed() -> Vec<usize> {
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect(),
        // The machine has more CPUs than a set can hold.
        Err(_) => (0..CpuSet::MAX_CPU).collect(),
    }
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
    let folder = PathBuf::from(format!("/sys/devices/system/cpu/cpu{cpu}"));
    let first_number = |file: PathBuf| {
        let text = fs::read_to_string(file).ok()?;
        text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
    };
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    match part {
        Part::Machine => Some(0),
        Part::Package => first_number(folder.join("topology/core_siblings_list")),
        Part::Numa => entries(folder)
            .find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()),
        Part::Cache(level) => entries(folder.join("cache"))
            .map(|entry| entry.path())
            .filter(|cache| first_number(cache.join("level")) == Some(level.into()))
            .find(|cache| fs::read(cache.join("type")).is_ok_and(|kind| kind != b"Instruction\n"))
            .and_then(|cache| first_number(cache.join("shared_cpu_list"))),
        Part::Core => first_number(folder.join("topology/thread_siblings_list")),
        Part::Thread => cpu.try_into().ok(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_thread_has_one_cpu() {
        let last = *allowed().last().unwrap();
        let mut set = CpuSet::new();
        set.set(last);
        let bound = std::thread::spawn(move || {
            rustix::thread::sched_setaffinity(None, &set).unwrap();
            (allowed(), usable())
        });
        assert_eq!(bound.join().unwrap(), (vec![last], 1));
    }
}
