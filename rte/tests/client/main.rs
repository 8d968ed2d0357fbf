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
fn a_program_in_slurm_s_interactive_shell_has_one_rank() {
    use std::process::{Command, Stdio};
    let step = [("SLURM_PTY_PORT", "1"), ("SLURM_STEP_NUM_TASKS", "8"), ("SLURM_PROCID", "0")];
    assert_eq!(attach(&step).unwrap().job().size, 1);
    assert_fails(attach(&[step[0], step[1], ("SLURM_PROCID", "1")]), &["one of 8"]);

    // Slurm's server is for the step's task. If that is a shell at its prompt, it is not for us.
    for (arguments, namespace, is_alone) in [
        (&[][..], "slurm.pmix.7.0", true),
        (&[], "muster-0@1", false),
        (&["-c", "echo; read line"], "slurm.pmix.7.0", false),
    ] {
        let mut shell = Command::new("sh");
        let mut shell =
            shell.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // Once it has spoken, its command line is in place.
        if arguments.is_empty() {
            std::io::Write::write_all(shell.stdin.as_mut().unwrap(), b"echo\n").unwrap();
        }
        std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0]).unwrap();
        let pid = shell.id().to_string();
        let offer = [("SLURM_TASK_PID", &*pid), ("PMIX_NAMESPACE", namespace)];
        assert_eq!(
            attach(&[&step[..], &offer].concat()).is_ok(),
            is_alone,
            "{arguments:?} {namespace}"
        );
        shell.wait().unwrap();
    }
}

#[test]
fn one_of_many_never_runs_alone() {
    let uri = "old.0;tcp4://127.0.0.1:0";
    assert_fails(attach(&[("SLURM_STEP_NUM_TASKS", "4")]), &["one of 4", "--mpi=pmix"]);
    assert_fails(attach(&[("OMPI_COMM_WORLD_SIZE", "2")]), &["one of 2"]);
    assert_fails(attach(&[("PMI_SIZE", "2")]), &["one of 2"]);
    assert_fails(attach(&[("FLUX_JOB_SIZE", "3")]), &["one of 3", "flux run"]);
    assert_fails(attach(&[("PALS_RANKID", "0"), ("PALS_LOCAL_SIZE", "2")]), &["--pmi=pmix"]);
    assert_fails(attach(&[("PALS_RANKID", "5"), ("PALS_LOCAL_SIZE", "1")]), &["rank 5"]);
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
