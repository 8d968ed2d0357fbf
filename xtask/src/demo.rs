//! Builds an example and runs it on four ranks.

use std::process::Command;

use anyhow::Result;
use lexopt::Parser;

use crate::support::{build::Build, process::Run};

pub fn main(arguments: &mut Parser) -> Result<()> {
    let build = Build::from_arguments(arguments)?;
    build
        .cargo("build")?
        .args(["-p", "muster-mpiexec", "--bin", "mpiexec", "-p", "muster-mpi", "--example", "pi"])
        .run()?;
    eprintln!("$ mpiexec -n 4 pi");
    Command::new(build.output().join("mpiexec"))
        .args(["-n", "4"])
        .arg(build.output().join("examples/pi"))
        .run()
}
