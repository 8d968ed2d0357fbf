//! `cargo xtask fuzz`: runs the targets in `fuzz/` side by side, with cargo-fuzz.

use std::{path::PathBuf, process::Command, thread};

use anyhow::{Context, Result, ensure};
use lexopt::{Parser, prelude::*};

use crate::support::{build::cargo, cache, files_under, process::Run, report::Report, root};

const CARGO_FUZZ: &str = "0.13.2";
/// Time for a target to load its corpus and to finish its last input.
const SLACK_SECONDS: u64 = 120;

pub fn main(arguments: &mut Parser) -> Result<()> {
    let (mut seconds, mut chosen) = (600_u64, Vec::new());
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("seconds") => seconds = arguments.value()?.parse()?,
            Value(name) => chosen.push(name.string()?),
            _ => return Err(argument.unexpected().into()),
        }
    }
    ensure!(seconds > 0, "--seconds must be at least 1");
    let targets = targets();
    for name in &chosen {
        ensure!(targets.contains(name), "there is no target `{name}`, only {}", targets.join(", "));
    }
    let chosen = if chosen.is_empty() { targets } else { chosen };

    let tool = install()?;
    let cargo_fuzz = |subcommand: &str, target: &str| {
        let mut command = Command::new(&tool);
        // The address sanitizer is an unstable option; this lets a stable compiler take it.
        command.current_dir(root()).env("RUSTC_BOOTSTRAP", "1");
        command.args([subcommand, "--release", "--debug-assertions", "--codegen-units=16", target]);
        command
    };
    chosen.iter().try_for_each(|target| cargo_fuzz("build", target).run())?;
    let fuzz = |target: &str| {
        let limits = [&format!("-max_total_time={seconds}"), "-timeout=30", "-malloc_limit_mb=512"];
        let mut run = cargo_fuzz("run", target);
        let outcome = run.arg("--").args(limits).within(seconds + SLACK_SECONDS)?.success()?;
        let total = outcome.stderr.lines().rfind(|line| line.starts_with("Done "));
        println!("{target}: {}", total.with_context(|| format!("no count of runs: {outcome}"))?);
        Ok(())
    };
    let report = Report::default();
    thread::scope(|scope| {
        for target in &chosen {
            scope.spawn(|| report.check(target, || fuzz(target)));
        }
    });
    report.finish()
}

fn targets() -> Vec<String> {
    let sources = files_under(&root().join("fuzz/fuzz_targets"), "rs");
    sources.iter().filter_map(|source| Some(source.file_stem()?.to_str()?.into())).collect()
}

fn install() -> Result<PathBuf> {
    let prefix = cache::entry(&format!("cargo-fuzz-{CARGO_FUZZ}"), |prefix| {
        let install = ["install", "cargo-fuzz", "--debug", "--locked", "--version", CARGO_FUZZ];
        cargo().args(install).arg("--root").arg(prefix).run()
    })?;
    Ok(prefix.join("bin/cargo-fuzz"))
}
