//! Installs the Fortran interface. Only the modules and `mpifort` need a Fortran compiler.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::copy;
use crate::{
    codegen::{
        constants::Constants,
        fortran::{self, exports, sources::source},
        functions::{self, Function},
    },
    link::{self, Shared},
    support::{
        build::Build,
        is_stale,
        process::Run,
        variants::{Abi, Named},
        write,
    },
};

const MODULES: [&str; 5] =
    ["muster_mpi_common.mod", "mpi.mod", "mpi_f08.mod", "mpi_ext.mod", "mpi_f08_ext.mod"];

/// The name of the library of a peer's Fortran programs, and then the others that it stands for.
pub fn library_names(abi: Abi) -> &'static [&'static str] {
    match abi {
        Abi::Standard => &[],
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

/// The library of programs that Muster's `mpifort` builds, as the linker's `-l` names it.
pub fn own_library(abi: Abi) -> String {
    match abi {
        Abi::Standard => "mpifort_muster".into(),
        _ => format!("mpifort_muster_{}", abi.name()),
    }
}

pub fn install(build: &Build, prefix: &Path) -> Result<()> {
    if !build.can_have_fortran() {
        return Ok(());
    }
    let (functions, has_gfortran) = (functions::load()?, build.has_gfortran());
    if !has_gfortran {
        eprintln!(
            "There is no gfortran, so mpifort, mpif.h and the mpi and mpi_f08 modules are left out. \
             Fortran programs that were built for MPICH or Open MPI still run."
        );
    }
    let archive = build.output().join("libmuster_fortran.a");
    let flavor = fortran::folder().join("link/flavor.c");
    link::for_each_abi(build, |abi| {
        // With `object`, the code of Muster's modules, the library serves those and not a peer's.
        let link = |names: &[&str], object: Option<&Path>| {
            let folder = link::folder(abi, prefix);
            let mut inputs: Vec<&Path> = [&*flavor, &archive].into_iter().chain(object).collect();
            if !is_stale(&folder.join(names[0]), &inputs) {
                return Ok(());
            }
            let modules = if object.is_some() { Abi::Standard } else { abi };
            let library = Shared {
                folder: &folder,
                names,
                functions: &exports::procedures(modules, &functions),
                other_exports: "__muster_mpi_common_MOD_*; mpi_fortran_*; mpipriv*; mpifcmb*;",
            };
            let (column, c_library) = (format!("-DABI={}", abi as u32), prefix.join(abi.library()));
            inputs.extend([column.as_ref(), c_library.as_path(), link::beside(build)]);
            library.link(build, &inputs)
        };
        if has_gfortran {
            let (object, name) = (declarations(build, prefix, abi, &functions)?, own_library(abi));
            link(&[&format!("lib{name}.so.1"), &format!("lib{name}.so")], Some(&object))?;
        }
        if abi == Abi::Standard { Ok(()) } else { link(library_names(abi), None) }
    })
}

/// Installs `mpif.h` and the modules, and returns the modules' code.
fn declarations(build: &Build, prefix: &Path, abi: Abi, functions: &[Function]) -> Result<PathBuf> {
    let (constants, include) = (Constants::load()?, link::include_folder(abi, prefix));
    let source = |name| source(name, abi, functions, &constants, build.is_32_bit());
    write(include.join("mpif.h"), source("mpif.h")?)?;
    write(include.join("mpif-ext.h"), "! Muster's mpif.h has the extensions too.\n")?;

    let folder = build.output().join("fortran").join(abi.name());
    let [modules, object] = ["modules.f90", "modules.o"].map(|name| folder.join(name));
    write(&modules, source("modules.f90")?)?;
    if is_stale(&object, &[&modules]) {
        // gfortran leaves a module that has not changed with its old time.
        MODULES.iter().for_each(|name| _ = fs::remove_file(folder.join(name)));
        let flags = ["-c", "-O2", "-fPIC", "-ffree-line-length-none", "modules.f90"];
        build.gfortran().args(flags).current_dir(&folder).read()?;
    }
    for name in MODULES {
        copy(&folder.join(name), &include.join(name))?;
    }
    Ok(object)
}
