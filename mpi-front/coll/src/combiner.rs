//! A reduction operation, bound to a datatype and applied to packed elements.

use std::sync::Arc;

use muster_datatype::Datatype;
use muster_engine::{Buffer, Error, ErrorClass, Result};
use muster_reduce::{Kernel, Op};

use crate::memory::{Packed, Scratch, Span};

/// A user's operation: `in_out[i] = input[i] op in_out[i]` for `count` elements, laid out as the
/// datatype says. It must be associative, and need not commute.
pub type UserFunction = Arc<dyn Fn(*const u8, *mut u8, u64) + Send + Sync>;

/// A user's operation is given about this much at a time when its elements must be unpacked.
const UNPACKED_BYTES: u64 = 256 << 10;
/// Scratch memory is aligned to this, and unpacked elements keep their offsets modulo it.
const ALIGNMENT: i64 = 64;

/// How a reduction combines two operands.
#[derive(Clone)]
pub struct Combiner(Method);

#[derive(Clone)]
enum Method {
    Kernel(Kernel),
    User(Datatype, UserFunction),
}

impl From<Kernel> for Combiner {
    #[inline]
    fn from(kernel: Kernel) -> Self {
        Self(Method::Kernel(kernel))
    }
}

impl Combiner {
    /// A predefined operation, if it is defined for every element of `datatype`.
    #[inline(always)]
    pub fn predefined(op: Op, datatype: &Datatype) -> Result<Self> {
        let primitive = datatype.uniform_primitive();
        let kernel = primitive.and_then(|primitive| Kernel::find(op, primitive));
        kernel.map(Self::from).ok_or_else(|| {
            std::hint::cold_path();
            let what = primitive.map_or("a mix of types".into(), |found| format!("{found:?}"));
            Error::new(ErrorClass::Op, format!("{} is not defined for {what}", op.name()))
        })
    }

    /// A user's operation on elements of `datatype`.
    pub fn user(datatype: &Datatype, function: UserFunction) -> Self {
        Self(Method::User(datatype.clone(), function))
    }

    /// Whether reducing runs the user's code.
    #[inline]
    pub fn is_user_defined(&self) -> bool {
        matches!(self.0, Method::User(..))
    }

    /// Sets `in_out` to `input op in_out`.
    pub fn reduce_local(&self, input: &Buffer, in_out: &Buffer) {
        let (left, right) = (Packed::reading(input), Packed::reading(in_out));
        self.combine(left.span(), right.span(), right.span());
        right.write_back();
    }

    #[inline]
    pub(crate) fn kernel(&self) -> Option<Kernel> {
        match self.0 {
            Method::Kernel(kernel) => Some(kernel),
            Method::User(..) => None,
        }
    }

    /// A vector may be cut only at multiples of this.
    #[inline]
    pub(crate) fn element_size(&self) -> usize {
        match &self.0 {
            Method::Kernel(kernel) => kernel.element_size(),
            Method::User(datatype, _) => datatype.size().max(1) as usize,
        }
    }

    /// Sets `out` to `left op right`. `out` is either of them, or apart from both.
    #[inline]
    pub(crate) fn combine(&self, left: Span<'_>, right: Span<'_>, out: Span<'_>) {
        assert!(left.len() == out.len() && right.len() == out.len());
        if out.len() == 0 {
            return;
        }
        match &self.0 {
            Method::Kernel(kernel) => left.combine(*kernel, right, out),
            Method::User(datatype, function) if out.is(left) => {
                let copy = Scratch::new(out.len());
                copy.span().copy_from(right);
                apply_user(datatype, function, left, copy.span());
                out.copy_from(copy.span());
            }
            Method::User(datatype, function) => {
                out.copy_from(right);
                apply_user(datatype, function, left, out);
            }
        }
    }
}

fn apply_user(datatype: &Datatype, function: &UserFunction, left: Span<'_>, right: Span<'_>) {
    let size = datatype.size();
    let count = right.len() as u64 / size;
    if let Some((0, _)) = datatype.run(count) {
        return function(left.start(), right.start(), count);
    }
    let batch = (UNPACKED_BYTES / datatype.extent().unsigned_abs().max(1)).clamp(1, count);
    for first in (0..count).step_by(batch as usize) {
        let count = batch.min(count - first);
        let bytes = (first * size) as usize..((first + count) * size) as usize;
        let input = Unpacked::new(datatype, count, left.slice(bytes.clone()));
        let in_out = Unpacked::new(datatype, count, right.slice(bytes.clone()));
        function(input.base, in_out.base, count);
        right.slice(bytes).buffer().copy_from(&in_out.elements);
    }
}

/// Elements laid out as their datatype says, in memory of our own.
struct Unpacked {
    base: *mut u8,
    elements: Buffer,
    _memory: Scratch,
}

impl Unpacked {
    fn new(datatype: &Datatype, count: u64, packed: Span<'_>) -> Self {
        let reach = datatype.extent() * (count as i64 - 1);
        let (lower, true_lower) = (datatype.lower_bound(), datatype.true_lower_bound());
        let mut bounds = true_lower..true_lower + datatype.true_extent();
        // An operation may assign whole structs, padding and all.
        if datatype.extent().unsigned_abs() <= UNPACKED_BYTES
            && lower.abs_diff(true_lower) <= UNPACKED_BYTES
        {
            bounds = bounds.start.min(lower)..bounds.end.max(lower + datatype.extent());
        }
        let low = (bounds.start + reach.min(0)).div_euclid(ALIGNMENT) * ALIGNMENT;
        let memory = Scratch::new((bounds.end + reach.max(0) - low) as usize);
        let base = memory.span().start().wrapping_offset(-low as isize);
        // SAFETY: the scratch memory covers every element, and lives as long as the buffer.
        let elements = unsafe { Buffer::new(base, count, datatype) };
        elements.copy_from(&packed.buffer());
        Self { base, elements, _memory: memory }
    }
}
