//! Puts, gets, atomics and signals.

use std::ptr;
use std::sync::atomic::{Ordering, fence};

use muster_engine::{self as engine, Buffer, Error, Result};
use muster_rma::{Atomic, AtomicOp, Flush, Ranks, RemoteAccess, Width};

use crate::completion::Remote;
use crate::mapped::{Mapped, word_at};
use crate::region::Place;
use crate::{ContextId, World, invalid};

/// When an operation has finished with its local buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    /// When its call returns.
    Blocking,
    /// After the next quiet.
    Nonblocking,
}

/// An update of a word that follows a put's data.
#[derive(Clone, Copy)]
pub struct Signal {
    /// Its symmetric address.
    pub address: *mut u8,
    /// The update.
    pub atomic: Atomic,
}

/// Blocks at equal distances, all in bytes.
#[derive(Clone, Copy)]
pub struct Strides {
    /// From one block to the next in the destination.
    pub dest: isize,
    /// The same in the source.
    pub source: isize,
    /// The length of each.
    pub len: usize,
    /// Their number.
    pub blocks: usize,
}

impl Strides {
    fn pairs(self, dest: *mut u8, source: *const u8) -> impl Iterator<Item = (*mut u8, *const u8)> {
        let next = move |&(dest, source): &(*mut u8, *const u8)| {
            Some((dest.wrapping_offset(self.dest), source.wrapping_offset(self.source)))
        };
        let blocks = if self.len == 0 { 0 } else { self.blocks };
        std::iter::successors(Some((dest, source)), next).take(blocks)
    }
}

/// Operations on one PE, through one context.
///
/// # Safety
/// Each `unsafe` method needs local buffers that are valid until the operation has finished with
/// them. Symmetric addresses are checked.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    world: &'a World,
    context: ContextId,
    pe: u32,
}

impl World {
    /// `pe` is a number in the context's team.
    #[inline(always)]
    pub fn access(&self, context: ContextId, pe: i32) -> Result<Access<'_>> {
        let pe = match pe.cast_unsigned() {
            pe if context.is_of_world() && pe < self.size => pe,
            _ => self.teams.pe_in_world(context, pe)?,
        };
        Ok(Access { world: self, context, pe })
    }
}

#[allow(clippy::missing_safety_doc, reason = "the type's comment has it")]
impl<'a> Access<'a> {
    #[inline(always)]
    fn place(self, address: *const u8, len: usize) -> Option<Place<'a>> {
        self.world.regions.find(address.addr(), len)?.place(address.addr(), self.pe)
    }

    #[inline(always)]
    fn locate(self, argument: &str, address: *const u8, len: usize) -> Result<Place<'a>> {
        self.place(address, len).ok_or_else(|| self.world.not_symmetric(argument, address, len))
    }

    /// Copies `len` bytes from the local `source` to the symmetric `dest`.
    #[inline(always)]
    pub unsafe fn put(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Completion,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { self.start_put(dest, source, len) }? {
            Some(remote) if how == Completion::Blocking => self.end_put(remote, len),
            _ => Ok(()),
        }
    }

    /// Gives the region's messages, unless the put is complete.
    #[inline(always)]
    unsafe fn start_put(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) -> Result<Option<&'a Remote>> {
        if len == 0 {
            return Ok(None);
        }
        // SAFETY: the caller vouches for `source`, and a mapped place has `len` bytes.
        unsafe {
            match self.locate("dest", dest, len)? {
                Place::Mapped(start) => Mapped { start, len }.put(source),
                Place::Remote(remote, offset) => {
                    let width = word_at(dest, len);
                    let data = Buffer::bytes(source.cast_mut(), len);
                    let store = width.map(|it| Atomic::new(AtomicOp::Store, it, it.read(source)));
                    return self.send_put(remote, offset, &data, store).map(|()| Some(remote));
                }
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn send_put(
        self,
        remote: &Remote,
        offset: usize,
        data: &Buffer,
        store: Option<Atomic>,
    ) -> Result<()> {
        issue(remote, || match store {
            Some(store) => remote.atomic(self.pe, offset, store, None),
            None => remote.put(self.pe, offset, data),
        })
    }

    /// Frees the source of puts of `len` bytes, and sees that they arrive without a further call.
    #[inline(never)]
    fn end_put(self, remote: &Remote, len: usize) -> Result<()> {
        if len > RemoteAccess::SHORT_BYTES {
            return self.wait(remote);
        }
        if !self.world.teams.is_batching(self.context) {
            remote.dispatch();
        }
        Ok(())
    }

    #[inline(never)]
    fn wait(self, remote: &Remote) -> Result<()> {
        // The program may be polling for the answer to what waits in a batch.
        self.world
            .regions
            .remotes()
            .iter()
            .filter(|it| !ptr::eq(&***it, remote))
            .for_each(|it| it.dispatch());
        remote.flush(Ranks::One(self.pe), Flush::Locally)
    }

    /// A put, and then a signal that shows its arrival.
    #[inline]
    pub unsafe fn put_with_signal(
        self,
        (dest, source, len): (*mut u8, *const u8, usize),
        Signal { address, atomic }: Signal,
    ) -> Result<()> {
        let place = self.locate_word("sig_addr", address, atomic.width)?;
        // SAFETY: the caller's promise.
        if let Some(remote) = unsafe { self.start_put(dest, source, len) }? {
            let is_same = matches!(place, Place::Remote(other, _) if ptr::eq(remote, other));
            if !is_same || len > RemoteAccess::SHORT_BYTES {
                remote.flush(Ranks::One(self.pe), Flush::Remotely)?;
            }
        }
        fence(Ordering::Release);
        // SAFETY: nothing is fetched.
        unsafe { self.apply(place, atomic, None, Completion::Blocking) }
    }

    /// A blocking put of each block.
    pub unsafe fn put_strided(
        self,
        dest: *mut u8,
        source: *const u8,
        strides: Strides,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let start = |(dest, source)| unsafe { self.start_put(dest, source, strides.len) };
        for_each_block(strides.pairs(dest, source), start, |remote| {
            self.end_put(remote, strides.len)
        })
    }

    /// Copies `len` bytes from the symmetric `source` to the local `dest`.
    #[inline(always)]
    pub unsafe fn get(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        how: Completion,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { self.start_get(dest, source, len) }? {
            Some(remote) if how == Completion::Blocking => self.wait(remote),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    unsafe fn start_get(
        self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
    ) -> Result<Option<&'a Remote>> {
        if len == 0 {
            return Ok(None);
        }
        let place = self.place(source, len).map_or_else(|| self.constant(source, len), Ok)?;
        // SAFETY: the caller vouches for `dest`, and a mapped place has `len` bytes.
        unsafe {
            match place {
                Place::Mapped(start) => Mapped { start, len }.get(dest),
                Place::Remote(remote, offset) => {
                    return self
                        .send_get(remote, offset, Buffer::bytes(dest, len))
                        .map(|()| Some(remote));
                }
            }
        }
        Ok(None)
    }

    #[cold]
    fn constant(self, source: *const u8, len: usize) -> Result<Place<'a>> {
        match self.world.is_constant(source, len) {
            true => Ok(Place::Mapped(source.cast_mut())),
            false => Err(self.world.not_symmetric("source", source, len)),
        }
    }

    #[inline(never)]
    fn send_get(self, remote: &Remote, offset: usize, result: Buffer) -> Result<()> {
        issue(remote, || remote.get(self.pe, offset, result))
    }

    /// A blocking get of each block.
    pub unsafe fn get_strided(
        self,
        dest: *mut u8,
        source: *const u8,
        strides: Strides,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let start = |(dest, source)| unsafe { self.start_get(dest, source, strides.len) };
        for_each_block(strides.pairs(dest, source), start, |remote| self.wait(remote))
    }

    #[inline(always)]
    fn locate_word(self, argument: &str, address: *const u8, width: Width) -> Result<Place<'a>> {
        let place = self.locate(argument, address, width as usize)?;
        expect_aligned(argument, address, width).map(|()| place)
    }

    /// Carries out `atomic` on the symmetric `word`, and stores its `old` value locally.
    #[inline(always)]
    pub unsafe fn atomic(
        self,
        (argument, word): (&str, *const u8),
        atomic: Atomic,
        old: Option<*mut u8>,
        how: Completion,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.apply(self.locate_word(argument, word, atomic.width)?, atomic, old, how) }
    }

    #[inline(always)]
    unsafe fn apply(
        self,
        place: Place<'_>,
        atomic: Atomic,
        old: Option<*mut u8>,
        how: Completion,
    ) -> Result<()> {
        // SAFETY: a mapped place is an aligned word, and the caller vouches for `old`.
        unsafe {
            match place {
                Place::Mapped(start) => {
                    Mapped { start, len: atomic.width as usize }.apply(self.world, atomic, old);
                    Ok(())
                }
                Place::Remote(remote, offset) => {
                    let old = old.map(|old| Buffer::bytes(old, atomic.width as usize));
                    self.send_atomic(remote, offset, atomic, old, how)
                }
            }
        }
    }

    #[inline(never)]
    fn send_atomic(
        self,
        remote: &Remote,
        offset: usize,
        atomic: Atomic,
        old: Option<Buffer>,
        how: Completion,
    ) -> Result<()> {
        let fetches = old.is_some();
        issue(remote, || remote.atomic(self.pe, offset, atomic, old))?;
        match how {
            Completion::Nonblocking => Ok(()),
            Completion::Blocking if fetches => self.wait(remote),
            Completion::Blocking => self.end_put(remote, 0),
        }
    }

    /// Completes all operations on this PE.
    pub fn quiet(self) -> Result<()> {
        self.world.quiet_pe(self.pe)
    }
}

#[inline(always)]
pub(crate) fn expect_aligned(argument: &str, address: *const u8, width: Width) -> Result<()> {
    #[cold]
    fn refuse(argument: &str, address: *const u8, bytes: u8) -> Error {
        invalid(format_args!("{argument} ({address:p}) is not aligned to its {bytes} bytes"))
    }
    if width.is_aligned(address.addr()) {
        Ok(())
    } else {
        Err(refuse(argument, address, width as u8))
    }
}

fn issue(remote: &Remote, operation: impl FnOnce() -> Result<()>) -> Result<()> {
    // Naming every call would make threads that only store to mapped memory share a cache line.
    engine::enter(&"an OpenSHMEM transfer");
    operation().map(|()| remote.count_operation())
}

/// Starts each block, and ends those of each region together.
#[inline(always)]
fn for_each_block<'a, Block>(
    blocks: impl Iterator<Item = Block>,
    start: impl Fn(Block) -> Result<Option<&'a Remote>>,
    end: impl Fn(&Remote) -> Result<()>,
) -> Result<()> {
    let mut open = None;
    for block in blocks {
        if let Some(remote) = start(block)?
            && let Some(earlier) = open.replace(remote).filter(|&it| !ptr::eq(it, remote))
        {
            end(earlier)?;
        }
    }
    open.map_or(Ok(()), end)
}
