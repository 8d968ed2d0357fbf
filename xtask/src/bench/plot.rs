//! Draws latency and bandwidth against message size, with gnuplot.

use std::{fmt::Write, path::Path, process::Command};

use anyhow::Result;
use itertools::Itertools;

use super::table::Table;
use crate::{
    accept::fixture,
    support::{packages, process::Run, write},
};

/// The cases of `sweep` are named by their bytes.
pub fn draw(sweep: &Table, picture: &Path) -> Result<()> {
    packages::apt(&["gnuplot-nox"])?;
    let contestants = sweep.contestants();
    let mut data = format!("bytes,{}\n", contestants.join(","));
    for (_, bytes) in sweep.cases() {
        let mut times =
            contestants.iter().map(|name| sweep.median(bytes, name).unwrap_or(f64::NAN));
        writeln!(data, "{bytes},{}", times.join(","))?;
    }
    let folder = tempfile::tempdir()?;
    write(folder.path().join("times.csv"), data)?;
    write(
        picture,
        Command::new("gnuplot").arg(fixture("bench/plot.gnuplot")).current_dir(&folder).read()?,
    )
}
