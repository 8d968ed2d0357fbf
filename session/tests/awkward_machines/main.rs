//! Limits that hold for a whole process, so each test runs again in a process of its own.

mod os;

use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use muster_session::{Segment, SegmentServer};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "IN_OWN_PROCESS";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", &name]).env(MARK, "").env("TMPDIR", "/missing/folder");
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

fn limit(resource: Resource, value: u64) {
    setrlimit(resource, Rlimit { current: Some(value), ..getrlimit(resource) }).unwrap();
}

#[test]
fn a_segment_never_stands_in_for_a_closed_stream() {
    in_own_process(|| {
        // SAFETY: nothing in this process uses its input.
        unsafe { libc::close(libc::STDIN_FILENO) };
        let _segment = Segment::create(4096, None).unwrap();
        assert_eq!(fs::File::open("/dev/null").unwrap().as_raw_fd(), libc::STDIN_FILENO);
    });
}

#[test]
fn a_file_size_limit_is_an_error_and_not_a_signal() {
    in_own_process(|| {
        limit(Resource::Fsize, 4096);
        assert_eq!(Segment::create(4097, None).unwrap_err().kind(), ErrorKind::FileTooLarge);
    });
}

#[test]
fn few_descriptors_serve_many_segments() {
    in_own_process(|| {
        let (server, timeout) = (SegmentServer::new().unwrap(), Duration::from_secs(30));
        // The segment, two ends of a connection, and the segment as it is taken.
        let last_needed = [(); 4].map(|()| fs::File::open("/").unwrap())[3].as_raw_fd();
        limit(Resource::Nofile, last_needed as u64 + 1);
        let share = |_| {
            let segment = Segment::create(4096, None).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| server.serve(&segment, 1, timeout).unwrap());
                Segment::fetch(server.address(), timeout).unwrap().into_mapping()
            })
        };
        let _mappings: Vec<_> = (0..100).map(share).collect();

        let segments: Vec<_> = (0..6).map(|_| Segment::create(1, None)).collect();
        let error = segments.last().unwrap().as_ref().unwrap_err();
        assert!(error.to_string().ends_with("raise the limit with `ulimit -n`"), "{error}");
    });
}
