//! Which operations are defined on which primitives.

use std::ffi::{c_char, c_long, c_ulong};

use muster_datatype::{DataModel, Primitive};

use crate::Op;
use crate::element::*;
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
use crate::soft_float::Quad as LongDouble;
use crate::soft_float::{Half, Quad};
use crate::sweep::{InstructionSet, Sweep, keep_left, keep_right};
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
use crate::x87::Extended as LongDouble;

/// Whether `long double` is `double`, as on Apple silicon.
const IS_DOUBLE: bool = Primitive::LongDouble.size(DataModel::NATIVE) == 8;

pub(crate) fn find(set: InstructionSet, op: Op, primitive: Primitive) -> Option<Sweep> {
    use Primitive as P;

    /// Tries each operation in turn, and then the fallback.
    macro_rules! choose {
        ($how:ident: $($op:ident => $combine:ident<$element:ty>),*; $otherwise:expr) => {
            match op {
                $(Op::$op => Some(set.$how::<$element, $combine>()),)*
                _ => $otherwise,
            }
        };
    }
    macro_rules! bits {
        () => { choose!(vectorised: BitAnd => And<u8>, BitOr => Or<u8>, BitXor => Xor<u8>; None) };
    }
    macro_rules! logical {
        ($how:ident $t:ty; $otherwise:expr) => {
            choose!($how: LogicalAnd => LogicalAnd<$t>, LogicalOr => LogicalOr<$t>, LogicalXor => LogicalXor<$t>; $otherwise)
        };
    }
    // Only comparisons depend on the sign, so signed types share the other kernels.
    macro_rules! integer {
        ($how:ident $t:ty, $unsigned:ty) => {
            choose!($how: Max => Max<$t>, Min => Min<$t>, Sum => Sum<$unsigned>, Product => Product<$unsigned>;
                logical!($how $unsigned; bits!()))
        };
    }
    macro_rules! real {
        ($how:ident $t:ty) => {
            choose!($how: Max => Max<$t>, Min => Min<$t>, Sum => Sum<$t>, Product => Product<$t>; None)
        };
    }
    macro_rules! complex {
        ($how:ident $t:ty) => { choose!($how: Sum => Sum<$t>, Product => ComplexProduct<Pair<$t, $t>>; None) };
    }
    macro_rules! located {
        ($v:ty, $i:ty) => {
            choose!(scalar: MaxLocation => MaxLocation<Pair<$v, $i>>, MinLocation => MinLocation<Pair<$v, $i>>; None)
        };
    }

    match primitive {
        _ if op == Op::Replace => Some(keep_left),
        _ if op == Op::NoOp => Some(keep_right),
        P::Byte => bits!(),
        P::WideChar => None,
        // The standard leaves `char` out, but other implementations take it and programs rely on that.
        P::Char => integer!(vectorised c_char, u8),
        P::I8 => integer!(vectorised i8, u8),
        P::I16 => integer!(vectorised i16, u16),
        P::I32 => integer!(vectorised i32, u32),
        P::I64 => integer!(vectorised i64, u64),
        P::I128 => integer!(scalar i128, u128),
        P::U8 => integer!(vectorised u8, u8),
        P::U16 => integer!(vectorised u16, u16),
        P::U32 => integer!(vectorised u32, u32),
        P::U64 => integer!(vectorised u64, u64),
        P::U128 => integer!(scalar u128, u128),
        P::Long | P::Address => {
            const { assert!(P::Address.size(DataModel::NATIVE) as usize == size_of::<c_long>()) };
            integer!(vectorised c_long, c_ulong)
        }
        P::UnsignedLong => integer!(vectorised c_ulong, c_ulong),
        P::F16 => real!(scalar Half),
        P::F32 => real!(vectorised f32),
        P::F64 => real!(vectorised f64),
        P::F128 => real!(scalar Quad),
        P::LongDouble if IS_DOUBLE => find(set, op, P::F64),
        P::ComplexLongDouble if IS_DOUBLE => find(set, op, P::ComplexF64),
        P::LongDoubleInt if IS_DOUBLE => find(set, op, P::DoubleInt),
        P::LongDouble => real!(scalar LongDouble),
        P::ComplexF16 => complex!(scalar Half),
        P::ComplexF32 => complex!(vectorised f32),
        P::ComplexF64 => complex!(vectorised f64),
        P::ComplexF128 => complex!(scalar Quad),
        P::ComplexLongDouble => complex!(scalar LongDouble),
        P::Bool8 => logical!(vectorised u8; None),
        P::Bool16 => logical!(vectorised u16; None),
        P::Bool32 => logical!(vectorised u32; None),
        P::Bool64 => logical!(vectorised u64; None),
        P::Bool128 => logical!(scalar u128; None),
        P::ShortInt => located!(i16, i32),
        P::IntInt => located!(i32, i32),
        P::LongInt => located!(c_long, i32),
        P::FloatInt => located!(f32, i32),
        P::DoubleInt => located!(f64, i32),
        P::LongDoubleInt => located!(LongDouble, i32),
        P::FloatFloat => located!(f32, f32),
        P::DoubleDouble => located!(f64, f64),
    }
}
