//! The project's own tests.

mod arrows;
mod c_runner;
mod c_test;
pub mod headers;
mod redirection;
mod symbols;

use std::env::consts::ARCH;

use anyhow::Result;
use lexopt::{Parser, prelude::*};

use self::c_runner::Plan;
use crate::{
    codegen, install,
    support::{
        build::{Build, cargo, target_folder},
        process::Run,
        report::Report,
        variants::{Abi, Named, Transport},
    },
};

/// An ABI only converts arguments and a transport only moves bytes, so their product would add nothing.
const VARIANTS: [(Abi, Transport); 5] = [
    (Abi::Standard, Transport::SharedMemory),
    (Abi::Standard, Transport::Tcp),
    (Abi::Standard, Transport::Libfabric),
    (Abi::Mpich, Transport::SharedMemory),
    (Abi::OpenMpi, Transport::SharedMemory),
];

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
        Some(target) if !can_execute(target) => {
            report.check("the workspace compiles", || build.cargo("check")?.args(PRODUCT).run());
        }
        Some(_) => {
            report.check("Rust tests", || {
                build.cargo("test")?.args(PRODUCT).arg("--no-fail-fast").run()
            });
            installed_tree(build, &report)?;
        }
        None => {
            report.check("dependency arrows", arrows::check);
            report.check("generated files", || codegen::run(true));
            report.check("coverage", codegen::coverage::report);
            compare_headers(&report);
            report.check("Rust tests", || {
                build.cargo("test")?.args(["--workspace", "--no-fail-fast"]).run()
            });
            report.check("loom", loom);
            installed_tree(build, &report)?;
        }
    }
    report.finish()
}

const PRODUCT: [&str; 3] = ["--workspace", "--exclude", "xtask"];

fn can_execute(target: &str) -> bool {
    target.starts_with(ARCH) || (ARCH == "x86_64" && target.starts_with("i686"))
}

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

fn installed_tree(build: Build, report: &Report) -> Result<()> {
    let tree = install::staged(&build)?;
    for &abi in Abi::ALL {
        report.check(&format!("symbols [{}]", abi.name()), || symbols::check(&tree, abi));
        report.check(&format!("redirection [{}]", abi.name()), || {
            redirection::check(&build, &tree, abi)
        });
    }
    c_runner::run(&Plan { build, variants: VARIANTS.to_vec(), ..Plan::default() }, &tree, report)
}

/// `cargo xtask check`
pub fn some(arguments: &mut Parser) -> Result<()> {
    let mut plan = Plan::default();
    let (mut abis, mut transports) = (vec![Abi::Standard], vec![Transport::SharedMemory]);
    let mut filters = Vec::new();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("abi") => abis = Abi::several(&arguments.value()?.string()?)?,
            Long("transport") => transports = Transport::several(&arguments.value()?.string()?)?,
            Long("ranks") => plan.ranks = Some(arguments.value()?.parse()?),
            Long("large") => (plan.large, plan.build.release) = (true, true),
            Long("verbose") => plan.verbose = true,
            Long(name) => plan.build.option(name.to_owned(), arguments)?,
            Value(filter) => filters.push(filter.string()?),
            Short(_) => return Err(argument.unexpected().into()),
        }
    }
    plan.variants = abis
        .iter()
        .flat_map(|&abi| transports.iter().map(move |&transport| (abi, transport)))
        .collect();
    let report = Report::new(filters);
    c_runner::run(&plan, &install::staged(&plan.build)?, &report)?;
    report.finish()
}
