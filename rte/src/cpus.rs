//! The CPUs that this process may use.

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
