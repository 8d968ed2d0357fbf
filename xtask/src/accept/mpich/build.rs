//! Fetches and builds MPICH's test suite.

use std::{
    ffi::OsStr,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::support::{
    cache, cores, files_under, packages, peers::Peer, process::Run, read, tree::Tree, write,
};

pub const FORTRAN_FOLDERS: [&str; 3] = ["f77", "f90", "f08"];

/// What the suite uses under names from before the standard ABI.
const RENAMED: [&str; 8] = [
    "MPI_Fint=int",
    "MPI_Message_c2f=MPI_Message_toint",
    "MPI_Message_f2c=MPI_Message_fromint",
    "PMPI_Message_c2f=PMPI_Message_toint",
    "PMPI_Message_f2c=PMPI_Message_fromint",
    "MPIX_Delete_error_class=MPI_Remove_error_class",
    "MPIX_Delete_error_code=MPI_Remove_error_code",
    "MPIX_Delete_error_string=MPI_Remove_error_string",
];

pub fn source() -> Result<PathBuf> {
    cache::entry("mpich-tests-source", |folder| {
        let downloads = tempfile::tempdir()?;
        packages::unpack(
            &packages::debian_source("mpich", downloads.path())?,
            "*/test/mpi/*",
            folder,
        )
    })
}

fn configure(compiler: &Path, folder: &Path) -> Result<Command> {
    let mut command = Command::new(source()?.join("configure"));
    command.args(["CC", "MPICC"].map(|name| format!("{name}={}", compiler.display())));
    command.args([
        "MPIEXEC=false",
        "CFLAGS=-O0 -w",
        "--enable-strictmpi",
        "--enable-large-tests",
        "--enable-threads=multiple",
        "--disable-cxx",
    ]);
    command.args([
        "--disable-maintainer-mode",
        "--disable-dependency-tracking",
        "--disable-shared",
    ]);
    command.current_dir(folder).env("MPICH_CC", "cc");
    Ok(command)
}

fn make(folder: &Path) -> Command {
    let mut command = Command::new("make");
    command.args(["-s", &format!("-j{}", cores()), "-C"]).arg(folder).env("MPICH_CC", "cc");
    command
}

fn make_libraries(top: &Path) -> Result<()> {
    ["dtpools", "util"].iter().try_for_each(|folder| make(&top.join(folder)).read().map(drop))
}

/// Builds the `listed` programs of one folder, unless that has been done, and with `neighbours` all
/// that they might spawn. One that does not compile is reported when its turn to run comes.
pub fn programs(folder: &Path, listed: &[&OsStr], neighbours: bool) -> Result<()> {
    let log = folder.join("make.log");
    let lock = File::open(folder)?;
    lock.lock()?;
    if !log.exists() || listed.iter().any(|name| !folder.join(name).exists()) {
        eprintln!("Building {}", folder.display());
        write(
            log,
            make(folder)
                .arg("-k")
                .args(neighbours.then_some("all-am"))
                .args(listed)
                .output()?
                .stderr,
        )?;
    }
    Ok(())
}

/// The C tests, configured once for MPICH's copy of the standard ABI's header, which is independent of ours.
/// They have no run path, so they can load no library but the one that the launcher supplies.
pub fn c() -> Result<PathBuf> {
    c_with(
        "mpich-tests-standard",
        "bin/mpicc_abi",
        &[format!("CPPFLAGS=-D{}", RENAMED.join(" -D"))],
    )
}

/// The C tests, configured for MPICH's own ABI.
pub fn c_for_mpich() -> Result<PathBuf> {
    c_with("mpich-tests-mpich", "bin/mpicc", &[])
}

fn c_with(entry: &str, compiler: &str, settings: &[String]) -> Result<PathBuf> {
    cache::entry(entry, |folder| {
        let mpich = Peer::Mpich.prefix()?;
        let mut configure = configure(&mpich.join(compiler), folder)?;
        configure.args(settings).arg("--disable-fortran");
        configure.env("LD_LIBRARY_PATH", mpich.join("lib")).read()?;
        make_libraries(folder)
    })
}

/// The Fortran tests, configured for Muster's own compiler wrappers, anew whenever its headers change.
pub fn fortran(tree: &Tree) -> Result<PathBuf> {
    let mut headers = DefaultHasher::new();
    for header in
        ["h", "mod"].into_iter().flat_map(|extension| files_under(&tree.prefix, extension))
    {
        (fs::read(&header)?, header).hash(&mut headers);
    }
    cache::entry(&format!("mpich-tests-fortran-{:016x}", headers.finish()), |folder| {
        let compiler = tree.prefix.join("bin/mpifort");
        let mut configure = configure(&tree.prefix.join("bin/mpicc"), folder)?;
        configure.args(
            ["F77", "FC", "MPIF77", "MPIFC"].map(|name| format!("{name}={}", compiler.display())),
        );
        configure.args(
            ["FFLAGS", "FCFLAGS"].map(|name| format!("{name}=-O0 -w -fallow-argument-mismatch")),
        );
        configure.arg("--enable-fortran=all").read()?;
        // Outside MPICH's own build, configure leaves out the library that the f08 tests share.
        let conditional = read(source()?.join("util/Makefile.in"))?;
        write(folder.join("util/f08.in"), conditional.replace("@HAS_F08_TRUE@", ""))?;
        let mut fill = Command::new(folder.join("config.status"));
        fill.arg("--file=util/Makefile:util/f08.in").current_dir(folder).read()?;
        make_libraries(folder)
    })
}
