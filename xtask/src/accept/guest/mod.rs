//! What needs another kernel's devices and mounts: files on NFS, full disks, and NUMA nodes.

pub mod machine;

use std::process::Command;

use anyhow::Result;

use self::machine::Guest;
use super::{Trial, fixture};
use crate::support::c_tests;

const SECONDS: u64 = 900;

pub fn run(trial: &Trial) -> Result<()> {
    let Trial { tree, report, folder, .. } = trial;
    let consistency = tree.compile(&c_tests().join("file/consistency.c"), folder.path())?;
    let full_disk = tree.compile(&fixture("guest/full_disk.c"), folder.path())?;
    let numa = tree.compile(&fixture("guest/numa.c"), folder.path())?;
    let job = |ranks, program, arguments: &[&str]| {
        let mut job = tree.mpiexec(ranks, program);
        job.args(arguments).current_dir(folder);
        job
    };
    let mut devices = Command::new("ls");
    devices.args(["-d", "/sys/class/infiniband/rxe0", "/sys/devices/system/node/node1"]);
    let mut checks = vec![
        ("an RDMA device and two NUMA nodes", devices),
        ("rings on their receiver's NUMA node", job(2, &numa, &[])),
        // With three ranks, two share a client.
        ("nfs 4.2", job(3, &consistency, &["default", "/mnt/nfs4/a", "/mnt/nfs4/b"])),
        ("nfs 3 without locks", job(2, &consistency, &["default", "/mnt/nfs3/a", "/mnt/nfs3/b"])),
        (
            "nfs 4.2 without O_DIRECT",
            job(2, &consistency, &["locks", "/mnt/nfs4/a", "/mnt/nfs4/b"]),
        ),
        ("a full disk", job(2, &full_disk, &["/mnt/small"])),
    ];
    // Each node has two CPUs.
    let placed = |ranks, flags: &str, file: &str, expected: &str| {
        let mut job = tree.tool("mpiexec");
        let script =
            format!("set -- {expected}; shift $PMI_RANK; grep -m1 \"$1\" /proc/self/{file}");
        job.args(["-n", ranks]).args(flags.split(' ')).args(["sh", "-c", &script]);
        job
    };
    let cpus = |ranks, flags, expected: &str| {
        let patterns = expected.split(' ').map(|cpus| format!("'^Cpus_allowed_list:.{cpus}$'"));
        placed(ranks, flags, "status", &patterns.collect::<Vec<_>>().join(" "))
    };
    checks.extend([
        ("placement by NUMA domain", cpus("4", "--map-by numa --bind-to core", "0 2 1 3")),
        ("placement for each socket", cpus("2", "--map-by ppr:1:socket:pe=2", "0-1 2-3")),
        ("placement for OpenMP", cpus("2", "-x OMP_PLACES=cores", "0-1 2-3")),
        ("placement of memory", placed("1", "-membind bind:1", "numa_maps", "bind:1.*N1=")),
    ]);
    checks.retain(|(name, _)| report.selects(name));
    let commands: Vec<_> = checks.iter().map(|(_, command)| command).collect();
    for ((name, _), outcome) in checks.iter().zip(Guest::prepare()?.run(&commands, SECONDS)?) {
        report.check(name, || outcome.success());
    }
    Ok(())
}
