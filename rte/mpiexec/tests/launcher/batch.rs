//! Hosts that a batch system or a variable names. The allocations are made up.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// A folder of host files, in which ssh, qrsh and blaunch note their call and then run it here.
fn site() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let agent = "#!/bin/sh\necho ${0##*/} \"$@\" >>calls\n\
                 while [ $1 != a ] && [ $1 != b ]; do shift; done; shift; exec sh -c \"$*\"";
    // Written by a child: a descriptor of ours could be inherited by another test's fork.
    let install = "mkdir -p bin/lx; for name in ssh srun bin/lx/qrsh blaunch; do echo \"$0\" >$name; chmod +x $name; done";
    Command::new("sh").args(["-c", install, agent]).current_dir(&folder).finish().success();
    for (name, text) in [
        ("lines", "a\na\nb\n"),
        ("slots", "a slots=2\nb slots=1\n"),
        ("bare", "a\nb\n"),
        ("queues", "a 1 all.q@a UNDEFINED\nb 1 all.q@b 0,1:0,2\na 1 long.q@a <NULL>\n"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// `variables` are separated by semicolons.
fn run(site: &TempDir, variables: &str, flags: &str) -> Outcome {
    fs::write(site.path().join("calls"), "").unwrap();
    let path = format!("{}:{}", site.path().display(), std::env::var("PATH").unwrap());
    let variables = variables.split(';').filter_map(|variable| variable.split_once('='));
    let mut command = shell(flags, "echo $PMI_RANK$PMIX_HOSTNAME");
    command.current_dir(site).env("PATH", path).envs(variables).finish()
}

fn calls(site: &TempDir) -> String {
    fs::read_to_string(site.path().join("calls")).unwrap()
}

#[test]
fn each_system_s_hosts_are_used_without_a_flag() {
    let site = site();
    for (variables, agent) in [
        ("PBS_NODEFILE=lines", "ssh -x"),
        ("PE_HOSTFILE=queues", "ssh -x"),
        ("PE_HOSTFILE=queues;SGE_ROOT=.;ARC=lx", "qrsh -inherit -V"),
        ("LSB_MCPU_HOSTS=a 2 b 1 ;LSF_BINDIR=.;OMPI_MCA_plm_rsh_args=-q", "blaunch a"),
        ("LSB_DJOB_HOSTFILE=lines", "ssh -x"),
        ("LSB_HOSTS=a a b", "ssh -x"),
        ("LOADL_HOSTFILE=lines", "ssh -x"),
        ("COBALT_NODEFILE=lines", "ssh -x"),
        (
            "OMPI_MCA_orte_default_hostfile=slots;OMPI_MCA_plm_rsh_args=-o Tries=9",
            "ssh -o Tries=9 -x",
        ),
        ("PRTE_MCA_prte_default_hostfile=slots;PRTE_MCA_plm_ssh_agent=blaunch", "blaunch a"),
        ("OMPI_MCA_orte_default_dash_host=a:2,b", "ssh -x"),
        ("I_MPI_HYDRA_HOST_FILE=lines;HYDRA_LAUNCHER_EXTRA_ARGS=-4", "ssh -4 -x"),
    ] {
        assert_eq!(run(&site, variables, "").lines(), "0a|1a|2b", "{variables}");
        assert!(calls(&site).contains(agent), "{variables}: {}", calls(&site));
    }
}

#[test]
fn flags_come_before_variables() {
    let site = site();
    let variables = "OMPI_MCA_orte_default_hostfile=slots;OMPI_MCA_rmaps_base_mapping_policy=node";
    assert_eq!(run(&site, variables, "--oversubscribe").lines(), "0a|1b|2a");
    assert_eq!(run(&site, variables, "--map-by slot").lines(), "0a|1a|2b");
    assert_eq!(run(&site, variables, "-H b").lines(), "0b");
    assert_eq!(run(&site, "OMPI_MCA_orte_set_default_slots=2", "-f bare -n 3").lines(), "0a|1a|2b");
    assert_eq!(run(&site, "", "-machinefile lines -n 3").lines(), "0a|1a|2b");
    assert_eq!(run(&site, "PBS_NODEFILE=missing", "-H b").lines(), "0b");
    assert_eq!(run(&site, "PBS_NODEFILE=lines", "-rmk user -localhost me -n 1").lines(), "0me");
}

#[test]
fn each_starter_gets_only_its_own_arguments() {
    let site = site();
    let variables = "SLURM_JOB_ID=1;SLURM_JOB_NODELIST=a;HYDRA_BOOTSTRAP=slurm;\
                     HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher;OMPI_MCA_plm_slurm_args=--qos=low;\
                     OMPI_MCA_plm_rsh_args=-4;OMPI_MCA_plm_rsh_agent=ssh -q";
    for (flags, start) in [("", "srun --qos=low --"), ("-launcher ssh", "ssh -q -4 -x")] {
        assert_eq!(run(&site, variables, flags).lines(), "0a");
        assert!(calls(&site).starts_with(start), "{}", calls(&site));
    }
}

#[test]
fn this_host_is_known_under_its_full_name() {
    let (site, name) = (site(), rustix::system::uname().nodename().to_string_lossy().into_owned());
    let variables = format!("LSB_HOSTS={name}.cluster.example");
    assert_eq!(run(&site, &variables, "").lines(), format!("0{name}"));
    assert_eq!(calls(&site), "");
}

#[test]
fn a_job_starts_inside_slurm_s_interactive_shell() {
    let (site, name) = (site(), rustix::system::uname().nodename().to_string_lossy().into_owned());
    let variables = format!(
        "SLURM_JOB_ID=7;SLURM_STEP_ID=0;SLURM_STEP_NUM_TASKS=8;SLURM_PROCID=0;SLURM_PTY_PORT=1;\
         SLURM_JOB_NODELIST={name};SLURM_TASKS_PER_NODE=8"
    );
    assert_eq!(run(&site, &variables, "-n 2").lines(), format!("0{name}|1{name}"));
    assert_eq!(calls(&site), "");
}

#[test]
fn what_cannot_be_honoured_is_an_error() {
    let site = site();
    for (variables, word) in [
        ("PBS_NODEFILE=missing", "PBS's allocation: cannot read missing"),
        ("LSB_MCPU_HOSTS=a 2 b", "LSF's allocation"),
        ("PRTE_MCA_prte_default_hostfile=missing", "missing"),
        ("PRTE_MCA_rmaps_default_mapping_policy=dist", "PRTE_MCA_rmaps_default_mapping_policy"),
        ("HYDRA_BINDING=gpu", "HYDRA_BINDING"),
        ("HYDRA_LAUNCHER=manual", "HYDRA_LAUNCHER"),
    ] {
        run(&site, variables, "").fails_naming(2, word);
    }
}
