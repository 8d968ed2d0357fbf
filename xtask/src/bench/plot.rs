//! Draws the results, with gnuplot.

use std::{fmt::Write, path::Path, process::Command};

use anyhow::Result;
use itertools::Itertools;

use super::table::{Table, median};
use crate::{
    accept::fixture,
    support::{packages, process::Run, variants::Named, write},
};

/// Latency and bandwidth. The cases of `sweep` are named by their bytes.
pub fn sizes(sweep: &Table, picture: &Path) -> Result<()> {
    let contestants = sweep.contestants();
    let mut data = format!("bytes,{}\n", contestants.join(","));
    for (_, bytes) in sweep.cases() {
        let mut times =
            contestants.iter().map(|name| sweep.median(bytes, name).unwrap_or(f64::NAN));
        writeln!(data, "{bytes},{}", times.join(","))?;
    }
    draw("sizes", &data, picture)
}

/// A row for each group, with a point for each case.
pub fn speed_ups(table: &Table, picture: &Path) -> Result<()> {
    let mut data = String::new();
    for (row, (group, cases)) in table.speed_ups().into_iter().enumerate() {
        let median = median(cases.iter().map(|it| it.1)).unwrap_or(f64::NAN);
        for (_, ratio) in cases {
            writeln!(data, "{row},{},{median},{ratio}", group.name())?;
        }
    }
    if data.is_empty() { Ok(()) } else { draw("speed-ups", &data, picture) }
}

fn draw(script: &str, data: &str, picture: &Path) -> Result<()> {
    packages::apt(&["gnuplot-nox"])?;
    let folder = tempfile::tempdir()?;
    write(folder.path().join("times.csv"), data)?;
    let mut gnuplot = Command::new("gnuplot");
    write(
        picture,
        gnuplot.arg(fixture(&format!("bench/{script}.gnuplot"))).current_dir(&folder).read()?,
    )?;
    eprintln!("Drew {}", picture.display());
    Ok(())
}
