//! Muster's own Fortran tests, built with the compiler wrappers of Debian's MPICH and Open MPI.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use itertools::iproduct;

use super::Trial;
use crate::support::{fortran_tests, packages, process::Run, tree::run_on_muster, write};

const SECONDS: u64 = 60;
const USES_F08: &str = "use mpi_f08\ncall MPI_Init()\ncall MPI_Finalize()\nend\n";

/// Compiles a file with a peer's wrapper, and returns the program, which is in `folder`.
fn compile(peer: &str, source: &Path, flags: &[&str], folder: &Path) -> Result<PathBuf> {
    let mut compiler = Command::new(format!("mpif90.{peer}"));
    compiler.args(["-O2", "-fallow-argument-mismatch", "-ffree-line-length-none"]).args(flags);
    compiler.arg(format!("-DDEBIAN_{}", peer.to_uppercase())).arg(source);
    compiler.current_dir(folder).read()?;
    Ok(folder.join("a.out"))
}

pub fn run(trial: &Trial) -> Result<()> {
    packages::apt(&["gfortran", "libmpich-dev", "libopenmpi-dev", "openmpi-bin"])?;
    for peer in ["mpich", "openmpi"] {
        let bindings = [("mpif.h", "-UMODULE"), ("use mpi", "-DMODULE")];
        let tests = iproduct!(["requests", "strings", "callbacks", "spawn"], bindings);
        for (test, (binding, flag)) in tests.chain([("memory", bindings[1])]) {
            trial.report.check(&format!("{test} [{peer} {binding}]"), || {
                let folder = tempfile::tempdir_in(&trial.folder)?;
                let source = fortran_tests().join(test).with_extension("F90");
                let program = compile(peer, &source, &[flag], folder.path())?;
                run_on_muster(trial.tree.mpiexec(2, program).current_dir(&folder), 2, SECONDS)
            });
        }
        trial.report.check(&format!("advice to rebuild [{peer} mpi_f08]"), || {
            let source = trial.folder.path().join("modern.f90");
            write(&source, USES_F08)?;
            let program = compile(peer, &source, &[], trial.folder.path())?;
            let advice = ["rebuild it with Muster's mpifort"];
            trial.tree.mpiexec(2, &program).within(SECONDS)?.failure(&advice)?;
            // A shell hides the program from the launcher, so now the library has to speak.
            let mut hidden = trial.tree.mpiexec(1, "sh");
            hidden.args(["-c", "exec ./a.out"]).current_dir(&trial.folder);
            hidden.within(SECONDS)?.failure(&advice)
        });
    }
    Ok(())
}
