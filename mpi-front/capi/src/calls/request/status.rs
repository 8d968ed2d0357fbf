//! Reading and setting the fields of a status.

use crate::prelude::*;

fn set_count(count: Out, value: Option<u64>) {
    count.set_or_undefined(value.map_or(constants::UNDEFINED.into(), i128::from));
}

pub fn get_count(status: GivenStatus, datatype: Obj<Type>, count: Out) -> Result<()> {
    let ((bytes, _), size) = (status.outcome(), datatype.engine.size());
    set_count(count, bytes.is_multiple_of(size).then(|| bytes / size.max(1)));
    Ok(())
}

pub fn get_elements(status: GivenStatus, datatype: Obj<Type>, count: Out) -> Result<()> {
    set_count(count, datatype.engine.elements_in(status.outcome().0));
    Ok(())
}

pub fn status_set_elements(status: GivenStatus, datatype: Obj<Type>, count: Int) -> Result<()> {
    let bytes = datatype.engine.bytes_in(count.to()?);
    let bytes =
        bytes.ok_or_else(|| count.invalid("the datatype cannot have that many elements"))?;
    status.set_outcome(bytes, status.outcome().1);
    Ok(())
}

pub fn test_cancelled(status: GivenStatus, flag: Out) -> Result<()> {
    flag.set(status.outcome().1)
}

pub fn status_set_cancelled(status: GivenStatus, flag: bool) -> Result<()> {
    status.set_outcome(status.outcome().0, flag);
    Ok(())
}

pub fn status_get_source(status: GivenStatus, source: Out) -> Result<()> {
    source.set(abi::import(Family::Rank, status.source().into()))
}

pub fn status_get_tag(status: GivenStatus, tag: Out) -> Result<()> {
    tag.set(abi::import(Family::Tag, status.tag().into()))
}

pub fn status_get_error(status: GivenStatus, error: Out) -> Result<()> {
    error.set(status.error())
}

pub fn status_set_source(status: GivenStatus, source: Int) -> Result<()> {
    status.set_source(source.as_given() as i32);
    Ok(())
}

pub fn status_set_tag(status: GivenStatus, tag: Int) -> Result<()> {
    status.set_tag(tag.as_given() as i32);
    Ok(())
}

pub fn status_set_error(status: GivenStatus, error: i32) -> Result<()> {
    status.set_error(error);
    Ok(())
}
