use std::io::Write;
use std::net::TcpStream;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use muster_rte::Client;
use muster_rte::client::{ErrorKind, Program};
use rustix::process::Signal;

use crate::support::*;

fn this_program(count: u32) -> Program {
    let mut words = this_test().into_iter().map(Into::into);
    Program {
        command: words.next().unwrap(),
        arguments: words.collect(),
        count,
        ..Program::default()
    }
}

fn singleton() -> Command {
    let (words, folder) = (this_test(), std::path::Path::new(MPIEXEC).parent().unwrap());
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("PATH", folder).stdin(Stdio::null());
    command
}

#[test]
fn every_rank_sees_every_value_after_a_fence_with_a_late_rank() {
    let mut command = ranks("-launcher fork -H localhost:2,a:2,b:1 --map-by node", |rank| {
        let client = Client::attach().unwrap();
        assert_eq!(
            (client.job().size, client.job().node_of.as_slice()),
            (5, [0, 1, 2, 0, 1].as_slice())
        );
        std::thread::sleep(Duration::from_millis(if rank == 2 { 300 } else { 0 }));
        client.put("card", &vec![rank as u8; 100_000]);
        client.fence().unwrap();
        (0..5).for_each(|peer| assert!(client.get(peer, "card").unwrap() == [peer as u8; 100_000]));
        assert_eq!(client.get((rank + 1) % 5, "absent").unwrap_err().kind(), ErrorKind::NotFound);
        client.fence().unwrap();
        client.finalize().unwrap();
    });
    command.finish().success();
}

#[test]
fn a_script_may_run_one_mpi_program_after_another() {
    ranks("", |_| join().finalize().unwrap());
    shell(TWO_NODES, "\"$0\" \"$@\" && \"$0\" \"$@\"").args(this_test()).finish().success();
}

#[test]
fn names_are_published_across_nodes() {
    let mut command = ranks(TWO_NODES, |rank| {
        let client = Client::attach().unwrap();
        client.publish(&format!("service {rank}"), &format!("port {rank}")).unwrap();
        client.fence().unwrap();
        assert_eq!(client.look_up("service 3").unwrap(), "port 3");
        assert!(client.publish("service 0", "again").is_err());
        client.fence().unwrap();
        client.unpublish(&format!("service {rank}")).unwrap();
        assert_eq!(
            client.look_up(&format!("service {rank}")).unwrap_err().kind(),
            ErrorKind::NotFound
        );
        client.finalize().unwrap();
    });
    command.finish().success();
}

#[test]
fn spawned_jobs_take_free_slots_and_a_missing_program_is_only_an_error() {
    let mut command = ranks(&format!("{TWO_NODES} -n 1"), |rank| {
        let client = join();
        if let Some(port) = &client.job().parent_port {
            println!("child {rank} of {} on {} for {port}", client.job().size, client.job().host);
        } else {
            let missing =
                Program { command: "no-such-program".into(), count: 2, ..Program::default() };
            assert!(client.spawn(&[this_program(1), missing], "nobody").is_err());
            client.spawn(&[this_program(3)], "me").unwrap();
        }
        client.finalize().unwrap();
    });
    let lines = command.finish().lines();
    assert!(
        lines.contains(
            "|child 0 of 3 on a for me|child 1 of 3 on b for me|child 2 of 3 on b for me|"
        ),
        "{lines}"
    );
}

#[test]
fn a_spawned_program_that_never_joins_ends_its_parents() {
    let mut command = ranks("-n 1", |_| {
        let client = join();
        client
            .spawn(&[Program { command: "true".into(), count: 1, ..Program::default() }], "me")
            .unwrap();
        hang();
    });
    command.finish().fails_naming(
        1,
        "rank 0 of spawned job 1 on HOST exited with status 0 without calling MPI_Init",
    );
}

#[test]
fn a_singleton_spawns_through_a_launcher_of_its_own() {
    ranks("", |_| {
        let client = join();
        if client.job().parent_port.is_some() {
            println!("{}", client.look_up("greeting").unwrap());
        } else {
            client.publish("greeting", "hello").unwrap();
            client.spawn(&[this_program(2)], "me").unwrap();
        }
        client.finalize().unwrap();
    });
    assert_eq!(singleton().finish().success().matches("hello\n").count(), 2);
}

#[test]
fn a_singleton_s_children_die_with_it() {
    ranks("", |_| {
        let client = join();
        if client.job().parent_port.is_none() {
            client.spawn(&[this_program(2)], "me").unwrap();
        }
        println!("ready");
        hang();
    });
    let job = singleton().start();
    job.await_output("ready", 3);
    send(job.pid(), Signal::KILL);
    assert_eq!(job.finish().status, 137);
}

fn server_address() -> String {
    std::env::var("PMIX_SERVER_URI41").unwrap().split_once("://").unwrap().1.to_owned()
}

#[test]
fn strangers_neither_stall_nor_end_a_job() {
    let mut command = ranks("-n 2", |_| {
        assert!(server_address().starts_with("127.0.0.1:"));
        let _strangers =
            [&b""[..], b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", &[0; 16], &[0xff; 7]].map(
                |bytes| {
                    let mut stream = TcpStream::connect(server_address()).unwrap();
                    stream.write_all(bytes).unwrap();
                    stream
                },
            );
        let client = join();
        for (name, value) in
            [("PMIX_NAMESPACE", "muster-0@1"), ("PMIX_RANK", "2"), ("PMIX_RANK", "0")]
        {
            let look_up = |wanted: &str| {
                if wanted == name { Some(value.to_owned()) } else { std::env::var(wanted).ok() }
            };
            assert!(Client::attach_with(look_up).is_err(), "{name}={value}");
        }
        client.fence().unwrap();
        client.finalize().unwrap();
    });
    command.finish().success();
}

#[test]
fn pmi_1_is_served_to_a_program_that_keeps_its_own_mpi() {
    let mut command = ranks("-n 3 --keep-mpi", |rank| {
        let client = Client::attach().unwrap();
        assert!(client.job().launcher.contains("PMI-1"), "{}", client.job().launcher);
        client.put("card", &[rank as u8]);
        client.fence().unwrap();
        assert_eq!(client.get(2, "card").unwrap(), [2]);
        client.fence().unwrap();
        if rank == 1 {
            client.abort(9, "");
            exit(9);
        }
        hang();
    });
    let outcome = command.finish();
    assert!(
        outcome.status == 9
            && outcome.error.ends_with("mpiexec: rank 1 on HOST called MPI_Abort with code 9\n"),
        "{outcome:?}"
    );
}

#[test]
fn a_launcher_without_libraries_says_how_to_get_them() {
    let folder = tempfile::tempdir().unwrap();
    let build = "echo 'int f(void) { return 0; }' | cc -xc - -shared -o libmpi.so.12 -Wl,-soname,libmpi.so.12 &&
                 echo 'int f(void); int main(void) { return f(); }' | cc -xc - -o job -L. -l:libmpi.so.12";
    Command::new("sh").args(["-c", build]).current_dir(&folder).finish().success();
    mpiexec("-n 2 ./job").current_dir(&folder).finish().fails_naming(1, "cargo xtask install");
    mpiexec("-n 2 --keep-mpi -x LD_LIBRARY_PATH=. ./job").current_dir(&folder).finish().success();
}
