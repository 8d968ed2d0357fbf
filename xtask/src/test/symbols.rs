//! Checks what the libraries export and import.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use object::{BinaryFormat, Object, ObjectSymbol, SymbolScope};

use crate::link;
use crate::support::{build::Build, read, tree::Tree, variants::Abi};

/// The library lives in other people's processes, whose environment is theirs.
const FORBIDDEN_IMPORTS: [&str; 3] = ["setenv", "putenv", "unsetenv"];

/// The beginnings of the names that a library may export, in lower case.
fn own_prefixes(abi: Abi) -> &'static [&'static str] {
    match abi {
        Abi::Standard | Abi::Mpich => &["mpi", "pmpi", "muster_"],
        Abi::OpenMpi => &["mpi", "pmpi", "muster_", "ompi_"],
    }
}

pub fn check(build: &Build, tree: &Tree, abi: Abi) -> Result<()> {
    let symbols = dynamic_symbols(&link::c_library(build, abi, &tree.prefix))?;
    let address = |name: &str| symbols.get(name).copied().flatten();

    let header = read(tree.prefix.join("include/mpi.h"))?;
    let declared: Vec<&str> = header.lines().filter_map(declared_function).collect();
    ensure!(declared.len() >= 664, "mpi.h declares only {} functions", declared.len());
    let is_whole =
        |name: &str| address(name).is_some() && address(name) == address(&format!("P{name}"));
    let missing: Vec<_> = declared.into_iter().filter(|name| !is_whole(name)).collect();
    ensure!(
        missing.is_empty(),
        "not exported, or not at the address of their PMPI_ names: {missing:?}"
    );

    let is_own =
        |name: &str| own_prefixes(abi).iter().any(|prefix| name.to_lowercase().starts_with(prefix));
    let strays: Vec<_> =
        symbols.keys().filter(|name| address(name).is_some() && !is_own(name)).collect();
    ensure!(strays.is_empty(), "private names are exported: {strays:?}");

    let imported: Vec<_> =
        FORBIDDEN_IMPORTS.iter().filter(|&&name| symbols.contains_key(name)).collect();
    ensure!(imported.is_empty(), "it imports {imported:?}");
    Ok(())
}

/// Whether Muster exports each function of MPI that the peer itself does, and its extensions.
pub fn covers_peer(tree: &Tree, abi: Abi, peer_prefix: &Path) -> Result<()> {
    let ours = dynamic_symbols(&tree.prefix.join(abi.library()))?;
    let theirs = dynamic_symbols(&peer_prefix.join("lib/libmpi.so"))?;
    // The names in capitals are Fortran's.
    let is_public = |name: &&String| {
        ["MPI_", "PMPI_", "MPIX_", "PMPIX_", "OMPI_"].iter().any(|start| name.starts_with(start))
            && name.contains(char::is_lowercase)
    };
    let public: Vec<_> = theirs.keys().filter(is_public).collect();
    ensure!(public.len() > 800, "the peer exports only {} functions", public.len());
    let missing: Vec<_> = public.into_iter().filter(|name| !ours.contains_key(*name)).collect();
    ensure!(missing.is_empty(), "not exported: {missing:?}");
    Ok(())
}

/// The name in a line such as `int MPI_Send(...`.
fn declared_function(line: &str) -> Option<&str> {
    match line.split_once('(')?.0.split_whitespace().collect::<Vec<_>>()[..] {
        [result, name] if result != "#define" && name.starts_with("MPI_") => Some(name),
        _ => None,
    }
}

/// Each name's address; imports have none.
pub fn dynamic_symbols(library: &Path) -> Result<HashMap<String, Option<u64>>> {
    let bytes = fs::read(library).with_context(|| format!("cannot read {}", library.display()))?;
    let file = object::File::parse(&*bytes)?;
    let (symbols, prefix) = match file.format() {
        BinaryFormat::MachO => (file.symbols(), "_"),
        _ => (file.dynamic_symbols(), ""),
    };
    let public =
        symbols.filter(|symbol| symbol.is_undefined() || symbol.scope() == SymbolScope::Dynamic);
    let entry = |symbol: object::Symbol| {
        let name = symbol.name().ok()?.strip_prefix(prefix)?.to_owned();
        Some((name, (!symbol.is_undefined()).then(|| symbol.address())))
    };
    Ok(public.filter_map(entry).collect())
}
