//! The programs that are known to fail, and how each does.

use std::{collections::HashMap, fmt};

use anyhow::{Context, Result, bail};

use crate::{accept::entries, support::variants::Named};

/// How a program fails. It is the context of the test's error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    Build,
    Status,
    Output,
    Hang,
}

impl Named for Manner {
    const ALL: &[Self] = &[Self::Build, Self::Status, Self::Output, Self::Hang];

    fn name(self) -> &'static str {
        match self {
            Self::Build => "build",
            Self::Status => "status",
            Self::Output => "output",
            Self::Hang => "hang",
        }
    }
}

impl fmt::Display for Manner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Build => "it does not compile",
            Self::Status => "it ends with a bad status",
            Self::Output => "it prints errors",
            Self::Hang => "it runs past its deadline",
        })
    }
}

pub struct Failure {
    pub manner: Manner,
    pub reason: String,
}

impl Failure {
    /// Succeeds if a run has failed as the list says.
    pub fn confirm(&self, result: Result<()>) -> Result<()> {
        match result {
            Ok(()) => bail!("it passes now; take it out of known-failures.txt"),
            Err(error) if error.downcast_ref() == Some(&self.manner) => Ok(()),
            Err(error) => bail!("known-failures.txt says that {}, but {error:#}", self.manner),
        }
    }
}

/// The failure of each listed program.
pub fn failures() -> Result<HashMap<String, Failure>> {
    let parse = |line: &String| {
        let (program, rest) = line.split_once(' ')?;
        let (manner, reason) = rest.trim().split_once(' ')?;
        let manner = Manner::named(manner).ok()?;
        Some((program.to_owned(), Failure { manner, reason: reason.trim().to_owned() }))
    };
    entries("mpich/known-failures.txt")?
        .iter()
        .map(|line| parse(line).with_context(|| format!("not PROGRAM MANNER REASON: {line}")))
        .collect()
}

#[test]
fn a_known_failure_that_changes_is_an_error() {
    let failure = Failure { manner: Manner::Status, reason: String::new() };
    let failing = |manner: Manner| Err(anyhow::anyhow!("details").context(manner));
    assert!(failure.confirm(failing(Manner::Status)).is_ok());
    assert!(failure.confirm(failing(Manner::Hang)).is_err());
    assert!(failure.confirm(Ok(())).is_err());
    assert!(!failures().unwrap().is_empty());
}
