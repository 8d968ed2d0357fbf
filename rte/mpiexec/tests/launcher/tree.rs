//! Daemons that start each other. With a width of 2, the seven hosts form this tree:
//!
//! ```text
//! mpiexec ─┬─ a ─┬─ b ── c
//!          │     └─ d
//!          └─ e ─┬─ f
//!                └─ g
//! ```

use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use muster_rte::Client;
use muster_rte::client::{ErrorKind, Program};
use rustix::process::{Pid, Signal};

use crate::support::*;

const TREE: &str = "-launcher fork -H a,b,c,d,e,f,g --tree-width 2";
/// Prints a rank's host, its daemon and that daemon's parent.
const LINEAGE: &str = "echo $PMIX_HOSTNAME $PPID $(ps -o ppid= -p $PPID)";

/// The lines of [`LINEAGE`], by host.
fn lineage(out: &str) -> Vec<Vec<&str>> {
    let mut rows: Vec<Vec<_>> = out.lines().map(|line| line.split(' ').collect()).collect();
    rows.sort();
    rows
}

/// Each host's parent, in order of the hosts. `-` is mpiexec.
fn parents(command: &mut Command) -> String {
    let out = command.args(["sh", "-c", LINEAGE]).finish().success();
    let rows = lineage(&out);
    let host_of = |pid| rows.iter().find(|row| row[1] == pid).map_or("-", |row| row[0]);
    rows.iter().map(|row| host_of(row[2])).collect()
}

/// A job that waits, and the daemon of `host`.
fn waiting(flags: &str, host: &str) -> (Job, Pid) {
    let job = shell(&format!("{TREE} {flags}"), &format!("{LINEAGE}; exec sleep 100")).start();
    job.await_output("\n", 7);
    let out = job.out();
    let daemon = lineage(&out).iter().find(|row| row[0] == host).unwrap()[1].parse().unwrap();
    (job, Pid::from_raw(daemon).unwrap())
}

/// The numbers of `--report-launch`: daemons, messages for addresses, and other messages.
fn work(outcome: &Outcome) -> [u32; 3] {
    assert_eq!(outcome.status, 0, "{outcome:?}");
    let numbers = outcome.error.split(' ').filter_map(|word| word.parse().ok());
    numbers.collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn daemons_start_as_a_tree_unless_told_otherwise() {
    assert_eq!(parents(&mut mpiexec(TREE)), "-aba-ee");
    for flags in ["--tree-width 7", "--no-tree", "--mca plm_rsh_no_tree_spawn 1"] {
        assert_eq!(parents(&mut mpiexec(&format!("{TREE} {flags}"))), "-------");
    }
}

#[test]
fn mpiexec_starts_the_hosts_that_others_cannot_reach() {
    let through = |script: &str| {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("{script}; export FROM=$1; shift; eval exec \"$*\"");
        fs::write(folder.path().join("agent"), script).unwrap();
        let mut command = mpiexec(&format!("{TREE} -launcher ssh"));
        command.args(["-launcher-exec", "sh agent"]).current_dir(&folder);
        (folder, command)
    };
    assert_eq!(parents(&mut through("test -z \"$FROM\" || exit 255").1), "-------");
    assert_eq!(parents(&mut through("test \"$FROM$1\" != ab || exit 255").1), "---a-ee");
    let (_folder, mut command) = through("test $1 != c || exit 255");
    command.arg("true").finish().fails_naming(1, "lost host c: sh could not start");
}

#[test]
fn each_fence_shows_every_rank_the_newest_values() {
    let mut command = ranks(&format!("{TREE} -N 2 --map-by node"), |rank| {
        let client = Client::attach().unwrap();
        for round in 0..3 {
            client.put("address", &[rank as u8, round]);
            client.fence().unwrap();
            for peer in 0..14 {
                assert_eq!(client.get(peer, "address").unwrap(), [peer as u8, round]);
            }
            client.fence().unwrap();
        }
        assert_eq!(client.get((rank + 2) % 14, "absent").unwrap_err().kind(), ErrorKind::NotFound);
        client.fence().unwrap();
        client.finalize().unwrap();
    });
    command.finish().success();
}

#[test]
fn the_head_s_work_does_not_follow_the_ranks() {
    let run = |each: u32| {
        let quiet = "exec \"$0\" \"$@\" >/dev/null";
        ranks("", |rank| {
            let client = Client::attach().unwrap();
            client.put("address", &[rank as u8]);
            client.fence().unwrap();
            (0..client.job().size).for_each(|peer| _ = client.get(peer, "address").unwrap());
            client.fence().unwrap();
            client.finalize().unwrap();
        });
        let flags = format!("{TREE} -N {each} --stdin none --report-launch");
        work(&shell(&flags, quiet).args(this_test()).finish())
    };
    for each in [1, 4] {
        let [daemons, fetches, others] = run(each);
        // Each host's addresses cross the head once: a question and an answer, in and out.
        assert_eq!((daemons, fetches), (3, 7 * 4));
        // About 12 for each child. On a busy machine, exits come in more batches.
        assert!(others <= 3 * 16, "{others}");
    }
}

#[test]
fn names_and_spawns_cross_the_tree() {
    let mut command = ranks(&format!("{TREE} -n 3"), |rank| {
        let client = join();
        if client.job().parent_port.is_some() {
            println!("{} on {}", client.look_up("service").unwrap(), client.job().host);
        } else if rank == 1 {
            client.publish("service", "child").unwrap();
            let mut words = this_test().into_iter().map(Into::into);
            let (command, arguments) = (words.next().unwrap(), words.collect());
            let program = Program { command, arguments, count: 4, ..Program::default() };
            client.spawn(&[program], "me").unwrap();
        }
        // A parent that had exited would leave its slot to a child.
        client.fence().unwrap();
        client.finalize().unwrap();
    });
    let lines = command.finish().lines();
    assert!(lines.contains("|child on d|child on e|child on f|child on g|"), "{lines}");
}

#[test]
fn more_output_than_any_window_arrives_whole_and_in_order() {
    let out = shell(&format!("{TREE} -l"), "seq 60000").finish().success();
    let mut counts = [0; 7];
    for line in out.lines() {
        let (rank, number) = line[1..].split_once("] ").unwrap();
        let count = &mut counts[rank.parse::<usize>().unwrap()];
        *count += 1;
        assert_eq!(number.parse(), Ok(*count));
    }
    assert_eq!(counts, [60000; 7]);
}

#[test]
fn input_reaches_the_deepest_host() {
    let mut input = tempfile::NamedTempFile::new().unwrap().into_file();
    input.write_all(&vec![b'x'; 1 << 20]).and_then(|()| input.rewind()).unwrap();
    let mut command = shell(&format!("{TREE} --stdin 2"), "echo $PMIX_HOSTNAME $(wc -c)");
    assert_eq!(command.stdin(input).finish().lines(), "a 0|b 0|c 1048576|d 0|e 0|f 0|g 0");
}

#[test]
fn an_abort_on_the_deepest_host_is_reported_as_any_other() {
    let mut command = ranks(TREE, |rank| {
        let client = join();
        if rank == 2 {
            client.abort(7, "");
        }
        hang();
    });
    command.finish().fails(7, "rank 2 on c called MPI_Abort with code 7");
}

#[test]
fn signals_and_time_limits_reach_every_host() {
    let script = "trap 'echo got; exit 0' USR1; sleep 100 & echo ready; wait";
    let job = shell(TREE, script).start();
    job.await_output("ready", 7);
    send(job.pid(), Signal::USR1);
    assert_eq!(job.finish().success().matches("got").count(), 7);

    let outcome = shell(&format!("{TREE} --timeout 3"), "sleep 100").finish();
    let rows = "ranks 0-6 on 7 hosts: outside MPI: has not called MPI_Init";
    outcome.fails(124, &format!("the job timed out after 3 s\n  {rows}"));
}

#[test]
fn a_lost_inner_daemon_is_named_and_its_subtree_ends() {
    for host in ["a", "b"] {
        let (job, daemon) = waiting("", host);
        send(daemon, Signal::KILL);
        job.finish().fails_naming(1, &format!("lost host {host}: the connection through"));
    }
    let (job, daemon) = waiting("--node-timeout 3", "b");
    send(daemon, Signal::STOP);
    job.finish().fails(1, "lost host b: it has not answered for 3 s");
}

#[test]
fn the_whole_tree_ends_when_mpiexec_is_killed() {
    let (job, _) = waiting("", "a");
    send(job.pid(), Signal::KILL);
    assert_eq!(job.finish().status, 137);
}

#[test]
fn ranks_on_every_host_get_the_inherited_descriptor_limit() {
    let script = format!("ulimit -Sn 40; exec {MPIEXEC} {TREE} sh -c 'ulimit -n'");
    assert_eq!(Command::new("sh").args(["-c", &script]).finish().success(), "40\n".repeat(7));
}
