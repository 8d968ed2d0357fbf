//! The `MPIX_` functions that prebuilt programs import.
//!
//! Buffers cannot be on a GPU. A job ends when one of its processes fails, so a program that still
//! runs has seen no failure, and the fault tolerance calls behave accordingly.

use muster_coll::{Collective, Ticket};

use crate::{
    entry::{Blame, enter},
    objects::error_codes,
    prelude::*,
};

/// The whole of a function that is exported only so that programs load.
pub(crate) fn refuse(function: &'static &'static str) -> i32 {
    enter(function, Blame::Nobody, || {
        let why = format!("Muster does not have this extension of {}", abi::current().name());
        Err(Error::new(ErrorClass::UnsupportedOperation, why))
    })
}

/// `MPIX_Query_cuda_support` and its kin.
pub fn supports_gpu() -> i32 {
    0
}

pub fn mpix_gpu_query_support(gpu_type: Int, is_supported: Out) -> Result<()> {
    /// CUDA, Level Zero and HIP.
    const GPU_TYPES: u32 = 3;
    gpu_type.below(GPU_TYPES)?;
    is_supported.set(supports_gpu())
}

pub fn mpix_comm_test_threadcomm(_comm: Obj<Communicator>, flag: Out) -> Result<()> {
    flag.set(false)
}

pub fn mpix_comm_revoke(_comm: Obj<Communicator>) -> Result<()> {
    Err(Error::from_code(error_codes::NO_REVOKING))
}

pub fn mpix_comm_is_revoked(_comm: Obj<Communicator>, flag: Out) -> Result<()> {
    flag.set(false)
}

pub fn mpix_comm_get_failed(
    _comm: Obj<Communicator>,
    failed: OutHandle<ProcessGroup>,
) -> Result<()> {
    failed.set_id(handles::GROUP_EMPTY);
    Ok(())
}

pub fn mpix_comm_failure_ack(_comm: Obj<Communicator>) -> Result<()> {
    Ok(())
}

pub fn mpix_comm_ack_failed(
    _comm: Obj<Communicator>,
    _num_to_ack: u32,
    num_acked: Out,
) -> Result<()> {
    num_acked.set(0)
}

pub fn mpix_comm_shrink(comm: Obj<Communicator>, newcomm: OutHandle<Communicator>) -> Result<()> {
    let survivors = engine::block_on(Collective::blocking(&comm.engine).duplicate())?;
    newcomm.create(Communicator::derived(&comm, survivors))
}

/// Replaces `flag` with the bitwise AND of the flags of the ranks that `comm` addresses.
fn agree(comm: &Communicator, flag: Address) -> Result<engine::Request> {
    let (flag, mut own) =
        (flag.buffer(1, &*Obj::predefined(handles::INT)?)?, [0; size_of::<i32>()]);
    flag.read(0, &mut own);
    let ticket = Ticket::new(&comm.engine);
    Ok(engine::spawn(async move {
        let all = ticket.collective().all_gather_value(i32::from_ne_bytes(own)).await;
        all.map(|all| flag.write(0, &all.into_iter().fold(!0, |and, one| and & one).to_ne_bytes()))
    }))
}

pub fn mpix_comm_agree(comm: Obj<Communicator>, flag: Address) -> Result<()> {
    Ok(agree(&comm, flag)?.wait().result().map(drop)?)
}

pub fn mpix_comm_iagree(
    comm: Obj<Communicator>,
    flag: Address,
    request: OutHandle<Request>,
) -> Result<()> {
    request.start(Request::new(agree(&comm, flag)?, comm))
}
