//! The `MPIX_` functions that prebuilt programs import. Buffers cannot be on a GPU.

use crate::{
    entry::{Blame, enter},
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
