//! shmem4py's own tests, on a build that is told only where `oshcc` is.

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};

use super::Trial;
use crate::{
    support::{cache, packages, process::Run},
    test::mode::Mode,
};

const VERSION: &str = "1.0.0";
const TESTS: usize = 110;

/// A Python environment, with the source package unpacked in `source`.
fn install() -> Result<PathBuf> {
    cache::entry(&format!("shmem4py-{VERSION}"), |prefix| {
        packages::virtual_environment(prefix, &["numpy<2", "cffi", "setuptools", "wheel"])?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        pip.args(["download", "--no-deps", &format!("shmem4py=={VERSION}")])
            .current_dir(prefix)
            .read()?;
        packages::unpack(&prefix.join(archive()), "*/*", &prefix.join("source"))
    })
}

fn archive() -> String {
    format!("shmem4py-{VERSION}.tar.gz")
}

pub fn run(trial: &Trial) -> Result<()> {
    let (prefix, built) = (install()?, trial.folder.path().join("built"));
    let mut pip = Command::new(prefix.join("bin/pip"));
    pip.args(["install", "--no-deps", "--no-cache-dir", "--target"])
        .arg(&built)
        .arg(prefix.join(archive()));
    pip.env("OSHCC", trial.tree.prefix.join("bin/oshcc")).read()?;
    for (ranks, mode, place) in [
        (1, Mode::Plain, "node"),
        (2, Mode::Plain, "node"),
        (5, Mode::Plain, "node"),
        // The tests of `shmem_ptr` synchronize only if it works, so no neighbours may share a host.
        (6, Mode::Nodes, "hosts"),
    ] {
        trial.report.check(&format!("{ranks}-{place}"), || {
            let mut job = trial.tree.tool("oshrun");
            job.args(mode.options(ranks))
                .args(["-n", &ranks.to_string()])
                .arg(prefix.join("bin/python"));
            job.args(["-B", "-m", "unittest", "discover", "-s"]).arg(prefix.join("source/test"));
            let outcome =
                job.env("PYTHONPATH", &built).current_dir(&trial.folder).within(180)?.success()?;
            let count =
                |start: &str| outcome.stderr.lines().filter(|line| line.starts_with(start)).count();
            let have_run = count(&format!("Ran {TESTS} tests")) == ranks as usize;
            ensure!(
                have_run && !outcome.stderr.contains("skipped"),
                "not all tests have run: {outcome}"
            );
            Ok(())
        });
    }
    Ok(())
}
