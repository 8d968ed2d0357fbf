//! Which host, and which CPUs, each rank gets. The rules for large hosts have unit tests.

use std::fs;

use muster_rte::client::Program;

use crate::support::*;

const CPUS: &str = "echo $PMI_RANK=$(grep Cpus_allowed_list /proc/self/status | cut -f2)";

fn with_file(text: &str, flags: &str, script: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), text).unwrap();
    shell(flags, script).current_dir(&folder).finish()
}

/// The lines of the map, without their standing words.
fn map(text: &str, flags: &str) -> String {
    let out = with_file(text, &format!("--do-not-launch {flags}"), "echo started").success();
    out.replace("mpiexec: host ", "").replace(" runs ranks ", ":").trim_end().replace('\n', " ")
}

#[test]
fn ranks_are_mapped_to_hosts_and_ranked() {
    for (flags, expected) in [
        ("-H a:3,b:1 --rank-by node", "a:0,2-3 b:1"),
        ("-H a:3,b:3 -n 4 --map-by node --rank-by slot", "a:0-1 b:2-3"),
        ("-H a,b --map-by ppr:2:node --rank-by node", "a:0,2 b:1,3"),
        ("-H a,b --cpu-set 0 --map-by ppr:2:socket", "a:0-1 b:2-3"),
        ("-H a,b -N 3 --map-by ppr:1:socket", "a:0-2 b:3-5"),
        ("-H a:2,b:2 --cpu-set 0 --map-by numa:span", "a:0,2 b:1,3"),
        ("-H localhost:2,a --nolocal -n 2", "a:0-1"),
        ("-hosts a,b -rankmap 1,0,0 -n 4", "b:0,3 a:1-2"),
        ("-hosts a:1,b:2 -order-nodes descending", "b:0-1 a:2"),
        ("-hosts a,b --add-host c,d --max-vm-size 3", "a:0 b:1 c:2"),
        ("-H a:2 --display-allocation", "a has slots=2 a:0-1"),
    ] {
        assert_eq!(map("", flags), expected, "{flags}");
    }
    assert_eq!(map("b\na\nb\n", "--map-by seq --hostfile file"), "b:0,2 a:1");
    assert_eq!(map("rank 1=+n1\nrank 0=c\n", "-H a,b -rf file"), "c:0 b:1");
}

#[test]
fn a_job_that_does_not_fit_is_refused() {
    for (flags, status, word) in [
        ("-H a:2 -n 3 --nooversubscribe", 2, "only 2 of 3"),
        ("--cpu-set 0 --map-by ppr:1:socket -n 2", 2, "only 1 of 2"),
        ("--nolocal", 2, "no other"),
        ("-hosts a -rankmap 0,1", 2, "host 1"),
        ("-rf file -n 2", 2, "no line for rank 1"),
        ("-rf file", 1, "for rank 0, number 9999"),
        ("-n 1 -bind-to user:9999", 1, "CPU 9999"),
        ("-n 1 -membind bind:999", 1, "NUMA domain 999"),
    ] {
        with_file("rank 0=localhost slot=9999", flags, "echo started").fails_naming(status, word);
    }
}

#[test]
fn ranks_run_on_the_cpus_that_are_named() {
    let &[one, other, ..] = &muster_rte::cpus::allowed()[..] else {
        return println!("skipped: this needs two CPUs");
    };
    let cpus = |flags: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("Ranks"), "rank 0=localhost slot=1\nrank 1=a slot=0\n")
            .unwrap();
        let mut command = std::process::Command::new("taskset");
        command.args([
            "-c",
            &format!("{one},{other}"),
            MPIEXEC,
            "-launcher",
            "fork",
            "--use-hwthread-cpus",
        ]);
        command.args(flags.split(' ')).args(["sh", "-c", CPUS]).stdin(std::process::Stdio::null());
        command.current_dir(&folder).env_remove("SLURM_JOB_ID").finish().lines()
    };
    let (forward, backward) = (format!("0={one}|1={other}"), format!("0={other}|1={one}"));
    for flags in ["-n 2 -bind-to rr", "--map-by ppr:1:hwthread", "-n 2 -x OMP_PROC_BIND=true"] {
        assert_eq!(cpus(flags), forward, "{flags}");
    }
    let by_user = format!("-n 2 -bind-to user:{other},{one}");
    for flags in [
        "--rankfile Ranks",
        "--map-by rankfile:FILE=Ranks",
        "-n 2 --map-by pe-list=1,0:ordered",
        &by_user,
    ] {
        assert_eq!(cpus(flags), backward, "{flags}");
    }
    assert_eq!(cpus("--cpu-set 1"), format!("0={other}"));
}

#[test]
fn a_spawn_places_its_job() {
    let mut command = ranks("-launcher fork -H a:4,b:4 -n 1", |_| {
        let client = join();
        if client.job().parent_port.is_some() {
            assert!(std::env::var_os("pmix.mapby").is_none());
            println!("child {}{}", client.job().rank, std::env::var("PMIX_HOSTNAME").unwrap());
        } else {
            let spawn = |map_by| {
                let mut words = this_test().into_iter().map(Into::into);
                let mut program =
                    Program { command: words.next().unwrap(), count: 2, ..Program::default() };
                program.arguments = words.collect();
                program.place(Some(map_by), None, None);
                client.spawn(&[program], "port")
            };
            spawn("dist").unwrap_err();
            spawn("node").unwrap();
        }
        client.finalize().unwrap();
    });
    let out = command.finish().success();
    assert!(out.contains("child 0a") && out.contains("child 1b"), "{out}");
}
