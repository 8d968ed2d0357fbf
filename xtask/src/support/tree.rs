//! An installed Muster.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use super::{
    build::Build,
    c_tests, path_with,
    process::{Outcome, Run},
};

#[derive(Clone, Debug)]
pub struct Tree {
    pub prefix: PathBuf,
}

impl Tree {
    /// One of its programs, such as `mpicc`.
    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.prefix.join("bin").join(name))
    }

    /// `PATH`, with its programs in front.
    pub fn path(&self) -> OsString {
        path_with(&self.prefix.join("bin"))
    }

    /// `mpiexec -n RANKS PROGRAM`
    pub fn mpiexec(&self, ranks: u32, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.tool("mpiexec");
        command.args(["-n", &ranks.to_string()]).arg(program);
        command
    }

    /// Compiles one C file with `mpicc`, and returns the program, which is in `folder`.
    pub fn compile(&self, source: &Path, folder: &Path) -> Result<PathBuf> {
        self.compile_for(&Build::default(), source, folder)
    }

    pub fn compile_for(&self, build: &Build, source: &Path, folder: &Path) -> Result<PathBuf> {
        let (program, mut mpicc) =
            (folder.join(source.file_stem().unwrap_or_default()), self.tool("mpicc"));
        build.direct_wrapper(&mut mpicc);
        mpicc
            .args(["-O1", "-pthread", "-I"])
            .arg(c_tests())
            .arg(source)
            .arg("-o")
            .arg(&program)
            .arg("-lm")
            .read()?;
        Ok(program)
    }
}

/// Runs a job to success, and proves from its log that Muster was the library of each of its ranks.
pub fn run_on_muster(job: &mut Command, ranks: u32, seconds: u64) -> Result<Outcome> {
    let outcome = job.env("MUSTER_LOG", "info").within(seconds)?.success()?;
    let greets = |line: &&str| line.to_lowercase().contains("muster") && line.contains("ABI");
    let greetings = outcome.stderr.lines().filter(greets).count();
    ensure!(
        greetings >= ranks as usize,
        "only {greetings} of {ranks} ranks loaded Muster: {outcome}"
    );
    Ok(outcome)
}
