//! Starting and ending the World model.

pub mod abi_queries;

use std::{
    sync::OnceLock,
    thread::{self, ThreadId},
};

use crate::{lifetime::World, objects::send_buffer, prelude::*};

/// The thread that called `MPI_Init`.
static MAIN_THREAD: OnceLock<ThreadId> = OnceLock::new();

fn start_world(level: i32) -> Result<()> {
    if MAIN_THREAD.set(thread::current().id()).is_err() {
        let error = Error::new(ErrorClass::Other, "MPI may be initialized only once");
        return Err(error.on(world_owner()));
    }
    lifetime::set_thread_level(level);
    lifetime::acquire()?;
    if level == constants::THREAD_MULTIPLE {
        lifetime::allow_threads();
    }
    lifetime::set_world(World::Running);
    Info::refresh_environment();
    Ok(())
}

fn world_owner() -> Owner {
    Obj::from_id(handles::COMM_WORLD).map_or(Owner::None, Owner::Comm)
}

pub(super) fn thread_level(required: Int) -> Result<i32> {
    required.member().ok_or_else(|| required.invalid("must be one of the MPI_THREAD_ levels"))
}

pub fn init(_argc: Address, _argv: Address) -> Result<()> {
    start_world(constants::THREAD_SINGLE)
}

pub fn init_thread(
    _argc: Address,
    _argv: Address,
    required: Int,
    provided: Option<Out>,
) -> Result<()> {
    let level = thread_level(required)?;
    start_world(level)?;
    provided.map_or(Ok(()), |provided| provided.set(level))
}

pub fn finalize() -> Result<()> {
    if !lifetime::world_is_running() {
        return Err(Error::new(ErrorClass::Other, "MPI_Init has not been called, or was undone"));
    }
    if engine::is_forked_child() {
        // An exit handler that came with the fork must not end the parent's part in the job.
        lifetime::set_world(World::Finalized);
        return Ok(());
    }
    let attributes = Communicator::finalize_world();
    send_buffer::PROCESS.detach();
    let released = lifetime::release();
    lifetime::set_world(World::Finalized);
    attributes.and(released)
}

pub fn initialized(flag: Out) -> Result<()> {
    flag.set(lifetime::world() != World::Unborn)
}

pub fn finalized(flag: Out) -> Result<()> {
    flag.set(lifetime::world() == World::Finalized)
}

pub fn query_thread(provided: Out) -> Result<()> {
    provided.set(lifetime::thread_level())
}

pub fn is_thread_main(flag: Out) -> Result<()> {
    flag.set(MAIN_THREAD.get() == Some(&thread::current().id()))
}

/// Ends the whole job, whatever the communicator.
pub fn abort(_comm: Handle<Communicator>, errorcode: i32) -> Result<()> {
    engine::abort(errorcode, "")
}
