use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

#[test]
fn ranks_learn_their_place_in_both_dialects() {
    let script = "echo $PMIX_RANK$PMI_RANK$OMPI_COMM_WORLD_RANK/$PMI_SIZE$OMPI_COMM_WORLD_SIZE \
                  $MPI_LOCALRANKID$OMPI_COMM_WORLD_LOCAL_RANK/$MPI_LOCALNRANKS$OMPI_COMM_WORLD_LOCAL_SIZE";
    let lines = shell(&format!("{TWO_NODES} -n 3"), script).finish().lines();
    assert_eq!(lines, "000/33 00/22|111/33 11/22|222/33 00/11");
}

#[test]
fn libfabric_learns_how_many_peers_to_expect() {
    let mut command = shell("-n 33", "[ $PMI_RANK != 0 ] || echo $FI_UNIVERSE_SIZE");
    assert_eq!(command.env_remove("FI_UNIVERSE_SIZE").finish().success(), "66\n");
    let mut command = shell("-n 1", "echo $FI_UNIVERSE_SIZE");
    assert_eq!(command.env("FI_UNIVERSE_SIZE", "5").finish().success(), "5\n");
}

#[test]
fn each_program_has_its_own_variables_and_folder() {
    let script = "echo $PMI_RANK $ALL $OWN $(pwd)";
    let mut command = shell("-genv ALL all -n 1 -env OWN one -wdir /usr", script);
    command.args([":", "-n", "2", "sh", "-c", script]).current_dir("/");
    assert_eq!(command.finish().lines(), "0 all one /usr|1 all /|2 all /");
}

#[test]
fn the_environment_can_be_limited_to_a_list() {
    let mut command = shell("-n 1 -genvlist KEPT", "echo $KEPT/$DROPPED");
    assert_eq!(command.env("KEPT", "k").env("DROPPED", "d").finish().success(), "k/\n");
}

#[test]
fn mistakes_get_one_line_that_names_them() {
    mpiexec("--frobnicate true").finish().fails_naming(2, "--frobnicate");
    mpiexec("-n 8 no-such-program").finish().fails_naming(127, "no-such-program");
    mpiexec(&format!("{TWO_NODES} no-such-program")).finish().fails_naming(127, "no-such-program");
    mpiexec("-n 2 /etc/passwd").finish().fails_naming(126, "/etc/passwd");
    mpiexec("-n 2 --wdir /no/such/folder true").finish().fails_naming(1, "/no/such/folder");
    mpiexec("-n 2 --stdin 2 true").finish().fails_naming(2, "--stdin");
    mpiexec("-n 2 -x MUSTER_TRANSPORT=pigeon true").finish().fails_naming(2, "MUSTER_TRANSPORT");
    mpiexec("-n 2 true").env("MUSTER_DEADLOCK", "maybe").finish().fails_naming(2, "maybe");
}

#[test]
fn a_script_in_the_current_folder_is_found() {
    let folder = tempfile::tempdir().unwrap();
    // Written by a child: a descriptor of ours could be inherited by another test's fork.
    let mut write = Command::new("sh");
    assert!(
        write
            .args(["-c", "echo 'echo no interpreter line' >job"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(folder.path().join("job"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(
        mpiexec("-n 1 job").current_dir(&folder).finish().success(),
        "no interpreter line\n"
    );
}

#[test]
fn fault_tolerance_has_the_spellings_of_both_peers() {
    let setting = |flags: &str| shell(&format!("-n 1 {flags}"), "echo $MUSTER_FT").finish();
    let spellings = "--with-ft ulfm,--with-ft=mpi,-with-ft yes,-disable-auto-cleanup,\
                     --enable-recovery,--runtime-options recoverable,--tune ft-mpi,\
                     -am ft-enable-mpi,--mca mpi_ft_enable true";
    spellings.split(',').for_each(|it| assert_eq!(setting(it).success(), "on\n", "{it}"));
    let mut by_variable = shell("-n 1", "echo $MUSTER_FT");
    assert_eq!(by_variable.env("MPIR_CVAR_ENABLE_FT", "1").finish().success(), "on\n");
    assert_eq!(setting("--with-ft no").success(), "off\n");
    setting("--with-ft maybe").fails_naming(2, "ulfm or no");
}

#[test]
fn flags_that_only_report_or_order_leave_the_job_alone() {
    let flags = "--display-map,--display map,--display bind,--display-allocation,-v,-verbose,\
                 -print-all-exitcodes,-rmk user,--nooversubscribe,\
                 --map-by slot:nooversubscribe,--map-by socket --rank-by slot,--bind-to l2cache";
    for flag in flags.split(',') {
        let outcome = shell(&format!("-n 1 {flag}"), "echo rank=$PMI_RANK").finish();
        assert!(outcome.status == 0 && outcome.out.ends_with("rank=0\n"), "{flag}: {outcome:?}");
    }
}

#[test]
fn help_fits_a_screen() {
    let help = mpiexec("--help").finish().success();
    assert!(help.lines().count() <= 24 && help.lines().all(|line| line.len() <= 80), "{help}");
}

#[test]
fn the_doctor_finds_what_is_wrong() {
    let report = mpiexec("--doctor").finish().success();
    assert!(report.contains("127.0.0.1") && !report.contains("PROBLEM"), "{report}");
    let report = mpiexec("--doctor").env("MUSTER_SHM_DIR", "/no/such/folder").finish().success();
    assert!(
        report.lines().any(|line| line.contains("PROBLEM") && line.contains("/no/such/folder")),
        "{report}"
    );
}

#[test]
fn ranks_are_bound_only_on_request() {
    let script = "grep Cpus_allowed_list /proc/self/status | cut -f2";
    let own = Command::new("sh").args(["-c", script]).finish().success();
    assert_eq!(shell("-n 1", script).finish().success(), own);
    let first = muster_rte::cpus::allowed()[0];
    let bound = shell("-n 1 --bind-to hwthread --report-bindings", script).finish();
    assert_eq!(bound.out, format!("{first}\n"));
    bound.fails(0, &format!("rank 0 on HOST is bound to CPUs {first}"));
}

#[test]
fn a_low_descriptor_limit_is_lifted_for_the_launcher_alone() {
    let under = |limit: &str, flags: &str| {
        Command::new("sh")
            .args([
                "-c",
                &format!(
                    "ulimit {limit} 40; exec {MPIEXEC} {flags} -n 30 sh -c 'sleep 1; ulimit -n'"
                ),
            ])
            .finish()
    };
    assert_eq!(under("-Sn", "").success(), "40\n".repeat(30));
    assert_eq!(under("-n", "").success(), "40\n".repeat(30));
    // Labels need a pipe for each rank.
    under("-n", "-l").fails_naming(1, "ulimit -n");
}
