//! Fault tolerance, where a test needs its own command line.

use std::{fs, process::Command, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    accept::fixture,
    support::{
        process::{Outcome, Run},
        report::Report,
        tree::Tree,
        variants::{Named, Transport},
    },
};

/// Like ssh, it leaves the daemon running if it is killed.
const REMOTE_SHELL: &str = "shift; exec 3<&0; setsid sh -c \"$*\" <&3 & wait";

pub fn run(tree: &Tree, report: &Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let program = tree.compile(&fixture("drills/returning_host.c"), folder.path())?;
    let job = |flags: &str| {
        let mut command = tree.tool("mpiexec");
        command.args(flags.split(' '));
        command
    };
    let finish = |command: &mut Command| -> Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("agent"), REMOTE_SHELL)?;
        command.arg(&program).current_dir(&scratch).start()?.finish(Duration::from_secs(60))
    };
    for transport in [Transport::Tcp, Transport::Libfabric] {
        let name = format!("recovery/returning_host [{}]", transport.name());
        if !transport.is_available(&Default::default()) {
            report.skip(&name, "libfabric is missing");
            continue;
        }
        report.check(&name, || {
            let mut command = job("--with-ft ulfm -iface lo --node-timeout 3 -H localhost:2,b");
            transport.select(&mut command).args(["-launcher-exec", "sh agent"]);
            let outcome = finish(&mut command)?.success()?.printed("finished")?;
            let mut reports = outcome.stderr.lines().filter(|it| it.starts_with("mpiexec: "));
            let is_said_once = reports.next().is_some_and(|it| it.contains("lost host b"));
            ensure!(is_said_once && reports.next().is_none(), "{outcome}");
            Ok(())
        });
    }
    report.check("recovery/launcher_reports_no_deaths", || {
        finish(&mut job("-n 2 env MUSTER_FT=on"))?.failure(&["cannot report deaths"]).map(drop)
    });
    report.check("recovery/death_before_init", || {
        let script = "test $PMI_RANK = 1 && kill -9 $$; exec \"$0\"";
        let outcome = finish(job("--with-ft ulfm -n 3 sh -c").arg(script))?;
        outcome.failure(&["rank 1 on", "SIGKILL"]).map(drop)
    });
    Ok(())
}
