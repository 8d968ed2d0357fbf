//! The `MPI_Abi_` functions.

use crate::prelude::*;

/// The default Fortran kinds, which are those of gfortran.
const FORTRAN_SIZES: [(&str, &str); 4] = [
    ("mpi_logical_size", "4"),
    ("mpi_integer_size", "4"),
    ("mpi_real_size", "4"),
    ("mpi_double_precision_size", "8"),
];

const OPTIONAL_TYPES: [(&str, u32); 19] = [
    ("logical1", handles::LOGICAL1),
    ("logical2", handles::LOGICAL2),
    ("logical4", handles::LOGICAL4),
    ("logical8", handles::LOGICAL8),
    ("logical16", handles::LOGICAL16),
    ("integer1", handles::INTEGER1),
    ("integer2", handles::INTEGER2),
    ("integer4", handles::INTEGER4),
    ("integer8", handles::INTEGER8),
    ("integer16", handles::INTEGER16),
    ("real2", handles::REAL2),
    ("real4", handles::REAL4),
    ("real8", handles::REAL8),
    ("real16", handles::REAL16),
    ("complex4", handles::COMPLEX4),
    ("complex8", handles::COMPLEX8),
    ("complex16", handles::COMPLEX16),
    ("complex32", handles::COMPLEX32),
    ("double_complex", handles::DOUBLE_COMPLEX),
];

/// Loaders take a positive version to mean the standard ABI, so the other libraries say -1.
pub fn abi_get_version(major: Out, minor: Out) -> Result<()> {
    let version = if abi::current() == Abi::Standard { (1, 0) } else { (-1, -1) };
    major.set(version.0)?;
    minor.set(version.1)
}

pub fn abi_get_info(out: OutHandle<Info>) -> Result<()> {
    let info = Info::default();
    for (name, size) in [("aint", size_of::<isize>()), ("count", 8), ("offset", 8)] {
        info.set(format!("mpi_{name}_size"), size.to_string());
    }
    out.set(Obj::new(info)?);
    Ok(())
}

/// Only the standard ABI has an answer. Which optional types a program for another can name depends
/// on how the library that it was built against had been configured.
pub fn abi_get_fortran_info(out: OutHandle<Info>) -> Result<()> {
    if abi::current() != Abi::Standard {
        out.set_null();
        return Ok(());
    }
    let info = Info::default();
    for (key, size) in FORTRAN_SIZES {
        info.set(key, size);
    }
    for (name, id) in OPTIONAL_TYPES {
        let supported = Obj::<Type>::from_id(id).is_some();
        info.set(format!("mpi_{name}_supported"), supported.to_string());
    }
    out.set(Obj::new(info)?);
    Ok(())
}

/// The standard's answer from a library that knows its Fortran compiler.
fn already_known() -> Result<()> {
    Err(Error::new(ErrorClass::Abi, "Fortran's types are built in, and cannot be set"))
}

pub fn abi_set_fortran_info(_info: Obj<Info>) -> Result<()> {
    already_known()
}

pub fn abi_set_fortran_booleans(_size: Int, _true: Address, _false: Address) -> Result<()> {
    already_known()
}

pub fn abi_get_fortran_booleans(
    size: Int,
    truth: Address,
    falsehood: Address,
    is_set: Out,
) -> Result<()> {
    if ![1, 2, 4, 8, 16].contains(&size.get()) {
        return Err(size.invalid("must be the size of a LOGICAL: 1, 2, 4, 8 or 16"));
    }
    let (size, byte) = (size.to::<usize>()?, Obj::<Type>::predefined(handles::BYTE)?);
    for (place, value) in [(truth, 1u128), (falsehood, 0)] {
        place.buffer(size as u64, &byte)?.write(0, &value.to_le_bytes()[..size]);
    }
    is_set.set(true)
}
