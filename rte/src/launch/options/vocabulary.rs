//! The peers' options and variables, in terms of the flags that [`super::flags`] carries out.

use Meaning::{Harmless, Like, Refused, Same};

#[derive(Clone, Copy)]
pub enum Meaning {
    /// Another spelling of this flag.
    Same(&'static str),
    /// This flag with this value, in which `{}` stands for the value given.
    Like(&'static str, &'static str),
    /// It takes so many values, and changes neither where ranks run nor what they compute.
    Harmless(usize),
    Refused(&'static str),
}

const RESTART: Meaning = Refused("Muster does not restart ranks");
const SERVER: Meaning = Refused("each mpiexec stands alone; pass a port's name in a file");
const PRELOAD: Meaning = Refused("mpiexec copies no files to other hosts");
const STOP: Meaning = Refused("start the program under a debugger instead");

/// Spellings, without their dashes, and what they mean.
const OPTIONS: &[(&str, Meaning)] = &[
    ("h", Same("help")),
    ("V info", Same("version")),
    ("np c", Same("n")),
    ("wd", Same("wdir")),
    ("configfile", Same("app")),
    ("set-env", Same("x")),
    ("am amca", Same("tune")),
    ("gmca omca gomca prtemca", Same("mca")),
    ("gpmixmca", Same("pmixmca")),
    ("rtos", Same("runtime-options")),
    // Hosts
    ("H", Same("host")),
    ("hostlist machine machines machinelist", Same("hosts")),
    ("f machinefile default-hostfile", Same("hostfile")),
    ("bootstrap", Same("launcher")),
    ("bootstrap-exec", Same("launcher-exec")),
    // Mapping
    ("mapby", Same("map-by")),
    ("npernode ppn perhost", Same("N")),
    ("pernode", Like("N", "1")),
    ("npersocket", Like("map-by", "ppr:{}:socket")),
    ("ppr", Like("map-by", "ppr:{}")),
    ("bynode rr loadbalance", Like("map-by", "node")),
    ("byslot", Like("map-by", "slot")),
    ("bycore", Like("map-by", "core")),
    ("bysocket", Like("map-by", "socket")),
    ("rf", Same("rankfile")),
    ("nolocal skip-launch-node", Like("map-by", ":nolocal")),
    ("oversubscribe", Like("map-by", ":oversubscribe")),
    ("nooversubscribe", Like("map-by", ":nooversubscribe")),
    ("use-hwthread-cpus", Like("map-by", ":hwtcpus")),
    ("cpus-per-proc cpus-per-rank", Like("map-by", ":pe={}")),
    ("cpu-list slot-list", Same("cpu-set")),
    // Ranking and binding
    ("rankby", Same("rank-by")),
    ("bindto binding", Same("bind-to")),
    ("bind-to-core", Like("bind-to", "core")),
    ("bind-to-socket", Like("bind-to", "socket")),
    ("bind-to-none", Like("bind-to", "none")),
    // Output
    ("tag-output", Like("output", "tag")),
    ("timestamp-output", Like("output", "timestamp")),
    ("merge-stderr-to-stdout", Like("output", "merge")),
    ("xml", Like("output", "xml")),
    ("l prepend-rank", Like("prepend-pattern", "[%r] ")),
    ("output-directory", Same("output-filename")),
    ("outfile", Same("outfile-pattern")),
    ("errfile", Same("errfile-pattern")),
    ("display-map display-devel-map", Like("display", "map")),
    ("display-allocation display-devel-allocation", Like("display", "allocation")),
    ("display-topo", Like("display", "topo")),
    ("report-bindings", Like("display", "bindings")),
    ("donotlaunch", Same("do-not-launch")),
    // What Muster does unasked
    ("allow-run-as-root disable-x set-sid noprefix no-app-prefix hetero-nodes", Harmless(0)),
    ("report-state-on-timeout get-stack-traces leave-session-attached", Harmless(0)),
    ("fwd-environment enable-auto-cleanup disable-recovery default-exec-agent", Harmless(0)),
    ("enable-hostname-propagation disable-hostname-propagation", Harmless(0)),
    // The peers' own diagnostics and workings
    ("q quiet v verbose d debug debug-devel debug-daemons debug-daemons-file", Harmless(0)),
    ("show-progress no-ready-msg no-aggregate-help aggregate-help-messages", Harmless(0)),
    ("display-comm display-comm-finalize pmi-port fwd-mpirun-port", Harmless(0)),
    ("demux topolib personality tmpdir pmix-prefix app-pmix-prefix gpu-support", Harmless(1)),
    // A request that an implementation may decline, and a limit that --node-timeout covers
    ("memory-alloc-kinds spawn-timeout", Harmless(1)),
    // Failures. The report has a failed rank's status
    ("print-all-exitcodes error-nonzero-status", Harmless(0)),
    ("disable-auto-cleanup enable-recovery recoverable", Like("with-ft", "ulfm")),
    ("autorestart continuous max-restarts notifyerrors", RESTART),
    ("dvm ompi-server nameserver system-server report-uri keepalive", SERVER),
    ("s preload-binary preload-files", PRELOAD),
    ("stop-on-exec stop-in-init stop-in-app debugger tv", STOP),
    ("xterm", Refused("run xterm -e PROGRAM as the program")),
    ("enable-x", Refused("set the display with -x DISPLAY")),
    ("launch-agent hybrid-hosts", Refused("say where Muster is on other hosts with --prefix")),
    ("arch", Refused("name the hosts with -H")),
    ("soft", Refused("give the number of ranks with -n")),
    ("file", Refused("list the programs with -configfile")),
    ("pset", Refused("the only process sets are mpi://WORLD and mpi://SELF")),
    ("unset-env", Refused("run env -u NAME PROGRAM as the program")),
    ("set-cwd-to-session-dir", Refused("a job has no folder of its own; use --wdir")),
    ("report-pid output-proctable", Refused("have the ranks, or the shell, print their ids")),
    ("report-child-jobs-separately", Refused("the jobs of one mpiexec fail together")),
    ("forward-signals", Refused("the signals that are passed on are fixed")),
    ("xml-file", Refused("redirect the output of --xml")),
    (
        "g gpus-per-proc gpu-subdevs-per-proc",
        Refused("choose each rank's GPU in a script, from MPI_LOCALRANKID"),
    ),
];

pub fn meaning(spelling: &str) -> Option<Meaning> {
    OPTIONS.iter().find(|(names, _)| names.split(' ').any(|name| name == spelling)).map(|it| it.1)
}

/// What a parameter's value does.
#[derive(Clone, Copy)]
pub enum Parameter {
    /// It is this flag's value.
    Value(&'static str),
    /// It turns this flag on or off.
    Switch(&'static str),
}

use Parameter::{Switch, Value};

/// Open MPI's parameters, from `--mca` or from variables that start with one of [`MCA_PREFIXES`].
pub const PARAMETERS: &[(&str, Parameter)] = &[
    ("prte_default_hostfile orte_default_hostfile", Value("hostfile")),
    ("prte_default_dash_host orte_default_dash_host", Value("hosts")),
    ("prte_max_vm_size orte_max_vm_size", Value("max-vm-size")),
    ("ras", Value("mca-ras")),
    ("plm", Value("mca-plm")),
    ("plm_ssh_agent plm_rsh_agent orte_rsh_agent", Value("ssh-agent")),
    ("plm_ssh_args plm_rsh_args", Value("ssh-args")),
    ("plm_ssh_no_tree_spawn plm_rsh_no_tree_spawn", Switch("no-tree")),
    ("plm_slurm_args", Value("srun-args")),
    ("prte_launch_agent orte_launch_agent", Value("launch-agent")),
    ("prte_exec_agent prte_fork_agent orte_fork_agent", Value("exec-agent")),
    ("rmaps", Value("mca-rmaps")),
    ("rmaps_rank_file_path orte_rankfile", Value("rankfile")),
    ("rmaps_default_mapping_policy rmaps_base_mapping_policy mapby", Value("map-by")),
    ("rmaps_ppr_pattern rmaps_base_pattern", Value("ppr")),
    ("rmaps_ppr_n_pernode rmaps_base_n_pernode", Value("N")),
    ("rmaps_ppr_n_persocket rmaps_base_n_persocket", Value("npersocket")),
    ("rmaps_ppr_pernode rmaps_base_pernode", Switch("pernode")),
    ("rmaps_base_bynode", Switch("bynode")),
    ("rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", Value("cpus-per-proc")),
    ("rmaps_base_no_schedule_local", Switch("nolocal")),
    ("rmaps_base_no_oversubscribe", Switch("nooversubscribe")),
    ("rmaps_default_ranking_policy rmaps_base_ranking_policy rankby", Value("rank-by")),
    ("hwloc_default_binding_policy hwloc_base_binding_policy bindto", Value("bind-to")),
    ("hwloc_default_cpu_list hwloc_base_cpu_list hwloc_base_cpu_set", Value("cpu-set")),
    (
        "hwloc_default_use_hwthread_cpus hwloc_base_use_hwthreads_as_cpus",
        Switch("use-hwthread-cpus"),
    ),
    ("hwloc_base_report_bindings", Switch("report-bindings")),
    ("rmaps_base_display_map", Switch("display-map")),
    ("ras_base_display_alloc", Switch("display-allocation")),
    ("orte_tag_output", Switch("tag-output")),
    ("mpi_ft_enable", Switch("enable-recovery")),
];

pub const MCA_PREFIXES: [&str; 2] = ["PRTE_MCA_", "OMPI_MCA_"];

/// Hydra's variables, in MPICH's and Intel's spellings. The first that is set counts.
pub const VARIABLES: &[(&str, Parameter)] = &[
    ("MPIEXEC_TIMEOUT", Value("timeout")),
    ("HYDRA_HOST_FILE I_MPI_HYDRA_HOST_FILE", Value("hostfile")),
    ("HYDRA_RMK", Value("rmk")),
    ("HYDRA_LAUNCHER HYDRA_BOOTSTRAP", Value("launcher")),
    ("HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC", Value("launcher-exec")),
    (
        "HYDRA_LAUNCHER_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
        Value("launcher-args"),
    ),
    ("HYDRA_MAPPING", Value("map-by")),
    ("I_MPI_PERHOST", Value("N")),
    ("HYDRA_BINDING", Value("bind-to")),
    ("HYDRA_MEMBIND", Value("membind")),
    ("HYDRA_CONFIG_FILE", Value("file")),
    ("MPIR_CVAR_ENABLE_FT", Switch("enable-recovery")),
];
