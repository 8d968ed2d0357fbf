//! Reduction operations.

use crate::prelude::*;

/// `MPI_Op_create`.
pub fn op_create(function: Callback, commutative: bool, op: OutHandle<Operation>) -> Result<()> {
    if function.is_null() {
        return Err(Error::new(ErrorClass::Arg, "user_fn is a null pointer"));
    }
    op.set(Obj::new(Operation::User { function, commutative })?);
    Ok(())
}

/// `MPI_Op_free`.
pub fn op_free(op: InOutHandle<Operation>) -> Result<()> {
    op.free().map(drop)
}

/// `MPI_Op_commutative`.
pub fn op_commutative(op: Obj<Operation>, commute: Out) -> Result<()> {
    commute.set(op.is_commutative())
}

/// `MPI_Reduce_local`.
pub fn reduce_local(
    inbuf: Address,
    inoutbuf: Address,
    count: u64,
    datatype: Obj<Type>,
    op: Obj<Operation>,
) -> Result<()> {
    let (input, in_out) = (inbuf.buffer(count, &datatype)?, inoutbuf.buffer(count, &datatype)?);
    let combiner = op.combiner(&datatype, inoutbuf)?;
    if input.is_empty() {
        return Ok(());
    }
    if inbuf.ptr() == inoutbuf.ptr() {
        return Err(inoutbuf.invalid("must differ from inbuf"));
    }
    Ok(combiner.reduce_local(&input, &in_out)?)
}
