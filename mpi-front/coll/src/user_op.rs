//! Calls a user's reduction operation on packed operands.
//!
//! The operation sees whole elements at their extent, aligned as the user's own are, and may write
//! all of each: C assigns a struct with its padding, and with aligned vector moves.

use std::ops::Range;
use std::sync::Arc;

use muster_datatype::Datatype;
use muster_engine::{Buffer, Result};

use crate::memory::{Scratch, Span};

/// A user's operation: `in_out[i] = input[i] op in_out[i]` for `count` elements, laid out as the
/// datatype says. It must be associative, and need not commute.
pub type UserFunction = Arc<dyn Fn(*const u8, *mut u8, u64) + Send + Sync>;

/// The operation is given about this much at a time when its elements must be unpacked.
const UNPACKED_BYTES: u64 = 256 << 10;
/// Bounds that lie further than this from the data describe a stride, and no object.
const LARGEST_OBJECT: u64 = 1 << 30;
/// No primitive needs more alignment than this, whatever the extent that it was resized to.
const PRIMITIVE_ALIGNMENT: usize = 64;

#[derive(Clone)]
pub(crate) struct UserOp {
    datatype: Datatype,
    function: UserFunction,
    /// An address at which the user's elements may lie.
    origin: usize,
}

/// The largest power of two that divides `number`, up to that of the largest object.
fn alignment_of(number: u64) -> usize {
    1 << (number | LARGEST_OBJECT).trailing_zeros()
}

impl UserOp {
    pub fn new(datatype: &Datatype, function: UserFunction, origin: usize) -> Self {
        Self { datatype: datatype.clone(), function, origin }
    }

    pub fn element_size(&self) -> usize {
        self.datatype.size().max(1) as usize
    }

    /// Sets `right` to `left op right`.
    pub fn apply(&self, left: Span<'_>, right: Span<'_>) -> Result<()> {
        let (size, extent) = (self.datatype.size(), self.datatype.extent().unsigned_abs());
        let count = right.len() as u64 / size;
        if self.can_use(left, count) && self.can_use(right, count) {
            (self.function)(left.start(), right.start(), count);
            return Ok(());
        }
        let batch = (UNPACKED_BYTES / extent.max(1)).clamp(1, count);
        // With no distance between them, elements would overwrite each other.
        let batch = if extent == 0 { 1 } else { batch };
        for first in (0..count).step_by(batch as usize) {
            let count = batch.min(count - first);
            let bytes = (first * size) as usize..((first + count) * size) as usize;
            let input = self.unpack(count, left.slice(bytes.clone()))?;
            let in_out = self.unpack(count, right.slice(bytes.clone()))?;
            (self.function)(input.base, in_out.base, count);
            right.slice(bytes).buffer().copy_from(&in_out.elements);
        }
        Ok(())
    }

    /// Whether `packed` is laid out as the operation expects. An object's alignment divides both
    /// its size and every address that it has.
    fn can_use(&self, packed: Span<'_>, count: u64) -> bool {
        let Self { datatype, origin, .. } = self;
        datatype.run(count).is_some_and(|(offset, _)| offset == 0)
            && datatype.lower_bound() == 0
            && datatype.extent() as u64 == datatype.size()
            && packed.start().addr().is_multiple_of(alignment_of(datatype.size() | *origin as u64))
    }

    /// The displacements that the operation may touch in one element.
    fn bounds(&self) -> Range<i128> {
        let range = |low: i64, extent: i64| {
            let (low, high) = (i128::from(low), i128::from(low) + i128::from(extent));
            low.min(high)..low.max(high)
        };
        let data = range(self.datatype.true_lower_bound(), self.datatype.true_extent());
        let marked = range(self.datatype.lower_bound(), self.datatype.extent());
        let both = data.start.min(marked.start)..data.end.max(marked.end);
        if both.end - both.start <= LARGEST_OBJECT.into() { both } else { data }
    }

    fn unpack(&self, count: u64, packed: Span<'_>) -> Result<Unpacked> {
        let extent = self.datatype.extent();
        let (bounds, reach) = (self.bounds(), i128::from(extent) * i128::from(count - 1));
        let (low, high) = (bounds.start + reach.min(0), bounds.end + reach.max(0));
        let alignment =
            alignment_of(extent as u64 | (high - low).unsigned_abs().next_power_of_two() as u64);
        let alignment = alignment.max(PRIMITIVE_ALIGNMENT);
        let len = usize::try_from(high - low + alignment as i128).unwrap_or(usize::MAX);
        let memory = Scratch::new(len)?;
        let least = memory.span().start().wrapping_offset(-low as isize);
        let base = least.wrapping_add(self.origin.wrapping_sub(least.addr()) % alignment);
        // SAFETY: the scratch memory covers every element, and lives as long as the buffer.
        let elements = unsafe { Buffer::new(base, count, &self.datatype) };
        elements.copy_from(&packed.buffer());
        Ok(Unpacked { base, elements, _memory: memory })
    }
}

/// Elements laid out as their datatype says, in memory of our own.
struct Unpacked {
    base: *mut u8,
    elements: Buffer,
    _memory: Scratch,
}
