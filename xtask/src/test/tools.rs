//! Checks that sanitizers, Valgrind and gdb work on a program in a job script: they find its
//! mistakes, and none of Muster's making.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::support::{
    c_tests, in_parallel, process::Run, report::Report, root, tree::Tree, variants::Abi,
};

/// A tool's name, the compiler's flag for it, what precedes the program, and then a mistake of
/// `traffic.c`'s with the words that it draws.
const CHECKERS: [[&str; 5]; 3] = [
    // GCC's sanitizers predate the widest randomization of addresses.
    ["ThreadSanitizer", "-fsanitize=thread", "setarch -R", "race", "global 'unguarded'"],
    ["AddressSanitizer", "-fsanitize=address", "setarch -R", "overrun", "heap-buffer-overflow"],
    ["Valgrind", "-O0", "valgrind -q --leak-check=full", "overrun", "Invalid read of size 4"],
];

pub fn run(tree: &Tree, report: &Report) {
    let check = |name: &str, command: &str, check: &dyn Fn() -> Result<()>| {
        let name = format!("tools: {name}");
        match Command::new(command).arg("--version").read() {
            Ok(_) => report.check(&name, check),
            Err(_) => report.skip(&name, &format!("{command} is not installed")),
        }
    };
    in_parallel(&CHECKERS, |&[name, flag, command, mistake, words]| {
        check(name, command.split(' ').next().unwrap_or(command), &|| {
            let folder = tempfile::tempdir()?;
            compile(tree, folder.path(), flag)?;
            let job = |ranks, argument: &str| {
                let script = format!("{command} ./a.out {argument}; exit $?");
                tree.mpiexec(ranks, "sh").args(["-c", &script]).current_dir(&folder).within(120)
            };
            let correct = job(2, "")?.success()?;
            ensure!(correct.stderr.is_empty(), "{correct}");
            job(1, mistake)?.printed(words)?;
            if name == "ThreadSanitizer" {
                let aborted = job(2, "abort")?;
                ensure!(aborted.code() == Some(7) && !aborted.stderr.contains(name), "{aborted}");
            }
            Ok(())
        })
    });
    check("gdb", "gdb", &|| debugger(tree));
}

fn compile(tree: &Tree, folder: &Path, flag: &str) -> Result<String> {
    let mut mpicc = tree.tool("mpicc");
    mpicc.args(["-g", "-pthread", flag, "-I"]).arg(c_tests());
    mpicc.arg(root().join("xtask/suites/tools/traffic.c")).current_dir(folder).read()
}

fn debugger(tree: &Tree) -> Result<()> {
    let folder = tempfile::tempdir()?;
    compile(tree, folder.path(), "-O0")?;
    // As in a release. With debug information, frames have their names in Rust.
    let library = tree.prefix.join(Abi::Standard.library());
    let copy = folder.path().join(library.file_name().unwrap_or_default());
    Command::new("strip").arg("--strip-debug").arg(library).arg("-o").arg(copy).read()?;
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set breakpoint pending on"]);
    let steps = "break MPI_Allreduce; run; stepi 200; backtrace; continue; continue";
    gdb.args(steps.split("; ").flat_map(|step| ["-ex", step])).args(["--args", "./a.out", "crash"]);
    let outcome = gdb.env("LD_LIBRARY_PATH", ".").current_dir(&folder).within(120)?;
    let count = |words: &[&str]| {
        outcome.stdout.lines().filter(|line| words.iter().all(|word| line.contains(word))).count()
    };
    ensure!(count(&["Breakpoint 1", " in MPI_Allreduce ()"]) == 1, "not one stop: {outcome}");
    ensure!(count(&["#", " in MPI_Allreduce ()"]) == 1, "no such frame: {outcome}");
    // The signal that would end the process, and make its core dump, comes where the first one did.
    // It is not delivered, because gdb may lose track of a process whose threads die at once.
    let ends = count(&["main (", "traffic.c:"]) == 3 && count(&["signal SIGSEGV"]) == 2;
    ensure!(ends && outcome.stderr.contains("<SIGSEGV, a null pointer>"), "{outcome}");
    Ok(())
}
