//! Checks that only `os` modules tell one system from another.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::support::{files_under, read, root};

const FOLDERS: [&str; 6] = ["shm-core", "datatype", "session", "pmix-wire", "rte", "mpi-front"];
const WORDS: [&str; 7] = [
    "target_os",
    "target_env",
    "target_vendor",
    "target_family",
    "muster_portable",
    "\"/proc/",
    "\"/sys/",
];

pub fn check() -> Result<()> {
    for file in FOLDERS.iter().flat_map(|folder| files_under(&root().join(folder), "rs")) {
        judge(file.strip_prefix(root())?, &read(&file)?)?;
    }
    Ok(())
}

fn judge(path: &Path, text: &str) -> Result<()> {
    let is_os = path.with_extension("").iter().any(|part| part == "os");
    // A test that reads Linux's files is in `omissions.txt`.
    let words = if path.iter().any(|part| part == "tests") { &WORDS[..5] } else { &WORDS };
    // Bare metal is no system.
    let text = text.replace(r#"target_os = "none""#, "");
    let found = words.iter().find(|word| !is_os && text.contains(*word));
    ensure!(found.is_none(), "{} has {}", path.display(), found.unwrap_or(&""));
    Ok(())
}

#[test]
fn only_an_os_module_may_name_a_system() {
    let passes = |path: &str| judge(path.as_ref(), r#"#[cfg(target_os = "macos")]"#).is_ok();
    assert!(passes("io/src/os.rs") && passes("io/src/os/posix.rs"));
    assert!(!passes("io/src/hosts.rs") && !passes("io/tests/file.rs"));
}
