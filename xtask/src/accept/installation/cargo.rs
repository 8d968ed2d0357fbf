//! The ways in through cargo. Those that use git see only what is committed.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::{compile, works_after_a_move};
use crate::support::{
    build, cache, files_under, packages,
    process::Run,
    root,
    tree::{Tree, run_on_muster},
    write,
};

const LEAF_CRATES: [&str; 4] = ["shm-core", "datatype", "session", "pmix-wire"];
const VERSION: &str = env!("CARGO_PKG_VERSION");
const RSMPI_VERSION: &str = "0.8.1";

/// Cargo as a user runs it in `folder`.
fn cargo(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = build::cargo();
    command.args(arguments).current_dir(folder).env_remove("CARGO_TARGET_DIR");
    command
}

/// A new project, whose programs are copies of the sources.
fn project(folder: &Path, dependencies: &str, sources: &[impl AsRef<Path>]) -> Result<()> {
    let package = "[package]\nname = \"user\"\nedition = \"2024\"\n\n[workspace]";
    write(folder.join("Cargo.toml"), format!("{package}\n\n[dependencies]\n{dependencies}\n"))?;
    for source in sources.iter().map(AsRef::as_ref) {
        write(
            folder.join("src/bin").join(source.file_name().unwrap_or_default()),
            fs::read(source)?,
        )?;
    }
    Ok(())
}

fn clone(folder: &Path) -> Result<String> {
    Command::new("git").args(["clone", "-q"]).arg(root()).arg(folder).read()?;
    Ok(format!("file://{}", folder.display()))
}

/// Packages each leaf crate, and runs its examples from a project that knows only the package.
pub fn leaf_crates(tree: &Tree, folder: &Path) -> Result<()> {
    let target = folder.join("target");
    for name in LEAF_CRATES.map(|name| format!("muster-{name}")) {
        cargo(root(), &["package", "--allow-dirty", "-p", &name])
            .env("CARGO_TARGET_DIR", &target)
            .read()?;
        let (unpacked, user) = (folder.join(&name), folder.join(format!("uses-{name}")));
        packages::unpack(
            &target.join(format!("package/{name}-{VERSION}.crate")),
            "*/*",
            &unpacked,
        )?;
        let examples = files_under(&unpacked.join("examples"), "rs");
        ensure!(
            !examples.is_empty() && unpacked.join("README.md").exists(),
            "{name} lacks an example or a README"
        );
        project(&user, &format!("{name} = {{ path = \"../{name}\" }}"), &examples)?;
        cargo(&user, &["build"]).env("CARGO_TARGET_DIR", &target).read()?;
        // The example of pmix-wire is a client, and so needs a launcher.
        for example in examples {
            let program = target.join("debug").join(example.file_stem().context("no name")?);
            tree.mpiexec(1, program).within(60)?.success()?;
        }
    }
    Ok(())
}

/// A Rust user's whole installation: the launcher, and a dependency.
pub fn install_from_git(tree: &Tree, folder: &Path) -> Result<()> {
    let url = clone(&folder.join("origin"))?;
    cargo(folder, &["install", "--root", ".", "--git", &url, "muster-mpiexec"]).read()?;
    let bare = Tree { prefix: folder.to_owned() };
    let user = folder.join("user");
    project(
        &user,
        &format!("muster-mpi = {{ git = \"{url}\" }}"),
        &[root().join("mpi-front/examples/pi.rs")],
    )?;
    cargo(&user, &["build"]).read()?;
    bare.mpiexec(4, user.join("target/debug/pi")).within(120)?.success()?.printed("3.14159")?;

    // A C program from elsewhere: its run path leads nowhere.
    let mut cc = Command::new("cc");
    cc.arg("-I").arg(tree.prefix.join("include")).arg("-L").arg(tree.prefix.join("lib"));
    compile(&mut cc, "c", &["-lmpi_abi"], folder)?;
    let outcome =
        bare.mpiexec(2, folder.join("greet-c")).within(60)?.printed("cargo xtask install")?;
    ensure!(outcome.code().is_some_and(|code| code != 0), "{outcome}");
    Ok(())
}

pub fn install_from_clone(_: &Tree, folder: &Path) -> Result<()> {
    let checkout = folder.join("checkout");
    clone(&checkout)?;
    cargo(&checkout, &["xtask", "install", "--prefix", "../installed"]).read()?;
    fs::remove_dir_all(checkout)?;
    works_after_a_move(&folder.join("installed"), folder)
}

/// Builds the examples of the `mpi` crate against Muster, and runs each on two and four ranks.
pub fn rsmpi(tree: &Tree, folder: &Path) -> Result<()> {
    packages::apt(&["libclang-dev"])?;
    let source = cache::entry(&format!("rsmpi-{RSMPI_VERSION}"), |entry| {
        project(
            folder,
            &format!("mpi = \"={RSMPI_VERSION}\""),
            &[root().join("mpi-front/examples/pi.rs")],
        )?;
        cargo(folder, &["vendor"]).read()?;
        Command::new("cp").arg("-R").arg(folder.join("vendor/mpi/.")).arg(entry).run()
    })?;
    let mpicc = tree.prefix.join("bin/mpicc");
    cargo(&source, &["build", "--examples", "--features", "derive,complex"])
        .env("MPICC", mpicc)
        .read()?;
    let examples = files_under(&source.join("examples"), "rs");
    ensure!(!examples.is_empty(), "the crate has no examples");
    let mut failures = Vec::new();
    for (example, ranks) in examples.iter().flat_map(|example| [(example, 2), (example, 4)]) {
        let program =
            source.join("target/debug/examples").join(example.file_stem().context("no name")?);
        // A rank names its library in `MPI_Init`, which the example of calling too early never reaches.
        let greetings = if program.ends_with("derive_preinit_panic") { 0 } else { ranks };
        let outcome =
            run_on_muster(tree.mpiexec(ranks, program).current_dir(folder), greetings, 60);
        failures.extend(outcome.err().map(|error| format!("{error:#}")));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    println!("      {} examples", examples.len());
    Ok(())
}
