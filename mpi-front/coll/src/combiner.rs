//! A reduction operation, bound to a datatype and applied to packed elements.

use std::ops::Range;

use muster_datatype::Datatype;
use muster_engine::{Buffer, Error, ErrorClass, Result};
use muster_reduce::{Kernel, Op};

use crate::memory::{Packed, Scratch, Span};
use crate::user_op::{UserFunction, UserOp};

/// A long reduction runs on so much at a time, which bounds its temporaries.
pub(crate) const SEGMENT_BYTES: u64 = 4 << 20;

/// How a reduction combines two operands.
#[derive(Clone)]
pub struct Combiner(Method);

#[derive(Clone)]
enum Method {
    Kernel(Kernel),
    User(UserOp),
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

    /// A user's operation on elements of `datatype`. It is given elements that are aligned as they
    /// would be in a buffer at the address `origin`.
    pub fn user(datatype: &Datatype, function: UserFunction, origin: usize) -> Self {
        Self(Method::User(UserOp::new(datatype, function, origin)))
    }

    /// Whether reducing runs the user's code.
    #[inline]
    pub fn is_user_defined(&self) -> bool {
        matches!(self.0, Method::User(..))
    }

    /// Sets `in_out` to `input op in_out`.
    pub fn reduce_local(&self, input: &Buffer, in_out: &Buffer) -> Result<()> {
        self.segments(in_out.len()).try_for_each(|segment| {
            let (input, in_out) = (input.slice(segment.clone()), in_out.slice(segment));
            let (left, right) = (Packed::reading(&input)?, Packed::reading(&in_out)?);
            self.combine(left.span(), right.span(), right.span())?;
            right.write_back();
            Ok(())
        })
    }

    /// Cuts a vector of `len` bytes between elements. An empty vector is one segment.
    #[inline]
    pub(crate) fn segments(&self, len: u64) -> impl Iterator<Item = Range<u64>> + use<> {
        let most = match len {
            ..=SEGMENT_BYTES => len,
            _ => SEGMENT_BYTES.next_multiple_of(self.element_size() as u64),
        };
        let next =
            move |last: &Range<u64>| (last.end < len).then(|| last.end..len.min(last.end + most));
        std::iter::successors(Some(0..len.min(most)), next)
    }

    #[inline]
    pub(crate) fn kernel(&self) -> Option<Kernel> {
        match self.0 {
            Method::Kernel(kernel) => Some(kernel),
            Method::User(..) => None,
        }
    }

    /// Whether no order of combining changes the result.
    #[inline]
    pub(crate) fn is_exact(&self) -> bool {
        self.kernel().is_some_and(|kernel| kernel.is_exact())
    }

    /// A vector may be cut only at multiples of this.
    #[inline]
    pub(crate) fn element_size(&self) -> usize {
        match &self.0 {
            Method::Kernel(kernel) => kernel.element_size(),
            Method::User(op) => op.element_size(),
        }
    }

    /// Sets `out` to `left op right`. `out` is either of them, or apart from both.
    #[inline(always)]
    pub(crate) fn combine(&self, left: Span<'_>, right: Span<'_>, out: Span<'_>) -> Result<()> {
        assert!(left.len() == out.len() && right.len() == out.len());
        match &self.0 {
            _ if out.len() == 0 => {}
            Method::Kernel(kernel) => left.combine(*kernel, right, out),
            Method::User(op) => combine_as_user(op, left, right, out)?,
        }
        Ok(())
    }
}

/// A user's operation leaves its result in the right operand.
fn combine_as_user(op: &UserOp, left: Span<'_>, right: Span<'_>, out: Span<'_>) -> Result<()> {
    if !out.is(left) {
        out.copy_from(right);
        return op.apply(left, out);
    }
    let copy = Scratch::new(out.len())?;
    copy.span().copy_from(right);
    op.apply(left, copy.span())?;
    out.copy_from(copy.span());
    Ok(())
}
