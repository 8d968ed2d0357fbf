//! Handles, and the lengths of their arrays.

use smallvec::SmallVec;

use crate::{SUCCESS, glue::*};

/// `PMPI_Comm_fromint` and `PMPI_Comm_toint`, or their kin.
#[derive(Clone, Copy)]
pub struct Kind(
    pub unsafe extern "C-unwind" fn(i32) -> RawHandle,
    pub unsafe extern "C-unwind" fn(RawHandle) -> i32,
);

/// A value that is a handle in no ABI.
const UNSET: RawHandle = 1;

#[inline]
pub unsafe fn handle(kind: Kind, integer: Pointer) -> RawHandle {
    // SAFETY: see the crate.
    unsafe { kind.0(value(integer)) }
}

/// One handle or an array, as C's. Those that the call changes are written back.
pub struct Handles {
    kind: Kind,
    integers: *mut i32,
    /// Empty if C can use the integers themselves.
    raw: SmallVec<[RawHandle; 8]>,
    is_output: bool,
}

impl Handles {
    #[inline]
    fn with(kind: Kind, integers: Pointer, raw: impl Iterator<Item = RawHandle>) -> Self {
        Self { kind, integers: integers.cast(), raw: raw.collect(), is_output: true }
    }

    /// How many of `count` handles need converting. One always does: it may be a file's, which
    /// is a pointer in every ABI.
    #[inline]
    fn converted(count: i64) -> usize {
        if FLAVOR.has_integer_handles && count > 1 { 0 } else { count.try_into().unwrap_or(0) }
    }

    #[inline]
    pub unsafe fn input(kind: Kind, integers: Pointer, count: i64) -> Self {
        // SAFETY: see the crate.
        let mut handles = unsafe { Self::in_out(kind, integers, count) };
        handles.is_output = false;
        handles
    }

    #[inline]
    pub unsafe fn in_out(kind: Kind, integers: Pointer, count: i64) -> Self {
        // SAFETY: see the crate.
        let read = |index| unsafe { handle(kind, integers.cast::<i32>().add(index).cast()) };
        Self::with(kind, integers, (0..Self::converted(count)).map(read))
    }

    #[inline]
    pub unsafe fn output(kind: Kind, integers: Pointer, count: i64) -> Self {
        Self::with(kind, integers, std::iter::repeat_n(UNSET, Self::converted(count)))
    }

    #[inline]
    pub fn pointer(&mut self) -> Pointer {
        if self.raw.is_empty() { self.integers.cast() } else { self.raw.as_mut_ptr().cast() }
    }
}

impl Drop for Handles {
    #[inline]
    fn drop(&mut self) {
        for (index, &raw) in self.raw.iter().enumerate() {
            if self.is_output && raw != UNSET {
                // SAFETY: the promise made to the constructor.
                unsafe { self.integers.add(index).write(self.kind.1(raw)) };
            }
        }
    }
}

/// What a query of a communicator answers. If that fails, so will the call that wanted to know.
fn ask(query: impl FnOnce(Pointer) -> i32) -> i64 {
    let mut answer = 0i32;
    if query((&raw mut answer).cast()) == SUCCESS { answer.into() } else { 0 }
}

/// The number of ranks that `comm` reaches, unless `buffer` makes the array meaningless.
pub unsafe fn peers(comm: RawHandle, buffer: Pointer) -> i64 {
    if is_in_place(buffer) {
        return 0;
    }
    // SAFETY: each query sets one integer.
    unsafe {
        let is_inter = ask(|flag| PMPI_Comm_test_inter(comm, flag)) != 0;
        ask(|size| (if is_inter { PMPI_Comm_remote_size } else { PMPI_Comm_size })(comm, size))
    }
}

pub unsafe fn indegree(comm: RawHandle, _buffer: Pointer) -> i64 {
    // SAFETY: see the crate.
    unsafe { muster_degree(comm, false) }.into()
}

pub unsafe fn outdegree(comm: RawHandle, _buffer: Pointer) -> i64 {
    // SAFETY: see the crate.
    unsafe { muster_degree(comm, true) }.into()
}

unsafe extern "C" {
    fn muster_degree(comm: RawHandle, outgoing: bool) -> u32;
}

/// Whether this process's arguments describe the programs to spawn.
pub unsafe fn is_root(comm: RawHandle, root: i32) -> bool {
    // SAFETY: the query sets one integer.
    ask(|rank| unsafe { PMPI_Comm_rank(comm, rank) }) == root.into()
}
