//! Requests that the program itself completes.

use std::sync::{
    Mutex,
    atomic::{AtomicU8, Ordering},
};

use crate::{abi::RawStatus, lifetime::lock, prelude::*};

pub struct Generalized {
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra: Address,
    /// Until completion. The reference keeps the handle valid after `MPI_Request_free`.
    pending: Mutex<Option<(engine::Completer, Obj<Request>, engine::ExpectingConnections)>>,
    /// The completion and the handle: when both are gone, `free` is called.
    holders: AtomicU8,
}

impl Generalized {
    pub(super) fn query(&self, status: OutStatus) -> Result<()> {
        let mut spare = [0u64; 4];
        // SAFETY: `spare` is as large as any ABI's status, and outlives the call.
        let raw = status.raw().unwrap_or(unsafe { RawStatus::new(spare.as_mut_ptr().cast()) });
        // Only the call that reports the completion may set the error.
        let error = raw.error();
        status.set_bytes(0);
        let result = self.query.query_request(self.extra, raw);
        raw.set_error(error);
        result
    }

    pub(super) fn cancel(&self) -> Result<()> {
        let is_complete = lock(&self.pending).is_none();
        self.cancel.cancel_request(self.extra, is_complete)
    }

    pub(super) fn let_go(&self) -> Result<()> {
        let is_last = self.holders.fetch_sub(1, Ordering::AcqRel) == 1;
        if is_last { self.free.free_request(self.extra) } else { Ok(()) }
    }
}

pub fn grequest_start(
    query: Callback,
    free: Callback,
    cancel: Callback,
    extra: Address,
    out: OutHandle<Request>,
) -> Result<()> {
    let (operation, completer) = engine::Request::manual();
    let generalized =
        Generalized { query, free, cancel, extra, pending: None.into(), holders: 2.into() };
    let request = Obj::new(Request::new(operation, Owner::None).with_extension(generalized))?;
    if let Some(generalized) = request.extension::<Generalized>() {
        *lock(&generalized.pending) =
            Some((completer, request.clone(), engine::expect_connections()));
    }
    out.set(request);
    Ok(())
}

pub fn grequest_complete(handle: Handle<Request>) -> Result<()> {
    let refuse = || handle.invalid("must be a generalized request that is not complete");
    let request = handle.get().map_err(|_| refuse())?;
    let generalized = request.extension::<Generalized>().ok_or_else(refuse)?;
    let (completer, _, _expecting) = lock(&generalized.pending).take().ok_or_else(refuse)?;
    // This comes first, so that a thread that is waiting is the one to call `free`.
    let freed = generalized.let_go();
    completer.complete(engine::Status::EMPTY);
    freed
}
