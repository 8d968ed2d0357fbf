//! Links the one static library into a shared library for each ABI.

mod frame_names;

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
        build::Build,
        is_stale,
        process::Run,
        read, root,
        variants::{Abi, Named},
        write,
    },
};

/// What Rust's standard library needs.
pub const SYSTEM_LIBRARIES: [&str; 4] = ["-lgcc_s", "-lpthread", "-lm", "-ldl"];

/// Has a library find the C library in its own folder.
pub const BESIDE: &str = "-Wl,-rpath,$ORIGIN,--enable-new-dtags";

/// The data that `flavor.c` exports, and what the Fortran and OpenSHMEM libraries need.
const OTHER_EXPORTS: &str = "MPI_*; ompi_*; mpi_fortran_*; mpipriv*; mpifcmb*; \
                             muster_set_language; muster_sentinel; muster_refuse; \
                             muster_stage_request; muster_degree; muster_has_reported_mixing; \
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
        let [script, map, output] =
            ["names.ld", "exports.map", "out"].map(|name| scratch.path().join(name));
        // A name and its profiling twin share an address, and a tool may interpose either.
        let assign =
            |(name, inner): &(String, String)| format!("EXTERN({inner}) {name} = {inner};\n");
        write(&script, self.functions.iter().map(assign).join(""))?;
        let names = self.functions.iter().map(|(name, _)| format!("{name};\n")).join("");
        write(&map, format!("{{ global:\n{names}{}\nlocal: *; }};\n", self.other_exports))?;

        let mut cc = build.cc();
        cc.args(["-shared", "-fPIC", "-o"]).arg(&output).arg(&script).args(inputs);
        cc.args(SYSTEM_LIBRARIES).arg(format!("-Wl,-soname,{}", self.names[0]));
        cc.arg("-Xlinker").arg(format!("--version-script={}", map.display()));
        // The helper thread may outlive a dlclose, so the code must too.
        cc.arg("-Wl,--gc-sections,-z,defs,-z,nodelete");
        cc.args(build.release.then_some("-Wl,--strip-debug")).read()?;
        frame_names::publish(&output, self.functions)?;
        // Jobs that run from the old file keep it.
        fs::rename(&output, self.folder.join(self.names[0]))?;
        self.names[1..].iter().try_for_each(|name| alias(self.names[0], &self.folder.join(name)))
    }
}

fn open_mpi_objects(constants: &Constants) -> String {
    let lines = constants.handles().filter_map(|(kind, handle)| {
        let (object, _) = handle.open_mpi.as_ref()?;
        Some(format!("OBJECT({object}, {:#x}, {})\n", handle.standard.number, kind.open_mpi_size))
    });
    lines.collect()
}

/// Runs `task` for the three ABIs at once.
pub fn for_each_abi(task: impl Fn(Abi) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let task = &task;
        let threads = Abi::ALL.iter().map(|&abi| scope.spawn(move || task(abi))).collect_vec();
        threads.into_iter().try_for_each(|thread| thread.join().ok().context("a task panicked")?)
    })
}

/// Writes each ABI's `mpi.h` and C library, and what the peers' C++ programs load beside theirs.
pub fn libraries(build: &Build, prefix: &Path) -> Result<()> {
    let (functions, constants) = (functions::load()?, Constants::load()?);
    let includes = build.output().join("link");
    write(includes.join("objects.inc"), open_mpi_objects(&constants))?;
    let archive = build.output().join("libmuster_capi.a");
    let [flavor, mixing] = ["flavor.c", "mixing.c"].map(source);
    let behaviours = codegen::shmem::behaviours()?;
    let kept = format!("-Wl{}", behaviours.iter().map(|(name, _)| format!(",-u,{name}")).join(""));
    for_each_abi(|abi| {
        let header = codegen::header::header(abi, &functions, &constants)?;
        write(include_folder(abi, prefix).join("mpi.h"), header)?;
        if !is_stale(&prefix.join(abi.library()), &[&archive, &flavor, &mixing]) {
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
        library.link(build, &[column, kept, include, &includes, &flavor, &mixing, &archive])
    })?;
    for &abi in Abi::ALL {
        let extensions = codegen::header::extension_header(abi, &functions)?;
        write(include_folder(abi, prefix).join("mpi-ext.h"), extensions)?;
    }
    let suppressions = read(root().join("rte/mpiexec/valgrind.supp"))?;
    write(prefix.join("lib/muster/valgrind.supp"), suppressions)?;
    // Not in `lib` itself, where those who probe for an MPI would take it in place of a peer's ABI.
    fs::create_dir_all(prefix.join("lib/standard"))?;
    alias("../libmpi_abi.so.1", &prefix.join("lib/standard/libmpi.so"))?;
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
    library.link(build, &[column.as_ref(), &source, &c_library, BESIDE.as_ref()])
}
