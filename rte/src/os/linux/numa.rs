//! Chooses the NUMA domains from which a rank's memory comes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::c_ulong;

/// The most that Linux can be built for.
const MOST_DOMAINS: usize = 1024;
const WORD: usize = c_ulong::BITS as usize;

/// Makes `command` take its memory from these domains, by a policy that survives `exec`.
pub fn bind_memory(
    command: &mut Command,
    domains: impl Iterator<Item = usize>,
    interleaves: bool,
) -> io::Result<()> {
    let mode = if interleaves { libc::MPOL_INTERLEAVE } else { libc::MPOL_BIND };
    let mut mask = [0 as c_ulong; MOST_DOMAINS / WORD];
    for domain in domains {
        // The kernel would drop such a domain in silence.
        std::fs::metadata(format!("/sys/devices/system/node/node{domain}")).map_err(|error| {
            io::Error::other(format!("cannot use NUMA domain {domain}: {error}"))
        })?;
        mask[domain % MOST_DOMAINS / WORD] |= 1 << (domain % WORD);
    }
    let set = move || {
        // SAFETY: the kernel reads one bit less than it is told, which is all of `mask`.
        match unsafe {
            libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), MOST_DOMAINS + 1)
        } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: `set` only makes a system call.
    unsafe { command.pre_exec(set) };
    Ok(())
}
