//! Packed bytes: the user's own where they are contiguous, and recycled scratch space otherwise.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use muster_engine::{Buffer, Error, Result};
use muster_reduce::Kernel;

/// How many scratch areas a thread keeps between calls.
const KEPT_AREAS: usize = 4;
/// A larger area goes back to the allocator.
const KEPT_BYTES: usize = 8 << 20;

/// Aligned for any type that a user's operation may read.
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached through pointers")] MaybeUninit<[u8; 64]>);

thread_local! {
    static SPARE: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// A run of bytes that the algorithm and the engine take turns to read and write.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    len: usize,
    owner: PhantomData<&'a [u8]>,
}

// SAFETY: a span is an address; it stands for memory lent to one collective, whichever thread polls it.
unsafe impl Send for Span<'_> {}
// SAFETY: as above.
unsafe impl Sync for Span<'_> {}

impl<'a> Span<'a> {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0, owner: PhantomData };

    /// The buffer's own memory, if it is one run.
    #[inline]
    pub fn of(buffer: &'a Buffer) -> Option<Self> {
        Some(Self { start: buffer.as_run()?, len: buffer.len() as usize, owner: PhantomData })
    }

    /// # Safety
    /// The bytes stay mapped for `'a`.
    #[inline]
    pub unsafe fn at(start: *mut u8, len: usize) -> Self {
        Self { start, len, owner: PhantomData }
    }

    /// Bytes that must only be read.
    #[inline]
    pub fn lent(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr().cast_mut(), len: bytes.len(), owner: PhantomData }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn is(self, other: Span<'_>) -> bool {
        self.start == other.start
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.len(), ..self }
    }

    /// The `index`th block of `each` bytes.
    #[inline]
    pub fn nth(self, index: u32, each: usize) -> Self {
        self.slice(index as usize * each..(index as usize + 1) * each)
    }

    /// The same bytes, for the engine. Every transfer on them must finish within `'a`.
    #[inline]
    pub fn buffer(self) -> Buffer {
        // SAFETY: the bytes live for 'a, and the algorithms await every transfer that they start.
        unsafe { Buffer::bytes(self.start, self.len) }
    }

    /// Sets `out` to `self op right`. `out` is either of them, or apart from both.
    #[inline(always)]
    pub fn combine(self, kernel: Kernel, right: Span<'_>, out: Span<'_>) {
        if out.len == 0 {
            return;
        }
        // SAFETY: no transfer writes to these spans now, and only those apart from `out` are read.
        let read = |span: Span<'_>| unsafe { slice::from_raw_parts(span.start, span.len) };
        // SAFETY: no transfer uses `out` now.
        let result = unsafe { slice::from_raw_parts_mut(out.start, out.len) };
        if out.is(right) {
            kernel.apply(read(self), result);
        } else if out.is(self) {
            kernel.apply_left(result, read(right));
        } else {
            kernel.apply_to(read(self), read(right), result);
        }
    }

    /// Stores as much as fits at the start of `buffer`, which is apart from this.
    #[inline(always)]
    pub fn write_to(self, buffer: &Buffer) {
        let len = buffer.len().min(self.len as u64) as usize;
        // SAFETY: the run is live, and no transfer writes to it now.
        buffer.write(0, unsafe { slice::from_raw_parts(self.start, len) });
    }

    pub fn clear(self) {
        // SAFETY: the run is live, and no transfer uses it now.
        unsafe { self.start.write_bytes(0, self.len) };
    }

    #[inline]
    pub fn copy_from(self, source: Span<'_>) {
        if !self.is(source) {
            // SAFETY: both runs are live and hold at least this many bytes.
            unsafe { self.start.copy_from(source.start, self.len.min(source.len)) };
        }
    }
}

/// Uninitialised working memory. Once a thread has warmed up, taking some allocates nothing.
pub(crate) struct Scratch {
    lines: Vec<Line>,
    span: Span<'static>,
}

impl Scratch {
    #[inline(always)]
    pub fn new(len: usize) -> Result<Self> {
        if len == 0 { Ok(Self { lines: Vec::new(), span: Span::EMPTY }) } else { Self::take(len) }
    }

    #[inline]
    fn take(len: usize) -> Result<Self> {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        let mut lines = spare.ok().flatten().unwrap_or_default();
        let needed = len.div_ceil(size_of::<Line>());
        if lines.capacity() < needed {
            lines = Vec::new();
            lines.try_reserve_exact(needed).map_err(|_| Error::no_memory(len as u64))?;
        }
        let span = Span { start: lines.as_mut_ptr().cast(), len, owner: PhantomData };
        Ok(Self { lines, span })
    }

    /// One byte, for a message that says nothing but must be sent.
    pub fn token() -> Result<Self> {
        Self::new(1).inspect(|token| token.span().clear())
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        self.span
    }

    #[inline]
    pub fn buffer(&self) -> Buffer {
        self.span.buffer()
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if (1..=KEPT_BYTES / size_of::<Line>()).contains(&self.lines.capacity()) {
            // A thread that is ending has no list any more, and the area is simply freed.
            _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < KEPT_AREAS {
                    spare.push(std::mem::take(&mut self.lines));
                }
            });
        }
    }
}

/// A buffer's packed stream as one span, staged in scratch space if the buffer has gaps.
pub(crate) enum Packed<'a> {
    Direct(Span<'a>),
    Staged(Scratch, &'a Buffer),
}

impl<'a> Packed<'a> {
    /// With the buffer's contents.
    #[inline]
    pub fn reading(buffer: &'a Buffer) -> Result<Self> {
        let packed = Self::writing(buffer)?;
        if let Self::Staged(scratch, _) = &packed {
            scratch.buffer().copy_from(buffer);
        }
        Ok(packed)
    }

    /// With unspecified contents.
    #[inline]
    pub fn writing(buffer: &'a Buffer) -> Result<Self> {
        Ok(match Span::of(buffer) {
            Some(span) => Self::Direct(span),
            None => Self::Staged(Scratch::new(buffer.len() as usize)?, buffer),
        })
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        match self {
            Self::Direct(span) => *span,
            Self::Staged(scratch, _) => scratch.span(),
        }
    }

    /// Makes the buffer show what was written to the span.
    #[inline]
    pub fn write_back(&self) {
        if let Self::Staged(scratch, buffer) = self {
            buffer.copy_from(&scratch.buffer());
        }
    }
}

/// The two ends of a reduction. In place, they are the same span.
pub(crate) struct Operands<'a> {
    input: Option<Packed<'a>>,
    output: Packed<'a>,
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn new(input: Option<&'a Buffer>, output: &'a Buffer) -> Result<Self> {
        let output =
            if input.is_some() { Packed::writing(output) } else { Packed::reading(output) }?;
        Ok(Self { input: input.map(Packed::reading).transpose()?, output })
    }

    #[inline]
    pub fn input(&self) -> Span<'_> {
        self.input.as_ref().unwrap_or(&self.output).span()
    }

    #[inline]
    pub fn output(&self) -> Span<'_> {
        self.output.span()
    }

    #[inline]
    pub fn write_back(&self) {
        self.output.write_back();
    }
}
