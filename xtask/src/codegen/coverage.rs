//! Counts the functions that are written, and those that a test calls.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    behaviours::Behaviours,
    capi, files_under,
    functions::{self, Function, Standing},
};
use crate::support::read;

fn list(title: &str, functions: &[&Function]) {
    for (chapter, functions) in &functions.iter().chunk_by(|function| &function.chapter) {
        println!("{title}, in {chapter}: {}", functions.map(|function| &function.name).format(" "));
    }
}

/// `cargo xtask coverage`
pub fn main(arguments: &mut lexopt::Parser) -> Result<()> {
    arguments.next()?.map_or_else(report, |argument| Err(argument.unexpected().into()))
}

/// Fails unless every function is written and tested.
pub fn report() -> Result<()> {
    let (functions, behaviours) = (functions::load()?, Behaviours::find()?);
    let tests: Vec<_> = files_under(&capi().join("tests/c"))?.iter().map(read).try_collect()?;
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let named: HashSet<_> = tests.iter().flat_map(|test| test.split(|c| !is_in_name(c))).collect();

    let unwritten = functions.iter().filter(|f| behaviours.of(f).is_none()).collect_vec();
    let untested = functions.iter().filter(|f| !named.contains(f.name.as_str())).collect_vec();
    list("not written", &unwritten);
    list("not tested", &untested);
    for (title, standard) in [("standard ABI", true), ("other functions", false)] {
        let counted = |function: &&Function| (function.standing == Standing::Standard) == standard;
        let all = functions.iter().filter(counted).count();
        let [written, tested] = [&unwritten, &untested]
            .map(|lacking| all - lacking.iter().copied().filter(counted).count());
        println!("{title}: {written} of {all} written, {tested} called by a test");
    }
    ensure!(unwritten.is_empty() && untested.is_empty(), "the coverage is not complete");
    Ok(())
}
