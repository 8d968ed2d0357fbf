//! Status arguments.

use std::ops::Deref;

use super::{Nullable, Param, Pointer};
use crate::{
    abi::{RawStatus, Sentinel},
    prelude::*,
};

/// Stands for `MPI_PROC_NULL` as the source of an engine's status.
pub const NULL_PROCESS: u32 = engine::Status::NO_SOURCE - 1;

/// A status that the call fills in, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatus(Option<RawStatus>);

impl OutStatus {
    pub const IGNORED: Self = Self(None);

    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        if place as usize == Sentinel::StatusIgnore.address() {
            return Nullable { output: Some(Self::IGNORED), param };
        }
        // SAFETY: the caller's promise.
        Nullable::new(place, param, Self(Some(unsafe { RawStatus::new(place) })))
    }

    /// The program's status, unless it is ignored.
    pub fn raw(&self) -> Option<RawStatus> {
        self.0
    }

    /// Sets everything but the error, which most calls must leave alone.
    #[inline]
    pub fn set(&self, status: &engine::Status) {
        let Some(raw) = self.0 else { return };
        let source = match status.source {
            engine::Status::NO_SOURCE => constants::ANY_SOURCE,
            NULL_PROCESS => constants::PROC_NULL,
            rank => rank as i32,
        };
        let tag = if status.tag < 0 { constants::ANY_TAG } else { status.tag };
        raw.set_source(abi::export(Family::Rank, source));
        raw.set_tag(abi::export(Family::Tag, tag));
        raw.set_outcome(status.bytes, status.cancelled);
    }

    pub fn set_bytes(&self, bytes: u64) {
        self.set(&engine::Status { bytes, ..engine::Status::EMPTY });
    }

    #[inline]
    pub fn set_error(&self, code: i32) {
        self.0.inspect(|raw| raw.set_error(code));
    }

    /// The status of a null or inactive request.
    pub fn set_empty(&self) {
        self.set_bytes(0);
        self.set_error(constants::SUCCESS);
    }
}

/// Statuses that the call fills in, or `MPI_STATUSES_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatuses {
    start: Pointer,
    param: &'static Param,
}

impl OutStatuses {
    /// # Safety
    /// See the module.
    #[inline]
    pub unsafe fn new(start: Pointer, param: &'static Param) -> Self {
        Self { start, param }
    }

    #[inline]
    pub fn is_ignored(&self) -> bool {
        self.start as usize == Sentinel::StatusIgnore.address()
    }

    /// Refuses a null array where that does not mean "ignore".
    #[inline]
    pub fn check(&self, count: usize) -> Result<()> {
        if count == 0 || self.is_ignored() { Ok(()) } else { self.param.require(self.start) }
    }

    #[inline]
    pub fn at(&self, index: usize) -> OutStatus {
        let is_array = !self.is_ignored() && !self.start.is_null();
        // SAFETY: the promise made to the constructor.
        OutStatus(
            is_array.then(|| unsafe { RawStatus::new(self.start.add(index * RawStatus::size())) }),
        )
    }
}

/// A status that the call reads or changes.
pub struct GivenStatus(RawStatus);

impl GivenStatus {
    /// # Safety
    /// See the module.
    pub unsafe fn new(place: Pointer, param: &'static Param) -> Nullable<Self> {
        // SAFETY: the caller's promise.
        let status = unsafe { OutStatus::new(place, param) }.output;
        Nullable { output: status.and_then(|status| status.0).map(Self), param }
    }
}

impl Deref for GivenStatus {
    type Target = RawStatus;

    fn deref(&self) -> &RawStatus {
        &self.0
    }
}
