//! When MPI runs. `MPI_Init` and each session hold the engine; the last to let go stops it.

use std::sync::{
    Mutex, MutexGuard, Once, PoisonError,
    atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering},
};

use crate::{hook, prelude::*, stdio};

/// How far the World model has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum World {
    Unborn,
    Running,
    Finalized,
}

type Hook = fn() -> Result<()>;

static HOLDERS: Mutex<usize> = Mutex::new(0);
static HOOKS: Mutex<Vec<Hook>> = Mutex::new(Vec::new());
static RUNNING: AtomicBool = AtomicBool::new(false);
/// It runs, and this is not a forked child.
static IS_USABLE: AtomicBool = AtomicBool::new(false);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static WORLD: AtomicU8 = AtomicU8::new(World::Unborn as u8);
static THREAD_LEVEL: AtomicI32 = AtomicI32::new(constants::THREAD_SINGLE);

/// Locks a mutex. A panic ends the job, so poison can only come from a C++ exception.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the engine, or takes one more hold of it.
pub fn acquire() -> Result<()> {
    static WATCH_FORKS: Once = Once::new();

    extern "C" fn in_child() {
        IS_USABLE.store(false, Ordering::Relaxed);
        hook::turn_off();
    }

    if engine::is_forked_child() {
        return Err(not_running());
    }
    let mut holders = lock(&HOLDERS);
    if *holders == 0 {
        engine::start()?;
        // SAFETY: the handler is safe after a fork, and the C library drops it with this one.
        WATCH_FORKS.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        muster_dynamic::meet_parents()?;
        log::info!("Muster {}, {} ABI", env!("CARGO_PKG_VERSION"), abi::current().name());
        if engine::client().has_launcher() {
            stdio::buffer_by_line();
        }
        hook::start();
        RUNNING.store(true, Ordering::Release);
        IS_USABLE.store(true, Ordering::Release);
    }
    *holders += 1;
    Ok(())
}

/// Gives up one hold.
pub fn release() -> Result<()> {
    release_with(hook::stop_engine)
}

/// Gives up a session's hold, but stays in the job until the process exits. Leaving is collective
/// and final, while each rank may start and end sessions as it likes. The process may also end
/// without its exit handlers.
pub fn release_until_exit() -> Result<()> {
    static WATCH_EXIT: Once = Once::new();

    extern "C" fn leave() {
        if !engine::is_forked_child() && !is_running() {
            hook::stop_engine();
        }
    }

    release_with(|| {
        engine::idle();
        // SAFETY: the C library runs `leave` before it unloads this one.
        WATCH_EXIT.call_once(|| _ = unsafe { libc::atexit(leave) });
    })
}

fn release_with(stop: fn()) -> Result<()> {
    let is_last = *lock(&HOLDERS) == 1;
    // Hooks may call the program, and that may call MPI.
    let hooks = if is_last { std::mem::take(&mut *lock(&HOOKS)) } else { Vec::new() };
    let results: Vec<_> = hooks.into_iter().rev().map(|hook| hook()).collect();
    let mut holders = lock(&HOLDERS);
    *holders -= 1;
    if *holders == 0 {
        stop();
        IS_USABLE.store(false, Ordering::Release);
        RUNNING.store(false, Ordering::Release);
    }
    results.into_iter().collect()
}

/// Has `hook` run before the engine stops, ahead of those registered earlier.
pub fn at_finalize(hook: Hook) {
    lock(&HOOKS).push(hook);
}

#[inline]
pub fn is_running() -> bool {
    RUNNING.load(Ordering::Acquire)
}

/// Refuses a call that needs the engine, if that is not running.
#[inline]
pub fn running() -> Result<()> {
    if IS_USABLE.load(Ordering::Acquire) { Ok(()) } else { answer_in_forked_child() }
}

/// A forked child shares its parent's rings and sockets, and lacks its threads, so it may only ask
/// what its own memory can answer.
#[cold]
fn answer_in_forked_child() -> Result<()> {
    /// What the names of such calls begin with, after `MPI_`.
    const LOCAL: &str = "Abort Cart_coords Cart_get Cart_rank Cart_shift Comm_compare Comm_get_ \
        Comm_group Comm_rank Comm_remote_ Comm_set_errhandler Comm_size Comm_test_inter Finalize \
        Get_address Get_count Get_elements Get_processor_name Group_ Is_thread_main Op_ Pack \
        Query_thread Type_ Unpack";
    let call = engine::current_call().trim_start_matches("MPI_");
    let is_local = LOCAL.split(' ').any(|start| call.starts_with(start));
    if is_local && is_running() && engine::is_forked_child() { Ok(()) } else { Err(not_running()) }
}

#[cold]
fn not_running() -> Error {
    let when = match world() {
        _ if engine::is_forked_child() => "called in a process that a rank has forked",
        World::Finalized => "called after MPI_Finalize",
        _ => "called before MPI_Init, and outside any session",
    };
    Error::new(ErrorClass::Other, when)
}

pub fn world() -> World {
    [World::Unborn, World::Running, World::Finalized][usize::from(WORLD.load(Ordering::Acquire))]
}

pub fn set_world(state: World) {
    WORLD.store(state as u8, Ordering::Release);
}

pub fn world_is_running() -> bool {
    world() == World::Running
}

/// The level that `MPI_Init_thread` provided.
pub fn thread_level() -> i32 {
    THREAD_LEVEL.load(Ordering::Relaxed)
}

pub fn set_thread_level(level: i32) {
    THREAD_LEVEL.store(level, Ordering::Relaxed);
}

/// Notes that the World model or a session has provided `MPI_THREAD_MULTIPLE`.
pub fn allow_threads() {
    HAS_THREADS.store(true, Ordering::Relaxed);
    engine::allow_threads();
}

pub fn has_threads() -> bool {
    HAS_THREADS.load(Ordering::Relaxed)
}
