//! Finds out which requests a call has completed, and with which statuses.

use std::mem::MaybeUninit;

use muster_engine::Status;
use muster_hook::{Key, Kind};
use smallvec::SmallVec;

use super::{
    arguments::Raw,
    entry::{Parameter, Role},
};
use crate::{
    abi::{self, RawHandle, RawStatus, Sentinel},
    objects::{
        request::{self, Direct},
        table,
    },
    prelude::*,
};

/// Room for a status of any ABI.
pub type Room = MaybeUninit<[u64; 4]>;

/// What must be kept from before a call that may complete requests.
#[derive(Default)]
pub struct Completion {
    /// The id of each request that was active, or else the null one.
    active: SmallVec<[u32; 8]>,
    /// The active requests that are objects. Fortran's copies of their buffers last as long.
    objects: Vec<Obj<Request>>,
    /// Its capacity stands in for statuses that the program ignores.
    statuses: SmallVec<[Room; 8]>,
}

#[inline(always)]
fn is_active(id: u32) -> bool {
    request::is_direct(id)
        || id != handles::REQUEST_NULL
            && Obj::<Request>::from_id(id).is_some_and(|request| request.is_active())
}

impl Raw {
    #[inline]
    pub fn request_id(&self, place: usize, index: usize) -> Option<u32> {
        // SAFETY: the program passed it as a request.
        Some(unsafe { self.handle(place, index)?.id(abi::Kind::Request) })
    }

    /// The requests that the call is given, as they are now.
    #[inline(always)]
    pub fn request_ids(&self) -> impl Iterator<Item = u32> + Clone + use<> {
        let first = self.word(Role::Requests).filter(|&first| first != 0);
        let is_value = self
            .entry
            .place(Role::Requests)
            .is_some_and(|place| matches!(self.entry.parameters[place], Parameter::Handle(_)));
        let length = first.map_or(0, |_| self.number(Role::Length, 0).unwrap_or(1).max(0));
        let word = first.unwrap_or(0);
        // SAFETY: the program passed it as a request, or as that many.
        (0..length as usize).map(move |index| unsafe {
            let handle = match is_value {
                true => RawHandle::from_word(word),
                false => RawHandle::read(word as *const u8, index, abi::Kind::Request),
            };
            handle.id(abi::Kind::Request)
        })
    }

    /// The call must not move between this and its end.
    #[inline(always)]
    pub fn prepare_completion(&mut self) {
        let Some(place) = self.entry.place(Role::Status) else { return };
        let room = match self.entry.function.kind {
            Kind::GetStatus => return,
            kind if kind.completes() => self.note_active(),
            _ => &raw mut self.status,
        };
        if self.words[place] == Sentinel::StatusIgnore.address() {
            self.words[place] = room as usize;
        }
    }

    /// Gives room for all their statuses.
    #[inline(never)]
    fn note_active(&mut self) -> *mut Room {
        let ids = self.request_ids();
        let Completion { active, objects, statuses } =
            self.completion.insert(Completion::default());
        for id in ids.clone() {
            active.push(if is_active(id) { id } else { handles::REQUEST_NULL });
        }
        if table::delays_reuse() {
            *objects = ids.filter_map(Obj::from_id).collect();
        }
        if active.len() > statuses.inline_size() {
            statuses.reserve(active.len());
        }
        statuses.as_mut_ptr()
    }

    /// Status number `index`, which the call has set.
    #[inline(always)]
    pub fn status_at(&self, index: usize) -> Option<Status> {
        let start = self.word(Role::Status).filter(|&start| start != 0)?;
        // SAFETY: the call has written there.
        let raw = unsafe { RawStatus::new((start + index * RawStatus::size()) as *mut u8) };
        let (bytes, cancelled) = raw.outcome();
        let source = u32::try_from(raw.source()).ok().filter(|_| !cancelled);
        let source = source.unwrap_or(Status::NO_SOURCE);
        Some(Status { source, tag: raw.tag().max(-1), bytes, cancelled, error: None })
    }

    #[inline(always)]
    pub fn each_completed(&self, each: &mut dyn FnMut(Key, &Status)) {
        let Some(Completion { active, .. }) = &self.completion else {
            return self.each_complete(each);
        };
        // Only the calls for all requests have a status for each, whether or not it was active.
        let has_all = self.entry.place(Role::Index).is_none();
        let mut reported = 0;
        for (index, (&before, now)) in active.iter().zip(self.request_ids()).enumerate() {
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
        if self.entry.function.kind != Kind::GetStatus {
            return;
        }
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
