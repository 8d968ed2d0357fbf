//! The start and the end of a rank.

use std::error::Error as AnyError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use muster_engine as engine;

use crate::hook::{self, Description, hooked};
use crate::{Communicator, Error, ErrorClass, Result};

/// The status with which Rust programs report a panic.
const PANIC_STATUS: i32 = 101;

static STARTED: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicBool = AtomicBool::new(false);

/// Joins the job, runs `program` with the communicator of all ranks, and leaves once all have done so.
///
/// An error or a panic on one rank ends the whole job and is reported, so nobody is left waiting.
/// If MPI cannot start, the process exits with a message that says why.
///
/// # Panics
/// If it has been called before.
#[track_caller]
pub fn run<T>(program: impl FnOnce(&Communicator) -> Result<T, Box<dyn AnyError>>) -> T {
    assert!(
        !STARTED.swap(true, Ordering::Relaxed),
        "a process can call `muster_mpi::run` only once"
    );
    if let Err(error) = engine::start().and_then(|()| muster_dynamic::meet_parents()) {
        eprintln!("muster: {error}");
        std::process::exit(1);
    }
    engine::allow_threads();
    engine::follow_rust_runtime();
    hook::start();
    RUNNING.store(true, Ordering::Release);
    let world = Communicator::new(engine::world().clone());
    let value = or_abort(|| program(&world)).unwrap_or_else(|error| abort(1, &error.to_string()));
    RUNNING.store(false, Ordering::Release);
    _ = hooked!("muster_mpi::run", Finalize, Description::default(), |step| {
        engine::enter(step.name);
        hook::stop();
        engine::stop();
        Ok(())
    });
    value
}

/// Ends every rank of the job. The launcher prints `message`, and exits with `status`.
pub fn abort(status: i32, message: &str) -> ! {
    engine::abort(status, message)
}

/// The name of the machine that this rank runs on.
pub fn host_name() -> Result<&'static str> {
    enter(&"host_name").map(|()| engine::job().host.as_str())
}

/// Names a call for deadlock reports, and refuses it once the job is over.
#[inline]
pub(crate) fn enter(call: &'static &'static str) -> Result<()> {
    if !RUNNING.load(Ordering::Acquire) {
        return Err(Error::new(
            ErrorClass::Other,
            format!("{call} was called outside `muster_mpi::run`"),
        ));
    }
    engine::enter(call);
    Ok(())
}

/// Runs the user's code where unwinding would free memory that is in use, or strand other ranks.
pub(crate) fn or_abort<T>(code: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|_| abort(PANIC_STATUS, "a thread panicked"))
}

/// Whether a destructor may wait for other ranks. They know nothing of a panic, so that ends the job.
pub(crate) fn may_close(call: &'static &'static str) -> bool {
    let running = enter(call).is_ok();
    if running && std::thread::panicking() {
        abort(PANIC_STATUS, "a thread panicked");
    }
    running
}
