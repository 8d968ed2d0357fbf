//! The project's own tests.

mod arrows;
pub mod c_runner;
pub mod c_test;
mod chosen_abi;
mod fabric;
pub mod headers;
mod instructions;
pub mod launcher_options;
mod layers;
pub mod mode;
pub mod omissions;
mod other_systems;
mod recovery;
mod redirection;
mod rust;
mod shmem;
mod symbols;
mod system_code;
mod tools;

use anyhow::Result;
use itertools::iproduct;
use lexopt::{Parser, prelude::*};

use self::{
    c_runner::{Plan, Variant},
    mode::Mode,
};
use crate::{
    codegen, install,
    support::{
        build::{Build, cargo, target_folder},
        process::Run,
        report::Report,
        tree::Tree,
        variants::{Abi, Named, Transport},
    },
};

pub const PLAIN: Variant =
    Variant { abi: Abi::Standard, transport: Transport::SharedMemory, mode: Mode::Plain };

/// An ABI only converts arguments and a transport only moves bytes, so their product would add nothing.
const VARIANTS: &[Variant] = &[
    PLAIN,
    Variant { transport: Transport::Tcp, ..PLAIN },
    Variant { transport: Transport::Libfabric, ..PLAIN },
    Variant { abi: Abi::Mpich, ..PLAIN },
    Variant { abi: Abi::OpenMpi, ..PLAIN },
    Variant { mode: Mode::Nodes, ..PLAIN },
    Variant { mode: Mode::NoCredit, ..PLAIN },
    Variant { mode: Mode::OwnCores, ..PLAIN },
    Variant { mode: Mode::ManyRanks, ..PLAIN },
    Variant { mode: Mode::NoSingleCopy, ..PLAIN },
    Variant { transport: Transport::Libfabric, mode: Mode::Strict, ..PLAIN },
    Variant { transport: Transport::Libfabric, mode: Mode::LittlePinned, ..PLAIN },
];

/// For other targets and the sanitizer. Jobs on several nodes use both shared memory and TCP.
const CROSS_VARIANTS: &[Variant] = &[PLAIN, Variant { mode: Mode::Nodes, ..PLAIN }];

/// `cargo xtask test`
pub fn everything(arguments: &mut Parser) -> Result<()> {
    let build = Build::from_arguments(arguments)?;
    let report = Report::default();
    match build.target.as_deref() {
        Some(target) if target.contains("-none-") => {
            report.check("shm-core builds", || {
                build.cargo("build")?.args(["-p", "muster-shm-core"]).run()
            });
        }
        Some(_) if build.other_system().is_some() => other_systems::link(&build, &report)?,
        None if build.is_portable() => other_systems::run(&build, &report)?,
        Some(_) if !build.is_executable() => {
            report.check("the workspace compiles", || {
                build.cargo("check")?.args(&PRODUCT[..3]).run()
            });
        }
        _ if build.label().is_some() => {
            rust::run(&build, &PRODUCT, &report);
            installed_tree(build, CROSS_VARIANTS, &report)?;
        }
        _ => {
            report.check("dependency arrows", arrows::check);
            report.check("the engine's layers", layers::check);
            report.check("system code is in `os` modules", system_code::check);
            report.check("generated files", || codegen::run(true));
            report.check("coverage", codegen::coverage::report);
            compare_headers(&report);
            rust::run(&build, &["--workspace"], &report);
            launcher_options::run(&build, &report);
            report.check("loom", loom);
            report.check("random programs", || crate::random::quick(&install::staged(&build)?));
            report.check("random deaths", || {
                crate::soak::deaths::run(&install::staged(&build)?, 0, 40)
            });
            installed_tree(build, VARIANTS, &report)?;
        }
    }
    report.finish()
}

/// `cargo xtask precompile`
pub fn precompile(arguments: &mut Parser) -> Result<()> {
    let build = Build::from_arguments(arguments)?;
    if build.label().is_some() {
        rust::command(&build, &PRODUCT)?.arg("--no-run").run()?;
    }
    install::compile(&build)
}

/// For builds other than the host's, which alone has the examples and those in the docs.
const PRODUCT: [&str; 4] = ["--workspace", "--exclude", "xtask", "--tests"];

fn compare_headers(report: &Report) {
    for &abi in Abi::ALL {
        let name = format!("tables [{}]", abi.name());
        match headers::peer(abi).installed() {
            Some(_) => report.check(&name, || headers::check(abi)),
            None => {
                report.skip(&name, "the headers are missing; `cargo xtask peers` installs them")
            }
        }
    }
}

fn loom() -> Result<()> {
    let mut command = cargo();
    command
        .args(["test", "--release", "-p", "muster-shm-core", "--test", "loom"])
        .env("RUSTFLAGS", "--cfg loom");
    command.arg("--target-dir").arg(target_folder().join("loom")).run()
}

fn installed_tree(build: Build, variants: &[Variant], report: &Report) -> Result<()> {
    let tree = install::staged(&build)?;
    for &abi in Abi::ALL {
        report.check(&format!("symbols [{}]", abi.name()), || symbols::check(&build, &tree, abi));
        report.check(&format!("redirection [{}]", abi.name()), || {
            redirection::check(&build, &tree, abi)
        });
    }
    host_checks(&build, &tree, report)?;
    c_runner::run(&Plan { build, variants: variants.to_vec(), ..Plan::default() }, &tree, report)
}

/// Those that use the host's own compilers and tools, and so need its plain build.
fn host_checks(build: &Build, tree: &Tree, report: &Report) -> Result<()> {
    if build.label().is_none() {
        chosen_abi::run(tree, report);
        fabric::check_choices(tree, report)?;
        recovery::run(tree, report)?;
        tools::run(tree, report);
        shmem::run(tree, report);
        if build.release && cfg!(target_arch = "x86_64") {
            instructions::run(tree, report);
        }
    }
    Ok(())
}

/// `cargo xtask check`
pub fn some(arguments: &mut Parser) -> Result<()> {
    let mut plan = Plan::default();
    let (mut abis, mut transports) = (vec![Abi::Standard], vec![Transport::SharedMemory]);
    let (mut modes, mut filters) = (vec![Mode::Plain], Vec::new());
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("abi") => abis = Abi::several(&arguments.value()?.string()?)?,
            Long("transport") => transports = Transport::several(&arguments.value()?.string()?)?,
            Long("mode") => modes = Mode::several(&arguments.value()?.string()?)?,
            Long("ranks") => plan.ranks = Some(arguments.value()?.parse()?),
            Long("large") => (plan.large, plan.build.release) = (true, true),
            Long("verbose") => plan.verbose = true,
            Long(name) => plan.build.option(name.to_owned(), arguments)?,
            Value(filter) => filters.push(filter.string()?),
            Short(_) => return Err(argument.unexpected().into()),
        }
    }
    plan.variants = iproduct!(abis, transports, modes)
        .map(|(abi, transport, mode)| Variant { abi, transport, mode })
        .collect();
    let report = Report::new(filters);
    let tree = install::staged(&plan.build)?;
    host_checks(&plan.build, &tree, &report)?;
    c_runner::run(&plan, &tree, &report)?;
    report.finish()
}
