use std::collections::HashMap;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::thread;

use muster_pmix_wire::pmi::{MAPPING_KEY, Message, Version};
use muster_rte::client::{ErrorKind, Result};
use muster_rte::{Client, Event};

use super::{assert_fails, attach, read_until};

/// Serves rank 0 of 2, and shows it its own values as rank 1's. Hangs up at the third barrier.
fn serve(mut socket: UnixStream, mapping: Option<&str>) {
    let mut store: HashMap<_, _> =
        mapping.map(|it| (MAPPING_KEY.into(), it.into())).into_iter().collect();
    let (mut version, mut barriers) = (Version::One, 0);
    while let Some((request, _)) =
        read_until(&mut socket, |it| Message::decode(it, version).unwrap())
    {
        let (reply, key) = (Message::new("reply"), request.get("key").unwrap_or_default());
        let reply = match request.command.as_str() {
            "get_maxes" => reply.with("vallen_max", 1024),
            "get_my_kvsname" => reply.with("kvsname", "job"),
            "job-getid" => reply.with("jobid", "job"),
            "get_appnum" | "fullinit" => reply.with("appnum", -1),
            "get_universe_size" => reply.with("size", -1),
            "put" | "kvs-put" => {
                let value = request.get("value").unwrap();
                assert!(value.len() < 1024 && key.len() < 64);
                store.insert(key.replacen("-0-", "-1-", 1), value.to_owned());
                reply
            }
            "get" | "kvs-get" | "info-getjobattr" => match (store.get(key), version) {
                (Some(value), _) => reply.with("value", value),
                (None, Version::One) => reply.with("rc", -1),
                (None, Version::Two) => reply.with("rc", 0).with("found", "FALSE"),
            },
            "barrier_in" | "kvs-fence" if barriers == 2 => return,
            "barrier_in" | "kvs-fence" => (barriers += 1, reply).1,
            _ => reply,
        };
        socket.write_all(&reply.encode(version)).unwrap();
        if request.get("pmi_version") == Some("2") {
            version = Version::Two;
        }
    }
}

fn attach_to(job_id: &str, server: impl FnOnce(UnixStream) + Send + 'static) -> Result<Client> {
    let (ours, theirs) = UnixStream::pair().unwrap();
    thread::spawn(move || server(theirs));
    let descriptor = ours.as_raw_fd().to_string();
    let identity = [("PMI_RANK", "0"), ("PMI_SIZE", "2"), ("PMI_JOBID", job_id)];
    // The PMIx variable stands for an outer launcher, which must be ignored.
    attach(&[&identity[..], &[("PMI_FD", &descriptor), ("PMIX_RANK", "5")]].concat())
}

#[test]
fn values_of_any_length_and_content_cross_both_versions() {
    for (job_id, name) in [("", "PMI-1"), ("7.0", "PMI-2")] {
        let client = attach_to(job_id, |socket| serve(socket, Some("(vector,(3,2,1))"))).unwrap();
        let job = client.job();
        assert!(job.launcher.contains(name));
        assert_eq!((job.app_number, job.universe_size, &job.node_of[..]), (0, 2, &[0, 1][..]));
        let values =
            [0, 1, 511, 512, 1022, 1500].map(|len| (0..len).map(|it| it as u8).collect::<Vec<_>>());
        values.iter().for_each(|value| client.put(&format!("k{}", value.len()), value));
        client.fence().unwrap();
        for value in values {
            assert_eq!(client.get(1, &format!("k{}", value.len())).unwrap(), value);
        }
        assert_eq!(client.get(1, "absent").unwrap_err().kind(), ErrorKind::NotFound);
        client.finalize().unwrap();
    }
}

#[test]
fn without_a_mapping_host_names_say_who_shares_a_node() {
    let client = attach_to("", |socket| serve(socket, None)).unwrap();
    assert_eq!(client.job().node_of, [0, 0]);
    client.fence().unwrap();
    assert_eq!(client.poll_event(), None);
    assert_fails(client.fence(), &["wait for the other ranks", "closed the connection"]);
    assert_eq!(client.poll_event(), Some(Event::LauncherLost));
}

#[test]
fn a_dead_or_refusing_server_is_named() {
    assert_fails(attach_to("", drop), &["PMI-1 server at PMI_FD="]);
    for (answer, cause) in [
        ("cmd=response_to_init rc=-1\n", "refused `init`"),
        ("cmd=response_to_init pmi_version=9\n", "another version"),
        ("hello there\n", "malformed"),
    ] {
        let server = move |mut socket: UnixStream| {
            read_until(&mut socket, |it| it.ends_with(b"\n").then_some(()));
            socket.write_all(answer.as_bytes()).unwrap();
        };
        assert_fails(attach_to("", server), &["PMI_FD=", cause]);
    }
}
