//! Checks OpenSHMEM's installed parts: the example, the header in each language, and the exports.

use anyhow::{Result, ensure};

use super::symbols::dynamic_symbols;
use crate::{
    install::shmem::library_names,
    link,
    support::{
        peers::Peer, process::Run, read, report::Report, root, tree::Tree, variants::Abi, write,
    },
};

pub fn run(tree: &Tree, report: &Report) {
    report.check("shmem/example", || example(tree));
    report.check("shmem/headers", || headers(tree));
    match Peer::OpenMpi.installed() {
        Some(_) => report.check("shmem/exports", || covers_open_mpi(tree)),
        None => {
            report.skip("shmem/exports", "Open MPI is missing; `cargo xtask peers` installs it")
        }
    }
}

/// Built without position independence, which the C tests have.
fn example(tree: &Tree) -> Result<()> {
    let (folder, source) = (tempfile::tempdir()?, root().join("mpi-front/shmem/examples/queens.c"));
    let program = folder.path().join("queens");
    tree.tool("oshcc")
        .args(["-O1", "-fno-pie", "-no-pie", "-o"])
        .arg(&program)
        .arg(source)
        .read()?;
    let outcome = tree.tool("oshrun").args(["-n", "3"]).arg(program).arg("10").within(60)?;
    outcome.success()?.printed("10 queens can be placed in 724 ways").map(drop)
}

fn headers(tree: &Tree) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("headers");
    let includes =
        ["mpp/shmem.h", "pshmem.h", "shmemx.h", "pshmemx.h"].map(|it| format!("#include <{it}>\n"));
    write(&source, includes.concat() + "shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;\n")?;
    for (wrapper, language, standard) in
        [("oshcc", "c", "c99"), ("oshcc", "c", "c11"), ("oshcxx", "c++", "c++11")]
    {
        let mut compiler = tree.tool(wrapper);
        compiler.args([
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            "-x",
            language,
        ]);
        compiler.arg(format!("-std={standard}")).arg(&source).read()?;
    }
    Ok(())
}

/// Each name that Open MPI both declares in `shmem.h` and exports.
fn covers_open_mpi(tree: &Tree) -> Result<()> {
    let (peer, name) = (Peer::OpenMpi.prefix()?, library_names(Abi::OpenMpi)[0]);
    let ours = dynamic_symbols(&link::folder(Abi::OpenMpi, &tree.prefix).join(name))?;
    let theirs = dynamic_symbols(&peer.join("lib").join(name))?;
    let headers =
        ["shmem.h", "shmem-compat.h", "pshmem.h"].map(|it| read(peer.join("include").join(it)));
    let text = headers.into_iter().collect::<Result<String>>()?;
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let public: Vec<_> =
        words.filter(|word| theirs.get(*word).is_some_and(Option::is_some)).collect();
    ensure!(public.len() > 3000, "Open MPI declares only {} functions", public.len());
    let missing: Vec<_> = public.into_iter().filter(|word| !ours.contains_key(*word)).collect();
    ensure!(missing.is_empty(), "not exported: {missing:?}");
    Ok(())
}
