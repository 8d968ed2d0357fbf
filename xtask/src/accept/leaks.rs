//! Objects give back what they took, and Valgrind has nothing to report.

use std::process::Command;

use anyhow::Result;

use super::{Trial, fixture};
use crate::support::{
    packages,
    process::Run,
    variants::{Named, Transport},
};

const CYCLES: [(&str, u32); 5] = [
    ("requests", 1_000_000),
    ("datatypes", 1_000_000),
    ("communicators", 10_000),
    ("windows", 10_000),
    ("files", 10_000),
];
const VALGRIND: [&str; 5] = [
    "-q",
    "--error-exitcode=9",
    "--leak-check=full",
    "--errors-for-leak-kinds=definite",
    "--show-leak-kinds=definite",
];

pub fn run(trial: &Trial) -> Result<()> {
    packages::apt(&["valgrind"])?;
    let Trial { tree, report, folder, .. } = trial;
    let cycles = tree.compile(&fixture("leaks/cycles.c"), folder.path())?;
    let hello = tree.compile(&fixture("bench/hello.c"), folder.path())?;
    for transport in [Transport::SharedMemory, Transport::Tcp] {
        let finish =
            |job: &mut Command| transport.select(job).current_dir(folder).within(600)?.success();
        for (kind, count) in CYCLES {
            report.check(&format!("{count} {kind} over {}", transport.name()), || {
                finish(tree.mpiexec(2, &cycles).args([kind, &count.to_string()]))
            });
        }
        report.check(&format!("valgrind over {}", transport.name()), || {
            finish(tree.mpiexec(2, "valgrind").args(VALGRIND).arg(&hello))
        });
    }
    report.check("valgrind alone", || {
        Command::new("valgrind").args(VALGRIND).arg(&hello).within(120)?.success()
    });
    Ok(())
}
