//! What only Linux's C library tells of the program's memory.

use std::ops::Range;

pub const HAS_GLIBC_HEAP: bool = cfg!(all(target_env = "gnu", not(muster_portable)));

/// This thread's stack.
#[cfg(all(target_os = "linux", not(muster_portable)))]
pub fn stack() -> Option<Range<usize>> {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut start, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only if they have been filled, and destroyed once.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0)
            .then_some(())?;
        let code = libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (code == 0).then(|| start.addr()..start.addr() + len)
    }
}

#[cfg(any(not(target_os = "linux"), muster_portable))]
pub fn stack() -> Option<Range<usize>> {
    None
}
