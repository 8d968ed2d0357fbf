//! Finds a job's processes, which are those that work in its private folder.

use std::path::Path;

use rustix::process::Pid;

pub use super::os::processes_in;
use super::process::holds_within;

/// How many seconds a job's processes may outlive its launcher.
const LINGER: u64 = 3;

/// Those that are still there after a moment.
pub fn survivors(folder: &Path) -> Vec<Pid> {
    holds_within(LINGER, || processes_in(folder).is_empty());
    processes_in(folder)
}
