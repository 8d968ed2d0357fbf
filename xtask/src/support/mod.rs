//! What all tasks share.
#![allow(dead_code)]

pub mod aarch64;
pub mod build;
pub mod cache;
pub mod os;
pub mod packages;
pub mod peers;
pub mod portable;
pub mod process;
pub mod report;
pub mod slurm;
pub mod strays;
pub mod tree;
pub mod variants;
pub mod zig;

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// The folder of the C tests and their `check.h`.
pub fn c_tests() -> PathBuf {
    root().join("mpi-front/capi/tests/c")
}

/// The folder of the Fortran tests and their `check.inc`.
pub fn fortran_tests() -> PathBuf {
    root().join("mpi-front/fortran/tests")
}

/// Reads a text file; the error names it.
pub fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file and the folders above it. A file that is already right keeps its time stamp.
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let (path, contents) = (path.as_ref(), contents.as_ref());
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Writes a shell script, in which `$here` is its folder.
pub fn write_script(path: &Path, body: &str) -> Result<()> {
    write(path, format!("#!/bin/sh\nhere=${{0%/*}}\n{body}\n"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

/// Whether `output` is missing, or older than one of its inputs.
pub fn is_stale(output: &Path, inputs: &[&Path]) -> bool {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    modified(output).is_none_or(|built| {
        inputs.iter().any(|input| modified(input).is_none_or(|time| time > built))
    })
}

/// `PATH`, with `folder` in front.
pub fn path_with(folder: &Path) -> OsString {
    let mut path = OsString::from(folder);
    path.push(":");
    path.push(env::var_os("PATH").unwrap_or_default());
    path
}

/// The files with this extension, at any depth, in order of name.
pub fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

/// Does `work` for each item, on a thread per core.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..cores() {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    work(item);
                }
            });
        }
    });
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
