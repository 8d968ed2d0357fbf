//! Packing into the program's own buffers. A packed message is the bare packed stream.

use std::slice;

use crate::prelude::*;

/// Lends `length` bytes of a packed buffer at its position, which then moves past them.
#[inline(always)]
fn with_packed(
    buffer: Address,
    size: u64,
    position: Out,
    length: u64,
    visit: impl FnOnce(*mut u8, usize),
) -> Result<()> {
    let start = position.get().to::<u64>()?;
    if start.checked_add(length).is_none_or(|end| end > size || end > isize::MAX as u64) {
        return Err(overflow(length, start, size));
    }
    if length > 0 {
        if buffer.is_null() || buffer.is_in_place() {
            return Err(buffer.invalid(format_args!("must hold {size} bytes")));
        }
        visit(buffer.offset(start as i64).ptr(), length as usize);
    }
    position.set(start + length)
}

#[cold]
fn overflow(length: u64, start: u64, size: u64) -> Error {
    let fault =
        format!("{length} bytes at position {start} do not fit in a packed buffer of {size}");
    Error::new(ErrorClass::Truncate, fault)
}

#[inline(always)]
fn fill(
    buffer: Address,
    size: u64,
    position: Out,
    length: u64,
    write: impl FnOnce(&mut [u8]),
) -> Result<()> {
    with_packed(buffer, size, position, length, |start, length| {
        // SAFETY: the program lends `size` writable bytes, and these lie among them.
        write(unsafe { slice::from_raw_parts_mut(start, length) })
    })
}

#[inline(always)]
fn drain(
    buffer: Address,
    size: u64,
    position: Out,
    length: u64,
    read: impl FnOnce(&[u8]),
) -> Result<()> {
    with_packed(buffer, size, position, length, |start, length| {
        // SAFETY: the program lends `size` readable bytes, and these lie among them.
        read(unsafe { slice::from_raw_parts(start, length) })
    })
}

fn too_many(count: u64) -> Error {
    Error::new(
        ErrorClass::Count,
        format!("the packed size of {count} elements does not fit in 63 bits"),
    )
}

fn external_size(datarep: Text, count: u64, datatype: &Type) -> Result<u64> {
    if datarep.string()? != "external32" {
        return Err(datarep
            .invalid("must be \"external32\"")
            .with_class(ErrorClass::UnsupportedDatarep));
    }
    datatype.engine.external32_size(count).ok_or_else(|| too_many(count))
}

/// `MPI_Pack`.
#[inline(always)]
pub fn pack(
    inbuf: Address,
    count: u64,
    datatype: Lent<Type>,
    outbuf: Address,
    size: u64,
    position: Out,
    _comm: Lent<Communicator>,
) -> Result<()> {
    let data = inbuf.buffer(count, &datatype)?;
    fill(outbuf, size, position, data.len(), |packed| data.read(0, packed))
}

/// `MPI_Unpack`.
#[inline(always)]
pub fn unpack(
    inbuf: Address,
    size: u64,
    position: Out,
    outbuf: Address,
    count: u64,
    datatype: Lent<Type>,
    _comm: Lent<Communicator>,
) -> Result<()> {
    let data = outbuf.buffer(count, &datatype)?;
    drain(inbuf, size, position, data.len(), |packed| data.write(0, packed))
}

/// `MPI_Pack_size`.
pub fn pack_size(
    count: u64,
    datatype: Obj<Type>,
    _comm: Obj<Communicator>,
    size: Out,
) -> Result<()> {
    size.set_or_undefined(u128::from(count).cast_signed() * i128::from(datatype.engine.size()));
    Ok(())
}

/// `MPI_Pack_external`.
pub fn pack_external(
    datarep: Text,
    inbuf: Address,
    count: u64,
    datatype: Obj<Type>,
    outbuf: Address,
    size: u64,
    position: Out,
) -> Result<()> {
    let (length, data) =
        (external_size(datarep, count, &datatype)?, inbuf.buffer(count, &datatype)?);
    fill(outbuf, size, position, length, |packed| {
        datatype.engine.to_external32(count, |offset, part| data.read(offset, part), packed);
    })
}

/// `MPI_Unpack_external`.
pub fn unpack_external(
    datarep: Text,
    inbuf: Address,
    size: u64,
    position: Out,
    outbuf: Address,
    count: u64,
    datatype: Obj<Type>,
) -> Result<()> {
    let (length, data) =
        (external_size(datarep, count, &datatype)?, outbuf.buffer(count, &datatype)?);
    drain(inbuf, size, position, length, |packed| {
        datatype.engine.from_external32(count, packed, |offset, part| data.write(offset, part));
    })
}

/// `MPI_Pack_external_size`.
pub fn pack_external_size(datarep: Text, count: u64, datatype: Obj<Type>, size: Out) -> Result<()> {
    size.set(external_size(datarep, count, &datatype)?)
}
