//! What a computing centre expects beside the programs: man pages and a modulefile.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::fixture;
use crate::{
    install::copy_tree,
    support::{files_under, packages, process::Run, tree::Tree},
};

const SYSTEM_PATH: &str = "/usr/bin:/bin";

fn moved(tree: &Tree, folder: &Path, name: &str) -> Result<Tree> {
    let prefix = folder.canonicalize()?.join(name);
    copy_tree(tree, &prefix)?;
    Ok(Tree { prefix })
}

/// With only `PATH` to go by, `man` shows Muster's page for each program, and roff has no complaint.
pub fn man(tree: &Tree, folder: &Path) -> Result<()> {
    packages::apt(&["man-db"])?;
    let tree = moved(tree, folder, "moved here")?;
    let page = |name: &str| -> Result<String> {
        let mut man = Command::new("man");
        man.args(["--warnings=w", name]).env_remove("MANPATH").env("PATH", tree.path());
        let outcome = man.env("LC_ALL", "C.UTF-8").within(60)?.success()?;
        ensure!(outcome.stderr.is_empty() && outcome.stdout.contains("Muster Manual"), "{outcome}");
        ensure!(!outcome.stdout.contains('\u{2010}'), "the page for {name} hyphenates words");
        Ok(outcome.stdout)
    };
    let mut files = files_under(&tree.prefix.join("share/man"), "7");
    for program in fs::read_dir(tree.prefix.join("bin"))? {
        files.push(program?.path().with_added_extension("1"));
    }
    for file in files {
        let name = file.file_stem().and_then(|name| name.to_str()).context("no name")?;
        ensure!(page(name)?.contains(name), "the page for {name} does not name it");
    }
    let subjects =
        [("mpirun", "--hostfile"), ("mpifort", "-profile=NAME"), ("muster-settings", "MUSTER_LOG")];
    for (name, word) in subjects {
        ensure!(page(name)?.contains(word), "the page for {name} lacks {word}");
    }
    Ok(())
}

// Debian's two packages conflict with each other, so both come from conda-forge.
pub fn environment_modules(tree: &Tree, folder: &Path) -> Result<()> {
    let prefix = packages::conda("environment-modules", &["environment-modules"])?;
    loads(&moved(tree, folder, "moved here")?, folder, &prefix.join("init/bash"))
}

pub fn lmod(tree: &Tree, folder: &Path) -> Result<()> {
    let prefix = packages::conda("lmod", &["lmod"])?;
    // Lmod reads no Tcl modulefile that has a space in its path.
    loads(&moved(tree, folder, "moved")?, folder, &prefix.join("lmod/lmod/init/bash"))
}

/// Uses the module from the tree's own folder, and through a link in a site's.
fn loads(tree: &Tree, folder: &Path, init: &Path) -> Result<()> {
    packages::apt(&["man-db", "pkgconf"])?;
    let [own, site] = [tree.prefix.join("share/modulefiles"), folder.join("site")];
    fs::create_dir_all(site.join("muster"))?;
    symlink(own.join("muster").join(env!("CARGO_PKG_VERSION")), site.join("muster/1"))?;
    for modules in [own, site] {
        let mut bash = Command::new("bash");
        bash.arg(fixture("installation/module.sh")).args([init, &modules, &tree.prefix]);
        bash.env_clear().env("PATH", SYSTEM_PATH).env("HOME", folder).current_dir(folder);
        bash.within(120)?.success()?;
    }
    Ok(())
}
