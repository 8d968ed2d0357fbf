//! Requests and statuses.

pub mod completion;
pub mod extension;
pub mod generalized;
pub mod status;

use generalized::Generalized;

use crate::{arguments::Take, objects::request::Direct, prelude::*};

/// What a request's handle names, unless it is null.
enum Named {
    Direct(Direct),
    Object(Obj<Request>),
}

impl Named {
    #[inline(always)]
    fn find(handle: &Handle<Request>) -> Result<Self> {
        match Direct::from_id(handle.id()) {
            Some(direct) => Ok(Self::Direct(direct)),
            None => handle.get().map(Self::Object),
        }
    }

    /// Gives `None` for a null or inactive request.
    #[inline(always)]
    fn active(handle: &Handle<Request>) -> Result<Option<Self>> {
        if handle.is_null() {
            return Ok(None);
        }
        let named = Self::find(handle)?;
        Ok((!matches!(&named, Self::Object(request) if !request.is_active())).then_some(named))
    }

    #[inline(always)]
    fn is_complete(&self) -> bool {
        match self {
            Self::Direct(direct) => direct.operation().is_complete(),
            Self::Object(request) => request.is_complete(),
        }
    }

    /// Whether it is a receive from any source that waits for the program to acknowledge a death.
    #[inline(always)]
    fn is_interrupted(&self) -> bool {
        engine::is_fault_tolerant()
            && self.with_operation(engine::Request::is_interrupted) == Some(true)
    }

    /// Whether a call that waits for it would return.
    #[inline(always)]
    fn is_due(&self) -> bool {
        self.is_complete() || self.is_interrupted()
    }

    /// Waits until it [is due](Self::is_due). If that is for an interruption, this fails, and the request
    /// stays as it is.
    #[inline(never)]
    fn wait_until_due(&self) -> Result<()> {
        let Some(id) = self.with_operation(engine::Request::id) else { return Ok(()) };
        let mut failures = engine::Failures::default();
        while !self.is_interrupted() {
            if failures.wait_for(id) {
                return Ok(());
            }
        }
        let why = "a process has failed that this receive from any source might be waiting for";
        Err(Error::new(ErrorClass::ProcFailedPending, why).on(self.owner()))
    }

    fn owner(&self) -> Owner {
        match self {
            Self::Direct(direct) => direct.owner(),
            Self::Object(request) => request.owner(),
        }
    }

    /// Looks at the operation, unless the request is inactive.
    #[inline]
    fn with_operation<T>(&self, look: impl FnOnce(&engine::Request) -> T) -> Option<T> {
        match self {
            Self::Direct(direct) => Some(look(direct.operation())),
            Self::Object(request) => request.with_operation(look),
        }
    }

    /// Waits, reports, and frees the request unless it is persistent.
    #[inline]
    fn wait(self, handle: &InOutHandle<Request>, status: OutStatus) -> Result<()> {
        match self {
            Self::Direct(direct) => {
                handle.set_null();
                direct.wait(status)
            }
            Self::Object(request) => wait_for_object(&request, handle, status),
        }
    }

    /// Reports a completed request, and leaves it as it is.
    fn inspect(&self, status: OutStatus) -> Result<()> {
        match self {
            Self::Direct(direct) => direct.inspect(status),
            Self::Object(request) => match request.extension::<Generalized>() {
                Some(generalized) => generalized.query(status),
                None => request.inspect(status),
            },
        }
    }
}

fn wait_for_object(
    request: &Request,
    handle: &InOutHandle<Request>,
    status: OutStatus,
) -> Result<()> {
    let mut result = request.wait(status);
    if let Some(generalized) = request.extension::<Generalized>() {
        result = generalized.query(status).and(generalized.let_go());
    }
    if !request.is_persistent() {
        handle.free()?;
    }
    result
}

#[inline(always)]
pub fn start(request: InOutHandle<Request>) -> Result<()> {
    if Direct::from_id(request.handle().id()).is_some() {
        return Err(request.invalid("must be a persistent request"));
    }
    Take::<Lent<Request>>::take(request.handle())?.restart()
}

pub fn startall(count: usize, requests: Handles<Request>) -> Result<()> {
    (0..count).try_for_each(|index| start(requests.element(index)?))
}

pub fn cancel(handle: InOutHandle<Request>) -> Result<()> {
    let named = Named::find(&handle.handle())?;
    let (owner, is_partitioned) = match &named {
        Named::Direct(direct) => (direct.owner(), false),
        Named::Object(request) => match request.extension::<Generalized>() {
            Some(generalized) => return generalized.cancel(),
            None => (request.owner(), super::partitioned::is_partitioned(request)),
        },
    };
    // A file access may be cancelled, which fails. On the others the wait would then depend on peers.
    let is_refused = !matches!(owner, Owner::File(_))
        && !named.is_complete()
        && (is_partitioned || named.with_operation(engine::Request::is_running_task) == Some(true));
    if is_refused {
        let why = "a collective, one-sided or partitioned operation cannot be cancelled";
        return Err(handle.invalid(why).on(owner));
    }
    named.with_operation(engine::Request::cancel);
    Ok(())
}

/// An operation that is under way goes on.
pub fn request_free(request: InOutHandle<Request>) -> Result<()> {
    if let Named::Direct(direct) = Named::find(&request.handle())? {
        request.set_null();
        direct.claim();
        return Ok(());
    }
    request.free()?.extension().map_or(Ok(()), Generalized::let_go)
}
