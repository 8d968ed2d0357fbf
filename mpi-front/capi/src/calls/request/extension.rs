//! MPICH's extensions for requests and progress. Its only stream here is `MPIX_STREAM_NULL`.

use super::Named;
use crate::{generated::extensions::mpich, prelude::*};

/// Makes no progress, and leaves the request as it is.
pub fn mpix_request_is_complete(request: Handle<Request>) -> i32 {
    let named = Named::active(&request);
    named.is_ok_and(|named| named.is_none_or(|named| named.is_complete())).into()
}

pub fn mpix_stream_progress(stream: Int) -> Result<()> {
    control_progress_thread(stream).map(|()| engine::progress())
}

/// Muster's own thread makes progress whenever the program does not, so there is nothing to do.
pub fn control_progress_thread(stream: Int) -> Result<()> {
    if stream.is(mpich::MPIX_STREAM_NULL) {
        Ok(())
    } else {
        Err(stream.invalid("must be MPIX_STREAM_NULL"))
    }
}
