//! Finding a predefined datatype by its properties.

use std::sync::Mutex;

use muster_datatype::{DataModel, Primitive};

use crate::lifetime::lock;
use crate::objects::datatype::{Contents, names_of};
use crate::prelude::*;
use constants::*;

/// The same arguments must give the same handle, so these are never freed.
static PARAMETERISED: Mutex<Vec<Obj<Type>>> = Mutex::new(Vec::new());

/// `select` is given `arguments`, with 0 for any that is `MPI_UNDEFINED`.
fn parameterised(
    combiner: i32,
    arguments: &[Int],
    select: fn(&[u32]) -> Option<Primitive>,
    newtype: OutHandle<Type>,
) -> Result<()> {
    let contents = Contents::new(combiner, false, Vec::new()).integers(arguments)?;
    let least: Vec<_> = arguments.iter().map(|argument| argument.get().max(0) as u32).collect();
    let primitive =
        select(&least).filter(|_| !arguments.iter().all(|argument| argument.is(UNDEFINED)));
    let primitive = primitive.ok_or_else(|| {
        Error::new(
            ErrorClass::Arg,
            format!("no Fortran kind has the parameters {:?}", contents.integers),
        )
    })?;
    let mut known = lock(&PARAMETERISED);
    let same = |old: &&Obj<Type>| {
        old.contents.combiner == combiner && old.contents.integers == contents.integers
    };
    let datatype = match known.iter().find(same) {
        Some(old) => old.clone(),
        None => {
            let new = Obj::new(Type::new(primitive.into(), contents, true))?;
            known.push_mut(new).clone()
        }
    };
    newtype.set(datatype);
    Ok(())
}

/// `MPI_Type_create_f90_integer`.
pub fn type_create_f90_integer(r: Int, newtype: OutHandle<Type>) -> Result<()> {
    parameterised(COMBINER_F90_INTEGER, &[r], |least| Primitive::fortran_integer(least[0]), newtype)
}

/// `MPI_Type_create_f90_real`.
pub fn type_create_f90_real(p: Int, r: Int, newtype: OutHandle<Type>) -> Result<()> {
    parameterised(
        COMBINER_F90_REAL,
        &[p, r],
        |least| Primitive::fortran_real(least[0], least[1]),
        newtype,
    )
}

/// `MPI_Type_create_f90_complex`.
pub fn type_create_f90_complex(p: Int, r: Int, newtype: OutHandle<Type>) -> Result<()> {
    parameterised(
        COMBINER_F90_COMPLEX,
        &[p, r],
        |least| Primitive::fortran_complex(least[0], least[1]),
        newtype,
    )
}

/// `MPI_Type_match_size`.
pub fn type_match_size(typeclass: Int, size: Int, datatype: OutHandle<Type>) -> Result<()> {
    use Primitive::*;
    let candidates: &[_] = match typeclass.to()? {
        TYPECLASS_INTEGER => &[I8, I16, I32, I64, I128],
        TYPECLASS_REAL => &[F16, F32, F64, F128],
        TYPECLASS_COMPLEX => &[ComplexF16, ComplexF32, ComplexF64, ComplexF128],
        _ => return Err(typeclass.invalid("must be MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX")),
    };
    let found =
        candidates.iter().find(|candidate| candidate.size(DataModel::NATIVE) as i64 == size.get());
    let &primitive = found.ok_or_else(|| size.invalid("no type of this class has that size"))?;
    datatype.set(Obj::predefined(names_of(primitive)[0])?);
    Ok(())
}

/// `MPI_Type_get_value_index`.
pub fn type_get_value_index(
    value: Obj<Type>,
    index: Obj<Type>,
    pair: OutHandle<Type>,
) -> Result<()> {
    use handles::*;
    let id = match (value.id(), index.id()) {
        (SHORT, INT) => Some(SHORT_INT),
        (INT, INT) => Some(TWO_INT),
        (LONG, INT) => Some(LONG_INT),
        (FLOAT, INT) => Some(FLOAT_INT),
        (DOUBLE, INT) => Some(DOUBLE_INT),
        (LONG_DOUBLE, INT) => Some(LONG_DOUBLE_INT),
        (INTEGER, INTEGER) => Some(TWO_INTEGER),
        (REAL, REAL) => Some(TWO_REAL),
        (DOUBLE_PRECISION, DOUBLE_PRECISION) => Some(TWO_DOUBLE_PRECISION),
        _ => None,
    };
    pair.set_optional(id.map(Obj::predefined).transpose()?);
    Ok(())
}
