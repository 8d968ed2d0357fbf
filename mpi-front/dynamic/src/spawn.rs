//! Starting a job, and meeting it.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use muster_engine::{Comm, Error, ErrorClass, Result, client, is_fault_tolerant, job, world};

use crate::connect::{meet, next_caller};
use crate::{Port, Program};

/// Starts the programs that `root` lists as one job, and waits until that has called
/// [`meet_parents`].
///
/// Only the root's `programs` is called. Its failure, or the launcher's, becomes every rank's.
pub fn spawn(
    comm: &Comm,
    root: u32,
    programs: impl FnOnce() -> Result<Vec<Program>>,
) -> Result<Comm> {
    let failure = |cause| Error::new(ErrorClass::Spawn, format!("{cause}"));
    let port = OnceCell::new();
    meet(comm, root, || {
        let programs = programs()?;
        let names_hosts =
            |program: &Program| program.hosts.is_some() || program.host_file.is_some();
        let opened =
            Port::open_for(job().session_nodes > 1 || programs.iter().any(names_hosts), None)?;
        let port = port.get_or_init(|| opened);
        client().spawn(&programs, port.name()).map_err(failure)?;
        next_caller(port, || client().check_spawned().map_err(failure))
    })
}

/// Meets the group that spawned this job, if one did and has not been met yet.
///
/// The parents wait until all ranks have called this.
pub fn meet_parents() -> Result<()> {
    static HAS_MET: AtomicBool = AtomicBool::new(false);
    let Some(port) = &job().parent_port else { return Ok(()) };
    if HAS_MET.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    let failure =
        |cause| Error::new(ErrorClass::Spawn, format!("cannot reach this job's parents: {cause}"));
    let parents = crate::connect(world(), 0, || Ok((port.clone(), None))).map_err(failure);
    if let Some(error) = parents.as_ref().err().filter(|_| is_fault_tolerant()) {
        // An abort would end the parents too, who can try again.
        eprintln!("muster: {error}");
        std::process::exit(1);
    }
    let parents = parents?;
    *parents_slot() = Some(parents);
    Ok(())
}

/// The intercommunicator that [`meet_parents`] made, for the first caller alone.
pub fn take_parents() -> Option<Comm> {
    parents_slot().take()
}

fn parents_slot() -> MutexGuard<'static, Option<Comm>> {
    static PARENTS: Mutex<Option<Comm>> = Mutex::new(None);
    PARENTS.lock().unwrap_or_else(PoisonError::into_inner)
}
