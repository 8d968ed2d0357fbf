//! Finds out which requests a call has completed, and with which statuses.

use std::mem::MaybeUninit;

use muster_engine::Status;
use muster_hook::{Key, Kind};
use smallvec::SmallVec;

use super::{arguments::Raw, entry::Role};
use crate::{
    abi::{self, RawStatus, Sentinel},
    objects::{
        request::{self, Direct},
        table,
    },
    prelude::*,
};

/// Room for a status of any ABI.
type Room = MaybeUninit<[u64; 4]>;

/// What must be kept from before a call.
pub struct Completion {
    /// The id of each request that was active, or else the null one.
    active: SmallVec<[u32; 8]>,
    /// The active requests that are objects. Fortran's copies of their buffers last as long.
    objects: Vec<Obj<Request>>,
    /// Its capacity stands in for statuses that the program ignores.
    statuses: SmallVec<[Room; 4]>,
}

impl Completion {
    #[inline]
    pub fn new() -> Self {
        Self { active: SmallVec::new(), objects: Vec::new(), statuses: SmallVec::new() }
    }
}

fn is_active(id: u32) -> bool {
    request::is_direct(id) || Obj::<Request>::from_id(id).is_some_and(|request| request.is_active())
}

impl Raw {
    #[inline]
    pub fn request_id(&self, place: usize, index: usize) -> Option<u32> {
        // SAFETY: the program passed it as a request.
        Some(unsafe { self.handle(place, index)?.id(abi::Kind::Request) })
    }

    /// The requests that the call is given, as they are now.
    #[inline]
    pub fn request_ids(&self) -> impl Iterator<Item = u32> {
        let (place, length) = (self.entry.place(Role::Requests), self.number(Role::Length, 0));
        (0..length.unwrap_or(1).max(0) as usize)
            .map_while(move |index| self.request_id(place?, index))
    }

    /// The call must not move between this and its end.
    #[inline]
    pub fn prepare_completion(&mut self) {
        let kind = self.entry.function.kind;
        let Some(place) = self.entry.place(Role::Status) else { return };
        if kind.completes() {
            let keep = |id| if is_active(id) { id } else { handles::REQUEST_NULL };
            self.completion.active = self.request_ids().map(keep).collect();
            if table::delays_reuse() {
                self.completion.objects = self.request_ids().filter_map(Obj::from_id).collect();
            }
        }
        let Completion { active, statuses, .. } = &mut self.completion;
        if self.words[place] == Sentinel::StatusIgnore.address() {
            statuses.reserve(active.len());
            self.words[place] = statuses.as_mut_ptr() as usize;
        }
    }

    /// Status number `index`, which the call has set.
    pub fn status_at(&self, index: usize) -> Option<Status> {
        let start = self.word(Role::Status).filter(|&start| start != 0)?;
        // SAFETY: the call has written there.
        let raw = unsafe { RawStatus::new((start + index * RawStatus::size()) as *mut u8) };
        let (bytes, cancelled) = raw.outcome();
        let source = u32::try_from(raw.source()).ok().filter(|_| !cancelled);
        let source = source.unwrap_or(Status::NO_SOURCE);
        Some(Status { source, tag: raw.tag().max(-1), bytes, cancelled, error: None })
    }

    pub fn each_completed(&self, each: &mut dyn FnMut(Key, &Status)) {
        if self.entry.function.kind == Kind::GetStatus {
            return self.each_complete(each);
        }
        // Only the calls for all requests have a status for each, whether or not it was active.
        let has_all = self.entry.place(Role::Index).is_none();
        let mut reported = 0;
        for (index, (&before, now)) in
            self.completion.active.iter().zip(self.request_ids()).enumerate()
        {
            if before != handles::REQUEST_NULL && !is_active(now) {
                if before != request::COMPLETE
                    && let Some(status) = self.status_at(if has_all { index } else { reported })
                {
                    each(Key(before), &status);
                }
                reported += 1;
            }
        }
    }

    /// A call that only looks at requests leaves them in place.
    fn each_complete(&self, each: &mut dyn FnMut(Key, &Status)) {
        for id in self.request_ids().filter(|&id| id != request::COMPLETE) {
            let status = match Direct::from_id(id) {
                Some(direct) => direct.operation().status(),
                None => Obj::<Request>::from_id(id)
                    .and_then(|it| it.with_operation(engine::Request::status)?),
            };
            if let Some(mut status) = status {
                if status.source == crate::arguments::NULL_PROCESS {
                    status.source = Status::NO_SOURCE;
                }
                each(Key(id), &status);
            }
        }
    }
}
