//! libfabric's objects, which close when they are dropped.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::abi;
use super::library::Library;

/// An open object of type `T`, which starts with a `Fid`, and whether dropping closes it.
pub struct Object<T>(pub *mut T, bool);

impl<T> Object<T> {
    pub fn open(
        library: &Library,
        call: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, String> {
        let mut object = ptr::null_mut();
        library.check(call, open(&mut object)).map(|()| Self(object, true))
    }

    pub fn fid(&self) -> *mut abi::Fid {
        self.0.cast()
    }

    /// # Safety
    /// `other` is open.
    pub unsafe fn bind(&self, other: *mut abi::Fid, flags: u64) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other, flags) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    pub unsafe fn control(&self, command: c_int, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the caller answers for the argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    /// Leaves it open until the process ends.
    pub fn keep_open(&mut self) {
        self.1 = false;
    }

    pub fn enable(&self) -> c_int {
        // SAFETY: the command takes no argument.
        unsafe { self.control(abi::ENABLE, ptr::null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        if self.1 {
            // SAFETY: it is open, and is closed only here.
            unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
        }
    }
}
