//! What only Linux can be made to lack.
#![cfg(all(target_os = "linux", not(muster_portable)))]

use super::*;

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
