//! Packs an installed tree as a tarball and as a Python wheel.

use std::{
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use lexopt::Parser;

use super::{Subject, VERSION, copy, copy_tree, for_old_glibc, glibc};
use crate::support::{
    build::target_folder, packages, process::Run, read, root, tree::Tree, variants::Abi, write,
};

pub fn main(arguments: &mut Parser) -> Result<()> {
    let Subject { build, prefix } = Subject::from_arguments(arguments)?;
    let tree = prefix.map_or_else(|| for_old_glibc(&build), |prefix| Ok(Tree { prefix }))?;
    eprintln!("These need glibc 2.{} or later.", least_glibc(&tree)?);
    let folder = target_folder().join("dist");
    fs::create_dir_all(&folder)?;
    println!("{}", tarball(&tree, &folder)?.display());
    println!("{}", wheel(&tree, &folder)?.display());
    Ok(())
}

/// The minor number to promise. A tree may need less by chance, but is not tested on less.
fn least_glibc(tree: &Tree) -> Result<u32> {
    Ok(glibc::needed_by(tree)?.0.max(glibc::OLDEST))
}

pub fn tarball(tree: &Tree, folder: &Path) -> Result<PathBuf> {
    let name = format!("muster-{VERSION}-{ARCH}-linux");
    let (scratch, tarball) = (tempfile::tempdir()?, folder.join(format!("{name}.tar.gz")));
    copy_tree(tree, &scratch.path().join(&name))?;
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"])
        .arg(&tarball)
        .arg(name)
        .current_dir(&scratch)
        .run()?;
    Ok(tarball)
}

/// The wheel unpacks the tree into the Python environment's own prefix.
pub fn wheel(tree: &Tree, folder: &Path) -> Result<PathBuf> {
    let name = format!("muster_mpi-{VERSION}");
    let tag = format!("py3-none-manylinux_2_{}_{ARCH}", least_glibc(tree)?);

    let scratch = tempfile::tempdir()?;
    let data = scratch.path().join(format!("{name}.data/data"));
    copy_tree(tree, &data)?;
    // mpi4py looks here, so `python script.py` works without a launcher too.
    copy(&tree.prefix.join(Abi::Mpich.library()), &data.join("lib/libmpi.so.12"))?;
    super::wrappers::install(&crate::support::build::Build::RELEASE, &data, Abi::Mpich)?;

    let information = scratch.path().join(format!("{name}.dist-info"));
    write(
        information.join("WHEEL"),
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    )?;
    let metadata = format!(
        "Metadata-Version: 2.1\nName: muster-mpi\nVersion: {VERSION}\nLicense: {}\n\
         Summary: An MPI 5.0 library and launcher that runs programs built for MPICH and Open MPI\n\
         Description-Content-Type: text/markdown\n\n{}",
        env!("CARGO_PKG_LICENSE"),
        read(root().join("README.md"))?,
    );
    write(information.join("METADATA"), metadata)?;

    let packer = packages::pip("wheel", &["wheel"])?.join("bin/wheel");
    Command::new(packer).arg("pack").arg(scratch.path()).arg("--dest-dir").arg(folder).read()?;
    Ok(folder.join(format!("{name}-{tag}.whl")))
}
