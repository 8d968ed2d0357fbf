//! The tests that a build cannot run, as `omissions.txt` lists them.

use crate::support::build::Build;

const LIST: &str = include_str!("omissions.txt");

/// The name and the reason of each test of a `kind`, `rust`, `package`, `c` or `drill`, that this build leaves out.
pub fn of(build: &Build, kind: &str) -> Vec<(&'static str, &'static str)> {
    let entries = lines().filter_map(parse);
    entries
        .filter(|[builds, found, ..]| {
            *found == kind && builds.split(',').any(|name| Some(name) == build.label())
        })
        .map(|[.., name, reason]| (name, reason))
        .collect()
}

fn lines() -> impl Iterator<Item = &'static str> {
    LIST.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn parse(line: &str) -> Option<[&str; 4]> {
    line.split('|').map(str::trim).collect::<Vec<_>>().try_into().ok()
}

#[test]
fn every_line_has_a_kind_and_a_reason() {
    for line in lines() {
        assert!(
            matches!(parse(line), Some([_, "rust" | "package" | "c" | "drill", _, why]) if !why.is_empty()),
            "{line}"
        );
    }
}
