//! Guards the instructions that the main paths take. Unlike a time, that does not depend on the load.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::{
    accept::fixture,
    support::{process::Run, read, report::Report, tree::Tree},
};

/// The most for each call, on 8 bytes, with the program's own few. Each leaves a tenth for another compiler.
const BUDGETS: [(&str, u64); 8] = [
    ("send", 365),
    ("isend_and_wait", 480),
    ("irecv", 275),
    ("idle_testany", 355),
    ("wait", 600),
    ("recv", 555),
    ("barrier", 690),
    ("allreduce", 1205),
];

/// For a release build on x86-64.
pub fn run(tree: &Tree, report: &Report) {
    report.check("instructions", || {
        let (plain, tolerant) = (count(tree, "off")?, count(tree, "on")?);
        for (name, budget) in BUDGETS {
            let find = |counts: &BTreeMap<String, u64>| counts.get(name).copied().context(name);
            let (plain, tolerant) = (find(&plain)?, find(&tolerant)?);
            println!("      {name}: {plain}, and {tolerant} with fault tolerance");
            ensure!((1..=budget).contains(&plain), "{name} takes {plain}, and may take {budget}");
            ensure!(tolerant * 100 <= plain * 105, "fault tolerance adds over 5% to {name}");
        }
        Ok(())
    });
}

/// The median for each name.
fn count(tree: &Tree, fault_tolerance: &str) -> Result<BTreeMap<String, u64>> {
    let folder = tempfile::tempdir()?;
    let program = tree.compile(&fixture("tools/instructions.c"), folder.path())?;
    let mut job = tree.mpiexec(1, "valgrind");
    job.args(["-q", "--tool=callgrind", "--collect-atstart=no", "--combine-dumps=yes"]);
    job.arg("--callgrind-out-file=counts").arg(&program).args([":", "-n", "1"]).arg(&program);
    job.envs([("MUSTER_FT", fault_tolerance), ("MUSTER_OVERSUBSCRIBED", "no")]);
    job.current_dir(&folder).within(120)?.success()?;
    let mut counts = BTreeMap::<String, Vec<u64>>::new();
    for dump in read(folder.path().join("counts"))?.split("Trigger: Client Request: ").skip(1) {
        let total = dump.lines().find_map(|line| line.strip_prefix("totals: "));
        let (name, total) = dump.lines().next().zip(total).context("a dump has no total")?;
        counts.entry(name.to_owned()).or_default().push(total.parse()?);
    }
    let median = |mut all: Vec<u64>| {
        all.sort_unstable();
        all[all.len() / 2]
    };
    Ok(counts.into_iter().map(|(name, all)| (name, median(all))).collect())
}
