//! Sets of CPUs, on Linux and FreeBSD.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub const CAN_BIND: bool = true;

pub fn allowed_cpus() -> Vec<usize> {
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect(),
        // The machine has more CPUs than a set can hold.
        Err(_) => (0..CpuSet::MAX_CPU).collect(),
    }
}

pub fn bind_to_cpus(command: &mut Command, cpus: &[usize]) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    // SAFETY: it only makes a system call.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &set)?)) };
}

#[test]
fn a_bound_thread_has_one_cpu() {
    let last = *allowed_cpus().last().unwrap();
    let mut set = CpuSet::new();
    set.set(last);
    let bound = std::thread::spawn(move || {
        sched_setaffinity(None, &set).unwrap();
        (allowed_cpus(), crate::cpus::usable())
    });
    assert_eq!(bound.join().unwrap(), (vec![last], 1));
}
