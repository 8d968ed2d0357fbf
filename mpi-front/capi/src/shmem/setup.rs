//! Starting and ending, queries, and the heap.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, Once};

use muster_engine::{self as engine, Error, ErrorClass, Result};
use muster_shmem::{TeamId, VERSION, World, invalid};

use super::{Call, WORLD, expect_local, not_running, set, world};
use crate::lifetime::{self, lock};
use crate::os;

const THREAD_MULTIPLE: c_int = 3;

struct State {
    /// Initializations that have not been finalized.
    count: usize,
    thread_level: c_int,
}

static STATE: Mutex<State> = Mutex::new(State { count: 0, thread_level: 0 });

/// Runs when the typed functions' library is loaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_load() {
    extern "C" fn in_child() {
        WORLD.store(ptr::null_mut(), Ordering::Relaxed);
    }

    muster_shmem::watch_forks();
    // SAFETY: the handler is safe after a fork.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

fn of_engine(error: crate::error::Error) -> Error {
    Error::new(ErrorClass::Other, error.message())
}

fn initialize(call: Call, requested: c_int, is_counted: bool) -> Result<c_int> {
    static WATCH_EXIT: Once = Once::new();

    /// `start_pes` has no finalization, and programs for Open MPI may leave theirs out too. A PE
    /// that fails does not wait for the others, and so ends the job.
    extern "C" fn finalize_at_exit(status: c_int, call: *mut c_void) {
        if status == 0 && world().is_some() {
            engine::enter(&"exit, which finalizes OpenSHMEM,");
            lock(&STATE).count = 1;
            Call(call.cast_const().cast()).guarded(finalize);
        }
    }

    if !(0..=THREAD_MULTIPLE).contains(&requested) {
        return Err(invalid(format_args!(
            "requested is {requested}, but must be a SHMEM_THREAD_ level"
        )));
    }
    engine::enter(call.name());
    let mut state = lock(&STATE);
    if state.count == 0 {
        lifetime::acquire().map_err(of_engine)?;
        let world = World::start(requested == THREAD_MULTIPLE)?;
        WORLD.store(Box::into_raw(Box::new(world)), Ordering::Release);
        state.thread_level = requested;
        if os::TELLS_EXIT_STATUS || !is_counted {
            let descriptor = call.0.cast_mut().cast();
            // SAFETY: the handler and the descriptor stay loaded.
            WATCH_EXIT.call_once(|| _ = unsafe { os::on_exit(finalize_at_exit, descriptor) });
        }
    }
    state.count += usize::from(is_counted || state.count == 0);
    state.thread_level = state.thread_level.max(requested);
    Ok(state.thread_level)
}

fn finalize() -> Result<()> {
    let world = world().ok_or_else(not_running)?;
    let mut state = lock(&STATE);
    state.count -= 1;
    if state.count > 0 {
        return world.barrier_all();
    }
    world.finish()?;
    // SAFETY: it came from a box, and the program makes no other call meanwhile.
    drop(unsafe { Box::from_raw(WORLD.swap(ptr::null_mut(), Ordering::AcqRel)) });
    drop(state);
    // Either interface may be started after this.
    lifetime::release_until_exit().map_err(of_engine)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_init(
    call: Call,
    requested: c_int,
    provided: Option<&mut c_int>,
) -> c_int {
    let level = call.guarded(|| initialize(call, requested, true));
    provided.into_iter().for_each(|provided| *provided = level);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_start_once(call: Call) {
    call.guarded(|| initialize(call, 0, false));
}

/// A call too many does nothing, as in Open MPI. Nor does one in a forked child's exit handler.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_finalize(call: Call) {
    if world().is_some() {
        engine::enter(call.name());
        call.guarded(finalize);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_exit(call: Call, status: c_int) {
    engine::abort(status, &format!("called {} with status {status}", call.name()))
}

/// For the calls that are only hints.
#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_nothing(_call: Call) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_initialized(call: Call, initialized: Option<&mut c_int>) {
    call.guarded(|| set("initialized", initialized, world().is_some().into()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_thread_level(call: Call, provided: Option<&mut c_int>) {
    call.run(|_| set("provided", provided, lock(&STATE).thread_level));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_version(
    call: Call,
    major: Option<&mut c_int>,
    minor: Option<&mut c_int>,
) {
    call.guarded(|| set("major", major, VERSION[0]).and(set("minor", minor, VERSION[1])));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_name(call: Call, name: *mut c_char, vendor: *const c_char) {
    call.guarded(|| expect_local("name", name.cast(), 1));
    // SAFETY: `name` has room for any vendor's string.
    unsafe { libc::strcpy(name, vendor) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_me(call: Call) -> c_int {
    call.run(|world| Ok(world.me().cast_signed()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_size(call: Call) -> c_int {
    call.run(|world| Ok(world.size().cast_signed()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_has_pe(call: Call, pe: c_int) -> c_int {
    call.run(|world| Ok((pe.cast_unsigned() < world.size()).into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_has_address(call: Call, addr: *const u8, pe: c_int) -> c_int {
    call.run(|world| Ok((pe.cast_unsigned() < world.size() && world.is_symmetric(addr)).into()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_pointer(
    call: Call,
    team: TeamId,
    dest: *const u8,
    pe: c_int,
) -> *mut u8 {
    call.run(|world| {
        let pe = match team {
            TeamId::INVALID => None,
            TeamId::WORLD => u32::try_from(pe).ok(),
            _ => world.translate(team, pe, TeamId::WORLD)?,
        };
        Ok(pe.map_or(ptr::null_mut(), |pe| world.pointer(dest, pe)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_allocate(call: Call, alignment: usize, size: usize) -> *mut u8 {
    call.block(|world| match alignment.is_power_of_two() {
        true => world.allocate(size as u64, alignment as u64, false),
        false => Ok(ptr::null_mut()),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_allocate_zeroed(
    call: Call,
    count: usize,
    size: usize,
) -> *mut u8 {
    call.block(|world| world.allocate((count as u64).saturating_mul(size as u64), 1, true))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_reallocate(call: Call, ptr: *mut u8, size: usize) -> *mut u8 {
    call.block(|world| world.reallocate(ptr, size as u64))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn muster_shmem_free(call: Call, ptr: *mut u8) {
    call.block(|world| world.free(ptr));
}
