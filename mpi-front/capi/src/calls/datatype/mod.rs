//! Datatypes: their life and their measurements.

pub mod construct;
pub mod contents;
pub mod select;

use crate::{objects::attribute, prelude::*};

/// `MPI_Get_address`.
pub fn get_address(location: Address, address: Out) -> Result<()> {
    address.set(location.ptr() as isize)
}

/// `MPI_Aint_add`.
pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

/// `MPI_Aint_diff`.
pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}

/// `MPI_Type_commit`. A type is ready for use as soon as it is made, so this only permits that.
pub fn type_commit(datatype: InOutHandle<Type>) -> Result<()> {
    datatype.get()?.commit();
    Ok(())
}

/// `MPI_Type_dup`.
pub fn type_dup(oldtype: Obj<Type>, newtype: OutHandle<Type>) -> Result<()> {
    let copy = Type::duplicate(&oldtype)?;
    attribute::copy_all(&oldtype, &copy)?;
    newtype.set(copy);
    Ok(())
}

/// `MPI_Type_free`.
pub fn type_free(datatype: InOutHandle<Type>) -> Result<()> {
    let object = datatype.get()?;
    if object.is_permanent() {
        return Err(datatype.invalid("a predefined datatype cannot be freed"));
    }
    attribute::delete_all(&object)?;
    datatype.free().map(drop)
}

/// `MPI_Type_size`.
pub fn type_size(datatype: Obj<Type>, size: Out) -> Result<()> {
    size.set_or_undefined(datatype.engine.size());
    Ok(())
}

/// `MPI_Type_get_extent`.
pub fn type_get_extent(datatype: Obj<Type>, lb: Out, extent: Out) -> Result<()> {
    lb.set_or_undefined(datatype.engine.lower_bound());
    extent.set_or_undefined(datatype.engine.extent());
    Ok(())
}

/// `MPI_Type_get_true_extent`.
pub fn type_get_true_extent(datatype: Obj<Type>, true_lb: Out, true_extent: Out) -> Result<()> {
    true_lb.set_or_undefined(datatype.engine.true_lower_bound());
    true_extent.set_or_undefined(datatype.engine.true_extent());
    Ok(())
}

/// `MPI_Type_extent`.
pub fn type_extent(datatype: Obj<Type>, extent: Out) -> Result<()> {
    extent.set(datatype.engine.extent())
}

/// `MPI_Type_lb`.
pub fn type_lb(datatype: Obj<Type>, displacement: Out) -> Result<()> {
    displacement.set(datatype.engine.lower_bound())
}

/// `MPI_Type_ub`.
pub fn type_ub(datatype: Obj<Type>, displacement: Out) -> Result<()> {
    displacement.set(datatype.engine.lower_bound() + datatype.engine.extent())
}
