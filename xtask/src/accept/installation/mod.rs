//! Every way to install Muster and to build against it, each in an empty folder.

mod cargo;
mod packed;
mod site;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::{Trial, fixture};
use crate::{
    install,
    support::{packages, peers::Peer, process::Run, tree::Tree},
};

/// A source file's suffix, its compiler wrapper, its plain compiler and its name for pkg-config.
const LANGUAGES: [[&str; 4]; 3] = [
    ["c", "mpicc", "cc", "mpi-c"],
    ["cpp", "mpicxx", "c++", "mpi-cxx"],
    ["f90", "mpifort", "gfortran", "mpi-fort"],
];

type Check = fn(&Tree, &Path) -> Result<()>;

/// These take the tree that `cargo xtask dist` packs.
const PACKED_CHECKS: &[(&str, Check)] = &[
    ("tarball", packed::tarball),
    ("tarball-old-glibc", packed::tarball_on_old_glibc),
    ("tarball-old-gfortran", packed::tarball_with_old_gfortran),
    ("wheel", packed::wheel),
    ("wheel-old-glibc", packed::wheel_on_old_glibc),
];

const CHECKS: &[(&str, Check)] = &[
    ("man", site::man),
    ("environment-modules", site::environment_modules),
    ("lmod", site::lmod),
    ("pkg-config", pkg_config),
    ("cmake", cmake),
    ("meson", meson),
    ("run-path", run_path),
    ("rsmpi", cargo::rsmpi),
    ("crates", cargo::leaf_crates),
    ("cargo-install", cargo::install_from_git),
    ("clone", cargo::install_from_clone),
];

pub fn run(trial: &Trial) -> Result<()> {
    let run = |check: &Check, tree: &Tree| check(tree, tempfile::tempdir_in(&trial.folder)?.path());
    for (name, check) in PACKED_CHECKS {
        trial.report.check(name, || run(check, &install::for_old_glibc(&trial.build)?));
    }
    for (name, check) in CHECKS {
        trial.report.check(name, || run(check, &trial.tree));
    }
    Ok(())
}

/// Runs a build of `greet` on three ranks.
fn greets(tree: &Tree, program: &Path) -> Result<()> {
    three_greet(&mut tree.mpiexec(3, program))
}

fn three_greet(job: &mut Command) -> Result<()> {
    let outcome = job.within(60)?.success()?;
    ensure!(outcome.stdout == "3 Muster\n".repeat(3) && outcome.stderr.is_empty(), "{outcome}");
    Ok(())
}

fn all_greet(tree: &Tree, folder: &Path) -> Result<()> {
    LANGUAGES
        .iter()
        .try_for_each(|[suffix, ..]| greets(tree, &folder.join(format!("greet-{suffix}"))))
}

fn compile(compiler: &mut Command, suffix: &str, flags: &[&str], folder: &Path) -> Result<()> {
    compiler.arg(fixture(&format!("installation/greet.{suffix}"))).args(flags);
    compiler.args(["-o", &format!("greet-{suffix}")]).current_dir(folder).read().map(drop)
}

/// Moves a tree to an awkward place, and uses its compiler wrappers there.
fn works_after_a_move(prefix: &Path, folder: &Path) -> Result<()> {
    let tree = Tree { prefix: folder.join("moved here") };
    fs::rename(prefix, &tree.prefix)?;
    for [suffix, wrapper, ..] in LANGUAGES {
        compile(&mut tree.tool(wrapper), suffix, &[], folder)?;
    }
    Command::new(folder.join("greet-c")).within(60)?.success()?.printed("0 Muster")?;
    all_greet(&tree, folder)
}

fn pkg_config(tree: &Tree, folder: &Path) -> Result<()> {
    packages::apt(&["pkgconf", "gfortran"])?;
    for [suffix, _, compiler, package] in LANGUAGES {
        let mut query = Command::new("pkg-config");
        let flags = query
            .args(["--cflags", "--libs", package])
            .env("PKG_CONFIG_PATH", tree.prefix.join("lib/pkgconfig"));
        compile(
            &mut Command::new(compiler),
            suffix,
            &flags.read()?.split_whitespace().collect::<Vec<_>>(),
            folder,
        )?;
    }
    all_greet(tree, folder)
}

/// Runs a build system's commands, with nothing to go by but `PATH`.
fn build_with(tree: &Tree, folder: &Path, commands: &[&[&str]]) -> Result<()> {
    for words in commands {
        Command::new(words[0])
            .args(&words[1..])
            .env("PATH", tree.path())
            .current_dir(folder)
            .read()?;
    }
    all_greet(tree, folder)
}

fn cmake(tree: &Tree, folder: &Path) -> Result<()> {
    packages::apt(&["cmake", "make", "gfortran"])?;
    let source = fixture("installation").display().to_string();
    build_with(
        tree,
        folder,
        &[&["cmake", &source], &["cmake", "--build", "."], &["ctest", "--no-tests=error"]],
    )
}

fn meson(tree: &Tree, folder: &Path) -> Result<()> {
    packages::apt(&["ninja-build", "gfortran"])?;
    let [meson, source] =
        [packages::pip("meson", &["meson"])?.join("bin/meson"), fixture("installation")]
            .map(|path| path.display().to_string());
    build_with(tree, folder, &[&[&meson, "setup", ".", &source], &["ninja"]])
}

/// `DT_RPATH` outranks `LD_LIBRARY_PATH`, and conda-forge builds everything with it.
fn run_path(tree: &Tree, folder: &Path) -> Result<()> {
    for peer in [Peer::Mpich, Peer::OpenMpi] {
        let flag = format!("-Wl,--disable-new-dtags,-rpath,{}/lib", peer.prefix()?.display());
        compile(&mut peer.tool("mpicc")?, "c", &[&flag], folder)?;
        let program = folder.join("greet-c");
        ensure!(
            Command::new("readelf").arg("-d").arg(&program).read()?.contains("(RPATH)"),
            "it has no DT_RPATH"
        );
        greets(tree, &program).context(peer.name())?;
    }
    Ok(())
}
