//! Linux: `/proc`, namespaces and seccomp.

use std::{fs, io, os::unix::process::CommandExt, path::Path, process::Command};

use rustix::process::Pid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Those that work in `folder`.
pub fn processes_in(folder: &Path) -> Vec<Pid> {
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ours = all
        .filter(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == folder));
    ours.filter_map(|process| Pid::from_raw(process.file_name().to_str()?.parse().ok()?)).collect()
}

pub fn runs(process: Pid, program: &Path) -> bool {
    fs::read_link(format!("/proc/{process}/exe")).ok() == program.canonicalize().ok()
}

/// The words that run the following ones with a host name of their own, and `shm` for `/dev/shm`.
pub fn isolation() -> Vec<&'static str> {
    let as_root = (!rustix::process::geteuid().is_root()).then_some("--map-root-user");
    let mount = ["--mount", "--uts", "sh", "-ec", r#"mount --bind shm /dev/shm; exec "$@""#, "sh"];
    ["unshare"].into_iter().chain(as_root).chain(mount).collect()
}

pub fn deny_single_copy(job: &mut Command) -> &mut Command {
    let calls = [libc::SYS_process_vm_readv, libc::SYS_process_vm_writev];
    let rules = calls.into_iter().map(|call| (call, Vec::new())).collect();
    let (usual, denied) = (SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32));
    let filter = std::env::consts::ARCH
        .try_into()
        .and_then(|architecture| SeccompFilter::new(rules, usual, denied, architecture))
        .and_then(BpfProgram::try_from);
    let apply = move || {
        let filter = filter.as_ref().map_err(|_| io::ErrorKind::Unsupported)?;
        seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
    };
    // SAFETY: it makes two system calls, and allocates nothing.
    unsafe { job.pre_exec(apply) }
}
