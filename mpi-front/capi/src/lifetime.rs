//! When MPI runs. `MPI_Init` and each session hold the engine; the last to let go stops it.

use std::sync::{
    Mutex, MutexGuard, OnceLock, PoisonError,
    atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering},
};

use crate::{prelude::*, stdio};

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
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static WORLD: AtomicU8 = AtomicU8::new(World::Unborn as u8);
static THREAD_LEVEL: AtomicI32 = AtomicI32::new(constants::THREAD_SINGLE);

/// Locks a mutex. A panic ends the job, so poison can only come from a C++ exception.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts the engine, or takes one more hold of it.
pub fn acquire() -> Result<()> {
    let mut holders = lock(&HOLDERS);
    if *holders == 0 {
        engine::start()?;
        muster_dynamic::meet_parents()?;
        log::info!("Muster {}, {} ABI", env!("CARGO_PKG_VERSION"), abi::current().name());
        if engine::client().has_launcher() {
            stdio::buffer_by_line();
        }
        RUNNING.store(true, Ordering::Release);
    }
    *holders += 1;
    Ok(())
}

/// Gives up one hold.
pub fn release() -> Result<()> {
    release_with(engine::stop)
}

/// Gives up a session's hold, but stays in the job until the process exits. Leaving is collective
/// and final, while each rank may start and end sessions as it likes. The process may also end
/// without its exit handlers.
pub fn release_until_exit() -> Result<()> {
    /// The process that has joined the job, which its forked children have not.
    static MEMBER: OnceLock<u32> = OnceLock::new();

    extern "C" fn leave() {
        if MEMBER.get() == Some(&std::process::id()) && !is_running() {
            engine::stop();
        }
    }

    release_with(|| {
        engine::idle();
        if MEMBER.set(std::process::id()).is_ok() {
            // SAFETY: the C library runs `leave` before it unloads this one.
            unsafe { libc::atexit(leave) };
        }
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
    if is_running() { Ok(()) } else { Err(not_running()) }
}

#[cold]
fn not_running() -> Error {
    let when = match world() {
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
