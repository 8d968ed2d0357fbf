//! Requests.
//!
//! A plain send or receive is *direct*: its handle is the engine's request, so it needs no object.
//! Every other request is a `Request` in a table.

use std::{
    any::Any,
    mem::ManuallyDrop,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use engine::RequestTable;

use crate::{
    abi::{FIRST_USER_ID, Kind},
    fortran::Staging,
    objects::caller_mutex::CallerMutex,
    prelude::*,
};

type Start = Box<dyn FnMut() -> Result<engine::Request> + Send>;

pub struct Request {
    owner: Owner,
    /// From a start until a wait or a test reports the completion.
    operation: CallerMutex<Option<engine::Request>>,
    is_active: AtomicBool,
    /// Whether the staged copies have yet to be stored for this operation.
    is_unfinished: AtomicBool,
    start: Option<CallerMutex<Start>>,
    extension: Option<Box<dyn Any + Send + Sync>>,
    staging: OnceLock<Staging>,
}

impl Object for Request {
    object!(Request);
}

impl Request {
    fn with(owner: Owner, operation: Option<engine::Request>, start: Option<Start>) -> Self {
        Self {
            owner,
            is_active: operation.is_some().into(),
            is_unfinished: true.into(),
            operation: CallerMutex::new(operation),
            start: start.map(CallerMutex::new),
            extension: None,
            staging: OnceLock::new(),
        }
    }

    pub fn new(operation: engine::Request, owner: impl Into<Owner>) -> Self {
        Self::with(owner.into(), Some(operation), None)
    }

    pub fn persistent(
        owner: impl Into<Owner>,
        start: impl FnMut() -> Result<engine::Request> + Send + 'static,
    ) -> Self {
        Self::with(owner.into(), None, Some(Box::new(start)))
    }

    pub fn with_extension(mut self, extension: impl Any + Send + Sync) -> Self {
        self.extension = Some(Box::new(extension));
        self
    }

    /// Keeps the copies that the operation works on in step with the program's arrays.
    pub fn stage(&self, staging: Staging) {
        _ = self.staging.set(staging);
    }

    pub fn extension<X: Any>(&self) -> Option<&X> {
        self.extension.as_ref()?.downcast_ref()
    }

    pub fn owner(&self) -> Owner {
        self.owner.clone()
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Acquire)
    }

    pub fn is_persistent(&self) -> bool {
        self.start.is_some()
    }

    pub fn is_complete(&self) -> bool {
        self.operation.lock().as_ref().is_none_or(engine::Request::is_complete)
    }

    /// Looks at the operation, if one has been started and not reported.
    #[inline]
    pub fn with_operation<T>(&self, look: impl FnOnce(&engine::Request) -> T) -> Option<T> {
        self.operation.lock().as_ref().map(look)
    }

    /// `MPI_Start`.
    #[inline]
    pub fn restart(&self) -> Result<()> {
        let refuse = |why| Err(Error::new(ErrorClass::Request, why));
        let result = match &self.start {
            None => refuse("the request is not persistent"),
            Some(_) if self.is_active() => refuse("the request is still active"),
            Some(start) => {
                self.staging.get().inspect(|staging| staging.load());
                start.lock()()
            }
        };
        *self.operation.lock() = Some(result.map_err(|error| error.on(self.owner.clone()))?);
        self.is_unfinished.store(true, Ordering::Relaxed);
        self.is_active.store(true, Ordering::Release);
        Ok(())
    }

    /// Reports the completed operation. The first report also stores its staged copies.
    #[inline(always)]
    fn report(&self, status: Option<engine::Status>, out: OutStatus) -> Result<()> {
        if let Some(staging) = self.staging.get()
            && self.is_unfinished.swap(false, Ordering::Relaxed)
        {
            staging.store();
        }
        let status = status.unwrap_or(engine::Status::EMPTY);
        out.set(&status);
        status.error.map_or(Ok(()), |error| Err(Error::from(error).on(self.owner.clone())))
    }

    /// Reports the completed operation, and keeps it to be reported again.
    pub fn inspect(&self, out: OutStatus) -> Result<()> {
        let status = self.operation.lock().as_ref().and_then(engine::Request::status);
        self.report(status, out)
    }

    /// Waits for the operation, reports it, and makes the request inactive.
    #[inline]
    pub fn wait(&self, out: OutStatus) -> Result<()> {
        // The operation stays in place until it is complete, so that another thread can cancel it.
        if lifetime::has_threads()
            && let Some(id) = self.with_operation(engine::Request::id)
        {
            let mut failures = engine::Failures::default();
            while !failures.wait_for(id) {}
        }
        let operation = self.operation.lock().take();
        let result = self.report(operation.map(engine::Request::wait), out);
        self.is_active.store(false, Ordering::Release);
        result
    }
}

impl Drop for Request {
    /// An operation that goes on without its handle still needs its copies.
    fn drop(&mut self) {
        if let Some(staging) = self.staging.take()
            && let Some(operation) = self.operation.lock().take()
        {
            engine::spawn(async move {
                operation.await;
                staging.store();
                Ok(())
            });
        }
    }
}

impl OutHandle<Request> {
    pub fn start(&self, request: Request) -> Result<()> {
        self.set(Obj::new(request)?);
        Ok(())
    }

    /// Gives the program a direct request.
    #[inline(always)]
    pub fn start_direct(&self, operation: engine::Request, comm: &Obj<Communicator>) {
        let raw = operation.into_raw();
        if raw >= FIRST_USER_ID {
            // SAFETY: `raw` was just made.
            return self.start_indirect(unsafe { engine::Request::from_raw(raw) }, comm);
        }
        if raw == DONE || comm.id() == handles::COMM_WORLD {
            return self.set_id(ON_WORLD + raw);
        }
        // SAFETY: `raw` was just made, and its request is leaked again.
        ManuallyDrop::new(unsafe { engine::Request::from_raw(raw) })
            .set_label(comm.clone().into_id());
        self.set_id(LABELLED + raw);
    }

    /// For an operation whose number does not fit in a handle. It has begun, so it cannot be refused.
    #[cold]
    #[inline(never)]
    fn start_indirect(&self, operation: engine::Request, comm: &Obj<Communicator>) {
        if let Err(error) = self.start(Request::new(operation, comm)) {
            engine::abort(error.code(), error.message());
        }
    }
}

/// What the engine calls a request that finished at once.
const DONE: u32 = 0;
/// The first id of the direct requests that need no reference to their communicator.
const ON_WORLD: u32 = Kind::Request.first_user_id() + FIRST_USER_ID;
/// The first id of those whose label is a leaked reference to it.
const LABELLED: u32 = ON_WORLD + FIRST_USER_ID;
const DIRECT: Range<u32> = ON_WORLD..LABELLED + FIRST_USER_ID;

/// The id that all the requests which finished at once share.
pub const COMPLETE: u32 = ON_WORLD + DONE;

#[inline]
pub fn is_direct(id: u32) -> bool {
    DIRECT.contains(&id)
}

/// A direct request, borrowed from the program's handle.
pub struct Direct {
    operation: ManuallyDrop<engine::Request>,
    is_labelled: bool,
}

impl Direct {
    #[inline(always)]
    pub fn from_id(id: u32) -> Option<Self> {
        let raw = id % FIRST_USER_ID;
        // SAFETY: the engine has such a request, and `start_direct` leaked it to the program.
        let operation = (DIRECT.contains(&id) && engine::Request::exists(raw))
            .then(|| unsafe { engine::Request::from_raw(raw) })?;
        Some(Self { operation: ManuallyDrop::new(operation), is_labelled: id >= LABELLED })
    }

    /// How many of the first `count` requests of a `list` are null, or direct and known not to be due, before
    /// another comes. Also whether any of them is pending. If it `makes_progress`, that comes first.
    #[inline(always)]
    pub fn count_pending(
        list: &Handles<Request>,
        count: usize,
        makes_progress: bool,
    ) -> Result<(usize, bool)> {
        let (ids, mut has_pending) = (list.ids(count)?, false);
        // SAFETY: it only reads and converts handles.
        let skipped = unsafe {
            RequestTable::with(
                makes_progress,
                #[inline(always)]
                |table| {
                    if table.may_have_interruptions() {
                        return 0;
                    }
                    let is_skipped = |&id: &u32| {
                        let is_pending = is_direct(id) && table.is_pending(id % FIRST_USER_ID);
                        has_pending |= is_pending;
                        is_pending || id == handles::REQUEST_NULL
                    };
                    ids.take_while(is_skipped).count()
                },
            )
        };
        Ok((skipped, has_pending))
    }

    /// Frees the requests of a `list` from the start of `indices` on, for as long as they are direct, have
    /// succeeded, and need references to no more than one communicator. Gives the index of the first that is left.
    #[inline(always)]
    pub fn free_leading(list: &Handles<Request>, indices: Range<usize>) -> Result<usize> {
        let (mut next, mut comm, mut references) = (indices.start, 0, 0);
        let free = |table: &mut RequestTable| {
            while next < indices.end {
                let handle = list.element(next)?;
                let id = handle.handle().id();
                let accepts = |label| {
                    id < LABELLED || {
                        let is_same = references == 0 || label == comm;
                        is_same.then(|| (comm, references) = (label, references + 1)).is_some()
                    }
                };
                // No handle is `LABELLED + DONE`, which has no label to accept.
                let is_valid = is_direct(id) && id != LABELLED + DONE;
                if !(is_valid && table.free_if_succeeded(id % FIRST_USER_ID, accepts)) {
                    break;
                }
                handle.set_null();
                next += 1;
            }
            Ok(next)
        };
        // SAFETY: it only reads and nulls handles, and the program's are the only ones.
        let next = unsafe { RequestTable::with(false, free) };
        if references > 0 {
            // SAFETY: `start_direct` leaked these references.
            unsafe { Obj::<Communicator>::release_many(comm, references) };
        }
        next
    }

    /// Frees and reports the request, if `handle` is a direct one that is complete, or that this
    /// `may_wait` for and no death can interrupt.
    #[inline(always)]
    pub fn finish(
        handle: &InOutHandle<Request>,
        out: OutStatus,
        may_wait: bool,
    ) -> Option<Result<()>> {
        let id = handle.handle().id();
        DIRECT.contains(&id).then_some(())?;
        // SAFETY: the program's handle is the only one, and it is nulled.
        let (status, label) = unsafe {
            match may_wait {
                true => engine::Request::take_when_complete(id % FIRST_USER_ID),
                false => engine::Request::take_if_complete(id % FIRST_USER_ID),
            }
        }?;
        handle.set_null();
        if id < LABELLED && status.error.is_none() {
            out.set(&status);
            return Some(Ok(()));
        }
        // SAFETY: `start_direct` leaked this reference.
        let comm = unsafe { Obj::reclaim(if id < LABELLED { handles::COMM_WORLD } else { label }) };
        Some(report(status, comm, out))
    }

    #[inline]
    pub fn operation(&self) -> &engine::Request {
        &self.operation
    }

    #[inline]
    fn comm_id(&self) -> u32 {
        if self.is_labelled { self.operation.label() } else { handles::COMM_WORLD }
    }

    pub fn owner(&self) -> Owner {
        Obj::from_id(self.comm_id()).map_or(Owner::None, Owner::Comm)
    }

    /// Takes over from the handle, which the caller nulls.
    #[inline]
    pub fn claim(self) -> (engine::Request, Option<Obj<Communicator>>) {
        // SAFETY: `start_direct` leaked this reference, and a request is claimed once.
        let comm = unsafe { Obj::reclaim(self.comm_id()) };
        (ManuallyDrop::into_inner(self.operation), comm)
    }

    #[inline]
    pub fn wait(self, out: OutStatus) -> Result<()> {
        let (operation, comm) = self.claim();
        report(operation.wait(), comm, out)
    }

    /// Reports the completed operation, and keeps it to be reported again.
    pub fn inspect(&self, out: OutStatus) -> Result<()> {
        let status = self.operation.status().unwrap_or(engine::Status::EMPTY);
        report(status, Obj::from_id(self.comm_id()), out)
    }
}

/// Reports the end of a send or receive on `comm`.
#[inline]
pub fn report(
    status: engine::Status,
    comm: Option<Obj<Communicator>>,
    out: OutStatus,
) -> Result<()> {
    out.set(&status);
    match status.error {
        None => Ok(()),
        Some(error) => Err(Error::from(error).on(comm.map_or(Owner::None, Owner::Comm))),
    }
}
