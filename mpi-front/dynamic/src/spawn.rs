//! Starting a job, and meeting it.

use std::cell::OnceCell;

use muster_engine::{Comm, Error, ErrorClass, Result, client, job};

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

/// The intercommunicator with the group that spawned this job, if one did.
///
/// The parents wait until all ranks have called this, which each does once.
pub fn meet_parents() -> Result<Option<Comm>> {
    let connect =
        |port: &String| crate::connect(muster_engine::world(), 0, || Ok((port.clone(), None)));
    let failure =
        |cause| Error::new(ErrorClass::Spawn, format!("cannot reach this job's parents: {cause}"));
    job().parent_port.as_ref().map(connect).transpose().map_err(failure)
}
