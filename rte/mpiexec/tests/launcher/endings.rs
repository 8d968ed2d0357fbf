use std::process::{Command, Stdio, exit};
use std::time::Duration;

use muster_rte::{Client, Event};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Signal, getpid};

use crate::os::BACKGROUND;
use crate::support::*;

#[test]
fn programs_without_mpi_run_to_their_end() {
    let outcome = shell("-n 3", "test $PMI_RANK = 1 && exit 5; sleep 0.5; echo done").finish();
    assert_eq!(
        (outcome.status, outcome.out.as_str(), outcome.error.as_str()),
        (5, "done\ndone\n", "")
    );
}

#[test]
fn an_abort_ends_every_node_and_keeps_what_was_written() {
    let mut command = ranks(TWO_NODES, |rank| {
        eprint!("{}", if rank == 0 { "unfinished" } else { "" });
        let client = join();
        if rank == 2 {
            client.abort(7, "");
            exit(7);
        }
        hang();
    });
    let outcome = command.finish();
    assert_eq!(
        (outcome.status, outcome.error.as_str()),
        (7, "unfinished\nmpiexec: rank 2 on b called MPI_Abort with code 7\n")
    );
}

#[test]
fn an_abort_is_the_cause_even_if_it_is_read_after_its_effects() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = ranks("-n 4", |rank| {
        let client = join();
        println!("ready");
        eventually("the launcher to stop", || std::fs::exists("stopped").unwrap());
        if rank >= 2 {
            client.abort(6, "MPI_Send: bad tag");
            std::fs::write(rank.to_string(), "").unwrap();
        }
        eventually("the aborts", || ["2", "3"].iter().all(|name| std::fs::exists(name).unwrap()));
        exit(6);
    });
    let job = command.current_dir(&folder).start();
    job.await_output("ready", 4);
    let launcher = job.processes(MPIEXEC);
    launcher.iter().for_each(|&pid| send(pid, Signal::STOP));
    std::fs::write(folder.path().join("stopped"), "").unwrap();
    eventually("the ranks to exit", || job.processes("--exact").len() == launcher.len());
    launcher.iter().for_each(|&pid| send(pid, Signal::CONT));
    let outcome = job.finish();
    assert!(
        outcome.status == 6
            && outcome.error.ends_with("mpiexec: ranks 2-3 on HOST: MPI_Send: bad tag\n"),
        "{outcome:?}"
    );
}

#[test]
fn a_failure_does_not_wait_for_a_blocked_reader() {
    let script = "test $PMI_RANK = 1 && sleep 0.5 && kill -SEGV $$; yes";
    let outcome = shell("-n 2", script).start_with_output(Some(Stdio::piped())).finish();
    assert!(
        outcome.status == 139
            && outcome.error.contains("SIGSEGV")
            && outcome.error.contains("output is lost"),
        "{outcome:?}"
    );
}

#[test]
fn a_killed_rank_is_named() {
    let mut command = ranks(TWO_NODES, |rank| {
        let _client = join();
        if rank == 3 {
            send(getpid(), Signal::KILL);
        }
        hang();
    });
    command.finish().fails(137, "rank 3 on b was killed by signal 9 (SIGKILL, Killed)");
}

#[test]
fn an_exit_without_finalize_is_a_failure() {
    let mut command = ranks("-n 3", |rank| {
        let _client = join();
        if rank == 1 {
            exit(0);
        }
        hang();
    });
    command.finish().fails(1, "rank 1 on HOST exited with status 0 without calling MPI_Finalize");
}

#[test]
fn a_death_behind_a_script_ends_the_job() {
    ranks("", |rank| {
        let _client = join();
        if rank == 1 {
            exit(3);
        }
        hang();
    });
    let mut command = shell("-n 2", "\"$0\" \"$@\"; sleep 100");
    command
        .args(this_test())
        .finish()
        .fails(1, "rank 1 on HOST ended without calling MPI_Finalize");
}

#[test]
fn an_exit_before_init_ends_the_job_whichever_comes_first() {
    let mut command = ranks(TWO_NODES, |rank| {
        if std::env::var("LATE").unwrap() == if rank == 2 { "exit" } else { "init" } {
            std::thread::sleep(Duration::from_millis(300));
        }
        if rank != 2 {
            join();
        }
    });
    for late in ["exit", "init"] {
        let report =
            "rank 2 on b exited with status 0 without calling MPI_Init, while others wait for it";
        command.env("LATE", late).finish().fails(1, report);
    }
}

#[test]
fn a_timeout_shows_what_each_rank_is_doing() {
    let mut command = ranks("-n 5 --timeout 3", |rank| {
        let client = (rank < 4).then(|| Client::attach().unwrap());
        match (rank, &client) {
            (0 | 1, Some(client)) => {
                while client.poll_event() != Some(Event::ReportState) {
                    let _ = rustix::event::poll(
                        &mut [PollFd::new(&client.descriptor().unwrap(), PollFlags::IN)],
                        None,
                    );
                }
                client.report_state("waits in MPI_Barrier");
            }
            (3, Some(client)) => client.finalize().unwrap(),
            _ => {}
        }
        hang();
    });
    let report = "the job timed out after 3 s
  ranks 0-1 on HOST: waits in MPI_Barrier
  rank 2 on HOST: does not answer
  rank 3 on HOST: outside MPI: past MPI_Finalize
  rank 4 on HOST: outside MPI: has not called MPI_Init";
    command.finish().fails(124, report);
}

#[test]
fn signals_reach_the_ranks() {
    let script = "trap 'echo one' USR1; trap 'echo saved; exit 0' TERM; echo ready; while :; do sleep 100 & wait; done";
    let job = shell(TWO_NODES, script).start();
    job.await_output("ready", 4);
    send(job.pid(), Signal::USR1);
    job.await_output("one", 4);
    send(job.pid(), Signal::TERM);
    let outcome = job.finish();
    outcome.fails(143, "the job was ended by signal 15 (SIGTERM, Terminated)");
    assert_eq!(outcome.out.matches("saved").count(), 4);
}

#[test]
fn ranks_that_ignore_an_interrupt_are_killed() {
    let job = shell("-n 2", "trap '' INT; echo ready; sleep 100").start();
    job.await_output("ready", 2);
    send(job.pid(), Signal::INT);
    job.finish().fails_naming(130, "SIGINT");
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let mut job = Command::new("nohup")
        .args([MPIEXEC, "-n", "1", "sh", "-c", "echo ready; cat"])
        .stdin(Stdio::piped())
        .start();
    job.await_output("ready", 1);
    send(job.pid(), Signal::HUP);
    job.child.stdin = None;
    job.finish().success();
}

#[test]
fn suspending_mpiexec_suspends_the_ranks_for_any_time() {
    let mut job = shell(
        &format!("{TWO_NODES} --node-timeout 2"),
        "echo ready; test $PMI_RANK = 0 || exit 0; exec cat",
    )
    .stdin(Stdio::piped())
    .start();
    job.await_output("ready", 4);
    send(job.pid(), Signal::TSTP);
    let is_stopped = |pid: &rustix::process::Pid| {
        crate::os::ps(&["-o", "stat=", "-p", &pid.to_string()]).trim().starts_with(['T', 't'])
    };
    eventually("a rank to stop", || {
        job.processes("").iter().filter(|pid| !job.processes(MPIEXEC).contains(pid)).any(is_stopped)
    });
    std::thread::sleep(Duration::from_secs(4));
    send(job.pid(), Signal::CONT);
    job.child.stdin = None;
    job.finish().success();
}

#[test]
fn nothing_survives_the_death_of_mpiexec() {
    for flags in ["-n 4", TWO_NODES] {
        let job = shell(flags, &format!("{BACKGROUND} echo ready; wait")).start();
        job.await_output("ready", 4);
        send(job.pid(), Signal::KILL);
        assert_eq!(job.finish().status, 137);
    }
}

#[test]
fn no_rank_s_child_survives_the_death_of_the_whole_launcher() {
    let job = shell("-n 4", "sleep 100 & echo ready; wait").start();
    job.await_output("ready", 4);
    let launcher = job.processes(MPIEXEC);
    for signal in [Signal::STOP, Signal::KILL] {
        launcher.iter().for_each(|&pid| send(pid, signal));
    }
    assert_eq!(job.finish().status, 137);
}

#[test]
fn background_processes_may_finish_writing_but_not_stay() {
    let script = format!("{BACKGROUND} (sleep 0.1; echo late) &");
    assert_eq!(shell("-n 1", &script).finish().success(), "late\n");
}
