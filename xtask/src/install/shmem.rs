//! OpenSHMEM's headers, and for each ABI the library of its typed functions.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use crate::{
    codegen::shmem,
    link::{self, Shared},
    support::{build::Build, is_stale, process::Run, variants::Abi, write},
};

/// The library's name, and the one to link by. Each ABI's needs that ABI's MPI library, so their
/// names differ, or the loader could take one for another.
pub fn library_names(abi: Abi) -> [&'static str; 2] {
    let own = match abi {
        Abi::Standard => "libshmem_muster.so.1",
        Abi::Mpich => "libshmem_muster_mpich.so.1",
        Abi::OpenMpi => "liboshmem.so.40",
    };
    [own, "liboshmem.so"]
}

pub fn install(build: &Build, prefix: &Path) -> Result<()> {
    let functions = shmem::load()?;
    for ((name, text), &abi) in shmem::headers(&functions)?.iter().cartesian_product(build.abis()) {
        write(link::include_folder(abi, prefix).join(name), text)?;
    }
    // Beside the tree, since its compiler's flags may differ from another tree's.
    let [source, object] = ["shmem.c", "shmem.o"].map(|ending| prefix.with_extension(ending));
    let include = link::include_folder(Abi::Standard, prefix);
    write(&source, shmem::source(&functions)?)?;
    if is_stale(&object, &[&source, &include.join("shmem.h")]) {
        let mut cc = build.cc();
        cc.args(["-std=gnu11", "-c", "-fPIC", "-fno-plt", "-Wall", "-Werror"]);
        // The functions only pass addresses on.
        cc.args(["-fno-sanitize=all", "-fno-stack-protector"]).args(build.release.then_some("-O2"));
        cc.arg("-I").arg(&include).arg(&source).arg("-o").arg(&object).read()?;
    }
    let twice = |name: &String| {
        ["", "p"].map(|p| (format!("{p}{name}"), format!("{}{name}", shmem::INNER)))
    };
    let exports = functions.iter().map(|function| &function.name).flat_map(twice).collect_vec();
    link::for_each_abi(build, |abi| {
        let (folder, names, c_library) =
            (link::folder(abi, prefix), library_names(abi), link::c_library(build, abi, prefix));
        if !is_stale(&folder.join(build.library_name(names[0])), &[&object, &c_library]) {
            return Ok(());
        }
        let library = Shared {
            folder: &folder,
            names: &names,
            functions: &exports,
            other_exports: "oshmem_*;",
        };
        library.link(build, &[&object, &c_library, link::beside(build)])
    })
}
