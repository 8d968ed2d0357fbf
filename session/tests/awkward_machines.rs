//! Limits that hold for a whole process, so each test runs again in a process of its own.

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
    again.args(["--exact", &name]).env(MARK, "").env("TMPDIR", "/proc/missing");
    let output = again.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

fn limit(resource: Resource, value: u64) {
    setrlimit(resource, Rlimit { current: Some(value), ..getrlimit(resource) }).unwrap();
}

/// Makes the call fail as it does on a kernel without it.
fn remove_system_call(number: libc::c_long) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, number as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program outlives the call, which copies it.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }, 0);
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
fn without_memfd_or_tmpdir_a_folder_is_found() {
    in_own_process(|| {
        remove_system_call(libc::SYS_memfd_create);
        let segment = Segment::create(1 << 16, None).unwrap();
        segment.reserve(0..1 << 16).unwrap();
        let description = segment.describe();
        assert!(description.starts_with("a file in /"), "{description}");
        assert!(description.contains("after memfd: Function not implemented"), "{description}");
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
        // The listener, the segment, two ends of a connection, and the segment as it is taken.
        let last_needed = [(); 5].map(|()| fs::File::open("/").unwrap())[4].as_raw_fd();
        limit(Resource::Nofile, last_needed as u64 + 1);
        let (server, timeout) = (SegmentServer::new().unwrap(), Duration::from_secs(30));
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
