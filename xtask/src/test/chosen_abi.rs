//! Checks what the wrappers build for each `MUSTER_ABI`, and what happens when ABIs are mixed.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::symbols;
use crate::support::{
    build::Build,
    c_tests, fortran_tests, in_parallel,
    process::Run,
    report::Report,
    tree::Tree,
    variants::{Abi, Named},
    write,
};

/// The tests that use most of what a header defines, each with a number of ranks and a flag.
const PROGRAMS: [(&str, u32, &str); 12] = [
    ("attribute/caching.c", 1, "-Wextra"),
    ("conversion/handles.c", 1, "-Wextra"),
    ("datatype/removed.c", 1, "-Wextra"),
    ("p2p/buffers.c", 1, "-Wextra"),
    ("topology/neighbors.c", 2, "-Wextra"),
    ("callbacks.F90", 2, "-DMODULE"),
    ("requests.F90", 1, "-DMODULE"),
    ("requests.F90", 1, "-UMODULE"),
    ("spawn.F90", 2, "-DMODULE"),
    ("f08.F90", 2, "-O2"),
    ("sections.F90", 2, "-O2"),
    ("fixed_form.F", 2, "-fdefault-real-8"),
];

const LIBRARY: &str = "#include <mpi.h>
int ranks(void) { int size; MPI_Comm_size(MPI_COMM_WORLD, &size); return size; }";

/// Opens the library that it is given, and calls it if there is a second argument.
const HOST: &str = r#"
#include <dlfcn.h>
#include <mpi.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int (*ranks)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "ranks");
    return !ranks || (argc > 2 && ranks() != 1) || MPI_Finalize();
}"#;

/// Asks for an MPI as mpi4py does, and prints the file that it gets.
const PROBE: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int main(void) {
    Dl_info found;
    return !dladdr(dlsym(dlopen("libmpi.so", RTLD_NOW), "MPI_Init"), &found)
        || puts(realpath(found.dli_fname, NULL)) < 0;
}"#;

pub fn run(tree: &Tree, report: &Report) {
    let has_fortran = Build::default().links_fortran();
    for abi in [Abi::Mpich, Abi::OpenMpi] {
        in_parallel(&PROGRAMS, |&(file, ranks, flag)| {
            let name = format!("MUSTER_ABI={} {file} {flag}", abi.name());
            if file.ends_with(".c") || has_fortran {
                report.check(&name, || passes(tree, abi, file, ranks, flag));
            } else {
                report.skip(&name, "gfortran is not installed");
            }
        });
        let name = format!("MUSTER_ABI={} has the peer's exports", abi.name());
        match abi.peer().and_then(|peer| peer.installed()) {
            Some(prefix) => report.check(&name, || symbols::covers_peer(tree, abi, &prefix)),
            None => report.skip(&name, "the peer is missing; `cargo xtask peers` installs it"),
        }
    }
    report.check("MUSTER_ABI values in one process", || mixing(tree));
    report.check("MUSTER_ABI chooses libmpi.so", || bare_name(tree));
}

fn wrapper(tree: &Tree, name: &str, abi: Abi, folder: &Path) -> Command {
    let mut command = tree.tool(name);
    command.env("MUSTER_ABI", abi.name()).current_dir(folder);
    command
}

fn passes(tree: &Tree, abi: Abi, file: &str, ranks: u32, flag: &str) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (name, tests, flags) = if file.ends_with(".c") {
        ("mpicc", c_tests(), ["-Wall", "-Werror"])
    } else {
        ("mpifort", fortran_tests(), ["-Wno-unused-parameter", "-ffree-line-length-none"])
    };
    let mut compiler = wrapper(tree, name, abi, folder.path());
    compiler.args(flags).arg(flag).arg(format!("-DABI_{}", abi.name().to_uppercase()));
    compiler.arg("-I").arg(&tests).arg(tests.join(file)).read()?;
    let mut job = tree.mpiexec(ranks, folder.path().join("a.out"));
    let outcome = job.current_dir(&folder).within(60)?.success()?;
    ensure!(outcome.stderr.is_empty(), "{outcome}");
    Ok(())
}

/// Whether a library is linked or opened later, one of another ABI is reported once.
fn mixing(tree: &Tree) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write(folder.join("library.c"), LIBRARY)?;
    write(folder.join("host.c"), HOST)?;
    for &abi in Abi::ALL {
        let mpicc = || wrapper(tree, "mpicc", abi, folder);
        mpicc().args(["library.c", "-shared", "-fPIC", "-o", abi.name()]).read()?;
    }
    let mpicc = || wrapper(tree, "mpicc", Abi::Mpich, folder);
    mpicc().args(["host.c", "-ldl", "-o", "opens"]).read()?;
    mpicc().args(["host.c", "-ldl", "-Wl,--no-as-needed", "./openmpi", "-o", "links"]).read()?;

    let errors = |program: &str, arguments: &[&str]| {
        let mut job = Command::new(folder.join(program));
        anyhow::Ok(job.args(arguments).current_dir(folder).within(60)?.success()?.stderr)
    };
    let same = errors("opens", &["./mpich", "call"])?;
    ensure!(same.is_empty(), "one ABI draws {same:?}");
    for (program, other) in
        [("opens", Abi::Standard), ("opens", Abi::OpenMpi), ("links", Abi::OpenMpi)]
    {
        let said = errors(program, &[&format!("./{}", other.name())])?;
        let words = [Abi::Mpich.library(), other.library(), "MUSTER_ABI="];
        let is_whole = words.iter().all(|word| said.contains(word));
        ensure!(said.lines().count() == 1 && is_whole, "{program} said {said:?}");
    }
    Ok(())
}

fn bare_name(tree: &Tree) -> Result<()> {
    let folder = tempfile::tempdir()?;
    write(folder.path().join("probe.c"), PROBE)?;
    Build::default().cc().args(["probe.c", "-ldl"]).current_dir(&folder).read()?;
    for (&abi, launcher) in Abi::ALL.iter().zip(["mpiexec", "mpiexec.hydra", "mpirun"]) {
        // Build systems ask this with no file, so it must not link.
        wrapper(tree, "mpicc", abi, folder.path()).arg("-v").read()?;
        let mut job = wrapper(tree, launcher, abi, folder.path());
        job.args(["-n", "1", "./a.out"]).within(60)?.success()?.printed(abi.library())?;
    }
    Ok(())
}
