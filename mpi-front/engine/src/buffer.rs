//! User memory, seen as the stream of its packed bytes.

use std::ops::Range;
use std::ptr;

use muster_datatype::Datatype;
use muster_reduce::Kernel;
use muster_transport::Payload;
use muster_transport::copy::{cached, fetching, past_cache};

use crate::copy::{copy, copy_payload};
use crate::{Error, FloatMode, Result};

/// Messages are cut at multiples of this, the alignment of `malloc`.
pub(crate) const GRANULE: usize = 16;

/// Bytes that pass through the stack at a time when both sides of a copy are scattered.
const STAGE_BYTES: usize = 4096;

/// Some memory that an operation reads or writes. It does not own or borrow that memory.
#[derive(Clone)]
pub struct Buffer {
    base: *mut u8,
    len: u64,
    /// Absent if the bytes are one run from `base`.
    scatter: Option<Scatter>,
}

#[derive(Clone)]
struct Scatter {
    datatype: Datatype,
    count: u64,
    /// Where this buffer begins in the stream of all `count` elements.
    start: u64,
}

// SAFETY: the constructors' callers vouch for the memory, whichever thread makes progress.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// `count` elements of `datatype` at `base`.
    ///
    /// # Safety
    /// For as long as this buffer, a clone or a slice is used, also by an operation whose request
    /// was dropped, the memory is valid for that use and nothing else conflicts with it.
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, count: u64, datatype: &Datatype) -> Self {
        match datatype.run(count) {
            Some((offset, len)) => {
                Self { base: base.wrapping_offset(offset as isize), len, scatter: None }
            }
            None => {
                let scatter = Some(Scatter { datatype: datatype.clone(), count, start: 0 });
                Self { base, len: datatype.size().saturating_mul(count), scatter }
            }
        }
    }

    /// `len` bytes at `base`.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    #[inline]
    pub unsafe fn bytes(base: *mut u8, len: usize) -> Self {
        Self { base, len: len as u64, scatter: None }
    }

    /// No memory at all.
    #[inline]
    pub const fn empty() -> Self {
        Self { base: ptr::dangling_mut(), len: 0, scatter: None }
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, if all are one run.
    #[inline]
    pub fn as_run(&self) -> Option<*mut u8> {
        self.scatter.is_none().then_some(self.base)
    }

    /// All the bytes, if they are one run.
    #[inline]
    pub fn as_memory(&self) -> Option<*mut [u8]> {
        self.run(0, self.len as usize)
    }

    /// Part of the stream.
    #[inline]
    pub fn slice(&self, range: Range<u64>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        let mut part = Self { len: range.end - range.start, ..self.clone() };
        match &mut part.scatter {
            Some(scatter) => scatter.start += range.start,
            None => part.base = self.base.wrapping_add(range.start as usize),
        }
        part
    }

    /// Fills `out` from the stream at `offset`.
    #[inline(always)]
    pub fn read(&self, offset: u64, out: &mut [u8]) {
        self.check(offset, out.len());
        // SAFETY: the range is within the memory that the constructor's caller vouched for.
        unsafe {
            match &self.scatter {
                None => copy_payload(
                    self.base.wrapping_add(offset as usize),
                    out.as_mut_ptr(),
                    out.len(),
                    cached,
                ),
                Some(s) => s.datatype.pack(self.base, s.count, s.start + offset, out),
            }
        }
    }

    /// Stores `input` in the stream at `offset`.
    #[inline(always)]
    pub fn write(&self, offset: u64, input: &[u8]) {
        self.check(offset, input.len());
        // SAFETY: the range is within the memory that the constructor's caller vouched for.
        unsafe {
            match &self.scatter {
                None => copy_payload(
                    input.as_ptr(),
                    self.base.wrapping_add(offset as usize),
                    input.len(),
                    fetching,
                ),
                Some(s) => s.datatype.unpack(self.base, s.count, s.start + offset, input),
            }
        }
    }

    /// As [`write`](Self::write), for bytes that will have left the cache before they are read.
    pub(crate) fn write_past_cache(&self, offset: u64, input: &[u8]) {
        match self.run(offset, input.len()) {
            // SAFETY: the constructor's caller rules out conflicting uses.
            Some(run) => past_cache(input, unsafe { &mut *run }),
            None => self.write(offset, input),
        }
    }

    /// Copies as much of `source` as fits.
    #[inline(always)]
    pub fn copy_from(&self, source: &Self) {
        let len = self.len.min(source.len);
        match (self.as_run(), source.as_run()) {
            // SAFETY: both runs hold `len` bytes.
            (Some(to), Some(from)) => unsafe { copy(from, to, len as usize) },
            _ => self.copy_scattered(source, len),
        }
    }

    fn copy_scattered(&self, source: &Self, len: u64) {
        if let Some(run) = self.run(0, len as usize) {
            // SAFETY: the constructor's caller rules out conflicting uses.
            source.read(0, unsafe { &mut *run });
        } else if let Some(run) = source.run(0, len as usize) {
            // SAFETY: as above.
            self.write(0, unsafe { &*run });
        } else {
            let mut stage = [0; STAGE_BYTES];
            for offset in (0..len).step_by(STAGE_BYTES) {
                let stage = &mut stage[..(len - offset).min(STAGE_BYTES as u64) as usize];
                source.read(offset, stage);
                self.write(offset, stage);
            }
        }
    }

    /// Adds the stream to the end of `bytes`.
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        if let Some(run) = self.as_memory() {
            // SAFETY: the constructor's caller rules out conflicting uses.
            return bytes.extend_from_slice(unsafe { &*run });
        }
        let start = bytes.len();
        bytes.resize(start + self.len as usize, 0);
        self.read(0, &mut bytes[start..]);
    }

    /// A copy of the stream.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    /// A copy of a stream that may be too long for the memory that is left.
    pub fn try_to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if !usize::try_from(self.len).is_ok_and(|len| bytes.try_reserve_exact(len).is_ok()) {
            return Err(Error::no_memory(self.len));
        }
        self.append_to(&mut bytes);
        Ok(bytes)
    }

    /// Part of the stream, as a packet's payload.
    #[inline(always)]
    pub(crate) fn fragment(&self, offset: u64, size: usize) -> impl Payload {
        Fragment { buffer: self, offset, size }
    }

    /// Memory for a transport to fill, from `offset` up to `end`, if that is one run.
    pub(crate) fn landing(&mut self, offset: u64, end: u64) -> Option<&mut [u8]> {
        // SAFETY: the constructor's caller rules out conflicting uses.
        self.run(offset, (end - offset) as usize).map(|run| unsafe { &mut *run })
    }

    #[inline(always)]
    fn run(&self, offset: u64, len: usize) -> Option<*mut [u8]> {
        let base = self.as_run()?;
        self.check(offset, len);
        let first = if len == 0 { ptr::dangling_mut() } else { base.wrapping_add(offset as usize) };
        Some(ptr::slice_from_raw_parts_mut(first, len))
    }

    #[inline(always)]
    fn check(&self, offset: u64, len: usize) {
        assert!(offset <= self.len && len as u64 <= self.len - offset);
    }
}

struct Fragment<'a> {
    buffer: &'a Buffer,
    offset: u64,
    size: usize,
}

impl Payload for Fragment<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn write_to(&self, out: &mut [u8]) {
        self.buffer.read(self.offset, out);
    }

    fn as_slice(&self) -> Option<&[u8]> {
        // SAFETY: the buffer's constructor's caller rules out conflicting uses.
        self.buffer.run(self.offset, self.size).map(|run| unsafe { &*run })
    }
}

/// Which operand of a reduction something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The one from the lower ranks.
    Left,
    /// The one from the higher ranks.
    Right,
}

/// Reduces a message as it arrives, so that it is never copied out of the transport.
#[derive(Clone)]
pub struct Combine {
    /// The operation.
    pub kernel: Kernel,
    /// The other operand: one run, which is the receive buffer itself or apart from it.
    pub own: Buffer,
    /// The message's side.
    pub incoming: Side,
    /// That of the thread which began the reduction. Any other may receive the message.
    pub float_mode: FloatMode,
}

impl Combine {
    /// Whether messages are never cut within an element of `kernel`.
    #[inline]
    pub fn takes(kernel: Kernel) -> bool {
        GRANULE.is_multiple_of(kernel.element_size())
    }

    /// Reduces the whole elements of `input` into `out`, at `offset` in both `out` and `own`.
    #[inline]
    pub(crate) fn apply(&self, out: &Buffer, offset: u64, input: &[u8]) {
        let runs = out.run(offset, input.len()).zip(self.own.run(offset, input.len()));
        let (out, own) = runs.expect("a combining receive takes contiguous buffers");
        // SAFETY: the buffers' constructors' callers rule out conflicting uses, and `own` is
        // borrowed only where it is apart from `out`.
        self.float_mode.apply(|| unsafe {
            match (self.incoming, ptr::eq(out, own)) {
                (Side::Left, true) => self.kernel.apply(input, &mut *out),
                (Side::Right, true) => self.kernel.apply_left(&mut *out, input),
                (Side::Left, false) => self.kernel.apply_to(input, &*own, &mut *out),
                (Side::Right, false) => self.kernel.apply_to(&*own, input, &mut *out),
            }
        });
    }
}
