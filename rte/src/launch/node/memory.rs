//! Chooses the NUMA domains from which a rank's memory comes.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::c_ulong;

use super::program::Refusal;
use crate::launch::placement::Memory;

/// The most that Linux can be built for.
const MOST_DOMAINS: usize = 1024;
const WORD: usize = c_ulong::BITS as usize;

/// Makes `command` run under this policy, which survives `exec`.
pub fn bind(command: &mut Command, policy: &Memory) -> Result<(), Refusal> {
    let (mode, domains) = match policy {
        Memory::Bind(domains) => (libc::MPOL_BIND, domains),
        Memory::Interleave(domains) => (libc::MPOL_INTERLEAVE, domains),
    };
    let mut mask = [0 as c_ulong; MOST_DOMAINS / WORD];
    for domain in domains.iter().flat_map(|&(first, last)| first as usize..=last as usize) {
        // The kernel would drop such a domain in silence.
        std::fs::metadata(format!("/sys/devices/system/node/node{domain}")).map_err(|error| {
            Refusal::of(format_args!("cannot use NUMA domain {domain}"), &error)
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
