//! Command lines, on the layouts that lscpu's test suite has recorded from large machines.

use std::ffi::OsString;

use super::*;
use crate::launch::options::{self, Action};

/// `part` gives a CPU's core, L3 cache, NUMA domain and socket.
fn machine(cpus: std::ops::Range<usize>, part: fn(u32) -> [u32; 4]) -> Topology {
    Topology::new(cpus.collect(), |cpu, level| {
        let [core, cache, numa, socket] = part(cpu as u32);
        Some([cpu as u32, core, core, cache, numa, socket, 0][level as usize])
    })
}

/// Two EPYC 7451: 48 cores of two threads, 3 cores to a cache and 6 to a NUMA domain.
fn epyc(cpus: std::ops::Range<usize>) -> Topology {
    machine(cpus, |cpu| [1, 3, 6, 24].map(|cores| cpu % 48 / cores))
}

/// Four Xeon X7550, whose CPUs alternate among the sockets. Sockets 0 and 2 share a NUMA domain.
fn xeon() -> Topology {
    machine(0..64, |cpu| [cpu % 32, cpu % 4, [0, 2, 0, 3][cpu as usize % 4], cpu % 4])
}

/// A POWER7 partition: 16 cores of four consecutive threads, each a socket, in one NUMA domain.
fn power() -> Topology {
    machine(0..64, |cpu| [cpu / 4, cpu / 4, 0, cpu / 4])
}

/// The CPUs of each rank of a job on one host, or the complaint.
fn bound(host: &Topology, line: &str) -> String {
    let words = line.split(' ').chain(["program"]).map(OsString::from);
    let Ok(Action::Run(mut options)) = options::parse(words, &|_| None) else { panic!("{line}") };
    options.placement.count_parts(|| host.clone()).unwrap();
    let count = options.segments[0].count.or(options.placement.per_node).unwrap();
    let environment =
        options.variables.iter().map(|(name, value)| (name.0.clone(), value.0.clone()));
    let openmp = OpenMp::of(&environment.collect(), count == 1);
    let ranks: Vec<_> = (0..count).map(|number| Rank { number, openmp }).collect();
    show(cpus_of(&ranks, 0, &options.placement.binding, || host.clone()))
}

fn show(sets: Result<Vec<Option<Topology>>, String>) -> String {
    let show = |set: &Option<Topology>| set.as_ref().map_or("all".to_owned(), Topology::to_string);
    sets.map_or_else(|complaint| complaint, |sets| sets.iter().map(show).join(" "))
}

#[track_caller]
fn check(host: &Topology, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        assert_eq!(bound(host, line), *expected, "{line}");
    }
}

#[test]
fn open_mpi_s_directives() {
    check(
        &epyc(0..96),
        &[
            ("-n 2", "all all"),
            ("-n 2 --map-by socket --bind-to none", "all all"),
            ("-n 3 --bind-to core", "0,48 1,49 2,50"),
            ("-n 3 --bind-to hwthread", "0 1 2"),
            ("-n 3 --map-by hwthread", "0 48 1"),
            ("-n 3 --bind-to l3cache", "0-2,48-50 3-5,51-53 6-8,54-56"),
            ("-n 3 --map-by socket", "0-23,48-71 24-47,72-95 0-23,48-71"),
            ("-n 3 --map-by numa --bind-to core", "0,48 6,54 12,60"),
            ("-n 4 --map-by socket --bind-to core --rank-by fill", "0,48 1,49 24,72 25,73"),
            ("-n 2 --map-by core --bind-to socket", "0-23,48-71 0-23,48-71"),
            ("-n 3 --map-by socket:PE=2", "0-1,48-49 24-25,72-73 2-3,50-51"),
            ("-n 2 --map-by core:PE=2", "0-1,48-49 2-3,50-51"),
            ("-n 2 --map-by slot:PE=3:hwtcpus", "0-1,48 2,49-50"),
            ("--map-by ppr:2:socket:pe=3", "0-2,48-50 3-5,51-53 24-26,72-74 27-29,75-77"),
            ("--npersocket 2 --bind-to core --rank-by span", "0,48 24,72 1,49 25,73"),
            ("--map-by ppr:1:socket:PE=2", "0-1,48-49 24-25,72-73"),
            ("--npersocket 1", "0-23,48-71 24-47,72-95"),
            ("-n 2 --map-by ppr:1:core", "0,48 1,49"),
            ("-n 3 --map-by ppr:2:numa", "0-5,48-53 0-5,48-53 6-11,54-59"),
            ("-n 2 --cpu-set 4-5,30", "4-5,30,52-53,78 4-5,30,52-53,78"),
            ("-n 3 --map-by pe-list=30,4-5:ordered", "30,78 4,52 5,53"),
            ("-n 2 --cpu-set 1:0-1 --bind-to core", "24,72 25,73"),
        ],
    );
    check(
        &xeon(),
        &[
            ("-n 3 --bind-to core", "0,32 4,36 8,40"),
            ("--map-by ppr:1:socket:pe=1", "0,32 1,33 2,34 3,35"),
            ("--map-by ppr:1:numa --bind-to core", "0,32 1,33 3,35"),
        ],
    );
    check(
        &power(),
        &[("-n 2 --bind-to hwthread", "0 4"), ("-n 2 --map-by core:pe=2:hwtcpus", "0-1 4-5")],
    );
}

#[test]
fn hydra_s_directives() {
    check(
        &epyc(0..96),
        &[
            ("-n 3 -bind-to rr", "0 1 2"),
            ("-n 3 -bind-to user:0+50,7-8", "0,50 7-8 0,50"),
            ("-n 2 -bind-to core:2", "0-1,48-49 2-3,50-51"),
            ("-n 2 -bind-to numa:2", "0-11,48-59 12-23,60-71"),
            ("-n 2 -bind-to core -map-by l3cache:2", "0,48 6,54"),
        ],
    );
}

#[test]
fn a_full_machine_gives_no_core_to_two_ranks() {
    // The Xeon's NUMA domains differ in size.
    for (host, cores) in [(epyc(0..96), 48), (xeon(), 32), (power(), 16)] {
        for level in ["slot", "core", "l3cache", "numa", "socket"] {
            for ranking in ["slot", "fill", "span"] {
                let line =
                    format!("-n {cores} --map-by {level} --rank-by {ranking} --bind-to core");
                assert_eq!(bound(&host, &line).split(' ').unique().count(), cores, "{line}");
            }
        }
    }
}

#[test]
fn ranks_stay_inside_the_launcher_s_cpus() {
    check(
        &epyc(5..7),
        &[
            ("-n 3 --bind-to core", "5 6 5"),
            ("-n 2 --bind-to core:4", "5-6 5-6"),
            ("-n 3 --map-by core", "all all all"),
            ("-n 1 -bind-to user:4", "CPU 4 is not among those that the job may use here, 5-6"),
            ("-n 1 --cpu-set 1", "6"),
        ],
    );
    assert!(bound(&epyc(5..7), "-n 1 --cpu-set 2").contains("2 is not among the 2 cores"));
}

#[test]
fn a_host_unlike_the_head_s_is_refused() {
    let binding =
        Binding { across: Some(Level::Socket), assumed_parts: Some(2), ..Binding::default() };
    assert!(show(cpus_of(&[Rank::default()], 0, &binding, xeon)).contains("4 sockets here"));
}

#[test]
fn spawned_ranks_come_after_their_parents() {
    let binding = Binding { to: Target::Parts(Level::Core, None), ..Binding::default() };
    assert_eq!(show(cpus_of(&[Rank::default()], 2, &binding, power)), "8-11");
}

#[test]
fn openmp_ranks_get_cores_of_their_own() {
    check(
        &epyc(0..96),
        &[
            ("-n 2 -x OMP_PROC_BIND=close", "0-23,48-71 24-47,72-95"),
            (
                "-n 4 -x OMP_PLACES=cores --map-by socket",
                "0-11,48-59 24-35,72-83 12-23,60-71 36-47,84-95",
            ),
            ("-n 2 -x OMP_PLACES=cores --map-by slot:pe=2", "0-1,48-49 2-3,50-51"),
            ("-n 2 -x OMP_PLACES=cores -x OMP_PROC_BIND=FALSE", "all all"),
            ("-n 2 -x OMP_PROC_BIND=true --bind-to none", "all all"),
            ("-n 1 -x OMP_PROC_BIND=true", "all"),
        ],
    );
    check(&epyc(0..2), &[("-n 4 -x OMP_PROC_BIND=true", "0 0 1 1")]);
    let ranks =
        [1, 3].map(|threads| Rank { number: 0, openmp: Some(OpenMp { threads: Some(threads) }) });
    assert_eq!(show(cpus_of(&ranks, 0, &Binding::default(), power)), "0-15 16-63");
}
