//! Installs the Fortran interface. Only the modules and `mpifort` need a Fortran compiler.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{copy, wrappers};
use crate::{
    codegen::{
        constants::Constants,
        fortran::{self, exports, sources::source},
        functions::{self, Function},
    },
    link::{self, BESIDE, Shared},
    support::{build::Build, is_stale, process::Run, variants::Abi, write},
};

const MODULES: [&str; 3] = ["muster_mpi_common.mod", "mpi.mod", "mpi_f08.mod"];

/// The name of an ABI's Fortran library, and then those of the others that it stands for.
pub fn library_names(abi: Abi) -> &'static [&'static str] {
    match abi {
        Abi::Standard => &["libmpifort_muster.so.1", "libmpifort_muster.so"],
        Abi::Mpich => &["libmpifort.so.12", "libmpichfort.so.12"],
        Abi::OpenMpi => &[
            "libmpi_mpifh.so.40",
            "libmpi_mpifh-gfortran.so.40",
            "libmpi_usempi_ignore_tkr.so.40",
            "libmpi_usempi_ignore_tkr-gfortran.so.40",
            "libmpi_usempif08.so.40",
            "libmpi_usempif08-gfortran.so.40",
        ],
    }
}

pub fn install(build: &Build, prefix: &Path) -> Result<()> {
    let functions = functions::load()?;
    let object = if build.has_gfortran() {
        wrappers::FORTRAN.install(prefix)?;
        Some(declarations(build, prefix, &functions)?)
    } else {
        eprintln!(
            "There is no gfortran, so mpifort, mpif.h and the mpi and mpi_f08 modules are left out. \
             Fortran programs that were built for MPICH or Open MPI still run."
        );
        None
    };
    let archive = build.output().join("libmuster_fortran.a");
    let flavor = fortran::folder().join("link/flavor.c");
    link::for_each_abi(|abi| {
        let mut inputs = vec![flavor.as_path(), &archive];
        if abi == Abi::Standard {
            let Some(object) = &object else { return Ok(()) };
            inputs.push(object);
        }
        let library = Shared {
            folder: &link::folder(abi, prefix),
            names: library_names(abi),
            functions: &exports::procedures(abi, &functions),
            other_exports: "__muster_mpi_common_MOD_*; mpi_fortran_*;",
        };
        if !is_stale(&library.folder.join(library.names[0]), &inputs) {
            return Ok(());
        }
        let (column, c_library) = (format!("-DABI={}", abi as u32), prefix.join(abi.library()));
        inputs.extend([column.as_ref(), c_library.as_path(), BESIDE.as_ref()]);
        library.link(build, &inputs)
    })
}

/// Installs `mpif.h` and the modules, and returns the modules' code.
fn declarations(build: &Build, prefix: &Path, functions: &[Function]) -> Result<PathBuf> {
    let constants = Constants::load()?;
    let source = |name| source(name, functions, &constants, build.is_32_bit());
    write(prefix.join("include/mpif.h"), source("mpif.h")?)?;

    let folder = build.output().join("fortran");
    let [modules, object] = ["modules.f90", "modules.o"].map(|name| folder.join(name));
    write(&modules, source("modules.f90")?)?;
    if is_stale(&object, &[&modules]) {
        // gfortran leaves a module that has not changed with its old time.
        MODULES.iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        let flags = ["-c", "-O2", "-fPIC", "-ffree-line-length-none", "modules.f90"];
        build.gfortran().args(flags).current_dir(&folder).read()?;
    }
    for name in MODULES {
        copy(&folder.join(name), &prefix.join("include").join(name))?;
    }
    Ok(object)
}
