//! Checks that the crates depend on each other only as ARCHITECTURE.md says.

use anyhow::{Context, Result, ensure};

use crate::support::{build::cargo, process::Run};

const BELOW_ENGINE: &[&str] =
    &["shm-core", "datatype", "session", "rte", "matching", "reduce", "transport"];
const ON_ENGINE: &[&str] = &["datatype", "reduce", "session", "rte", "engine", "coll"];
const FRONT_END: &[&str] = &[
    "datatype", "reduce", "rte", "engine", "coll", "dynamic", "rma", "io", "hook", "check",
    "profile", "derive", "shmem",
];

/// The crates that a crate may use, without their `muster-`.
fn allowed(name: &str) -> Option<&'static [&'static str]> {
    Some(match name {
        "shm-core" | "datatype" | "session" | "pmix-wire" | "matching" | "derive" | "xtask" => &[],
        "rte" => &["pmix-wire", "session"],
        "mpiexec" => &["rte", "transport"],
        "reduce" => &["datatype"],
        "transport" => &["shm-core", "session"],
        "engine" => BELOW_ENGINE,
        "dynamic" => &["session", "rte", "transport", "engine", "coll"],
        "coll" | "io" => ON_ENGINE,
        "rma" => &["shm-core", "datatype", "reduce", "session", "rte", "engine", "coll"],
        "shmem" => &["datatype", "reduce", "session", "engine", "coll", "rma"],
        "check" => &["datatype", "reduce", "rte", "engine", "coll", "rma", "hook"],
        "hook" => &["datatype", "reduce", "engine", "coll", "rma"],
        "profile" => &["session", "rte", "transport", "engine", "hook"],
        "mpi" | "capi" | "fortran" => FRONT_END,
        _ => return None,
    })
}

pub fn check() -> Result<()> {
    let arguments =
        "tree --workspace --all-features --edges normal --depth 1 --prefix depth --no-dedupe";
    judge(&cargo().args(arguments.split(' ')).read()?)
}

/// Each line of `tree` is a depth of 0 or 1, a name and a version.
fn judge(tree: &str) -> Result<()> {
    let mut user = "";
    for word in tree.lines().filter_map(|line| line.split_whitespace().next()) {
        if let Some(name) = word.strip_prefix('0') {
            user = name.trim_start_matches("muster-");
        } else if let Some(used) = word.strip_prefix("1muster-") {
            let allowed =
                allowed(user).with_context(|| format!("{user} has no layer in {}", file!()))?;
            ensure!(allowed.contains(&used), "{user} must not depend on {used}");
        }
    }
    Ok(())
}

#[test]
fn an_upward_arrow_is_refused() {
    assert!(judge("0muster-rte v1\n1log v1\n1muster-session v1\n").is_ok());
    let error = judge("0muster-rte v1\n1muster-session v1\n\n0muster-session v1\n1muster-rte v1\n")
        .unwrap_err();
    assert_eq!(error.to_string(), "session must not depend on rte");
}
