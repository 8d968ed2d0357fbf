//! What the Fortran library needs beyond the functions of MPI.

use std::ffi::{CStr, c_char};

use crate::{
    abi::{Kind, RawHandle, Sentinel},
    calls::topology::topology_of,
    entry::{Blame, enter},
    objects::request::Direct,
    prelude::*,
};

#[unsafe(no_mangle)]
extern "C" fn muster_sentinel(sentinel: Sentinel) -> usize {
    sentinel.address()
}

/// Raises `MPI_ERR_BUFFER` or `MPI_ERR_NO_MEM` on the object with this Fortran handle, whose kind
/// `kind` begins.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn muster_refuse(
    function: &'static &'static str,
    kind: u8,
    owner: i32,
    message: *const c_char,
    is_for_memory: bool,
) -> i32 {
    let raw = |kind| RawHandle::from_integer(owner, kind);
    let blame = match kind {
        b'c' => Blame::Communicator(raw(Kind::Comm)),
        b'w' => Blame::Window(raw(Kind::Win)),
        b'f' => Blame::File(raw(Kind::File)),
        b's' => Blame::Session(raw(Kind::Session)),
        _ => Blame::Nobody,
    };
    // SAFETY: the Fortran library passes a string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let class = if is_for_memory { ErrorClass::NoMem } else { ErrorClass::Buffer };
    enter(function, blame, || Err(Error::new(class, message)))
}

/// Contiguous copies of array sections, which the Fortran library made for one request.
#[repr(C)]
pub struct Staging {
    copies: usize,
    load: extern "C" fn(usize),
    store: extern "C" fn(usize),
    free: extern "C" fn(usize),
}

impl Staging {
    /// Brings the copies up to date.
    pub fn load(&self) {
        (self.load)(self.copies);
    }

    /// Writes those that the operation may have changed back.
    pub fn store(&self) {
        (self.store)(self.copies);
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        (self.free)(self.copies);
    }
}

/// Ties `staging` to the request with this Fortran handle, which it may replace.
#[unsafe(no_mangle)]
extern "C-unwind" fn muster_stage_request(
    function: &'static &'static str,
    handle: &mut i32,
    staging: Staging,
) -> i32 {
    enter(function, Blame::Nobody, || {
        // SAFETY: a handle that is made from an integer is safe to examine.
        let id = unsafe { RawHandle::from_integer(*handle, Kind::Request).id(Kind::Request) };
        if let Some(direct) = Direct::from_id(id) {
            let (operation, comm) = direct.claim();
            let request = Request::new(operation, comm.map_or(Owner::None, Owner::Comm));
            request.stage(staging);
            *handle = RawHandle::integer_of(Obj::new(request)?.give_to_user());
        } else if let Some(request) = Obj::<Request>::from_id(id) {
            request.stage(staging);
        }
        Ok(())
    })
}

/// The number of a rank's neighbours in one direction, or 0 if the call that asks is going to fail.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_degree(comm: RawHandle, outgoing: bool) -> u32 {
    // SAFETY: a handle that is made from an integer is safe to examine.
    let comm = Obj::<Communicator>::from_id(unsafe { comm.id(Kind::Comm) });
    let topology = comm.as_ref().and_then(|comm| topology_of(comm).ok());
    topology.map(|topology| topology.neighbors()).map_or(0, |neighbors| {
        if outgoing { neighbors.out_degree() } else { neighbors.in_degree() }
    })
}
