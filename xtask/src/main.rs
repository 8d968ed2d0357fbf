//! Builds, tests and installs Muster.

mod accept;
mod bench;
mod codegen;
mod demo;
mod fuzz;
mod install;
mod link;
mod random;
mod soak;
mod support;
mod test;

use std::process::ExitCode;

use anyhow::{Result, bail};
use lexopt::{Parser, prelude::*};

/// A subcommand of `cargo xtask`.
struct Task {
    /// The name, then the arguments.
    usage: &'static str,
    about: &'static str,
    run: fn(&mut Parser) -> Result<()>,
}

#[rustfmt::skip]
const TASKS: &[Task] = &[
    Task { usage: "demo", about: "Build an example and run it on four ranks", run: demo::main },
    Task { usage: "test [--target TRIPLE]", about: "Run the project's own tests; takes --asan, --portable", run: test::everything },
    Task { usage: "precompile [--target TRIPLE]", about: "Compile the Rust code for a later `test`; takes --asan, --release", run: test::precompile },
    Task { usage: "check [FILTER...]", about: "Run some C tests; takes --abi, --transport, --mode, --ranks, --large, --verbose", run: test::some },
    Task { usage: "codegen [--check]", about: "Generate the glue from the API tables", run: codegen::main },
    Task { usage: "coverage", about: "List the MPI functions that are not written or not tested", run: codegen::coverage::main },
    Task { usage: "options", about: "Try mpiexec with each option in the peers' --help", run: test::launcher_options::main },
    Task { usage: "headers", about: "Compare the API tables with the peers' headers", run: test::headers::main },
    Task { usage: "random [--programs N] [--seed N]", about: "Run random programs against a serial model; takes --run, --only, --ranks", run: random::main },
    Task { usage: "soak [--jobs N] [--seed N]", about: "Run jobs of random traffic, half of them with a fault, then fault-tolerant jobs and random programs; takes --deaths and --programs", run: soak::main },
    Task { usage: "bench [GROUP...]", about: "Time Muster beside its peers; takes --rounds, --plots", run: bench::main },
    Task { usage: "start-up-order", about: "List the functions that every rank runs, which the linker keeps together", run: link::start_up::main },
    Task { usage: "dist", about: "Build a tarball and a Python wheel", run: install::dist::main },
    Task { usage: "peers", about: "Install Open MPI, MPICH and Intel MPI in the cache", run: support::peers::install },
    Task { usage: "fuzz [--seconds N] [TARGET...]", about: "Fuzz the decoders, for ten minutes each", run: fuzz::main },
    Task { usage: "install --prefix DIR", about: "Install Muster as a tree that can be moved", run: install::install },
    Task { usage: "stage", about: "Install a development build under target/, and print its path", run: install::stage },

    Task { usage: "accept [SUITE [FILTER...]]", about: "Run other people's programs; --list names the suites", run: accept::main },
];

fn help() {
    println!("Usage: cargo xtask TASK\n");
    for task in TASKS {
        println!("  {:<34}{}", task.usage, task.about);
    }
}

fn dispatch() -> Result<()> {
    let mut arguments = Parser::from_env();
    let name = match arguments.next()? {
        Some(Value(name)) => name.string()?,
        None | Some(Short('h') | Long("help")) => {
            help();
            return Ok(());
        }
        Some(other) => bail!(other.unexpected()),
    };
    match TASKS.iter().find(|task| task.usage.split(' ').next() == Some(&name)) {
        Some(task) => (task.run)(&mut arguments),
        None => bail!("there is no task `{name}`; `cargo xtask --help` lists them"),
    }
}

fn main() -> ExitCode {
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
