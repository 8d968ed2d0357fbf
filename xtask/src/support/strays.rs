//! Finds a job's processes, which are those that work in its private folder.

use std::{fs, path::Path};

use rustix::process::Pid;

use super::process::holds_within;

/// How many seconds a job's processes may outlive its launcher.
const LINGER: u64 = 3;

pub fn processes_in(folder: &Path) -> Vec<Pid> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ours = all
        .filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder));
    ours.filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?)).collect()
}

/// Those that are still there after a moment.
pub fn survivors(folder: &Path) -> Vec<Pid> {
    holds_within(LINGER, || processes_in(folder).is_empty());
    processes_in(folder)
}
