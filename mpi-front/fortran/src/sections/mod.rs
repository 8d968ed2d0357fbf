//! The buffers of `mpi_f08`, which may be array sections with gaps.
//!
//! A section behaves as its contiguous copy would. If a buffer has a count and a datatype of its own,
//! another datatype can usually describe it where it lies. Otherwise the copy is really made.

mod copies;
mod datatypes;
mod descriptor;

use std::ffi::{CString, c_char};

pub use descriptor::{Descriptor, NativeHead};

use self::{
    copies::Copies,
    datatypes::{Datatypes, Footprint},
    descriptor::Section,
};
use crate::{SUCCESS, glue::*};

/// When an operation has done with its buffers.
pub enum End {
    Return,
    /// On completion of the request that the call puts in this variable.
    Request(Pointer),
    /// In some later call, which nothing here hears of.
    Later,
}

/// A parameter's name, and whether the call may write to it.
pub struct Role(pub &'static str, pub bool);

/// The buffers of one call.
pub struct Sections {
    descriptor: Descriptor,
    end: End,
    copies: Copies,
    datatypes: Datatypes,
    refusal: Option<String>,
    is_refused_for_memory: bool,
}

// One compiler builds both libraries.
#[allow(improper_ctypes)]
unsafe extern "C-unwind" {
    fn muster_refuse(
        function: &'static &'static str,
        kind: u8,
        owner: i32,
        message: *const c_char,
        is_for_memory: bool,
    ) -> i32;
}

impl Sections {
    #[inline]
    pub fn new(descriptor: Descriptor, end: End) -> Self {
        Self {
            descriptor,
            end,
            copies: Copies::default(),
            datatypes: Datatypes::default(),
            refusal: None,
            is_refused_for_memory: false,
        }
    }

    #[cold]
    fn refuse(&mut self, role: &Role, why: &str) -> Pointer {
        self.refusal.get_or_insert(format!("{} is an array section with gaps, {why}", role.0));
        std::ptr::null_mut()
    }

    /// A buffer that must be contiguous.
    pub unsafe fn region(&mut self, descriptor: Pointer, role: Role) -> Pointer {
        // SAFETY: see the crate.
        match unsafe { self.descriptor.section(descriptor) } {
            // SAFETY: see the crate.
            None => unsafe { Descriptor::base(descriptor) },
            Some(_) => self.refuse(&role, "but must be contiguous"),
        }
    }

    /// A buffer that shares its count or datatype with others, or has several.
    #[inline]
    pub unsafe fn buffer(&mut self, descriptor: Pointer, role: Role) -> Pointer {
        // SAFETY: see the crate.
        match unsafe { self.descriptor.section(descriptor) } {
            // SAFETY: see the crate.
            None => unsafe { Descriptor::base(descriptor) },
            Some(section) => self.copy(section, &role),
        }
    }

    fn copy(&mut self, section: Section, role: &Role) -> Pointer {
        if matches!(self.end, End::Later) {
            return self.refuse(role, "so here no item of its datatype may span two elements");
        }
        let copy = self.copies.add(section, role.1);
        self.is_refused_for_memory |= copy.is_none() && self.refusal.is_none();
        copy.unwrap_or_else(|| self.refuse(role, "and there is no memory for a copy"))
    }

    /// A buffer with its own count and datatype, and what to pass for the three.
    #[inline]
    pub unsafe fn items<N: Copy + Into<i64> + From<i32>>(
        &mut self,
        descriptor: Pointer,
        role: Role,
        count: N,
        datatype: RawHandle,
    ) -> (Pointer, N, RawHandle) {
        // SAFETY: see the crate.
        unsafe {
            let base = Descriptor::base(descriptor);
            let section = self.descriptor.section(descriptor).filter(|_| count.into() > 0);
            match section.map(|section| self.describe(section, &role, count.into(), datatype)) {
                None => (base, count, datatype),
                Some(Ok(whole)) => (base, 1.into(), whole),
                Some(Err(copy)) => (copy, count, datatype),
            }
        }
    }

    /// Gives one datatype for all the items, or else another address for them.
    unsafe fn describe(
        &mut self,
        section: Section,
        role: &Role,
        count: i64,
        datatype: RawHandle,
    ) -> Result<RawHandle, Pointer> {
        // SAFETY: see the crate. The call itself will refuse a datatype that does not exist.
        let footprint = unsafe { Footprint::of(datatype) }.ok_or(section.base)?;
        let size = section.size();
        if !footprint.fits(count, size) {
            return Err(self.refuse(role, &format!("whose {size} bytes cannot hold {count} items")));
        }
        let whole = footprint.axis_in(&section).and_then(|items| {
            let axes = [&[items], &section.axes[..]].concat();
            // SAFETY: see the crate.
            unsafe { self.datatypes.prefix(datatype, &axes, count as usize) }
        });
        whole.ok_or_else(|| self.copy(section, role))
    }

    /// Makes the call, unless a buffer was refused. `owner` has the first letter of the kind of
    /// object that gets the error, and its handle.
    #[inline]
    pub unsafe fn call(
        mut self,
        function: &'static &'static str,
        owner: (u8, i32),
        call: impl FnOnce() -> i32,
    ) -> i32 {
        if let Some(message) = self.refusal {
            let message = CString::new(message).unwrap_or_default();
            // SAFETY: the message outlives the call.
            return unsafe {
                muster_refuse(
                    function,
                    owner.0,
                    owner.1,
                    message.as_ptr(),
                    self.is_refused_for_memory,
                )
            };
        }
        let code = call();
        match self.end {
            _ if self.copies.is_empty() => {}
            End::Request(request) if code == SUCCESS => {
                // SAFETY: the call has put a request there.
                return unsafe { self.copies.tie(function, request) };
            }
            _ => self.copies.store(),
        }
        code
    }
}
