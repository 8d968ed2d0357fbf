//! Operations on the memory of a PE that this process has mapped.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{Ordering, fence};

use muster_engine as engine;
use muster_rma::{Atomic, AtomicOp, Width};

use crate::region::Place;
use crate::{ContextId, World};

/// A program may wait by repeating an atomic. One in so many that change nothing makes progress,
/// which on an oversubscribed node also lets the awaited PE run.
const POLLS_PER_PROGRESS: u8 = 32;

/// Symmetric bytes of some PE, at their address in this process.
#[derive(Clone, Copy)]
pub struct Mapped {
    pub(crate) start: *mut u8,
    pub(crate) len: usize,
}

impl World {
    /// The commonest outcome of [`access`](Self::access) and its checks, found with no call. That saves
    /// a put of one word a seventh of its time, and a get or an atomic a quarter. `None` tells nothing.
    #[inline(always)]
    pub fn mapped(
        &self,
        context: ContextId,
        pe: i32,
        address: *const u8,
        len: usize,
    ) -> Option<Mapped> {
        context.is_of_world().then_some(())?;
        match self.regions.find(address.addr(), len)?.place(address.addr(), pe.cast_unsigned())? {
            Place::Mapped(start) => Some(Mapped { start, len }),
            Place::Remote(..) => None,
        }
    }

    #[inline(never)]
    fn count_poll(&self) {
        thread_local! {
            static POLLS: Cell<u8> = const { Cell::new(0) };
        }
        if POLLS.with(|polls| polls.replace((polls.get() + 1) % POLLS_PER_PROGRESS)) == 0
            && (self.has_remote || engine::is_oversubscribed())
        {
            self.dispatch();
            engine::progress();
        }
    }
}

/// A lone word must be stored once and whole, since a PE may be waiting for it. `memcpy` stores
/// some lengths twice.
#[inline(always)]
pub(crate) fn word_at(address: *const u8, len: usize) -> Option<Width> {
    Width::of(len).filter(|width| width.is_aligned(address.addr()))
}

impl Mapped {
    /// Inlines `copy` only for eight bytes, so that the caller needs no frame for `memcpy`.
    #[inline(always)]
    fn by_length(self, copy: impl FnOnce(Self)) {
        #[inline(never)]
        fn apart(mapped: Mapped, copy: impl FnOnce(Mapped)) {
            copy(mapped);
        }
        if self.len == 8 { copy(self) } else { apart(self, copy) }
    }

    /// # Safety
    /// As many bytes can be read at `source`.
    #[inline(always)]
    pub unsafe fn put(self, source: *const u8) {
        // SAFETY: the caller's promise.
        self.by_length(move |it| unsafe { it.copy_from(source) });
    }

    #[inline(always)]
    unsafe fn copy_from(self, source: *const u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match word_at(self.start, self.len) {
                Some(width) => {
                    Atomic::new(AtomicOp::Store, width, width.read(source)).apply(self.start);
                }
                None => ptr::copy(source, self.start, self.len),
            }
        }
    }

    /// # Safety
    /// As many bytes can be written at `dest`.
    #[inline(always)]
    pub unsafe fn get(self, dest: *mut u8) {
        // SAFETY: the caller's promise.
        self.by_length(move |it| unsafe { it.copy_to(dest) });
    }

    #[inline(always)]
    unsafe fn copy_to(self, dest: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            match Width::of(self.len) {
                Some(width) => width.write(dest, width.read(self.start)),
                None => ptr::copy(self.start, dest, self.len),
            }
        }
        fence(Ordering::Acquire);
    }

    /// Carries out `atomic`, and stores the `old` value locally.
    ///
    /// # Safety
    /// These bytes are an aligned word of its width, and one can be written at `old`.
    #[inline(always)]
    pub unsafe fn apply(self, world: &World, atomic: Atomic, old: Option<*mut u8>) {
        // SAFETY: the caller's promise.
        let found = unsafe { atomic.apply(self.start) };
        if let Some(old) = old {
            // SAFETY: the same.
            unsafe { atomic.width.write(old, found) };
        }
        let has_lost = atomic.op == AtomicOp::CompareExchange && found != atomic.expected;
        if atomic.op == AtomicOp::Load || has_lost {
            world.count_poll();
        }
    }
}
