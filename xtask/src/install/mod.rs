//! Lays out an installed tree. Nothing in it records where it is.

pub mod dist;
pub mod fortran;
pub mod glibc;
mod manual;
pub mod shmem;
mod wrappers;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use lexopt::{Parser, prelude::*};
use walkdir::WalkDir;

use crate::support::{
    build::Build, is_stale, process::Run, read, root, tree::Tree, variants::Abi, write,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LAUNCHER_NAMES: [&str; 4] = ["mpiexec", "mpirun", "mpiexec.hydra", "oshrun"];
pub const PACKAGES: [&str; 6] =
    ["-p", "muster-mpiexec", "-p", "muster-capi", "-p", "muster-fortran"];
const MODULEFILE: &str = include_str!("../../assets/modulefile");

/// The Muster that a task works on: a release build, unless the command line says otherwise.
pub struct Subject {
    pub build: Build,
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
    pub fn from_arguments(arguments: &mut Parser) -> Result<Self> {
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
    compile(build)?;
    lay_out(build, &build.output().join("stage"))
}

/// The same compiled code as in [`staged`], linked for the oldest glibc.
pub fn for_old_glibc(build: &Build) -> Result<Tree> {
    ensure!(
        build.label().is_none(),
        "packages are built only for Linux on the host, with no sanitizer"
    );
    let build = Build { cc_flags: glibc::Sysroot::fetch()?.compiler_flags(), ..build.clone() };
    compile(&build)?;
    // Unlike RUSTFLAGS, these reach only the last step, and so the crates below are not rebuilt.
    let flags = build.cc_flags.iter().map(|flag| format!("-Clink-arg={flag}"));
    build
        .cargo("rustc")?
        .args(["-p", "muster-mpiexec", "--bin=mpiexec", "--"])
        .args(flags)
        .run()?;
    let tree = lay_out(&build, &build.output().join("old-glibc"))?;
    let (needed, file) = glibc::needed_by(&tree)?;
    ensure!(needed <= glibc::OLDEST, "{} needs glibc 2.{needed}", file.display());
    Ok(tree)
}

pub fn compile(build: &Build) -> Result<()> {
    build.cargo("build")?.args(PACKAGES).run()
}

fn lay_out(build: &Build, prefix: &Path) -> Result<Tree> {
    let bin = prefix.join("bin");
    fs::create_dir_all(&bin).with_context(|| format!("cannot create {}", bin.display()))?;
    let prefix = prefix.canonicalize()?;
    copy(&build.output().join("mpiexec"), &bin.join("mpiexec"))?;
    LAUNCHER_NAMES[1..].iter().try_for_each(|name| alias("mpiexec", &bin.join(name)))?;
    if !build.is_portable() {
        redirector(build, &prefix.join("lib/muster/redirect.so"))?;
    }
    crate::link::libraries(build, &prefix)?;
    fortran::install(build, &prefix)?;
    shmem::install(build, &prefix)?;
    wrappers::install(build, &prefix, Abi::Standard)?;
    manual::install(build, &prefix)?;
    write(prefix.join("share/modulefiles/muster").join(VERSION), MODULEFILE)?;
    for name in ["LICENSE-APACHE", "LICENSE-MIT"] {
        write(prefix.join("share/doc/muster").join(name), read(root().join(name))?)?;
    }
    Ok(Tree { prefix })
}

/// Builds the audit library through which mpiexec overrides a program's own library path.
fn redirector(build: &Build, library: &Path) -> Result<()> {
    let source = root().join("rte/mpiexec/redirect.c");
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
pub fn copy_tree(tree: &Tree, to: &Path) -> Result<()> {
    for entry in WalkDir::new(&tree.prefix) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(&tree.prefix)?);
        let result = if entry.file_type().is_dir() {
            fs::create_dir_all(&copy)
        } else {
            _ = fs::remove_file(&copy);
            match fs::read_link(entry.path()) {
                Ok(name) => symlink(name, &copy),
                Err(_) => fs::copy(entry.path(), &copy).map(drop),
            }
        };
        result.with_context(|| format!("cannot create {}", copy.display()))?;
    }
    Ok(())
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
