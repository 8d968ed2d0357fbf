//! Every way to install Muster and to build against it, each in an empty folder.

mod cargo;

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::{Trial, fixture};
use crate::{
    install::dist,
    support::{packages, peers::Peer, process::Run, tree::Tree},
};

/// A source file's suffix, its compiler wrapper, its plain compiler and its name for pkg-config.
const LANGUAGES: [[&str; 4]; 3] = [
    ["c", "mpicc", "cc", "mpi-c"],
    ["cpp", "mpicxx", "c++", "mpi-cxx"],
    ["f90", "mpifort", "gfortran", "mpi-fort"],
];

type Check = fn(&Tree, &Path) -> Result<()>;

const CHECKS: [(&str, Check); 10] = [
    ("tarball", tarball),
    ("wheel", wheel),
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
    for (name, check) in CHECKS {
        trial
            .report
            .check(name, || check(&trial.tree, tempfile::tempdir_in(&trial.folder)?.path()));
    }
    Ok(())
}

/// Runs a build of `greet` on three ranks.
fn greets(tree: &Tree, program: &Path) -> Result<()> {
    let outcome = tree.mpiexec(3, program).within(60)?.success()?;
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

fn tarball(tree: &Tree, folder: &Path) -> Result<()> {
    packages::unpack(&dist::tarball(tree, folder)?, "*/*", &folder.join("unpacked"))?;
    works_after_a_move(&folder.join("unpacked"), folder)
}

fn wheel(tree: &Tree, folder: &Path) -> Result<()> {
    let wheel = dist::wheel(tree, folder)?;
    let installed = Tree { prefix: folder.join("environment") };
    packages::virtual_environment(
        &installed.prefix,
        &[wheel.to_str().context("the path is not text")?, "mpi4py"],
    )?;
    let mut hello = installed.mpiexec(2, "python");
    hello.args(["-m", "mpi4py.bench", "helloworld"]).env("PATH", installed.path());
    hello.within(60)?.success()?.printed("I am process 1 of 2")?;

    let version = ["-c", "from mpi4py import MPI; print(MPI.Get_library_version())"];
    installed.tool("python").args(version).within(60)?.success()?.printed("Muster")?;
    installed
        .mpiexec(2, "python")
        .args(version)
        .env("PATH", installed.path())
        .within(60)?
        .success()?
        .printed("Muster")?;
    compile(&mut installed.tool("mpicc"), "c", &[], folder)?;
    greets(&installed, &folder.join("greet-c"))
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
