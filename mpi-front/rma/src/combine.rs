//! Atomic updates of window memory that this process can reach.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use muster_datatype::Primitive;
use muster_engine::{Buffer, Error, ErrorClass, Result};
use muster_reduce::{Kernel, Op};
use smallvec::SmallVec;

use crate::control::Control;

/// How much is updated under one hold of the part's spin lock. It stays in the first-level cache.
const CHUNK_BYTES: u64 = 16 << 10;

type Scratch = SmallVec<[u8; 32]>;

/// A predefined operation on one kind of element.
#[derive(Clone, Copy)]
pub struct Update {
    pub op: Op,
    pub primitive: Primitive,
    kernel: Kernel,
}

impl Update {
    /// `primitive` is `None` for a type of mixed elements, which can only be replaced or read.
    #[inline(always)]
    pub fn new(op: Op, primitive: Option<Primitive>) -> Result<Self> {
        let copies = matches!(op, Op::Replace | Op::NoOp);
        if let Some(primitive) = primitive.or(copies.then_some(Primitive::Byte))
            && let Some(kernel) = Kernel::find(op, primitive)
        {
            return Ok(Self { op, primitive, kernel });
        }
        Err(undefined(op, primitive))
    }

    pub fn is_whole(&self, len: u64) -> bool {
        len.is_multiple_of(self.kernel.element_size() as u64)
    }

    /// The most bytes, up to `limit`, that make whole elements.
    #[inline]
    pub fn whole_elements(&self, limit: usize) -> usize {
        limit - limit % self.kernel.element_size()
    }

    /// Combines `operand` into the first `len` bytes of `target`, and leaves the old values in `old`.
    #[inline(always)]
    pub fn apply(
        &self,
        control: &Control,
        target: &Buffer,
        len: u64,
        operand: &Buffer,
        old: Option<&Buffer>,
    ) {
        // Programs do pass one variable as both operand and result.
        let is_apart = |from: *mut u8, old: &Buffer| {
            old.as_run().is_some_and(|to| to.addr().abs_diff(from.addr()) as u64 >= len)
        };
        if let (Some(values), Some(from), 1..=CHUNK_BYTES) =
            (target.as_run(), operand.as_run(), len)
            && self.op != Op::NoOp
            && old.is_none_or(|old| is_apart(from, old))
        {
            return control.atomically(
                #[inline(always)]
                || {
                    // SAFETY: both runs hold `len` bytes, MPI forbids them to overlap, and the guard
                    // keeps every other legal access away from the target.
                    let (operand, values) = unsafe {
                        (
                            from_raw_parts(from, len as usize),
                            from_raw_parts_mut(values, len as usize),
                        )
                    };
                    self.combine(operand, values, old, 0);
                },
            );
        }
        self.apply_in_chunks(control, target, len, operand, old);
    }

    #[inline(always)]
    fn combine(&self, operand: &[u8], values: &mut [u8], old: Option<&Buffer>, offset: u64) {
        if let Some(old) = old {
            old.write(offset, values);
        }
        self.kernel.apply(operand, values);
    }

    #[inline(never)]
    fn apply_in_chunks(
        &self,
        control: &Control,
        target: &Buffer,
        len: u64,
        operand: &Buffer,
        old: Option<&Buffer>,
    ) {
        let chunk = self.whole_elements(CHUNK_BYTES as usize);
        for offset in (0..len).step_by(chunk) {
            let len = (len - offset).min(chunk as u64) as usize;
            self.apply_chunk(control, target, operand, old, offset, len);
        }
    }

    fn apply_chunk(
        &self,
        control: &Control,
        target: &Buffer,
        operand: &Buffer,
        old: Option<&Buffer>,
        offset: u64,
        len: usize,
    ) {
        if self.op == Op::NoOp {
            if let Some(old) = old {
                let range = offset..offset + len as u64;
                control.atomically(|| old.slice(range.clone()).copy_from(&target.slice(range)));
            }
            return;
        }
        let mut staged = Scratch::new();
        let operand = match operand.as_run() {
            // SAFETY: a buffer's run is valid for its length. MPI forbids it to overlap the target.
            Some(run) if old.is_none() => unsafe { from_raw_parts(run.add(offset as usize), len) },
            _ => stage(operand, offset, len, &mut staged),
        };
        let update = |values: &mut [u8]| self.combine(operand, values, old, offset);
        control.atomically(|| match target.as_run() {
            Some(run) => {
                // SAFETY: as above, and the guard keeps every other legal access away.
                update(unsafe { from_raw_parts_mut(run.add(offset as usize), len) })
            }
            None => {
                let mut values = Scratch::new();
                update(stage(target, offset, len, &mut values));
                target.write(offset, &values);
            }
        });
    }
}

#[inline]
fn stage<'a>(buffer: &Buffer, offset: u64, len: usize, scratch: &'a mut Scratch) -> &'a mut [u8] {
    *scratch = Scratch::from_elem(0, len);
    buffer.read(offset, scratch);
    scratch
}

#[cold]
fn undefined(op: Op, primitive: Option<Primitive>) -> Error {
    match primitive {
        Some(primitive) => {
            Error::new(ErrorClass::Op, format!("{} is not defined for {primitive:?}", op.name()))
        }
        None => Error::new(ErrorClass::Type, "target_datatype must have one kind of element"),
    }
}

/// Writes `new` to `target` if that holds `expected`, and gives the old value.
pub fn compare_and_swap(
    control: &Control,
    target: &Buffer,
    new: &[u8],
    expected: &[u8],
) -> Scratch {
    let mut value = Scratch::new();
    control.atomically(|| {
        if stage(target, 0, new.len(), &mut value) == expected {
            target.write(0, new);
        }
    });
    value
}

/// The contents of a buffer of one element.
pub fn element(buffer: &Buffer) -> Scratch {
    let mut value = Scratch::new();
    stage(buffer, 0, buffer.len() as usize, &mut value);
    value
}
