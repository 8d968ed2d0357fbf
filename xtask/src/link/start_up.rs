//! Puts the functions that every rank runs, in its start, first collectives and end, together.
//!
//! Linux maps 64 KiB of a library at each page fault. Left where the compiler put them, these
//! functions lie in sixty such pieces, which adds a tenth to the shortest job's time. A list
//! that is out of date costs only some of that.

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::Result;
use itertools::Itertools;
use lexopt::Parser;

use crate::{
    accept::fixture,
    install::Subject,
    support::{build::Build, process::Run, read, tree::Tree, write},
};

const HEADING: &str = "# Made by `cargo xtask start-up-order`.";
/// A full node's collectives run code that a few ranks do not.
const MANY_RANKS: u32 = 248;

/// The list has a pattern for a symbol on each line.
pub fn list() -> PathBuf {
    super::source("start-up.txt")
}

/// Whether a build takes the [`script`]. gold and mold cannot read it.
pub fn applies_to(build: &Build) -> Result<bool> {
    if !build.release || build.is_portable() {
        return Ok(false);
    }
    let version = build.cc().arg("-Wl,--version").read()?;
    Ok(version.lines().any(|line| line.starts_with("GNU ld") || line.contains("LLD ")))
}

/// A linker script that adds to the usual one. It takes all code, as Valgrind knows only one `.text`.
pub fn script() -> Result<String> {
    let list = read(list())?;
    let patterns = list.lines().filter(|&line| line != HEADING);
    let sections = patterns.map(|it| format!("*(.text.{it} .text.unlikely.{it})")).join("\n");
    // The entry points, which the list cannot name, come next.
    let others =
        "*(.text.muster_* .text.*muster_capi9generated*)\n*(.text.unlikely.*) *(.text .text.*)";
    Ok(format!("SECTIONS {{ .text : {{\n{sections}\n{others}\n}} }} INSERT BEFORE .fini;\n"))
}

/// `cargo xtask start-up-order`
pub fn main(arguments: &mut Parser) -> Result<()> {
    let tree = Subject::from_arguments(arguments)?.tree()?;
    let first = trace(&tree, "bench/hello.c", 0)?;
    let next = trace(&tree, "bench/first_calls.c", MANY_RANKS)?;
    write(list(), format!("{HEADING}\n{}\n", first.iter().chain(&next).unique().join("\n")))
}

/// The Rust functions that a program runs: without a launcher, and in two jobs with one. The larger
/// job has so many `untraced` ranks too.
fn trace(tree: &Tree, source: &str, untraced: u32) -> Result<BTreeSet<String>> {
    let folder = tempfile::tempdir()?;
    let program = tree.compile(&fixture(source), folder.path())?;
    let alone = std::process::Command::new("valgrind");
    let (small, large) = (tree.mpiexec(2, "valgrind"), tree.mpiexec(8, "valgrind"));
    for (mut job, untraced) in [(alone, 0), (small, 0), (large, untraced)] {
        job.args(["-q", "--tool=callgrind", "--demangle=no", "--compress-strings=no"])
            .arg(&program);
        if untraced > 0 {
            job.args([":", "-n", &untraced.to_string()]).arg(&program);
        }
        job.current_dir(&folder).within(300)?.success()?;
    }
    let mut patterns = BTreeSet::new();
    for entry in fs::read_dir(&folder)? {
        let file = entry?.path();
        if file != program {
            patterns.extend(read(file)?.lines().filter_map(|it| pattern(it.strip_prefix("fn=")?)));
        }
    }
    Ok(patterns)
}

/// A pattern for a Rust symbol, without the hashes, which differ between builds.
fn pattern(symbol: &str) -> Option<String> {
    // Callgrind marks the levels of a recursion so.
    let symbol = symbol.split('\'').next()?;
    if symbol.starts_with("_ZN") {
        return Some(format!("{}17h*", symbol.rsplit_once("17h")?.0));
    }
    // In the other scheme each crate's name follows `Cs`, its hash and an underscore.
    let mut parts = symbol.strip_prefix("_R")?.split("Cs");
    let first = parts.next()?;
    let rest = parts.map(|part| format!("Cs*{}", part.trim_start_matches(char::is_alphanumeric)));
    Some(format!("_R{first}{}", rest.format("")))
}

#[test]
fn patterns_leave_out_hashes_and_other_languages() {
    let legacy = "_ZN10muster_rte4cpus7allowed17h0123456789abcdefE'2";
    assert_eq!(pattern(legacy).unwrap(), "_ZN10muster_rte4cpus7allowed17h*");
    let v0 = "_RNvNtCsjrHSEGnQ3l9_3std3env11current_dir";
    assert_eq!(pattern(v0).unwrap(), "_RNvNtCs*_3std3env11current_dir");
    assert_eq!(pattern("malloc"), None);
}
