//! Runs the Rust tests, and notices those that did not run.

use std::process::Command;

use anyhow::{Result, ensure};

use super::omissions;
use crate::support::{build::Build, report::Report};

/// `cargo test`, without the packages that the build leaves out.
pub fn command(build: &Build, selection: &[&str]) -> Result<Command> {
    let mut cargo = build.cargo("test")?;
    cargo.args(omissions::of(build, "package").iter().flat_map(|(name, _)| ["--exclude", name]));
    cargo.args(selection);
    Ok(cargo)
}

/// Runs the tests that cargo's `selection` picks.
pub fn run(build: &Build, selection: &[&str], report: &Report) {
    let omitted = omissions::of(build, "rust");
    let packages = omissions::of(build, "package");
    omitted.iter().chain(&packages).for_each(|(name, reason)| report.leave_out(name, reason));
    report.check("Rust tests", || -> Result<()> {
        let mut cargo = command(build, selection)?;
        cargo.args(["--no-fail-fast", "--", "--show-output"]);
        cargo.args(omitted.iter().flat_map(|(name, _)| ["--skip", name]));
        let output = cargo.stderr(std::io::stderr()).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        skips(&printed).into_iter().for_each(|(name, reason)| report.skip(name, reason));
        ensure!(output.status.success(), "cargo test failed\n{}", failures(&printed));
        println!("      {} Rust tests passed", passes(&printed));
        Ok(())
    });
}

/// The tests that were ignored or that printed `skipped: REASON`, and their reasons.
fn skips(printed: &str) -> Vec<(&str, &str)> {
    let (mut skips, mut printer) = (Vec::new(), "");
    for line in printed.lines() {
        if let Some(heading) = line.strip_prefix("---- ") {
            printer = heading.trim_end_matches(" stdout ----");
        } else if let Some(reason) = line.strip_prefix("skipped: ") {
            skips.push((printer, reason));
        } else if let Some((name, reason)) = line.split_once(" ... ignored") {
            let reason = reason.strip_prefix(", ").unwrap_or("it is marked `ignore`");
            skips.push((name.trim_start_matches("test "), reason));
        }
    }
    skips
}

fn passes(printed: &str) -> usize {
    printed.lines().filter(|line| line.starts_with("test ") && line.ends_with(" ... ok")).count()
}

/// What the failed tests of each program printed.
fn failures(printed: &str) -> String {
    let programs = printed.split("\nrunning ");
    programs.filter_map(|program| Some(program.split_once("\nfailures:\n")?.1)).collect()
}

#[test]
fn both_ways_to_skip_are_noticed() {
    let printed = "test a ... ok\ntest b ... ignored, too slow\ntest c ... ok\n\n\
                   successes:\n\n---- c stdout ----\nskipped: not root\n";
    assert_eq!(skips(printed), [("b", "too slow"), ("c", "not root")]);
}
