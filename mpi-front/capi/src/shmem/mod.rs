//! OpenSHMEM's behaviours. They lie in the MPI library, so that a process has one engine.
//!
//! The typed functions are a small C library of their own, made from `api/shmem.txt`. Each passes a
//! [`Call`] and its arguments to one of the `muster_shmem_` functions here, whose prototypes the
//! generator takes from these files. All of them are unsafe in the same way: pointers must be as the
//! specification says. An error ends the job, as OpenSHMEM has no way to return one.

mod access;
mod collective;
mod setup;
mod synchronize;
mod team;

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use muster_engine::{self as engine, Error, ErrorClass, Result};
use muster_rma::Width;
use muster_shmem::{World, invalid};

/// Null while the library is not initialized, and in a forked child.
static WORLD: AtomicPtr<World> = AtomicPtr::new(ptr::null_mut());

#[inline(always)]
fn world<'call>() -> Option<&'call World> {
    // SAFETY: the program makes no call while it finalizes the library, which frees this.
    unsafe { WORLD.load(Ordering::Acquire).as_ref() }
}

/// What a typed function says of itself. `api/shmem.c.in` has the same.
#[repr(C)]
struct Descriptor {
    /// The name in the engine's form, once that has been needed.
    interned: AtomicPtr<&'static str>,
    /// The bytes of an element.
    size: u8,
    /// The type's letter in the table.
    class: u8,
    name: [c_char; 0],
}

/// A call of a typed function.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Call(*const Descriptor);

/// Ends the job if a panic is about to reach C.
struct PanicGuard(Call);

impl Drop for PanicGuard {
    #[cold]
    fn drop(&mut self) {
        self.0.fail(&Error::new(ErrorClass::Intern, "a fault inside Muster"));
    }
}

impl Call {
    #[inline(always)]
    fn descriptor(self) -> &'static Descriptor {
        // SAFETY: each function passes a static one, and its library is never unloaded.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    fn name(self) -> &'static &'static str {
        // SAFETY: only leaked names are stored.
        unsafe { self.descriptor().interned.load(Ordering::Acquire).as_ref() }
            .unwrap_or_else(|| self.intern())
    }

    #[cold]
    fn intern(self) -> &'static &'static str {
        // SAFETY: a C string ends the descriptor.
        let name = unsafe { CStr::from_ptr((&raw const (*self.0).name).cast()) };
        let name: &'static _ = Box::leak(Box::new(name.to_str().unwrap_or_default()));
        self.descriptor().interned.store(ptr::from_ref(name).cast_mut(), Ordering::Release);
        name
    }

    #[cold]
    fn fail(self, error: &Error) -> ! {
        engine::abort(1, &format!("{}: {}", self.name(), error.message()))
    }

    #[inline(always)]
    fn guarded<T>(self, behaviour: impl FnOnce() -> Result<T>) -> T {
        let guard = PanicGuard(self);
        let outcome = behaviour();
        std::mem::forget(guard);
        outcome.unwrap_or_else(|error| self.fail(&error))
    }

    /// Runs a behaviour that waits for no other PE's program.
    #[inline(always)]
    fn run<T>(self, behaviour: impl FnOnce(&World) -> Result<T>) -> T {
        self.guarded(
            #[inline(always)]
            || behaviour(world().ok_or_else(not_running)?),
        )
    }

    /// Runs one that may, and so may be named in a deadlock report.
    #[inline(always)]
    fn block<T>(self, behaviour: impl FnOnce(&World) -> Result<T>) -> T {
        engine::enter(self.name());
        self.run(behaviour)
    }

    #[inline(always)]
    fn size(self) -> usize {
        self.descriptor().size.into()
    }

    /// The bytes of `count` elements. Too many for any memory stay so, and are then not symmetric.
    #[inline(always)]
    fn bytes(self, count: usize) -> usize {
        count.saturating_mul(self.size())
    }

    /// For the types of atomics and waits.
    #[inline(always)]
    fn width(self) -> Width {
        Width::of(self.size()).unwrap_or(Width::Eight)
    }
}

#[cold]
fn not_running() -> Error {
    match engine::is_forked_child() {
        true => invalid(format_args!("called in a process that a PE has forked")),
        false => invalid(format_args!("called before shmem_init, or after shmem_finalize")),
    }
}

#[cold]
fn null(argument: &str) -> Error {
    invalid(format_args!("{argument} is NULL"))
}

/// Stores `value` in an argument that must not be null.
fn set<T>(argument: &str, place: Option<&mut T>, value: T) -> Result<()> {
    place.map(|place| *place = value).ok_or_else(|| null(argument))
}

/// Refuses a null pointer to `len` bytes of local memory.
#[inline(always)]
fn expect_local(argument: &str, address: *const u8, len: usize) -> Result<()> {
    if address.is_null() && len > 0 { Err(null(argument)) } else { Ok(()) }
}
