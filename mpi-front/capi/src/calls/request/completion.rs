//! Waiting for requests, testing them, and looking at them: for one, any, some or all.

use super::Named;
use crate::{memory, objects::request::Direct, prelude::*};

/// What a call does with a request that is complete.
#[derive(Clone, Copy)]
enum Then {
    Free,
    Keep,
}

/// The requests of a call.
struct List {
    handles: Handles<Request>,
    count: usize,
    then: Then,
}

/// The state of a list.
enum Search {
    NoneActive,
    NoneComplete,
    FirstComplete(usize),
}

impl List {
    #[inline]
    fn new(count: usize, handles: Handles<Request>, then: Then) -> Self {
        Self { handles, count, then }
    }

    /// Whether a request is due, or `None` if it is null or inactive.
    #[inline(always)]
    fn state(&self, index: usize) -> Result<Option<bool>> {
        Ok(Named::active(&self.handles.at(index)?)?.map(|request| request.is_due()))
    }

    /// Programs call this between every two steps of their work, and it mostly finds all pending.
    #[inline(always)]
    fn search(&self, makes_progress: bool) -> Result<Search> {
        let (first, has_pending) =
            Direct::count_pending(&self.handles, self.count, makes_progress)?;
        let search = if has_pending { Search::NoneComplete } else { Search::NoneActive };
        if first < self.count { self.search_from(first, search) } else { Ok(search) }
    }

    /// `search` is the state of the requests before the `first`.
    #[inline(never)]
    fn search_from(&self, first: usize, mut search: Search) -> Result<Search> {
        for index in first..self.count {
            match self.state(index)? {
                Some(true) => return Ok(Search::FirstComplete(index)),
                Some(false) => search = Search::NoneComplete,
                None => {}
            }
        }
        Ok(search)
    }

    #[inline(always)]
    fn search_after_progress(&self) -> Result<Search> {
        self.search(true)
    }

    fn search_until_complete(&self) -> Result<Search> {
        loop {
            match self.search(false)? {
                Search::NoneComplete if engine::catch_up() => {}
                Search::NoneComplete => engine::wait_for_any(&self.operations()?),
                search => return Ok(search),
            }
        }
    }

    fn with_operation<T>(
        &self,
        index: usize,
        look: impl FnOnce(&engine::Request) -> T,
    ) -> Result<Option<T>> {
        Ok(Named::active(&self.handles.at(index)?)?.and_then(|named| named.with_operation(look)))
    }

    fn operations(&self) -> Result<Vec<engine::RequestId>> {
        let mut ids = memory::with_capacity(self.count)?;
        for index in 0..self.count {
            ids.extend(self.with_operation(index, engine::Request::id)?);
        }
        Ok(ids)
    }

    fn has_failure_from(&self, first: usize) -> Result<bool> {
        for index in first..self.count {
            let has_failed = |it: &engine::Request| it.has_failed() || it.is_interrupted();
            if self.with_operation(index, has_failed)? == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn has_interruption(&self) -> Result<bool> {
        for index in (0..self.count).take_while(|_| engine::is_fault_tolerant()) {
            if self.with_operation(index, engine::Request::is_interrupted)? == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits for one request, unless one of the list has failed: this one may then never end.
    /// Says whether it is due.
    fn await_in_turn(&self, index: usize, request: &Named, reports: &mut Reports) -> Result<bool> {
        let Some(id) = request.with_operation(engine::Request::id) else { return Ok(true) };
        while !reports.is_failing {
            if reports.failures.wait_for(id) {
                return Ok(true);
            }
            reports.is_failing = self.has_failure_from(index)?;
        }
        engine::catch_up();
        Ok(request.is_due())
    }

    #[inline]
    fn report(&self, index: usize, status: OutStatus) -> Result<()> {
        report(&self.handles.element(index)?, self.then, status)
    }

    /// Reports the request that the search found, if any.
    #[inline(always)]
    fn report_any(
        &self,
        search: Search,
        index: Out,
        flag: Option<Out>,
        status: OutStatus,
    ) -> Result<()> {
        flag.map_or(Ok(()), |flag| flag.set(!matches!(search, Search::NoneComplete)))?;
        match search {
            Search::FirstComplete(first) => {
                return index.set(first).and(self.report(first, status));
            }
            Search::NoneActive => status.set_empty(),
            Search::NoneComplete => {}
        }
        index.set(constants::UNDEFINED)
    }

    #[inline]
    fn report_some(
        &self,
        search: Search,
        outcount: Out,
        indices: OutInts,
        statuses: OutStatuses,
    ) -> Result<()> {
        let first = match search {
            Search::NoneActive => return outcount.set(constants::UNDEFINED),
            Search::NoneComplete => return outcount.set(0),
            Search::FirstComplete(first) => first,
        };
        let mut reports = Reports::new(statuses, self.count)?;
        for index in first..self.count {
            if self.state(index)? == Some(true) {
                indices.set(reports.count, index)?;
                reports.add(self, index);
            }
        }
        outcount.set(reports.count)?;
        reports.result()
    }

    #[inline(always)]
    fn report_all(&self, statuses: OutStatuses) -> Result<()> {
        // Compiled twice, because the usual case needs only half of the instructions.
        let reports = Reports::new(statuses, self.count)?;
        match reports.statuses.is_ignored() {
            true => self.report_each::<true>(reports),
            false => self.report_each::<false>(reports),
        }
    }

    #[inline(always)]
    fn report_each<const IS_IGNORED: bool>(&self, mut reports: Reports) -> Result<()> {
        while reports.count < self.count {
            if let (Then::Free, true) = (self.then, IS_IGNORED) {
                reports.count = Direct::free_leading(&self.handles, reports.count..self.count)?;
                if reports.count == self.count {
                    break;
                }
            }
            let index = reports.count;
            // A bad handle is the call's error, not an operation's.
            let handle = self.handles.element(index)?;
            let status = if IS_IGNORED { OutStatus::IGNORED } else { reports.next() };
            let result = match self.then {
                Then::Free if let Some(result) = Direct::finish(&handle, status, false) => result,
                then => match Named::active(&handle.handle())? {
                    Some(request) if !self.await_in_turn(index, &request, &mut reports)? => {
                        status.set_error(abi::error_code(ErrorClass::Pending));
                        reports.count += 1;
                        continue;
                    }
                    request => conclude(request, &handle, then, status),
                },
            };
            reports.record(index, status, result);
        }
        reports.result()
    }

    fn test_all(&self, flag: Out, statuses: OutStatuses) -> Result<()> {
        engine::progress();
        for index in 0..self.count {
            if self.state(index)? == Some(false) {
                flag.set(false)?;
                // A loop of tests would hide a failure for as long as the others last.
                let has_failure =
                    engine::Failures::default().are_new() && self.has_failure_from(0)?;
                return if has_failure { self.report_all(statuses) } else { Ok(()) };
            }
        }
        flag.set(!self.has_interruption()?)?;
        self.report_all(statuses)
    }
}

/// Fills an array of statuses. The standard sets their error fields only if some operation failed,
/// but MPICH and Open MPI always do, and mpi4py reads them in every ABI.
struct Reports {
    statuses: OutStatuses,
    count: usize,
    first_failure: Option<Error>,
    /// Some request of the list is known to have failed.
    is_failing: bool,
    failures: engine::Failures,
}

impl Reports {
    #[inline]
    fn new(statuses: OutStatuses, capacity: usize) -> Result<Self> {
        statuses.check(capacity)?;
        Ok(Self {
            statuses,
            count: 0,
            first_failure: None,
            is_failing: false,
            failures: Default::default(),
        })
    }

    #[inline]
    fn next(&self) -> OutStatus {
        self.statuses.at(self.count)
    }

    fn add(&mut self, list: &List, index: usize) {
        self.record(index, self.next(), list.report(index, self.next()));
    }

    #[inline(always)]
    fn record(&mut self, index: usize, status: OutStatus, result: Result<()>) {
        match result {
            Ok(()) => status.set_error(constants::SUCCESS),
            Err(error) => self.record_failure(index, error),
        }
        self.count += 1;
    }

    #[cold]
    fn record_failure(&mut self, index: usize, mut error: Error) {
        self.next().set_error(error.code());
        self.is_failing = true;
        self.first_failure.get_or_insert_with(|| {
            let message = format!(
                "request {index} failed with {}: {}",
                error.class().name(),
                error.message()
            );
            Error::new(ErrorClass::InStatus, message).on(error.take_owner().unwrap_or_default())
        });
    }

    #[inline]
    fn result(self) -> Result<()> {
        self.first_failure.map_or(Ok(()), Err)
    }
}

fn conclude(
    request: Option<Named>,
    handle: &InOutHandle<Request>,
    then: Then,
    status: OutStatus,
) -> Result<()> {
    if engine::is_fault_tolerant() {
        request.as_ref().map_or(Ok(()), Named::wait_until_due)?;
    }
    match (request, then) {
        (Some(request), Then::Free) => request.wait(handle, status),
        (Some(request), Then::Keep) => request.inspect(status),
        (None, _) => {
            status.set_empty();
            Ok(())
        }
    }
}

#[inline]
fn report(handle: &InOutHandle<Request>, then: Then, status: OutStatus) -> Result<()> {
    conclude(Named::active(&handle.handle())?, handle, then, status)
}

/// Whether the request is complete, if need be after one round of progress. Fails if it is interrupted.
fn poll(request: Option<&Named>, flag: &Out) -> Result<bool> {
    let is_complete = request.is_none_or(|request| match request {
        Named::Direct(direct) => direct.operation().test(),
        // Progress may run the user's code, and so must not hold the request's mutex.
        Named::Object(request) => {
            request.is_complete() || {
                engine::progress();
                request.is_complete()
            }
        }
    });
    flag.set(is_complete)?;
    match request.filter(|it| !is_complete && it.is_interrupted()) {
        Some(request) => request.wait_until_due().map(|()| false),
        None => Ok(is_complete),
    }
}

pub fn wait(request: InOutHandle<Request>, status: OutStatus) -> Result<()> {
    Direct::finish(&request, status, true).unwrap_or_else(|| report(&request, Then::Free, status))
}

pub fn test(handle: InOutHandle<Request>, flag: Out, status: OutStatus) -> Result<()> {
    let request = Named::active(&handle.handle())?;
    let is_complete = poll(request.as_ref(), &flag)?;
    if is_complete { conclude(request, &handle, Then::Free, status) } else { Ok(()) }
}

pub fn request_get_status(handle: Handle<Request>, flag: Out, status: OutStatus) -> Result<()> {
    let request = Named::active(&handle)?;
    let is_complete = poll(request.as_ref(), &flag)?;
    match request {
        Some(request) if is_complete => return request.inspect(status),
        Some(_) => {}
        None => status.set_empty(),
    }
    Ok(())
}

pub fn waitany(
    count: usize,
    requests: Handles<Request>,
    index: Out,
    status: OutStatus,
) -> Result<()> {
    let list = List::new(count, requests, Then::Free);
    list.report_any(list.search_until_complete()?, index, None, status)
}

#[inline(always)]
pub fn testany(
    count: usize,
    requests: Handles<Request>,
    index: Out,
    flag: Out,
    status: OutStatus,
) -> Result<()> {
    let list = List::new(count, requests, Then::Free);
    list.report_any(list.search_after_progress()?, index, Some(flag), status)
}

pub fn request_get_status_any(
    count: usize,
    requests: Handles<Request>,
    index: Out,
    flag: Out,
    status: OutStatus,
) -> Result<()> {
    let list = List::new(count, requests, Then::Keep);
    list.report_any(list.search_after_progress()?, index, Some(flag), status)
}

pub fn waitsome(
    count: usize,
    requests: Handles<Request>,
    outcount: Out,
    indices: OutInts,
    statuses: OutStatuses,
) -> Result<()> {
    // One request that is complete already must not starve those whose messages have come since.
    engine::catch_up();
    let list = List::new(count, requests, Then::Free);
    list.report_some(list.search_until_complete()?, outcount, indices, statuses)
}

#[inline(always)]
pub fn testsome(
    count: usize,
    requests: Handles<Request>,
    outcount: Out,
    indices: OutInts,
    statuses: OutStatuses,
) -> Result<()> {
    let list = List::new(count, requests, Then::Free);
    list.report_some(list.search_after_progress()?, outcount, indices, statuses)
}

pub fn request_get_status_some(
    count: usize,
    requests: Handles<Request>,
    outcount: Out,
    indices: OutInts,
    statuses: OutStatuses,
) -> Result<()> {
    let list = List::new(count, requests, Then::Keep);
    list.report_some(list.search_after_progress()?, outcount, indices, statuses)
}

/// Every operation makes progress while one is waited for, so the order does not matter.
pub fn waitall(count: usize, requests: Handles<Request>, statuses: OutStatuses) -> Result<()> {
    List::new(count, requests, Then::Free).report_all(statuses)
}

pub fn testall(
    count: usize,
    requests: Handles<Request>,
    flag: Out,
    statuses: OutStatuses,
) -> Result<()> {
    List::new(count, requests, Then::Free).test_all(flag, statuses)
}

pub fn request_get_status_all(
    count: usize,
    requests: Handles<Request>,
    flag: Out,
    statuses: OutStatuses,
) -> Result<()> {
    List::new(count, requests, Then::Keep).test_all(flag, statuses)
}
