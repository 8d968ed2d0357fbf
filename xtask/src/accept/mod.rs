//! Suites that need other people's software, or root.

use std::path::PathBuf;

use anyhow::{Context, Result};
use lexopt::{Parser, prelude::*};
use tempfile::TempDir;

use crate::{
    install,
    support::{build::Build, report::Report, tree::Tree},
};

struct Suite {
    name: &'static str,
    about: &'static str,
    /// Returns an error only if the suite cannot be set up; its checks go to the trial's report.
    run: fn(&Trial) -> Result<()>,
}

#[rustfmt::skip]
const SUITES: &[Suite] = &[
];

/// What a suite works with.
#[allow(dead_code)]
pub struct Trial {
    /// The Muster under test.
    pub tree: Tree,
    pub report: Report,
    /// An empty folder, removed afterwards.
    pub folder: TempDir,
}

pub fn main(arguments: &mut Parser) -> Result<()> {
    let mut build = Build::RELEASE;
    let mut prefix: Option<PathBuf> = None;
    let mut words = Vec::new();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("list") => {
                SUITES.iter().for_each(|suite| println!("{:<12}{}", suite.name, suite.about));
                return Ok(());
            }
            Long("prefix") => prefix = Some(std::path::absolute(arguments.value()?)?),
            Long(name) => build.option(name.to_owned(), arguments)?,
            Value(word) => words.push(word.string()?),
            Short(_) => return Err(argument.unexpected().into()),
        }
    }
    let (suites, filters) = match words.split_first() {
        Some((name, filters)) => {
            let suite = SUITES.iter().find(|suite| suite.name == name);
            let suite =
                suite.with_context(|| format!("there is no suite `{name}`; --list names them"))?;
            (std::slice::from_ref(suite), filters)
        }
        None => (SUITES, &[][..]),
    };
    let tree = prefix.map_or_else(|| install::staged(&build), |prefix| Ok(Tree { prefix }))?;
    let summary = Report::default();
    for suite in suites {
        println!("== {}: {}", suite.name, suite.about);
        summary.check(suite.name, || {
            let trial = Trial {
                tree: tree.clone(),
                report: Report::new(filters.to_vec()),
                folder: TempDir::new()?,
            };
            (suite.run)(&trial)?;
            trial.report.finish()
        });
    }
    summary.finish()
}
