//! Lays out an installed tree. Nothing in it records where it is.

pub mod dist;
pub mod fortran;
mod wrappers;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use lexopt::{Parser, prelude::*};

use crate::support::{build::Build, is_stale, process::Run, tree::Tree, variants::Abi};

/// The Muster that a task works on: a release build, unless the command line says otherwise.
pub struct Subject {
    build: Build,
    prefix: Option<PathBuf>,
}

impl Default for Subject {
    fn default() -> Self {
        Self { build: Build::RELEASE, prefix: None }
    }
}

impl Subject {
    /// Takes `--prefix DIR` and the options of a [`Build`], and refuses any other long option.
    pub fn option(&mut self, name: String, arguments: &mut Parser) -> Result<()> {
        if name != "prefix" {
            return self.build.option(name, arguments);
        }
        self.prefix = Some(std::path::absolute(arguments.value()?)?);
        Ok(())
    }

    /// Reads a command line that has only those options.
    fn from_arguments(arguments: &mut Parser) -> Result<Self> {
        let mut subject = Self::default();
        while let Some(argument) = arguments.next()? {
            match argument {
                Long(name) => subject.option(name.to_owned(), arguments)?,
                _ => return Err(argument.unexpected().into()),
            }
        }
        Ok(subject)
    }

    /// The tree that is installed at the prefix, or else the staged one.
    pub fn tree(self) -> Result<Tree> {
        self.prefix.map_or_else(|| staged(&self.build), |prefix| Ok(Tree { prefix }))
    }
}

pub fn install(arguments: &mut Parser) -> Result<()> {
    let Subject { build, prefix } = Subject::from_arguments(arguments)?;
    let prefix = prefix.context("say where to install, with --prefix DIR")?;
    copy_tree(&staged(&build)?, &prefix)?;
    println!("Installed. Add {} to PATH.", prefix.canonicalize()?.join("bin").display());
    Ok(())
}

pub fn stage(arguments: &mut Parser) -> Result<()> {
    println!("{}", staged(&Build::from_arguments(arguments)?)?.prefix.display());
    Ok(())
}

/// The tree beside cargo's own output, brought up to date.
pub fn staged(build: &Build) -> Result<Tree> {
    lay_out(build, &build.output().join("stage"))
}

fn lay_out(build: &Build, prefix: &Path) -> Result<Tree> {
    let bin = prefix.join("bin");
    fs::create_dir_all(&bin).with_context(|| format!("cannot create {}", bin.display()))?;
    let prefix = prefix.canonicalize()?;
    build
        .cargo("build")?
        .args(["-p", "muster-mpiexec", "-p", "muster-capi", "-p", "muster-fortran"])
        .run()?;
    copy(&build.output().join("mpiexec"), &bin.join("mpiexec"))?;
    alias("mpiexec", &bin.join("mpirun"))?;
    alias("mpiexec", &bin.join("mpiexec.hydra"))?;
    redirector(build, &prefix.join("lib/muster/redirect.so"))?;
    crate::link::libraries(build, &prefix)?;
    fortran::install(build, &prefix)?;
    wrappers::install(&prefix, Abi::Standard)?;
    Ok(Tree { prefix })
}

/// Builds the audit library through which mpiexec overrides a program's own library path.
fn redirector(build: &Build, library: &Path) -> Result<()> {
    let source = crate::support::root().join("rte/mpiexec/redirect.c");
    if is_stale(library, &[&source]) {
        fs::create_dir_all(library.with_file_name(""))?;
        _ = fs::remove_file(library);
        let flags = "-O2 -shared -fPIC -nostdlib -ffreestanding -fno-stack-protector \
                     -fno-sanitize=all -Wl,-z,defs";
        build.cc().args(flags.split(' ')).arg(source).arg("-o").arg(library).run()?;
    }
    Ok(())
}

/// Old files are unlinked, not overwritten, so that jobs that run from them are undisturbed.
fn copy_tree(tree: &Tree, to: &Path) -> Result<()> {
    fs::create_dir_all(to).with_context(|| format!("cannot create {}", to.display()))?;
    let mut cp = Command::new("cp");
    cp.args(["-R", "--remove-destination"]).arg(tree.prefix.join(".")).arg(to).run()
}

/// Replaces `to` with a new file, so that a job that is running from the old one is undisturbed.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    if is_stale(to, &[from]) {
        _ = fs::remove_file(to);
        fs::copy(from, to)
            .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
    }
    Ok(())
}

/// Makes `link` a symbolic link to `name`.
pub fn alias(name: &str, link: &Path) -> Result<()> {
    _ = fs::remove_file(link);
    symlink(name, link).with_context(|| format!("cannot create {}", link.display()))
}
