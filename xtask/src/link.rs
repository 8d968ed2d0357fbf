//! Links the one static library into a shared library for each ABI.

mod exports;
mod frame_names;
pub mod start_up;

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::{
    codegen::{
        self,
        constants::Constants,
        extensions::{self, Extensions},
        functions::{self, Form, Function},
    },
    install::alias,
    support::{
        build::{Build, System},
        is_stale,
        process::Run,
        read, root,
        variants::{Abi, Named},
        write,
    },
};

/// The data that `flavor.c` exports, and what the Fortran and OpenSHMEM libraries need.
const OTHER_EXPORTS: &str = "MPI_*; ompi_*; mpi_fortran_*; mpipriv*; mpifcmb*; \
                             muster_set_language; muster_sentinel; muster_refuse; \
                             muster_stage_request; muster_degree; muster_has_reported_*; \
                             muster_shmem_*;";

/// The name of an ABI's C library, and then other names for it.
fn library_names(abi: Abi) -> &'static [&'static str] {
    match abi {
        Abi::Standard => &["libmpi_abi.so.1", "libmpi_abi.so"],
        Abi::Mpich => &["libmpi.so.12", "libmpich.so.12", "libmpi.so"],
        Abi::OpenMpi => &["libmpi.so.40", "libmpi.so"],
    }
}

/// Where an ABI's libraries are, in an installed tree.
pub fn folder(abi: Abi, prefix: &Path) -> PathBuf {
    prefix.join(Path::new(abi.library()).parent().unwrap_or(prefix))
}

/// Where an ABI's headers and modules are, in an installed tree.
pub fn include_folder(abi: Abi, prefix: &Path) -> PathBuf {
    let include = prefix.join("include");
    if abi == Abi::Standard { include } else { include.join(abi.name()) }
}

/// Each exported function, and its name in the static library.
pub fn exported_functions(abi: Abi, functions: &[Function]) -> Result<Vec<(String, String)>> {
    let twice = |f: &Function| ["", "P"].map(|p| (format!("{p}{}", f.name), f.symbol()));
    let mut exports: Vec<_> =
        functions.iter().filter(|f| f.is_exported_in(abi)).flat_map(twice).collect();
    for name in Extensions::load(abi)?.unsupported {
        let prefixes = if name.starts_with("MPIX_") { &["", "P"][..] } else { &[""] };
        exports.extend(prefixes.iter().map(|p| (format!("{p}{name}"), extensions::symbol(&name))));
    }
    match abi {
        Abi::Standard => {}
        Abi::Mpich => exports.push(("MPIR_Dup_fn".into(), "muster_duplicate_attribute".into())),
        Abi::OpenMpi => {
            // Open MPI 4 had the persistent collectives as an extension.
            let persistent = functions.iter().filter(|f| f.form == Some(Form::Persistent));
            let early = persistent.filter(|f| f.name.ends_with("_init"));
            exports.extend(early.map(|f| (f.name.replace("MPI_", "MPIX_"), f.symbol())));
            let callbacks =
                [("DUP", "duplicate"), ("NULL_COPY", "skip"), ("NULL_DELETE", "forget")];
            for (object, (name, verb)) in
                ["", "COMM_", "TYPE_", "WIN_"].iter().cartesian_product(callbacks)
            {
                exports.push((
                    format!("OMPI_C_MPI_{object}{name}_FN"),
                    format!("muster_{verb}_attribute"),
                ));
            }
        }
    }
    Ok(exports)
}

/// A shared library that is made from a static one.
pub struct Shared<'a> {
    pub folder: &'a Path,
    /// Its own name, then those of links to it.
    pub names: &'a [&'a str],
    /// Each exported function, and its name in the inputs.
    pub functions: &'a [(String, String)],
    /// More exports, as patterns of a version script.
    pub other_exports: &'a str,
}

impl Shared<'_> {
    /// Links it from `inputs`, which may include compiler flags.
    pub fn link(&self, build: &Build, inputs: &[&Path]) -> Result<()> {
        fs::create_dir_all(self.folder)?;
        let scratch = tempfile::tempdir_in(self.folder)?;
        let output = scratch.path().join("out");
        let names = self.names.iter().map(|name| build.library_name(name)).collect_vec();
        let mut cc = build.cc();
        cc.args(["-fPIC", "-o"]).arg(&output).arg(exports::aliases(
            build,
            self.functions,
            scratch.path(),
        )?);
        cc.args(inputs).args(exports::flags(build, self, &names[0], scratch.path())?).read()?;
        if !build.is_portable() {
            frame_names::publish(&output, self.functions)?;
        }
        // Jobs that run from the old file keep it.
        fs::rename(&output, self.folder.join(&names[0]))?;
        names[1..].iter().try_for_each(|name| alias(&names[0], &self.folder.join(name)))
    }
}

/// Has a library find the C library in its own folder.
pub fn beside(build: &Build) -> &'static Path {
    Path::new(match build.system() {
        System::MacOs => "-Wl,-rpath,@loader_path",
        _ => "-Wl,-rpath,$ORIGIN,--enable-new-dtags",
    })
}

/// An ABI's C library, in an installed tree.
pub fn c_library(build: &Build, abi: Abi, prefix: &Path) -> PathBuf {
    prefix.join(build.library_name(abi.library()))
}

fn open_mpi_objects(constants: &Constants) -> String {
    let lines = constants.handles().filter_map(|(kind, handle)| {
        let (object, _) = handle.open_mpi.as_ref()?;
        Some(format!("OBJECT({object}, {:#x}, {})\n", handle.standard.number, kind.open_mpi_size))
    });
    lines.collect()
}

/// Runs `task` for the build's ABIs at once.
pub fn for_each_abi(build: &Build, task: impl Fn(Abi) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let task = &task;
        let threads = build.abis().iter().map(|&abi| scope.spawn(move || task(abi))).collect_vec();
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a task panicked")?)
    })
}

/// Writes each ABI's `mpi.h` and C library, and what the peers' C++ programs load beside theirs.
pub fn libraries(build: &Build, prefix: &Path) -> Result<()> {
    let (functions, constants) = (functions::load()?, Constants::load()?);
    let includes = build.output().join("link");
    write(includes.join("objects.inc"), open_mpi_objects(&constants))?;
    let order = includes.join("start-up.ld");
    write(&order, start_up::script()?)?;
    let archive = build.output().join("libmuster_capi.a");
    let [flavor, mixing] = ["flavor.c", "mixing.c"].map(source);
    let behaviours = codegen::shmem::behaviours()?;
    let kept = format!(
        "-Wl{}",
        behaviours.iter().map(|(name, _)| format!(",-u,{}", exports::symbol(build, name))).join("")
    );
    for_each_abi(build, |abi| {
        let header = codegen::header::header(abi, &functions, &constants)?;
        write(include_folder(abi, prefix).join("mpi.h"), header)?;
        if !is_stale(&c_library(build, abi, prefix), &[&archive, &flavor, &mixing, &order]) {
            return Ok(());
        }
        let library = Shared {
            folder: &folder(abi, prefix),
            names: library_names(abi),
            functions: &exported_functions(abi, &functions)?,
            other_exports: OTHER_EXPORTS,
        };
        let column = format!("-DABI={}", abi as u32);
        let [column, kept, include] = [&*column, &kept, "-I"].map(Path::new);
        let mut inputs = vec![column, kept, include, &includes, &flavor];
        inputs.extend((build.abis().len() > 1).then_some(&*mixing).into_iter().chain([&*archive]));
        if start_up::applies_to(build)? {
            inputs.extend([Path::new("-T"), &order]);
        }
        library.link(build, &inputs)
    })?;
    for &abi in build.abis() {
        let extensions = codegen::header::extension_header(abi, &functions)?;
        write(include_folder(abi, prefix).join("mpi-ext.h"), extensions)?;
    }
    let suppressions = read(root().join("rte/mpiexec/valgrind.supp"))?;
    write(prefix.join("lib/muster/valgrind.supp"), suppressions)?;
    // Not in `lib` itself, where those who probe for an MPI would take it in place of a peer's ABI.
    fs::create_dir_all(prefix.join("lib/standard"))?;
    alias(
        &build.library_name("../libmpi_abi.so.1"),
        &prefix.join(build.library_name("lib/standard/libmpi.so")),
    )?;
    if build.is_portable() {
        return Ok(());
    }
    cxx(build, prefix, Abi::Mpich, "libmpicxx.so.12")?;
    cxx(build, prefix, Abi::OpenMpi, "libmpi_cxx.so.40")
}

fn source(name: &str) -> PathBuf {
    root().join("mpi-front/capi/link").join(name)
}

fn cxx(build: &Build, prefix: &Path, abi: Abi, name: &str) -> Result<()> {
    let (folder, source) = (folder(abi, prefix), source("cxx.c"));
    if !is_stale(&folder.join(name), &[&source]) {
        return Ok(());
    }
    let library = Shared {
        folder: &folder,
        names: &[name],
        functions: &[],
        other_exports: "_ZN3MPI*; ompi_*;",
    };
    let (column, c_library) = (format!("-DABI={}", abi as u32), prefix.join(abi.library()));
    library.link(build, &[column.as_ref(), &source, &c_library, beside(build)])
}
