//! Reduction operations.

use std::sync::Arc;

use muster_coll::Combiner;
use muster_reduce::Op;

use crate::prelude::*;

pub enum Operation {
    Predefined(Op),
    User { function: Callback, commutative: bool },
}

impl Operation {
    #[inline]
    pub fn predefined_op(&self) -> Option<Op> {
        match *self {
            Self::Predefined(op) => Some(op),
            Self::User { .. } => None,
        }
    }

    pub fn is_commutative(&self) -> bool {
        match *self {
            Self::Predefined(op) => !matches!(op, Op::Replace | Op::NoOp),
            Self::User { commutative, .. } => commutative,
        }
    }

    /// The operation on elements of `datatype` like those in `buffer`. It outlives both handles.
    #[inline(always)]
    pub fn combiner(&self, datatype: &Obj<Type>, buffer: Address) -> Result<Combiner> {
        match *self {
            Self::Predefined(op @ (Op::Replace | Op::NoOp)) => Err(only_one_sided(op)),
            Self::Predefined(op) => Ok(Combiner::predefined(op, &datatype.engine)?),
            Self::User { function, .. } => {
                let handle = datatype.clone();
                let call =
                    move |input, in_out, count| function.reduce(input, in_out, count, &handle);
                Ok(Combiner::user(&datatype.engine, Arc::new(call), buffer.ptr().addr()))
            }
        }
    }
}

#[cold]
fn only_one_sided(op: Op) -> Error {
    Error::new(
        ErrorClass::Op,
        format!("op is {}, which is only for one-sided operations", op.name()),
    )
}

impl Object for Operation {
    object!(Op);

    fn predefined(id: u32) -> Option<Self> {
        Some(Self::Predefined(match id {
            handles::MAX => Op::Max,
            handles::MIN => Op::Min,
            handles::SUM => Op::Sum,
            handles::PROD => Op::Product,
            handles::LAND => Op::LogicalAnd,
            handles::LOR => Op::LogicalOr,
            handles::LXOR => Op::LogicalXor,
            handles::BAND => Op::BitAnd,
            handles::BOR => Op::BitOr,
            handles::BXOR => Op::BitXor,
            handles::MAXLOC => Op::MaxLocation,
            handles::MINLOC => Op::MinLocation,
            handles::REPLACE => Op::Replace,
            handles::NO_OP => Op::NoOp,
            _ => return None,
        }))
    }
}
