//! The tests for FreeBSD and macOS.

use anyhow::Result;
use tempfile::TempDir;

use super::{
    CROSS_VARIANTS, PRODUCT,
    c_runner::{self, Plan},
    rust, symbols,
};
use crate::{
    accept::{Trial, drills, fixture},
    install,
    support::{build::Build, portable, process::Run, report::Report, variants::Abi},
};

/// Runs the portable code: on such a system, or on Linux under their limits.
pub fn run(build: &Build, report: &Report) -> Result<()> {
    portable::clear_trace();
    rust::run(build, &PRODUCT, report);
    let tree = install::staged(build)?;
    report.check("symbols", || symbols::check(build, &tree, Abi::Standard));
    let variants = CROSS_VARIANTS.to_vec();
    c_runner::run(&Plan { build: build.clone(), variants, ..Plan::default() }, &tree, report)?;
    report.check("drills", || {
        let (build, report, folder) = (build.clone(), Report::default(), TempDir::new()?);
        let trial = Trial { tree, build, report, filters: Vec::new(), folder };
        drills::run(&trial).and_then(|()| trial.report.finish())
    });
    if build.is_imitation() {
        report.check("the trace has none of Linux's own calls", portable::check_trace);
    }
    Ok(())
}

/// Builds for such a system, on Linux, all that [`run`] would need there.
pub fn link(build: &Build, report: &Report) -> Result<()> {
    report.check("all Rust code, tests and xtask too, passes clippy", || {
        build
            .cargo("clippy")?
            .args(["--workspace", "--lib", "--bins", "--tests", "--", "-Dwarnings"])
            .run()
    });
    let tree = install::staged(build)?;
    report.check("a Rust program links", || {
        build
            .cargo("build")?
            .args(install::PACKAGES)
            .args(["-p", "muster-mpi", "--example=pi"])
            .run()
    });
    report.check("symbols", || symbols::check(build, &tree, Abi::Standard));
    // The linker also checks that the system has all that the library imports.
    report.check("the drills link", || {
        let folder = TempDir::new()?;
        ["drills/faults.c", "drills/work.c"].into_iter().try_for_each(|source| {
            tree.compile_for(build, &fixture(source), folder.path()).map(drop)
        })
    });
    report.check("the C tests link", || c_runner::compile_all(build, &tree, report));
    Ok(())
}
