//! Runs the code for FreeBSD and macOS on Linux: under their limits, and with a trace of its calls.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::PathBuf,
    process::Command,
};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{build::target_folder, is_stale, packages, process::Run, root, write_script};

/// Neither system has these.
const LINUX_CALLS: &str = "epoll_create epoll_create1 eventfd eventfd2 fadvise64 fallocate getcpu \
    membarrier memfd_create pidfd_open ppoll process_vm_readv process_vm_writev sched_setaffinity \
    set_mempolicy signalfd4 timer_create timerfd_create";
/// These are traced for their arguments, of which the next are Linux's.
const OTHER_CALLS: &str =
    "%file bind connect exit_group fcntl getsockopt ioctl madvise prctl socket";
const LINUX_WORDS: &str = r#""/proc "/sys sun_path=@ AT_STATX_FORCE_SYNC F_SETSIG MADV_POPULATE NETLINK_SOCK_DIAG
    O_DIRECT, O_DIRECT| O_DIRECT) O_PATH O_TMPFILE PR_SET_CHILD_SUBREAPER PR_SET_PDEATHSIG PR_SET_PTRACER
    SOCK_SEQPACKET SO_PEERCRED TCP_INFO TIOCGPTPEER"#;
/// What Linux's C library and Rust's standard library read for a portable function: `current_exe`,
/// the guard of the main thread's stack and backtraces, `sysconf`, and `free`.
const LIBRARY_FILES: [&str; 4] = [
    r#""/proc/self/exe""#,
    r#""/proc/self/maps""#,
    r#""/sys/devices/system/cpu/online""#,
    r#""/proc/sys/vm/overcommit_memory""#,
];
/// What every job opens.
const SEGMENT: &str = "/dev/shm/muster-";
/// The system's own programs, which tests run too.
const TOOLS: &str = "cat cp cut grep head ls mkdir mkfifo mount ps sed sort tr uniq unshare wc";

fn file(name: &str) -> PathBuf {
    target_folder().join("portable").join(name)
}

/// Starts a program under the limits and the trace. It exists after [`configure`].
pub fn runner() -> PathBuf {
    file("run")
}

/// Makes cargo build the portable code, and run its tests through [`runner`].
pub fn configure(cargo: &mut Command) -> Result<()> {
    packages::apt(&["strace"])?;
    let calls = [LINUX_CALLS, OTHER_CALLS]
        .iter()
        .flat_map(|it| it.split_whitespace())
        .map(|it| format!("?{it}"))
        .join(",");
    // The tracer is no parent of the program, and does not count as a process in its folder.
    let script = format!(
        r#"ulimit -n 256
exec env -C / strace -DDD -f --seccomp-bpf -qqq -s0 -e signal=none -e 'trace={}' -A -o "$here/trace" \
    env -C "$PWD" LD_PRELOAD="$here/limits.so" "$@""#,
        calls.replace("?%", "%")
    );
    write_script(&runner(), &script)?;
    let (source, library) = (root().join("xtask/assets/limits.c"), file("limits.so"));
    if is_stale(&library, &[&source]) {
        Command::new("cc")
            .args(["-O1", "-shared", "-fPIC", "-Wall", "-Werror"])
            .arg(source)
            .arg("-o")
            .arg(library)
            .read()?;
    }
    // On those systems rustix calls the C library, where the limits can take hold.
    for tool in ["rustflags", "rustdocflags"] {
        cargo.arg(format!(r#"--config=build.{tool}=["--cfg=cross", "--cfg=muster_portable", "--cfg=rustix_use_libc"]"#));
    }
    cargo.arg(format!("--config=target.'cfg(unix)'.runner=[{:?}]", runner()));
    // Or else the test harness would read the control groups.
    cargo.env("RUST_TEST_THREADS", super::cores().to_string()).env_remove("RUSTFLAGS");
    Ok(())
}

pub fn clear_trace() {
    _ = fs::remove_file(file("trace"));
}

/// Fails if the programs that [`runner`] has started have used what only Linux has.
pub fn check_trace() -> Result<()> {
    // The trace has millions of lines.
    let words = LINUX_CALLS.split_whitespace().chain(LINUX_WORDS.split_whitespace()).chain([
        "execve(",
        "exit_group(",
        SEGMENT,
    ]);
    let mut grep = Command::new("grep");
    let lines =
        grep.arg("-aF").args(words.flat_map(|word| ["-e", word])).arg(file("trace")).read()?;
    println!("      {} runs of mpiexec were traced", judge(&lines)?);
    clear_trace();
    Ok(())
}

/// Takes lines such as `12 eventfd2(0, 0) = 3`, and gives how often mpiexec was started.
fn judge(lines: &str) -> Result<usize> {
    let (mut programs, mut tools, mut found) = (0, HashSet::new(), BTreeMap::new());
    for (process, call) in lines.lines().filter_map(|line| line.split_once(' ')) {
        let (name, arguments) = call.trim().split_once('(').unwrap_or_default();
        if name == "execve" || name == "exit_group" {
            let program = arguments.split('"').nth(1).and_then(|path| path.rsplit('/').next());
            programs += usize::from(program == Some("mpiexec"));
            match TOOLS.split(' ').any(|tool| Some(tool) == program) {
                true => tools.insert(process),
                false => tools.remove(process),
            };
        } else if !tools.contains(process) && !LIBRARY_FILES.iter().any(|file| call.contains(file))
        {
            let word = || LINUX_WORDS.split_whitespace().find(|word| call.contains(word));
            if LINUX_CALLS.split_whitespace().any(|linux| linux == name) || word().is_some() {
                found.entry(call.replace(|c: char| c.is_ascii_digit(), "")).or_insert(call);
            }
        }
    }
    ensure!(programs > 0 && lines.contains(SEGMENT), "the trace shows no job");
    ensure!(found.is_empty(), "only Linux has these:\n{}", found.values().take(40).join("\n"));
    Ok(programs)
}

#[test]
fn a_trace_fails_for_linux_s_calls_and_files_or_if_it_is_empty() {
    let job = "7 execve(\"bin/mpiexec\", [...]) = 0\n7 openat(AT_FDCWD, \"/dev/shm/muster-0\", O_DIRECTORY) = 3\n";
    let passes = |lines: &[&str]| judge(&(job.to_owned() + &lines.join("\n"))).is_ok();
    let (ps, read) = (
        r#"8 execve("/bin/ps", [...]) = 0"#,
        r#"8 openat(AT_FDCWD, "/proc/7/stat", O_RDONLY) = 3"#,
    );
    assert!(passes(&[ps, read, r#"7 readlink("/proc/self/exe", ""..., 256) = 9"#]));
    assert!(!passes(&[read]) && !passes(&[ps, "8 exit_group(0) = ?", read]));
    assert!(!passes(&["7     eventfd2(0, EFD_CLOEXEC <unfinished ...>"]));
    assert!(!passes(&["7 fcntl(3, F_SETFL, O_RDWR|O_DIRECT) = 0"]));
    assert!(judge("").is_err());
}
