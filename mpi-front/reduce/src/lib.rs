//! MPI's predefined reductions, as kernels over packed elements.
//!
//! This crate is internal to Muster, and any release may change it. Programs use `muster-mpi`.
//!
//! ```
//! use muster_datatype::Primitive;
//! use muster_reduce::{Kernel, Op};
//!
//! let max = Kernel::find(Op::Max, Primitive::U8).unwrap();
//! let mut result = [1, 9, 3];
//! max.apply(&[4, 5, 6], &mut result);
//! assert_eq!(result, [4, 9, 6]);
//! ```
//!
//! A result has the same bits whatever the vector's length or the instruction set.

mod element;
mod soft_float;
mod sweep;
mod table;
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x87;

use std::sync::OnceLock;

use muster_datatype::{DataModel, Primitive};

pub use sweep::InstructionSet;

/// A predefined operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
#[allow(missing_docs, reason = "the standard defines them")]
pub enum Op {
    Max,
    Min,
    Sum,
    Product,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitAnd,
    BitOr,
    BitXor,
    MaxLocation,
    MinLocation,
    /// Gives the left operand.
    Replace,
    /// Gives the right operand.
    NoOp,
}

impl Op {
    /// Every operation; `ALL[op as usize] == op`.
    pub const ALL: [Self; 14] = {
        use Op::*;
        [
            Max,
            Min,
            Sum,
            Product,
            LogicalAnd,
            LogicalOr,
            LogicalXor,
            BitAnd,
            BitOr,
            BitXor,
            MaxLocation,
            MinLocation,
            Replace,
            NoOp,
        ]
    };

    /// The name of the operation's handle in C.
    pub fn name(self) -> &'static str {
        match self {
            Self::Max => "MPI_MAX",
            Self::Min => "MPI_MIN",
            Self::Sum => "MPI_SUM",
            Self::Product => "MPI_PROD",
            Self::LogicalAnd => "MPI_LAND",
            Self::LogicalOr => "MPI_LOR",
            Self::LogicalXor => "MPI_LXOR",
            Self::BitAnd => "MPI_BAND",
            Self::BitOr => "MPI_BOR",
            Self::BitXor => "MPI_BXOR",
            Self::MaxLocation => "MPI_MAXLOC",
            Self::MinLocation => "MPI_MINLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }
}

/// One operation on one primitive. Operands are packed, so a pair has no padding, and may have any
/// alignment. Every method panics unless its operands have the same length.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    sweep: sweep::Sweep,
    element_size: u32,
    is_exact: bool,
}

impl Kernel {
    /// The fastest kernel for this processor, if the operation is defined on the primitive.
    #[inline(always)]
    pub fn find(op: Op, primitive: Primitive) -> Option<Self> {
        type Row = [Option<Kernel>; Primitive::ALL.len()];
        // A search takes longer than a short reduction.
        static ROWS: [OnceLock<Row>; Op::ALL.len()] = [const { OnceLock::new() }; _];
        let search = |index| Self::find_for(InstructionSet::best(), op, Primitive::ALL[index]);
        ROWS[op as usize].get_or_init(|| std::array::from_fn(search))[primitive as usize]
    }

    /// Like [`Kernel::find`], with the given instructions.
    pub fn find_for(instructions: InstructionSet, op: Op, primitive: Primitive) -> Option<Self> {
        let sweep = table::find(instructions, op, primitive)?;
        use Primitive::{I8, I16, I32, I64, U8, U16, U32, U64};
        let is_exact = matches!(primitive, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64);
        Some(Self { sweep, element_size: primitive.size(DataModel::NATIVE) as u32, is_exact })
    }

    /// The packed size of an element.
    #[inline]
    pub fn element_size(&self) -> usize {
        self.element_size as usize
    }

    /// Whether the result is known not to depend on the order in which operands are combined.
    #[inline]
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// `right = left op right`, as `MPI_Reduce_local` does.
    #[inline]
    pub fn apply(&self, left: &[u8], right: &mut [u8]) {
        assert!(left.len() == right.len());
        let out = right.as_mut_ptr();
        // SAFETY: the lengths match, and the output is exactly one of the inputs.
        unsafe { (self.sweep)(left.as_ptr(), out, out, left.len()) }
    }

    /// `left = left op right`.
    #[inline]
    pub fn apply_left(&self, left: &mut [u8], right: &[u8]) {
        assert!(left.len() == right.len());
        let out = left.as_mut_ptr();
        // SAFETY: the lengths match, and the output is exactly one of the inputs.
        unsafe { (self.sweep)(out, right.as_ptr(), out, right.len()) }
    }

    /// `out = left op right`.
    #[inline]
    pub fn apply_to(&self, left: &[u8], right: &[u8], out: &mut [u8]) {
        assert!(left.len() == right.len() && left.len() == out.len());
        // SAFETY: the lengths match, and the output overlaps neither input.
        unsafe { (self.sweep)(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), out.len()) }
    }
}
