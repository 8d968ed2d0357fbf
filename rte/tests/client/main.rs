//! The client against scripted servers, each on a socket of its own.

mod pmi;
mod pmix;

use std::io::Read;

use muster_rte::Client;
use muster_rte::client::{ErrorKind, Result};

fn attach(variables: &[(&str, &str)]) -> Result<Client> {
    Client::attach_with(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()))
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.err().expect("it should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// Reads a byte at a time, until `decode` has a message. `None` if the client hangs up.
fn read_until<T>(socket: &mut impl Read, decode: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let (mut bytes, mut byte) = (Vec::new(), [0]);
    loop {
        socket.read_exact(&mut byte).ok()?;
        bytes.extend(byte);
        if let Some(message) = decode(&bytes) {
            return Some(message);
        }
    }
}

#[test]
fn without_a_launcher_the_job_has_one_rank() {
    let outside_a_step = [("SLURM_NTASKS", "8"), ("MUSTER_PARENT_PORT", "inherited")];
    for variables in [&[][..], &outside_a_step, &[("SLURM_STEP_NUM_TASKS", "1")]] {
        let client = attach(variables).unwrap();
        let job = client.job();
        assert_eq!(
            (job.rank, job.size, &job.node_of[..], &job.parent_port),
            (0, 1, &[0][..], &None)
        );
        client.put("key", b"value");
        client.fence().unwrap();
        assert_eq!(client.get(0, "key").unwrap(), b"value");
        assert_eq!(client.get(1, "key").unwrap_err().kind(), ErrorKind::NotFound);
        assert!(client.descriptor().is_none() && client.poll_event().is_none());
        client.finalize().unwrap();
    }
}

#[test]
fn one_of_many_never_runs_alone() {
    let uri = "old.0;tcp4://127.0.0.1:0";
    assert_fails(attach(&[("SLURM_STEP_NUM_TASKS", "4")]), &["one of 4", "--mpi=pmix"]);
    assert_fails(attach(&[("OMPI_COMM_WORLD_SIZE", "2")]), &["one of 2"]);
    assert_fails(attach(&[("PMI_SIZE", "2")]), &["one of 2"]);
    assert_fails(attach(&[("PMI_PORT", "127.0.0.1:0")]), &["PMI_PORT=127.0.0.1:0"]);
    assert_fails(attach(&[("PMI_FD", "999999")]), &["999999", "not an open socket"]);
    assert_fails(attach(&[("PMI_FD", "x")]), &["PMI_FD", "not a number"]);
    assert_fails(attach(&[("PMIX_RANK", "0")]), &["not PMIX_SERVER_URI41"]);
    assert_fails(attach(&[("PMIX_RANK", "0"), ("PMIX_SERVER_URI3", uri)]), &[uri, "dialect"]);
    assert_fails(
        attach(&[("PMIX_SERVER_URI41", uri), ("PMIX_SECURITY_MODE", "munge")]),
        &["munge"],
    );
    assert_fails(
        attach(&[("PMIX_SERVER_URI41", "what"), ("PMIX_NAMESPACE", "job")]),
        &["\"what\""],
    );
}
