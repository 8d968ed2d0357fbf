//! Other systems than Linux.

use std::{path::Path, process::Command};

use rustix::process::Pid;

/// Those that work in `folder`, or otherwise use it.
pub fn processes_in(folder: &Path) -> Vec<Pid> {
    let listing = Command::new("fuser").arg(folder).output().expect("POSIX has fuser").stdout;
    let listing = String::from_utf8_lossy(&listing);
    listing.split_whitespace().filter_map(|word| Pid::from_raw(word.parse().ok()?)).collect()
}

pub fn runs(process: Pid, program: &Path) -> bool {
    processes_in(program).contains(&process)
}

pub fn isolation() -> Vec<&'static str> {
    Vec::new()
}

/// There is none to deny.
pub fn deny_single_copy(job: &mut Command) -> &mut Command {
    job
}
