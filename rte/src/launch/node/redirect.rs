//! Makes programs that were built for another MPI load Muster's libraries.
//!
//! `LD_LIBRARY_PATH` is enough for a program that names an MPI library and has no `DT_RPATH`.
//! For all others, scripts and interpreters among them, a small audit library (rtld-audit(7))
//! also renames whatever they ask the loader for. It is not used always, because any
//! auditor has side effects: glibc has little room for libraries' thread-local data, which this
//! one makes up for, and Valgrind reports errors, which a file suppresses.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::abi::{DT_NEEDED, DT_RPATH, DT_RUNPATH, SHT_DYNAMIC};
use elf::endian::AnyEndian;

use super::program::Environment;
use crate::os;

/// Each ABI's has a `libmpi.so`. The first is the default.
const ABIS: [&str; 3] = ["mpich", "openmpi", "standard"];
const AUDITOR: &str = "muster/redirect.so";
const SUPPRESSIONS: &str = "muster/valgrind.supp";
/// For the auditor: `NAME=PATH` entries, separated by colons.
const TABLE_VARIABLE: &str = "_MUSTER_LIBRARIES";
/// For libraries that a program opens later; enough for jemalloc's 2.6 kB. Every thread's stack
/// gives up this much.
const THREAD_LOCAL_ROOM: &str = "glibc.rtld.optional_static_tls=4096";
const WORDS_SEARCHED: usize = 32;

/// The folder of Muster's libraries, unless this launcher was installed alone.
pub fn library_folder() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    folder.join(os::LIBRARY_FILE).exists().then_some(folder)
}

/// What a program's dynamic section says.
#[derive(Default)]
struct Linkage {
    mpi_library: Option<String>,
    has_rpath: bool,
    has_runpath: bool,
    is_foreign_class: bool,
    uses_foreign_f08: bool,
}

/// Whether a symbol belongs to an `mpi_f08` module. The loader would only call some of them undefined.
fn is_of_f08(name: &str) -> bool {
    let is_procedure = (name.starts_with("mpi_") || name.starts_with("pmpi"))
        && (name.ends_with("_f08_") || name.ends_with("_f08ts_"));
    is_procedure
        || ["__mpi_f08", "MPIR_F08_", "ompi_f08_"].iter().any(|start| name.starts_with(start))
}

fn linkage(program: &Path) -> Option<Linkage> {
    let is_program = |file: &Metadata| file.is_file() && file.mode() & 0o111 != 0;
    program.metadata().ok().filter(is_program)?;
    let mut elf = elf::ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    let entries: Vec<_> = elf.dynamic().ok()??.iter().collect();
    let has = |tag| entries.iter().any(|entry| entry.d_tag == tag);
    let is_foreign_class =
        (elf.ehdr.class == elf::file::Class::ELF64) != cfg!(target_pointer_width = "64");
    let sections = elf.section_headers();
    let strings = *sections
        .get(sections.iter().find(|section| section.sh_type == SHT_DYNAMIC)?.sh_link as usize)?;
    let strings = elf.section_data_as_strtab(&strings).ok()?;
    let mut needed = entries
        .iter()
        .filter(|entry| entry.d_tag == DT_NEEDED)
        .filter_map(|entry| strings.get(entry.d_val() as usize).ok());
    let mpi_library = needed.find(|name| is_mpi_library(name)).map(str::to_owned);
    let is_peer_s = mpi_library.as_deref().is_some_and(is_peer_s);
    let symbols = is_peer_s.then(|| elf.dynamic_symbol_table().ok()?).flatten();
    let uses_foreign_f08 = symbols.is_some_and(|(symbols, names)| {
        let mut imports = symbols.iter().filter(|symbol| symbol.is_undefined());
        imports.any(|symbol| names.get(symbol.st_name as usize).is_ok_and(is_of_f08))
    });
    Some(Linkage {
        mpi_library,
        has_rpath: has(DT_RPATH),
        has_runpath: has(DT_RUNPATH),
        is_foreign_class,
        uses_foreign_f08,
    })
}

fn is_peer_s(library: &str) -> bool {
    !library.starts_with("libmpi_abi") && !library.contains("_muster")
}

fn is_mpi_library(name: &str) -> bool {
    [
        "libmpi.so",
        "libmpi_",
        "libmpich",
        "libmpifort",
        "libmpicxx",
        "liboshmem.so.",
        "libshmem_muster",
    ]
    .iter()
    .any(|start| name.starts_with(start))
}

/// Edits the environment of a command, or says why it cannot run on Muster. `words` are the
/// program and then its arguments, among which a tool such as Valgrind has the real program.
pub fn apply(words: &[PathBuf], environment: &mut Environment) -> Result<(), String> {
    let mut programs =
        words.iter().take(WORDS_SEARCHED).filter_map(|word| Some((word, linkage(word)?)));
    let interpreter = || linkage(&words[0]).or_else(|| linkage("/bin/sh".as_ref()));
    let (program, linkage) = (programs.find(|(_, linkage)| linkage.mpi_library.is_some()))
        .unwrap_or_else(|| (&words[0], interpreter().unwrap_or_default()));
    let Some(folder) = library_folder() else {
        let finds_its_own = |name: &str| {
            (name.starts_with("libmpi_abi") || name.starts_with("libshmem_muster"))
                && (linkage.has_rpath || linkage.has_runpath)
        };
        return match &linkage.mpi_library {
            Some(name) if !finds_its_own(name) => Err(format!(
                "{} needs {name}, and this mpiexec was installed without Muster's libraries: \
                 run `cargo xtask install --prefix DIR` in Muster's source and use DIR/bin/mpiexec, or pass --keep-mpi",
                program.display()
            )),
            _ => Ok(()),
        };
    };
    if !os::HAS_PEER_ABIS
        && let Some(name) = linkage.mpi_library.as_deref().filter(|it| is_peer_s(it))
    {
        return Err(format!(
            "{} needs {name}, which Muster has only on Linux: rebuild it with Muster's mpicc, or pass --keep-mpi",
            program.display()
        ));
    }
    if linkage.uses_foreign_f08 {
        return Err(format!(
            "{} uses another MPI's mpi_f08 module: rebuild it with Muster's mpifort, or pass --keep-mpi",
            program.display()
        ));
    }
    let mut abis = ABIS;
    if let Some(chosen) = environment.get(OsStr::new("MUSTER_ABI")).filter(|abi| !abi.is_empty()) {
        let place = ABIS.iter().position(|abi| chosen == abi).ok_or_else(|| {
            format!("MUSTER_ABI is {chosen:?}, but must be standard, mpich or openmpi")
        })?;
        abis.swap(0, place);
    }
    // The loader tries each folder for each library. The standard ABI's has only the `libmpi.so`.
    let needed = abis.iter().filter(|&&abi| abi != "standard" || abi == abis[0]);
    let folders: Vec<_> = needed.map(|abi| folder.join(abi)).chain([folder.clone()]).collect();
    let search_path = std::env::join_paths(&folders).map_err(|_| {
        format!("the loader cannot search {}, because of its colon", folder.display())
    })?;
    prepend(environment, os::LIBRARY_PATH_VARIABLE, ":", search_path);

    let auditor = folder.join(AUDITOR);
    let is_declined = environment.get(OsStr::new("LD_AUDIT")).is_some_and(|value| value.is_empty());
    let may_help =
        (linkage.mpi_library.is_none() || linkage.has_rpath) && !linkage.is_foreign_class;
    if may_help && !is_declined && auditor.exists() {
        prepend(environment, "GLIBC_TUNABLES", ":", THREAD_LOCAL_ROOM.into());
        environment.insert(TABLE_VARIABLE.into(), table(&folders));
        prepend(environment, "LD_AUDIT", ":", auditor.into());
    }
    let suppressions = folder.join(SUPPRESSIONS);
    // Valgrind splits the variable at spaces, and stops at a file that it cannot open.
    let is_usable = !suppressions.to_string_lossy().contains(char::is_whitespace);
    let option = match is_usable && suppressions.exists() {
        true => OsString::from_iter([OsStr::new("--suppressions="), suppressions.as_ref()]),
        false => "--run-libc-freeres=no".into(),
    };
    prepend(environment, "VALGRIND_OPTS", " ", option);
    Ok(())
}

fn table(folders: &[PathBuf]) -> OsString {
    let files = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    let libraries = files
        .map(|file| (file.file_name(), file.path()))
        .filter(|(name, _)| name.to_str().is_some_and(is_mpi_library));
    // Those who probe for an MPI, such as mpi4py, try the bare name first.
    let bare = (OsString::from("libmpi.so"), folders[0].join("libmpi.so"));
    let entries = [bare]
        .into_iter()
        .chain(libraries)
        .map(|(name, path)| [name, path.into()].join(OsStr::new("=")));
    entries.collect::<Vec<_>>().join(OsStr::new(":"))
}

fn prepend(environment: &mut Environment, name: &str, separator: &str, mut first: OsString) {
    let rest = environment.entry(name.into()).or_default();
    if !rest.as_encoded_bytes().starts_with(first.as_encoded_bytes()) {
        first.extend(
            (!rest.is_empty()).then(|| [OsStr::new(separator), rest]).into_iter().flatten(),
        );
        *rest = first;
    }
}
