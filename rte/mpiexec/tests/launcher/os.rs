//! What differs between Linux and other systems.

use std::process::Command;

use muster_rte::Client;
use rustix::process::Pid;

use crate::support::{Launch, join, ranks};

/// Starts a child in the rank's process group and, where mpiexec can find it, one that leaves that.
pub const BACKGROUND: &str = match cfg!(all(target_os = "linux", not(muster_portable))) {
    true => "sleep 100 & setsid sleep 100 &",
    false => "sleep 100 &",
};

/// What `ps` prints, given these arguments.
pub fn ps(arguments: &[&str]) -> String {
    String::from_utf8_lossy(&Command::new("ps").args(arguments).output().unwrap().stdout).into()
}

/// The living processes whose environment holds `mark`, and whose command line holds `word`.
#[cfg(all(target_os = "linux", not(muster_portable)))]
pub fn processes(mark: &str, word: &str) -> Vec<Pid> {
    let has = |pid: i32, file: &str, text: &str| {
        std::fs::read(format!("/proc/{pid}/{file}"))
            .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| has(pid, "environ", mark) && has(pid, "cmdline", word))
        .filter_map(Pid::from_raw)
        .collect()
}

#[cfg(any(not(target_os = "linux"), muster_portable))]
pub fn processes(mark: &str, word: &str) -> Vec<Pid> {
    // `e` adds the environment.
    let holding = |flags, text: &str| -> Vec<Pid> {
        let listing = ps(&[flags, "-o", "pid=", "-o", "command="]);
        let lines = listing.lines().filter(|line| line.contains(text));
        lines
            .filter_map(|line| Pid::from_raw(line.split_whitespace().next()?.parse().ok()?))
            .collect()
    };
    let mut marked = holding("axeww", mark);
    if !word.is_empty() {
        let named = holding("axww", word);
        marked.retain(|pid| named.contains(pid));
    }
    marked
}

#[cfg(all(target_os = "linux", not(muster_portable)))]
#[test]
fn another_user_is_refused_though_it_knows_the_job_s_name() {
    let mut command = ranks("-n 1", |_| {
        // On Linux this changes only the calling thread, whose sockets are then that user's.
        let outsider = std::thread::spawn(|| {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
            Client::attach().err().unwrap().to_string()
        });
        let refusal = outsider.join().unwrap();
        assert!(refusal.contains("no permission"), "{refusal}");
        join().finalize().unwrap();
    });
    if !rustix::process::geteuid().is_root() {
        return eprintln!("skipped: only root can act as another user");
    }
    command.finish().success();
}

#[cfg(any(not(target_os = "linux"), muster_portable))]
#[test]
fn a_process_that_knows_only_the_job_s_number_is_refused() {
    let mut command = ranks("-n 1", |_| {
        let namespace = std::env::var("PMIX_NAMESPACE").unwrap();
        let (public, _password) = namespace.rsplit_once('-').unwrap();
        for guess in [format!("{public}@1"), format!("{public}-{:016x}@1", 0)] {
            let look_up = |name: &str| match name {
                "PMIX_NAMESPACE" => Some(guess.clone()),
                _ => std::env::var(name).ok(),
            };
            let refusal = Client::attach_with(look_up).err().unwrap().to_string();
            assert!(refusal.contains("it refused rank 0"), "{refusal}");
        }
        join().finalize().unwrap();
    });
    command.finish().success();
}
